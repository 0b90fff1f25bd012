"""What a verdict is asked: metrics, guardrails, slices and a baseline."""

import difflib
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, cast

from oryxeval.verdict.repeats import CHOICES, Repeats
from oryxstore.errors import IncompleteError, InputError

_USED = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "requests")
USAGE = tuple(f"{user}{name}" for user in ("", "judge_") for name in (*_USED, "cost"))
AMOUNTS = (*USAGE, "duration")
"""Columns that oryx records itself: never rates, and better when lower."""
SOLE_ARM = "default"
"""What a sweep with no axis calls its arm."""

_UNSTATED = cast(bool, None)
_LIKELY_CEILING = 0.25
"""Read as a floor, a budget this small would let almost any failure rate through."""


@dataclass(frozen=True)
class Metric:
    """One number that arms are judged on.

    Args:
        label: Its name in the verdict.
        column: A boolean or numeric column of the per-case table, or a function from a DataFrame
            of rows to a number.
        where: A boolean column that picks the rows; `~name` picks the others.
        higher_is_better: False for error rates and latency. By default True, but for the
            duration, tokens and cost that oryx records.
        budget: The worst acceptable value: a floor, or a ceiling if lower is better.
        coverage: A metric to show first, saying how often this one applies.
        human: The column of human labels to check a judge against.
        range: The lowest and highest possible value. Without it a number's interval is approximate.
        repeats: How a case's repeats become one value, if not by their mean: `pass_at(k)`,
            `pass_all(k)`, "majority" or "median".
    """

    label: str
    column: str | Callable[[Any], float]
    where: str | None = None
    higher_is_better: bool = _UNSTATED
    budget: float | None = None
    coverage: "Metric | None" = None
    human: str | None = None
    range: tuple[float, float] | None = None
    repeats: Repeats | str | None = None

    def __post_init__(self) -> None:
        self._require(isinstance(self.label, str) and self.label, "the label must be text")
        self._require(
            isinstance(self.column, str) or callable(self.column),
            "the column must be a column's name or a function of a DataFrame",
        )
        self._require(isinstance(self.where, str | None), "where= takes 'column' or '~column'")
        self._require(isinstance(self.human, str | None), "human= takes a column's name")
        self._require(
            self.human is None or not self.is_function,
            "human= checks a judge's column, so the metric cannot be a function",
        )
        self._require(isinstance(self.coverage, Metric | None), "coverage= takes a Metric")
        if self.repeats is not None:
            self._require(isinstance(self.repeats, Repeats | str), CHOICES)
            self._require(not self.is_function, "repeats= combines a column, not a function")
            self._require(not self.human, "human= checks single rows, so it cannot have repeats=")
            if isinstance(self.repeats, str):
                object.__setattr__(self, "repeats", Repeats(self.repeats))
        if self.range is not None:
            object.__setattr__(self, "range", as_range(self.range))
            self._require(self.range, "range= takes (lowest, highest), such as (1, 5)")
        if self.budget is not None:
            self._require(is_number(self.budget), "budget= takes a number, such as 0.05 for 5%")
            object.__setattr__(self, "budget", float(self.budget))
        if self.higher_is_better is _UNSTATED:
            object.__setattr__(self, "higher_is_better", self._usual_direction())
        self._require(isinstance(self.higher_is_better, bool), "higher_is_better= is True or False")

    def _usual_direction(self) -> bool:
        if self.column in AMOUNTS:
            return False
        self._require(
            self.budget is None or not 0 <= self.budget <= _LIKELY_CEILING,
            f"is budget={self.budget} the most or the least that you accept? "
            "Add higher_is_better=False for the most, or True for the least",
        )
        return True

    def _require(self, holds: object, cure: str) -> None:
        if not holds:
            raise InputError(f"Metric {self.label!r}: {cure}.")

    @property
    def column_name(self) -> str | None:
        """None if the metric is a function."""
        return self.column if isinstance(self.column, str) else None

    @property
    def is_function(self) -> bool:
        return self.column_name is None

    @property
    def combined_by(self) -> Repeats | None:
        return cast("Repeats | None", self.repeats)

    @property
    def where_column(self) -> str | None:
        return self.where and self.where.removeprefix("~").strip()

    @property
    def direction(self) -> int:
        return 1 if self.higher_is_better else -1

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Metric":
        column = _lost if data["column"] is None else data["column"]
        coverage = data["coverage"] and cls.from_json(data["coverage"])
        repeats = Repeats(**data["repeats"]) if "repeats" in data else None
        return cls(**{**data, "column": column, "coverage": coverage, "repeats": repeats})


def _lost(frame: object) -> float:
    """Stands in for a metric's function in a spec that was read from the store."""
    raise IncompleteError(
        "This metric is a Python function, which a stored run does not hold. "
        "Run the eval file to compute it: stored calls are not paid for again."
    )


@dataclass(frozen=True)
class Spec:
    """What a verdict is asked, and what it must know of the run that the table does not show."""

    name: str
    metric: Metric | None = None
    """None reports every column of `scores`, the first as the primary metric."""
    guardrails: tuple[Metric, ...] = ()
    slices: tuple[str, ...] = ()
    baseline: str | None = None
    scores: tuple[str, ...] = ()
    """The evaluators' result columns."""
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Score ranges that evaluators declared, by column."""
    labelled: tuple[str, ...] = ()
    """Columns that hold human labels on outputs."""
    planned_cases: int | None = None
    """Under early stopping, how many cases the run would have had, held-out ones aside."""
    pairs: tuple[tuple[str, str], ...] = ()
    """Each arm with its own baseline, where there is more than one."""
    held_out: int = 0
    """Cases withheld before the table was made."""
    identical: tuple[tuple[str, ...], ...] = ()
    """Groups of arms that run the same code on the same prompts."""
    analyses: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """By arm, the results of pydantic-evals report evaluators."""
    others: tuple[Metric, ...] = ()
    """Metrics to report beside `metric`, which alone decides."""

    @classmethod
    def of(
        cls,
        name: str,
        metric: Metric | str | Iterable[Metric | str] | None = None,
        guardrail: Metric | Iterable[Metric] | None = None,
        slices: str | Iterable[str] | None = (),
        baseline: object = None,
    ) -> "Spec":
        """From the arguments of `sweep` or `EvalResult`, which are checked here."""
        cure = "metric= takes a Metric, such as Metric('accuracy', 'correct'), or a list of them."
        given = _several(metric, (Metric, str), cure)
        metrics = [Metric(each, each) if isinstance(each, str) else each for each in given]
        for at, other in enumerate(metrics[1:], 1):
            if other.budget is not None:
                raise InputError(
                    f"Only the first metric decides, so the budget of {other.label!r} would count "
                    "for nothing. Move it to guardrail=."
                )
            if other.label in (earlier.label for earlier in metrics[:at]):
                raise InputError(f"Two metrics are labelled {other.label!r}. Rename one.")
        guardrails = _several(guardrail, Metric, "guardrail= takes a Metric or a list of them.")
        for rail in guardrails:
            if rail.budget is None:
                raise InputError(
                    f"The guardrail {rail.label!r} needs a budget, the worst value that you "
                    "accept, as in budget=0.05, higher_is_better=False."
                )
        columns = _several(slices, str, "slices= takes column names, such as ('topic',).")
        arm = None if baseline is None else str(baseline)
        first = metrics[0] if metrics else None
        return cls(name, first, guardrails, columns, arm, others=tuple(metrics[1:]))

    def metrics(self) -> Iterator[Metric]:
        """Every metric named, coverage included."""
        for metric in (self.metric, *self.guardrails, *self.others):
            while metric:
                yield metric
                metric = metric.coverage

    @property
    def complete(self) -> bool:
        """False if a metric was a function, which `to_json` could not keep."""
        return all(metric.column is not _lost for metric in self.metrics())

    @property
    def columns(self) -> set[str]:
        """Every column named. A metric that is a function may read others."""
        named = ((metric.column, metric.where_column, metric.human) for metric in self.metrics())
        return {name for names in named for name in names if isinstance(name, str)} | {*self.slices}

    @property
    def untouched(self) -> list[tuple[str, str]]:
        """Each arm that is as it was at a git ref, with that baseline."""
        return [pair for pair in self.pairs if any({*pair} <= {*same} for same in self.identical)]

    def check(self, columns: Collection[str]) -> None:
        """Refuse unknown columns. Human labels may arrive later, so theirs is not required."""
        for metric in self.metrics():
            for column in (metric.column, metric.where_column):
                if isinstance(column, str):
                    require(column, columns, f"Metric {metric.label!r} reads the column")
        for column in self.slices:
            require(column, columns, "slices= names the column")

    def check_repeats(self, repeats: int) -> None:
        """Refuse a metric that needs more repeats than a run will make."""
        for metric in self.metrics():
            if (way := metric.combined_by) and way.k > repeats:
                raise InputError(
                    f"Metric {metric.label!r}: {way} needs {way.k} tries of each case, and the "
                    f"eval makes {repeats}. Run it with repeats={way.k} or more."
                )

    def baseline_among(self, arms: Collection[str]) -> str | None:
        if self.pairs:
            return self.pairs[0][1]
        if self.baseline is None:
            return "baseline" if "baseline" in arms else None
        require(self.baseline, arms, "baseline= names the arm")
        return self.baseline

    def baseline_of_each(self, arms: Collection[str], scorer: str) -> dict[str, str]:
        """The arm that each is judged beside by a scorer of pairs. A baseline is its own."""
        baseline = self.baseline_among(arms)
        if baseline is None and len(arms) > 1:
            raise InputError(
                f"{self.name}: {scorer} judges each arm beside a baseline. "
                f"Name one, as in baseline={next(iter(arms))!r}."
            )
        found = dict(self.pairs) or {arm: baseline or arm for arm in arms}
        if len(found) < len(self.pairs):
            raise InputError(
                f"{self.name}: {scorer} judges each arm beside one baseline. "
                "Give --against once, and sweep again for the other ref."
            )
        return {arm: found.get(arm, arm) for arm in arms}

    def to_json(self) -> dict[str, Any]:
        return dict(_as_json(self))

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Spec":
        rebuilt: dict[str, Any] = {
            "metric": data["metric"] and Metric.from_json(data["metric"]),
            "guardrails": tuple(map(Metric.from_json, data["guardrails"])),
            "others": tuple(map(Metric.from_json, data.get("others", ()))),
            "ranges": {column: tuple(ends) for column, ends in data["ranges"].items()},
            **{name: tuple(map(tuple, data.get(name, ()))) for name in ("identical", "pairs")},
            **{name: tuple(data[name]) for name in ("slices", "scores", "labelled")},
        }
        return cls(**{**data, **rebuilt})


def _as_json(value: Any) -> Any:
    """A spec or a part of one. A function becomes None."""
    if isinstance(value, Spec | Metric | Repeats):
        # A spec is part of its run's id, which these later options must not change unless used.
        used = {k: v for k, v in vars(value).items() if v or k not in ("repeats", "others")}
        return _as_json(used)
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return list(map(_as_json, value))
    return None if callable(value) else value


def _several(given: Any, kind: type | tuple[type, ...], cure: str) -> tuple[Any, ...]:
    if given is None:
        return ()
    many = isinstance(given, Iterable) and not isinstance(given, str)
    items = tuple(given) if many else (given,)
    if not all(isinstance(item, kind) for item in items):
        raise InputError(cure)
    return items


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def as_range(given: object) -> tuple[float, float] | None:
    """None unless it is two numbers, the lower first."""
    ends = given if isinstance(given, tuple | list) else ()
    valid = len(ends) == 2 and all(map(is_number, ends)) and ends[0] < ends[1]
    return (float(ends[0]), float(ends[1])) if valid else None


def require(name: str, known: Collection[str], context: str) -> None:
    """Refuse a name that is not among the known ones."""
    if name not in known:
        raise unknown(name, known, context)


def unknown(name: str, known: Collection[str], context: str) -> InputError:
    choices = ", ".join(map(str, list(known)[:40])) or "none"
    hint = near_matches(name, known) or f" There are: {choices}."
    return InputError(f"{context} {name!r}, which does not exist.{hint}")


def near_matches(name: str, known: Iterable[str]) -> str:
    """A "Did you mean" sentence to append to an error, or nothing."""
    spellings = {str(other).casefold(): other for other in known}
    near = difflib.get_close_matches(str(name).casefold(), spellings)
    return f" Did you mean {' or '.join(repr(spellings[key]) for key in near)}?" if near else ""
