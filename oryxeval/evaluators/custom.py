"""`@evaluator`: a function of one case becomes an evaluator."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, overload

from oryxeval.evaluators.criteria import Criterion
from oryxeval.verdict.metric import as_range
from oryxstore.errors import InputError

# Each part of a case, and what the evaluator context calls it.
_PARTS = {
    "id": "name",
    "input": "inputs",
    "output": "output",
    "expected": "expected_output",
    "metadata": "metadata",
    "artifacts": "artifacts",
    "usage": "metrics",
    "conversation": "conversation",
    "duration": "duration",
}


class ScoredCase:
    """What an `@evaluator` function is given."""

    __slots__ = ("_context",)

    id: str
    input: Any
    output: Any
    expected: Any
    metadata: Any
    artifacts: dict[str, Any]
    usage: dict[str, float]
    conversation: list[Any]
    duration: float

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        if name not in _PARTS and name not in _PARTS.values():
            raise AttributeError(f"a case has no {name!r}, only {', '.join(_PARTS)}")
        # Asked for one by one: a score that never looks at the id outlives a renaming.
        return getattr(self._context, _PARTS.get(name, name))


@dataclass(kw_only=True, eq=False)
class CustomEvaluator(Criterion):
    function: Callable[[ScoredCase], Any]
    reads: Sequence[str]
    value_type: str
    score_range: tuple[float, float] | None
    version: str | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reads = (self.reads,) if isinstance(self.reads, str) else tuple(self.reads)
        for part in self.reads:
            known = str(part).partition(".")[0] in _PARTS
            self.require(known, f"reads= names {part!r}, but a case has {', '.join(_PARTS)}")
        self.require(self.value_type in ("binary", "score"), "value_type= is 'binary' or 'score'")
        if self.value_type == "score":
            self.score_range = as_range(self.score_range)
            cure = "a score needs score_range=(lowest, highest), such as (0, 1)"
            self.require(self.score_range, cure)
        else:
            self.require(self.score_range is None, "score_range= goes with value_type='score'")
        self._check_signature()

    def _check_signature(self) -> None:
        signature = inspect.signature(self.function)
        try:
            signature.bind(None)
        except TypeError:
            name = getattr(self.function, "__name__", "check")
            raise self.refusal(
                f"it takes ({', '.join(signature.parameters)}), but is given one argument, the "
                f"case. Write `def {name}(case):` and read case.output and case.expected"
            ) from None

    def refusal(self, cure: str) -> InputError:
        return InputError(f"@evaluator {self.criterion!r}: {cure}.")

    def get_evaluator_version(self) -> str | None:
        return self.version

    def __call__(self, ctx: Any) -> Any:
        result = self.function(ScoredCase(ctx))
        return self._later(result) if inspect.isawaitable(result) else self._checked(result)

    async def _later(self, result: Awaitable[Any]) -> Any:
        return self._checked(await result)

    def _checked(self, result: Any) -> Any:
        if getattr(result, "ndim", None) == 0:
            result = result.item()
        if result is None or (isinstance(result, dict) and not result):
            return {}
        if self.score_range is None:
            if not isinstance(result, bool):
                raise TypeError(
                    f"{self.criterion} returned {type(result).__name__}, not True or False; "
                    "for a number, declare value_type='score' and score_range="
                )
            return result
        if isinstance(result, bool) or not isinstance(result, Real):
            raise TypeError(f"{self.criterion} returned {type(result).__name__}, not a score")
        low, high = self.score_range
        if not low <= float(result) <= high:
            raise ValueError(f"{self.criterion} returned {result}, outside {low:g} to {high:g}")
        return float(result)


@overload
def evaluator(function: Callable[[ScoredCase], Any], /) -> CustomEvaluator: ...
@overload
def evaluator(
    *,
    criterion: str | None = None,
    reads: Sequence[str] = ...,
    value_type: Literal["binary", "score"] = "binary",
    score_range: tuple[float, float] | None = None,
    version: str | None = None,
) -> Callable[[Callable[[ScoredCase], Any]], CustomEvaluator]: ...
def evaluator(
    function: Callable[[ScoredCase], Any] | None = None,
    /,
    *,
    criterion: str | None = None,
    reads: Sequence[str] = ("output", "expected"),
    value_type: Literal["binary", "score"] = "binary",
    score_range: tuple[float, float] | None = None,
    version: str | None = None,
) -> Any:
    """Make an evaluator of `def check(case)`, which returns True or False, a score, or None.

    Args:
        criterion: The name of its column. The default is the function's name.
        reads: The parts of the case that it looks at, for people: keys cover them all anyway.
        value_type: "score" for a number within `score_range`. Any other is a scoring error.
        version: Change it to score again after a change that oryx cannot see.
    """

    def declare(function: Callable[[ScoredCase], Any]) -> CustomEvaluator:
        if isinstance(function, type) or not callable(function):
            raise InputError("@evaluator goes on a function, as in @evaluator(criterion='polite').")
        return CustomEvaluator(
            criterion=getattr(function, "__name__", "") if criterion is None else criterion,
            function=function,
            reads=reads,
            value_type=value_type,
            score_range=score_range,
            version=version,
        )

    return declare if function is None else declare(function)
