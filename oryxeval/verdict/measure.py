"""One metric applied to a table: the rows it uses, each arm's value, and gaps between arms.

Arms are positions in `Rows.arms`. A row is *missing* when the metric applies to it, or might,
but has no value: its call failed, its scorer failed, or nothing judged it.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from oryxeval.stats.intervals import Confidence, Flags, Floats, Interval, Ints, mean_interval
from oryxeval.stats.planning import Spread
from oryxeval.verdict.metric import Metric, require
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.scale import Scale, scale_of
from oryxstore.errors import InputError


class Measure(ABC):
    reads: list[str]
    """The columns that the value comes from."""

    def __init__(self, rows: Rows, metric: Metric) -> None:
        self.rows = rows
        self.metric = metric
        chosen, self.excluded = _selection(rows, metric)
        self.measured = self._having_values(chosen & rows.run & ~rows.errored)
        self.used = rows.by_arm(self.measured & rows.headline)
        self.counts = [rows.per_case(positions) for positions in self.used]
        self.missing = rows.by_arm(rows.headline & ~self.excluded & ~self.measured)
        broke = rows.errored | rows.scorer_failed
        self.failed = [positions[broke[positions]] for positions in self.missing]

    @property
    @abstractmethod
    def scale(self) -> Scale: ...

    @abstractmethod
    def _having_values(self, candidates: Flags) -> Flags: ...

    @abstractmethod
    def value(self, positions: Ints) -> float | None:
        """The metric over some rows."""

    @abstractmethod
    def level(self, positions: Ints, confidence: Confidence) -> Interval | None:
        """The same with its interval."""

    @abstractmethod
    def gap(self, arm: int, other: int, confidence: Confidence) -> Interval | None:
        """One arm minus another, over the cases measured in both."""

    @abstractmethod
    def spread(self, arm: int, other: int) -> Spread:
        """The variance of per-case gaps. An arm with itself stands for two arms like it."""

    @abstractmethod
    def widened(self, arm: int, absent: Ints, confidence: Confidence) -> Interval:
        """An interval that holds whatever the absent rows would have scored."""

    def gap_despite_missing(
        self, gap: Interval, arm: int, other: int, confidence: Confidence, harshest: bool
    ) -> Interval:
        """The gap with missing rows taken as failures or, if `harshest`, as anything at all."""
        return self.shifted(gap, arm, other, confidence, harshest)

    def shifted(
        self, gap: Interval, arm: int, other: int, confidence: Confidence, harshest: bool
    ) -> Interval:
        """As `gap_despite_missing`, for estimates that cannot be computed on filled-in rows."""
        ours, theirs = (self.share(side, self.missing[side]) for side in (arm, other))
        if harshest:
            down = up = ours + theirs
        else:
            excess = (ours - theirs) * self.metric.direction
            down, up = max(0, excess), max(0, -excess)
        span = self.scale.span
        return Interval(gap.value, gap.low - down * span, gap.high + up * span)

    def stretched(self, level: Interval, arm: int, absent: Ints) -> Interval:
        """As `widened`, for the same kind of estimate."""
        (floor, ceiling), share = self.scale.bounds, self.share(arm, absent)
        value, low, high = level
        return Interval(value, low + (floor - low) * share, high + (ceiling - high) * share)

    def share(self, arm: int, absent: Ints) -> float:
        return len(absent) / max(1, len(absent) + len(self.used[arm]))

    def shared_cases(self, arm: int, other: int) -> Flags:
        return (self.counts[arm] > 0) & (self.counts[other] > 0)


class ColumnMeasure(Measure):
    def __init__(self, rows: Rows, metric: Metric, column: str) -> None:
        require(column, rows.columns.names, f"Metric {metric.label!r} reads the column")
        self.values = rows.columns.numbers(column)
        super().__init__(rows, metric)
        self.reads = [column]
        self.sums = [rows.per_case(positions, self.values) for positions in self.used]
        if not 0 <= (metric.budget or 0) <= 1 and self.measured.any():
            self._refuse_percent_budget(column)

    @cached_property
    def scale(self) -> Scale:
        declared = self.metric.range or self.rows.spec.ranges.get(self.reads[0])
        means = (self.case_means(arm, counts > 0) for arm, counts in enumerate(self.counts))
        return scale_of(self.metric, self.values[self.measured], declared, means)

    def _refuse_percent_budget(self, column: str) -> None:
        if self.rows.columns.is_boolean(column):
            raise InputError(
                f"Metric {self.metric.label!r} is a rate, so a budget or limit for it lies between "
                "0 and 1. Write 0.05 for 5%."
            )

    def _having_values(self, candidates: Flags) -> Flags:
        return candidates & ~np.isnan(self.values)

    def value(self, positions: Ints) -> float | None:
        return float(self.values[positions].mean()) if len(positions) else None

    def level(self, positions: Ints, confidence: Confidence) -> Interval | None:
        if not len(positions):
            return None
        sums, counts = self.rows.per_case(positions, self.values), self.rows.per_case(positions)
        return self._pooled(sums, counts, confidence)

    def _pooled(self, sums: Floats, counts: Floats, confidence: Confidence) -> Interval:
        seen = counts > 0
        return mean_interval(sums[seen] / counts[seen], self.scale.bounds, confidence, counts[seen])

    def widened(self, arm: int, absent: Ints, confidence: Confidence) -> Interval:
        holes = self.rows.per_case(absent)
        counts = self.counts[arm] + holes
        if not counts.any():
            return Interval(np.nan, *self.scale.bounds)
        lowest, highest = (
            self._pooled(self.sums[arm] + holes * end, counts, confidence)
            for end in self.scale.bounds
        )
        return Interval((lowest.value + highest.value) / 2, lowest.low, highest.high)

    def case_means(self, arm: int, cases: Flags) -> Floats:
        return self.sums[arm][cases] / self.counts[arm][cases]

    def gap(self, arm: int, other: int, confidence: Confidence) -> Interval | None:
        cases = self.shared_cases(arm, other)
        if not cases.any():
            return None
        gaps = self.case_means(arm, cases) - self.case_means(other, cases)
        return mean_interval(gaps, self.scale.gap_bounds, confidence)

    def gap_despite_missing(
        self, gap: Interval, arm: int, other: int, confidence: Confidence, harshest: bool
    ) -> Interval:
        holes = {side: self.rows.per_case(self.missing[side]) for side in (arm, other)}
        totals = {side: self.counts[side] + holes[side] for side in holes}
        # A case that no scorer took up in either arm is no part of this metric.
        applies = sum(self.counts[side] + self.rows.per_case(self.failed[side]) for side in holes)
        cases = (totals[arm] > 0) & (totals[other] > 0) & (applies > 0)

        def filled(ours: float, theirs: float) -> Interval:
            first, second = (
                (self.sums[side] + holes[side] * fill)[cases] / totals[side][cases]
                for side, fill in ((arm, ours), (other, theirs))
            )
            return mean_interval(first - second, self.scale.gap_bounds, confidence)

        low, high = self.scale.extent
        if harshest:
            return Interval(gap.value, filled(low, high).low, filled(high, low).high)
        failure = low if self.metric.higher_is_better else high
        return filled(failure, failure)

    def spread(self, arm: int, other: int) -> Spread:
        cases = self.shared_cases(arm, other)
        means = np.array([self.case_means(side, cases) for side in (arm, other)])
        counts = np.array([self.counts[side][cases] for side in (arm, other)])
        noise = np.full_like(means, np.nan)
        if (counts > 1).any():
            squared = self.values**2
            squares = [self.rows.per_case(self.used[side], squared)[cases] for side in (arm, other)]
            about_mean = np.maximum(0, squares - counts * means**2)
            np.divide(about_mean, counts - 1, out=noise, where=counts > 1)
        gaps = means[0] * np.sqrt(2) if arm == other else means[0] - means[1]
        total = float(gaps.var(ddof=1)) if len(gaps) > 1 else 0.0
        square = self.scale.span**2
        return Spread.measured(total / square, noise / square, counts, self.scale.binary)


def _selection(rows: Rows, metric: Metric) -> tuple[Flags, Flags]:
    """The rows that `where` picks, and those it rules out. The rest could be either."""
    column = metric.where_column
    if not metric.where or not column:
        return np.ones(rows.columns.size, bool), np.zeros(rows.columns.size, bool)
    require(column, rows.columns.names, f"Metric {metric.label!r} has where= on the column")
    true, false = rows.columns.flags(column), rows.columns.numbers(column) == 0
    if true.any() and not false.any() and column not in rows.spec.scores:
        # A spreadsheet marks the cases that are in, and leaves the others blank.
        false = ~true & ~rows.errored
    return (false, true) if metric.where.startswith("~") else (true, false)
