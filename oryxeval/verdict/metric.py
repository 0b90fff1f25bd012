"""What a verdict is asked: metrics, guardrails, slices and a baseline."""

import difflib
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from numbers import Real
from typing import Any, cast

from oryxeval.verdict.repeats import CHOICES, Repeats
from oryxstore.errors import IncompleteError, InputError

_USED = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "requests")
USAGE = tuple(f"{user}{name}" for user in ("", "judge_") for name in (*_USED, "cost"))
AMOUNTS = (*USAGE, "duration")
"""Columns that oryx records itself: never rates, and better when lower."""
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
            ends = tuple(self.range) if isinstance(self.range, tuple | list) else ()
            self._require(
                len(ends) == 2 and all(map(is_number, ends)) and ends[0] < ends[1],
                "range= takes (lowest, highest), such as (1, 5)",
            )
            object.__setattr__(self, "range", tuple(map(float, ends)))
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

    def to_json(self) -> dict[str, Any]:
        data = _fields_of(self) | {
            "column": self.column_name,
            "coverage": self.coverage and self.coverage.to_json(),
            "range": self.range and list(self.range),
            "repeats": self.combined_by and asdict(self.combined_by),
        }
        return _without_unused(data, "repeats")

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Metric":
        column = _lost if data["column"] is None else data["column"]
        coverage = data["coverage"] and cls.from_json(data["coverage"])
        repeats = Repeats(**data["repeats"]) if "repeats" in data else None
        return cls(**{**data, "column": column, "coverage": coverage, "repeats": repeats})


def _lost(frame: object) -> float:
    raise IncompleteError(
        "This metric is a Python function, which a stored run does not hold. "
        "Run the eval file to compute it: stored calls are not paid for again."
    )


@dataclass(frozen=True)
class Spec:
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
        """From the forms that users write."""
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
        data = _fields_of(self) | {
            "others": [other.to_json() for other in self.others],
            "metric": self.metric and self.metric.to_json(),
            "guardrails": [rail.to_json() for rail in self.guardrails],
            "ranges": {column: list(ends) for column, ends in self.ranges.items()},
            **{name: list(map(list, getattr(self, name))) for name in _ARM_GROUPS},
            **{name: list(getattr(self, name)) for name in _NAME_LISTS},
        }
        return _without_unused(data, "others")

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Spec":
        rebuilt: dict[str, Any] = {
            "metric": data["metric"] and Metric.from_json(data["metric"]),
            "guardrails": tuple(map(Metric.from_json, data["guardrails"])),
            "others": tuple(map(Metric.from_json, data.get("others", ()))),
            "ranges": {column: tuple(ends) for column, ends in data["ranges"].items()},
            **{name: tuple(map(tuple, data.get(name, ()))) for name in _ARM_GROUPS},
            **{name: tuple(data[name]) for name in _NAME_LISTS},
        }
        return cls(**{**data, **rebuilt})


_NAME_LISTS = ("slices", "scores", "labelled")
_ARM_GROUPS = ("identical", "pairs")


def _fields_of(record: Metric | Spec) -> dict[str, Any]:
    return {item.name: getattr(record, item.name) for item in fields(record)}


def _without_unused(data: dict[str, Any], name: str) -> dict[str, Any]:
    """A spec is part of its run's id, which an option that it does not use must not change."""
    return {key: value for key, value in data.items() if value or key != name}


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


def require(name: str, known: Collection[str], context: str) -> None:
    """Refuse a name that is not among the known ones."""
    if name not in known:
        choices = ", ".join(map(str, list(known)[:40])) or "none"
        hint = near_matches(name, known) or f" There are: {choices}."
        raise InputError(f"{context} {name!r}, which does not exist.{hint}")


def near_matches(name: str, known: Iterable[str]) -> str:
    """A sentence to append, or nothing."""
    spellings = {str(other).casefold(): other for other in known}
    near = difflib.get_close_matches(str(name).casefold(), spellings)
    return f" Did you mean {' or '.join(repr(spellings[key]) for key in near)}?" if near else ""
