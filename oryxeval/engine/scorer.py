"""Evaluators, known by duck typing so that a cached sweep need not import pydantic-evals."""

import json
import math
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, partial
from itertools import starmap
from typing import Any, NamedTuple

from oryxeval.engine.attempt import Attempt, Job, Runtime, where_to_run
from oryxeval.engine.current import current_case
from oryxeval.engine.items import Item
from oryxeval.engine.local_caller import OBSERVABLE
from oryxeval.identity import Fingerprinter
from oryxeval.requests.claims import Sender
from oryxeval.requests.conversations import Turn
from oryxstore.errors import InputError
from oryxstore.records import Output, Read
from oryxstore.secrets import hide
from oryxstore.values import Classes, decode, to_json

# pydantic-evals' own evaluators, by what they need.
_INSTANT = {"Equals", "EqualsExpected", "Contains", "IsInstance", "MaxDuration"}
_BUILT_IN_CHECKS = ("pydantic_evals.evaluators.common", "oryxeval.evaluators.")
_AGENTIC_MODULE = "pydantic_evals.evaluators.agentic"
_CLIENTS = frozenset(
    {"pydantic_ai", "openai", "anthropic", "litellm", "google", "mistralai", "cohere", "groq"}
    | {"boto3", "ollama", "httpx", "httpx2", "aiohttp", "requests", "urllib3"}
    | {"http.client", "urllib.request"}
)
# A thread costs more than most scorers do. One that has been this quick this often goes without.
_QUICK_SECONDS, _QUICK_RUNS = 0.002, 50


class Shown(NamedTuple):
    """What a scorer is shown of a call, with any credentials put back."""

    output: Output
    conversation: list[Turn] | None = None
    baseline: Output | None = None
    """The baseline's call on the same case and repeat, if a scorer needs it."""


class Scorer:
    """An evaluator: an object with `evaluate(ctx)`, or a function of `ctx`.

    It may say `needs_trace`, `is_judge` (it calls a model, so it is billed and retried),
    `is_instant` (it never blocks, so it needs no thread) and `score_range`. With `needs_baseline`
    it compares two outputs: its context also has `baseline_output`, and `is_baseline` if the two
    are one.
    """

    def __init__(self, fingerprinter: Fingerprinter, evaluator: Any, version: Any) -> None:
        kind = type(evaluator)
        self._evaluate = _entry_point(evaluator)
        self.label = _label(evaluator)
        declared = getattr(evaluator, "get_evaluator_version", lambda: None)()
        versions = [part for part in (version, declared) if part is not None]
        self.fingerprint = fingerprinter.of(evaluator, version=versions)
        self.key = self.fingerprint.key
        built_in = kind.__module__.startswith("pydantic_evals.")
        inner = getattr(evaluator, "function", evaluator) if built_in else evaluator
        self._agentic = any(base.__module__ == _AGENTIC_MODULE for base in kind.__mro__)
        self.needs_trace = bool(
            self._agentic
            or getattr(inner, "needs_trace", False)
            or _mentions(inner if inner is not evaluator else self._evaluate, "span_tree")
        )
        reached = self.fingerprint.libraries | self.fingerprint.modules
        uses_client = (not built_in or inner is not evaluator) and not _CLIENTS.isdisjoint(reached)
        self.is_judge = bool(getattr(inner, "is_judge", hasattr(inner, "model") or uses_client))
        self.reads_conversation = "conversation" in self.fingerprint.found.attributes or bool(
            getattr(inner, "needs_conversation", False)
        )
        self.needs_baseline = bool(getattr(inner, "needs_baseline", False))
        self._instant = getattr(inner, "is_instant", built_in and kind.__name__ in _INSTANT)
        self.is_quick_check = self._instant and kind.__module__.startswith(_BUILT_IN_CHECKS)
        """It is one of our own or of pydantic-evals', and takes microseconds."""
        self.score_range: tuple[float, float] | None = getattr(inner, "score_range", None)

    def open(self, runtime: Runtime, earlier: Iterable[Read]) -> None:
        self._runtime = runtime
        self.job = Job(
            runtime.tracker.reader(self.fingerprint, earlier),
            "loop" if self._instant else where_to_run(self._evaluate),
            self.is_judge and not OBSERVABLE.isdisjoint(self.fingerprint.libraries),
            self._results,
        )
        self._inline = replace(self.job, where="loop")
        # On the loop it could be neither timed out nor start a loop of its own.
        own_loop = not {"asyncio", "anyio"}.isdisjoint(self.fingerprint.libraries)
        self._may_inline = not (self.is_judge or own_loop or runtime.options.timeout)
        self._quick_runs = 0
        self._answers = [to_json({self.label: answer}) for answer in (False, True)]

    def attempt(
        self, item: Item, shown: Shown, classes: Classes, sender: Sender
    ) -> Awaitable[Attempt]:
        """Score once. The attempt's value is the results and the reasons, as JSON."""
        work = partial(self._score, item, shown, classes)
        proven = self._may_inline and self._quick_runs >= _QUICK_RUNS
        return self._runtime.attempt(work, sender, self._inline if proven else self.job)

    def attempt_all(
        self, calls: Iterable[tuple[Item, Shown, Classes]], sender: Sender
    ) -> Awaitable[Attempt]:
        """Score several outputs in one try. The attempt's value lists what `attempt` gives."""
        job = replace(self._inline, finish=lambda returned: list(map(self._results, returned)))
        return self._runtime.attempt(lambda: list(starmap(self._score, calls)), sender, job)

    def _score(self, item: Item, shown: Shown, classes: Classes) -> Any:
        output = shown.output
        # With no spans these would report a miss, though nothing was seen either way.
        if self.needs_trace and (not output.trace or (self._agentic and output.trace == "[]")):
            return {}
        baseline = shown.baseline if self.needs_baseline else None
        if baseline and baseline.error is not None:
            return {}
        assert output.value is not None
        context = _context_class("pydantic_evals" in sys.modules)(
            name=item.case.name,
            inputs=item.case.inputs if self.is_quick_check else item.inputs(),  # they never look
            metadata=item.metadata(),
            expected_output=item.expected(),
            output=decode(output.value, output.shape, classes),
            duration=output.duration,
            attributes=json.loads(output.attributes) if output.attributes else {},
            metrics=json.loads(output.metrics) if output.metrics else {},
            _span_tree=output.trace if self.needs_trace else None,
        )
        context.artifacts = json.loads(output.artifacts) if output.artifacts else {}
        context._conversation = shown.conversation
        if baseline and baseline.value is not None:
            context.baseline_output = decode(baseline.value, baseline.shape, classes)
            context.is_baseline = baseline.id == output.id
        started = time.perf_counter()
        returned = self._evaluate(context)
        quick = time.perf_counter() - started < _QUICK_SECONDS
        self._quick_runs = self._quick_runs + 1 if quick else 0
        return returned

    def _results(self, returned: Any) -> tuple[str, str | None]:
        if type(returned) is bool:
            return self._answers[returned], None
        results, reasons = {}, {}
        named = returned if isinstance(returned, Mapping) else {self.label: returned}
        for name, result in named.items():
            if hasattr(result, "reason") and hasattr(result, "value"):
                if result.reason is not None:
                    reasons[name] = str(result.reason)
                result = result.value
            if (value := _scalar(result, name)) is not None:
                results[str(name)] = value
        return hide(to_json(results)), hide(to_json(reasons)) if reasons else None


def is_report_evaluator(evaluator: Any) -> bool:
    return any(base.__name__ == "ReportEvaluator" for base in type(evaluator).__mro__)


def _entry_point(evaluator: Any) -> Callable[[Any], Any]:
    if isinstance(evaluator, type):
        name = evaluator.__name__
        raise InputError(f"evaluators= holds the class {name}. Pass an instance: {name}().")
    own_async = getattr(evaluator, "evaluate_async", None)
    if own_async and not own_async.__module__.startswith("pydantic_evals."):
        return own_async  # type: ignore[no-any-return]
    entry: Callable[[Any], Any] = getattr(evaluator, "evaluate", evaluator)
    if not callable(entry):
        raise InputError(f"{evaluator!r} is not an evaluator. Pass an Evaluator or a function.")
    return entry


def _label(evaluator: Any) -> str:
    if hasattr(evaluator, "get_default_evaluation_name"):
        return str(evaluator.get_default_evaluation_name())
    function = getattr(evaluator, "func", evaluator)
    return str(getattr(function, "__name__", type(function).__name__))


def _mentions(function: Any, name: str) -> bool:
    codes = [function.__code__] if hasattr(function, "__code__") else []
    for code in codes:
        codes += [constant for constant in code.co_consts if hasattr(constant, "co_names")]
    return any(name in code.co_names for code in codes)


def _scalar(result: Any, name: str) -> bool | int | float | str | None:
    if isinstance(result, Enum):
        result = result.value
    if getattr(result, "ndim", None) == 0:
        result = result.item()
    if isinstance(result, float) and not math.isfinite(result):
        raise TypeError(f"the result {name!r} is {result}; return {{}} for nothing to measure")
    if result is None or isinstance(result, bool | int | float | str):
        return result
    raise TypeError(
        f"the result {name!r} is a {type(result).__name__}; "
        "return a bool, a number, text, or a dict of those"
    )


@dataclass(kw_only=True)
class _BareContext:
    """The fields of pydantic-evals' context, for programs that never import it."""

    name: str | None
    inputs: Any
    metadata: Any
    expected_output: Any
    output: Any
    duration: float
    attributes: dict[str, Any]
    metrics: dict[str, float]
    _span_tree: Any


@cache
def _context_class(genuine: bool) -> Any:
    base: Any = _BareContext
    if genuine:
        from pydantic_evals.evaluators import EvaluatorContext

        base = EvaluatorContext

    class Context(base):  # type: ignore[misc]
        # Going through the current case notes that the score depends on the name.
        name = property(lambda _: current_case().id, lambda *_: None)

        @property
        def conversation(self) -> Any:
            if self._conversation is None:
                raise TypeError(
                    "this evaluator reads the conversation, so give it `needs_conversation = True`"
                )
            return list(self._conversation)

        @property
        def span_tree(self) -> Any:
            if not self._span_tree:
                raise TypeError("this evaluator reads the trace, so give it `needs_trace = True`")
            from oryxeval.engine.tracing import span_tree

            return span_tree(self._span_tree)

    return Context
