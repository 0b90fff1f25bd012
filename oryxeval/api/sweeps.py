"""`sweep`: one function, run on every case for every arm."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, ParamSpec, TypeVar

from oryxeval.api import running
from oryxeval.api.arms import check_signature, expand, takes
from oryxeval.api.result import EvalResult
from oryxeval.cases.load import CaseSet, as_cases
from oryxeval.engine.definition import ArmDefinition, Eval
from oryxeval.engine.options import Options
from oryxeval.engine.script import calling_script
from oryxeval.gating.policies import PolicySource, load_policy
from oryxeval.requests.settings import Requests
from oryxeval.verdict.metric import Metric, Spec
from oryxstore.errors import InputError
from oryxstore.lists import listed

P = ParamSpec("P")
R = TypeVar("R")
_NO_SETTINGS = Requests()


class HasOptions:
    """Something to sweep that brings options of its own: a `TaskEval` or a system."""

    @staticmethod
    def _define(target: Any, /, **given: Any) -> Eval:
        """The eval, with the keywords `given` to `sweep` over the target's own."""
        raise NotImplementedError


def define(
    target: Callable[..., Any],
    *,
    cases: Any = None,
    dataset: Any = None,
    metric: Metric | str | Sequence[Metric | str] | None = None,
    guardrail: Metric | Sequence[Metric] | None = None,
    slices: str | Sequence[str] = (),
    repeats: int = 1,
    concurrency: int | None = None,
    evaluators: Any = (),
    baseline: str | None = None,
    name: str | None = None,
    watch: Any = None,
    version: Any = None,
    reset: bool = False,
    rescore: bool = False,
    confirm: bool | None = None,
    cost_per_call: float | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    timeout: float | None = None,
    retries: int = 2,
    max_failure_rate: float = 0.2,
    early_stop: bool = False,
    executor: Any = None,
    policy: PolicySource | None = None,
    requests: Requests | Any = _NO_SETTINGS,
    **arms: Any,
) -> Eval:
    """Run `target(inputs, **arm)` on every case for every arm, and judge the results.

    Any other keyword that holds a list is an axis; the rest are settings for every arm. Whatever
    the store already holds for this code, these prompts and these cases is reused.
    """
    given = dict(locals())
    if not callable(target):
        raise InputError(f"The first argument is the function to run, not {type(target).__name__}.")
    # The function may have had a parameter of this name before `sweep` did.
    if not isinstance(requests, Requests) and takes(target, "requests"):
        arms["requests"], given["requests"] = requests, _NO_SETTINGS
    check_signature(target, arms, list(inspect.signature(define).parameters))
    project, file = calling_script()
    case_set, evaluators = cases_and_evaluators(cases, dataset, evaluators)
    function_name = getattr(getattr(target, "func", target), "__name__", type(target).__name__)
    name = name or (function_name if function_name != "<lambda>" else file.stem if file else "eval")
    return Eval(
        project,
        file,
        [
            ArmDefinition(arm, target, params, labels, watch=watch, version=version)
            for arm, params, labels in expand(arms)
        ],
        case_set,
        evaluators,
        Spec.of(name, metric=metric, guardrail=guardrail, slices=slices, baseline=baseline),
        Options(**{name: given[name] for name in _RUN_OPTIONS}),
        policy=None if policy is None else load_policy(policy),
    )


OPTIONS = tuple(define.__kwdefaults__ or ())
"""The keywords that are not for the function."""
_RUN_OPTIONS = [field.name for field in fields(Options) if field.name in OPTIONS]


def options_of(task: type) -> list[str]:
    """The keywords that a class leaves to oryx. It may have a `requests` of its own."""
    is_ours = isinstance(getattr(task, "requests", _NO_SETTINGS), Requests)
    return [name for name in OPTIONS if is_ours or name != "requests"]


def cases_and_evaluators(cases: Any, dataset: Any, evaluators: Any) -> tuple[CaseSet, list[Any]]:
    """A pydantic-evals `Dataset` brings evaluators of its own."""
    if (cases is None) == (dataset is None):
        raise InputError("Pass either cases= or dataset=, such as cases=load_cases('cases.csv').")
    given = dataset if cases is None else cases
    extra = listed(evaluators)
    if not hasattr(given, "report_evaluators"):
        return as_cases(given), extra
    return as_cases(given.cases), [*given.evaluators, *given.report_evaluators, *extra]


def _entry_point(name: str, build: Callable[P, Eval], run: Callable[[Eval], R]) -> Callable[P, R]:
    def entry(*args: P.args, **kwargs: P.kwargs) -> R:
        target = args[0] if len(args) == 1 else None
        kind = target if isinstance(target, type) else type(target)
        own = kind._define if issubclass(kind, HasOptions) else build
        return run(own(*args, **kwargs))

    signature = inspect.signature(build).replace(return_annotation=EvalResult)
    vars(entry)["__signature__"] = signature
    entry.__name__ = entry.__qualname__ = name
    entry.__doc__ = build.__doc__
    return entry


sweep = _entry_point("sweep", define, running.run)
asweep = _entry_point("asweep", define, running.arun)
