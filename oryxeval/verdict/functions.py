"""Metrics that are functions of a DataFrame, measured by resampling whole cases.

The function is called hundreds of times, so it is first tried without each column in turn to
learn which it reads. That keeps the frames narrow, and tells which rows are unmeasured: pandas
skips an empty number silently, which would count a row in one half of a ratio only.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import permutations
from typing import TYPE_CHECKING, Any

import numpy as np

from oryxeval.stats.intervals import Confidence, Estimate, Flags, Floats, Ints
from oryxeval.stats.planning import Spread
from oryxeval.stats.resampling import Replicates, survives_swaps
from oryxeval.verdict.measure import ColumnMeasure, Measure, RepeatsMeasure
from oryxeval.verdict.metric import Metric, require
from oryxeval.verdict.pairs import is_preference
from oryxeval.verdict.preference import PreferenceMeasure
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.scale import UNIT, Scale, scale_of
from oryxstore.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame


def measure(rows: Rows, metric: Metric) -> Measure:
    """The kind of `Measure` that suits a metric. Nothing else tells the kinds apart."""
    if not isinstance(metric.column, str):
        return FunctionMeasure(rows, metric, metric.column)
    if metric.combined_by:
        return RepeatsMeasure(rows, metric, metric.column, metric.combined_by)
    if is_preference(metric.column, rows.columns):
        return PreferenceMeasure(rows, metric, metric.column)
    return ColumnMeasure(rows, metric, metric.column)


class FunctionMeasure(Measure):
    def __init__(self, rows: Rows, metric: Metric, function: Callable[[Any], float]) -> None:
        self._function = function
        self._frame = rows.columns.frame()
        self._known: dict[bytes, Replicates] = {}
        self._least_alpha = rows.alpha / max(1, math.comb(len(rows.arms), 2))
        super().__init__(rows, metric)

    @cached_property
    def scale(self) -> Scale:
        values = [value for arm in self.used if (value := self.value(arm)) is not None]
        declared = self.metric.range or (UNIT if self._is_share() else None)
        if not declared:
            values += [x for arm in self.used if len(arm) for x in self._replicates(arm).alone]
        defined = np.array(values)[np.isfinite(values)]
        return scale_of(self.metric, defined, declared, [defined])

    @cached_property
    def _terms(self) -> list[Floats]:
        """The two columns of a function that divides the sum of one by the sum of the other."""
        columns = self.rows.columns
        if (
            self.measured.any()
            and len(self.reads) == 2
            and all(map(columns.is_numeric, self.reads))
        ):
            # On made-up numbers, no other function gives that quotient by chance.
            made_up = np.random.default_rng(0).integers(1, 10**6, (2, 7))
            frame = self._frame.take(np.arange(7) % len(self._frame))
            for top, bottom in permutations(self.reads):
                trial = frame.assign(**{top: made_up[0], bottom: made_up[1]})
                with suppress(Exception), _quietly():
                    if math.isclose(self._function(trial), made_up[0].sum() / made_up[1].sum()):
                        return [columns.numbers(top), columns.numbers(bottom)]
        return []

    def _is_share(self) -> bool:
        """Whether the function pools counts of which one is, in every row, part of the other."""
        if not self._terms or not 0 <= (self.metric.budget or 0) <= 1:
            return False
        part, whole = (term[self.measured] for term in self._terms)
        return bool(np.all((part >= 0) & (part <= whole) & (part % 1 == 0) & (whole % 1 == 0)))

    def tally(self, positions: Ints) -> dict[str, Any]:
        sums = [float(term[positions].sum()) for term in self._terms]
        return {"ratio": sums} if sums else {}

    def _having_values(self, candidates: Flags) -> Flags:
        columns = self.rows.columns
        read: list[str] = []
        while candidates.any():
            # An empty cell can make the function fail before it has read all of its columns.
            read = self._columns_read(_typed(self._frame[candidates]))
            # In a column of words, such as yes and no, an empty cell is one more answer.
            counted = (x for x in read if columns.is_numeric(x) and not columns.has_words(x))
            numbers = list(map(columns.numbers, counted))
            complete = candidates & ~np.isnan(numbers).any(axis=0)
            if complete.sum() == candidates.sum():
                break
            candidates = complete
        frame = _typed(self._frame[candidates])
        self._frame = (
            frame[read]
            if _outcome(self._function, frame[read]) == _outcome(self._function, frame)
            else frame
        )
        self.reads = read
        self._place = np.cumsum(candidates) - 1
        return candidates

    def _columns_read(self, frame: "DataFrame") -> list[str]:
        whole = _outcome(self._function, frame)
        return [
            name
            for name in frame.columns
            if _outcome(self._function, frame.drop(columns=name)) != whole
        ]

    def _call(self, positions: Ints) -> Any:
        frame = self._frame.take(self._place[positions])
        frame.reset_index(drop=True, inplace=True)
        return self._function(frame)

    def value(self, positions: Ints) -> float | None:
        if not len(positions):
            return None
        try:
            with _quietly():
                result = self._call(positions)
        except ZeroDivisionError:
            return None
        except (KeyError, AttributeError):
            columns = self.rows.columns
            if name := absent_column(self._function, columns.frame().take(positions)):
                require(name, columns.names, f"Metric {self.metric.label!r} reads the column")
            raise
        try:
            value = math.nan if result is None else float(result)
        except (TypeError, ValueError):
            raise InputError(
                f"Metric {self.metric.label!r} returned a {type(result).__name__}. "
                "It must return one number, as in lambda d: d['hits'].sum() / d['tries'].sum()."
            ) from None
        return value if math.isfinite(value) else None

    def _resampled(self, positions: Ints) -> float:
        """The function on resampled rows. NaN if it fails, as when they lack a class."""
        try:
            return float(self._call(positions)) if len(positions) else math.nan
        except Exception:
            return math.nan

    def _replicates(self, positions: Ints) -> Replicates:
        key = positions.tobytes()
        if key not in self._known:
            ordered = positions[np.argsort(self.rows.case[positions], kind="stable")]
            _, starts, sizes = np.unique(
                self.rows.case[ordered], return_index=True, return_counts=True
            )

            def statistic(cases: Ints) -> float:
                taken = sizes[cases]
                offsets = np.repeat(starts[cases] - np.cumsum(taken) + taken, taken)
                return self._resampled(ordered[offsets + np.arange(len(offsets))])

            with _quietly():
                self._known[key] = Replicates.of(statistic, len(starts), self._least_alpha)
        return self._known[key]

    def level(self, positions: Ints, confidence: Confidence) -> Estimate | None:
        value = self.value(positions)
        if value is None:
            return None
        replicates = self._replicates(positions)._replace(value=value)
        return replicates.interval(self.scale.bounds, confidence.alpha)

    def widened(self, arm: int, absent: Ints, confidence: Confidence) -> Estimate:
        level = self.level(self.used[arm], confidence)
        return self.stretched(level or Estimate(math.nan, *self.scale.bounds), arm, absent)

    def _paired(self, arm: int, other: int) -> list[Ints]:
        cases = self.shared_cases(arm, other)
        return [self.used[side][cases[self.rows.case[self.used[side]]]] for side in (arm, other)]

    def gap(self, arm: int, other: int, confidence: Confidence) -> Estimate | None:
        ours, theirs = self._paired(arm, other)
        if self.value(ours) is None or self.value(theirs) is None:
            return None
        replicates = self._replicates(ours).minus(self._replicates(theirs))
        gap = replicates.interval((-self.scale.span, self.scale.span), confidence.alpha)
        if gap.side and not self._survives_swaps(ours, theirs, confidence.alpha):
            return gap.including_zero()
        return gap

    def _survives_swaps(self, ours: Ints, theirs: Ints, alpha: float) -> bool:
        both = np.concatenate([ours, theirs])
        is_ours = np.arange(len(both)) < len(ours)

        def gap(swapped: Flags) -> float:
            first = is_ours ^ swapped[self.rows.case[both]]
            return self._resampled(both[first]) - self._resampled(both[~first])

        with _quietly():
            return survives_swaps(gap, len(self.rows.case_names), alpha)

    def spread(self, arm: int, other: int) -> Spread:
        ours, theirs = map(self._replicates, self._paired(arm, other))
        error = 2 * ours.squared_error if arm == other else ours.minus(theirs).squared_error
        return Spread(ours.cases * error / self.scale.span**2, binary=False)


def absent_column(function: Callable[[Any], float], frame: "DataFrame") -> str | None:
    """The name of a missing column, if that is why the function fails."""
    try:
        with _quietly():
            function(frame.copy())
    except Exception as error:
        name = error.name if isinstance(error, AttributeError) else next(iter(error.args), None)
        # The key may be that of something else, such as a class that these rows lack.
        lookup = isinstance(error, KeyError | AttributeError)
        if lookup and isinstance(name, str) and name not in frame:
            return name if _outcome(function, frame.assign(**{name: 0})) != repr(error) else None
    return None


def _typed(frame: "DataFrame") -> "DataFrame":
    """Each column in the best type for these rows, now that its empty cells may be gone."""
    typed = frame.copy()
    for name in frame.columns:
        with suppress(UnicodeEncodeError):  # pandas' own text type cannot hold a lone surrogate
            typed[name] = frame[name].infer_objects()
    return typed


def _outcome(function: Callable[[Any], float], frame: "DataFrame") -> str:
    """What the function returns or raises, in a form that can be compared."""
    try:
        with _quietly():
            return repr(function(frame.copy()))
    except Exception as error:
        return repr(error)


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence warnings, which a function would give for each resample that divides by zero."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield
