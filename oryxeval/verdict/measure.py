"""One metric applied to a table: the rows it uses, each arm's value, and gaps between arms.

`Measure` is all that the rest of a verdict knows of a metric. `ColumnMeasure` averages a column,
`RepeatsMeasure` combines each case's repeats in some other way first, `PreferenceMeasure` counts
wins over a baseline, and `FunctionMeasure` resamples a user's function.

Arms are positions in `Rows.arms`. A row is *missing* when the metric applies to it, or might,
but has no value: its call failed, its scorer failed, or nothing judged it.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from oryxeval.stats.gaps import MOST_STEPS, gap_interval
from oryxeval.stats.intervals import Confidence, Estimate, Flags, Floats, Ints, mean_interval
from oryxeval.stats.planning import Spread
from oryxeval.verdict.metric import Metric, require
from oryxeval.verdict.repeats import Repeats
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.scale import Scale, scale_of
from oryxeval.verdict.types import StoredEstimate
from oryxstore.errors import InputError


class Scored(NamedTuple):
    """Some rows of a table, and a value for every row of it."""

    positions: Ints
    values: Floats


class Measure(ABC):
    """`used`, `missing` and `failed` hold row positions for each arm, and `counts` its used rows
    in each case. `failed` is the missing rows whose call or scorer raised."""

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
        self.failed = [positions[rows.raised[positions]] for positions in self.missing]

    @property
    @abstractmethod
    def scale(self) -> Scale: ...

    @abstractmethod
    def _having_values(self, candidates: Flags) -> Flags:
        """Which of these rows the metric can use."""

    @abstractmethod
    def value(self, positions: Ints) -> float | None:
        """The metric over some rows."""

    @abstractmethod
    def level(self, positions: Ints, confidence: Confidence) -> Estimate | None:
        """The metric over some rows, with its interval."""

    @abstractmethod
    def gap(self, arm: int, other: int, confidence: Confidence) -> Estimate | None:
        """One arm minus another, over the cases measured in both."""

    @abstractmethod
    def spread(self, arm: int, other: int) -> Spread:
        """The variance of per-case gaps. An arm given twice stands for two arms like it."""

    @abstractmethod
    def widened(self, arm: int, absent: Ints, confidence: Confidence) -> Estimate:
        """An arm's value, in an interval that holds whatever the absent rows would have scored."""

    @property
    def swing(self) -> float:
        """How far one case can move the gap between two arms that are compared."""
        return self.scale.span

    @property
    def lacks_baseline(self) -> bool:
        """Whether the metric means something only beside a baseline, and there is none."""
        return False

    def is_baseline(self, arm: int) -> bool:
        """Whether an arm's value is fixed, because the others were judged beside it."""
        return False

    def tally(self, positions: Ints) -> dict[str, Any]:
        """The counts behind the value of these rows: a `Level`'s passes, ratio or outcomes."""
        return {}

    def failing(self) -> Flags | None:
        """The rows that went the wrong way, if each row is true or false."""
        return None

    def case_values(self, arm: int, cases: Flags) -> Floats | None:
        """An arm's value on each of these cases, if the metric is a mean of such values."""
        return None

    def has_uneven_repeats(self, arm: int, other: int) -> bool:
        """Whether a gap allows for unequal repeats, which the two arms' own values do not."""
        return False

    def widened_gap(self, gap: Estimate, arm: int, other: int, confidence: Confidence) -> Estimate:
        """The gap, in an interval that holds whatever the missing rows would have scored."""
        return self.stretched_gap(gap, arm, other)

    def stretched_gap(self, gap: Estimate, arm: int, other: int) -> Estimate:
        """As `widened_gap`, for estimates that cannot be computed on filled-in rows."""
        shares = map(self._share, (arm, other), self.missing_from_gap(arm, other))
        reach = sum(shares) * self.scale.span
        return Estimate(gap.value, gap.low - reach, gap.high + reach)

    def stretched(self, level: Estimate, arm: int, absent: Ints) -> Estimate:
        """As `widened`, for estimates that cannot be computed on filled-in rows."""
        (floor, ceiling), share = self.scale.bounds, self._share(arm, absent)
        value, low, high = level
        return Estimate(value, low + (floor - low) * share, high + (ceiling - high) * share)

    def _share(self, arm: int, absent: Ints) -> float:
        return len(absent) / max(1, len(absent) + len(self.used[arm]))

    def shared_cases(self, arm: int, other: int) -> Flags:
        return (self.counts[arm] > 0) & (self.counts[other] > 0)

    def missing_from_gap(self, arm: int, other: int) -> list[Ints]:
        """The missing rows of each of two arms that could have moved the gap between them."""
        sides, per_case = (arm, other), self.rows.per_case
        if not any(len(self.missing[x]) for x in sides):
            return [self.missing[x] for x in sides]
        in_both = np.all([self.counts[x] + per_case(self.missing[x]) for x in sides], axis=0)
        # A case that no scorer took up in either arm is no part of this metric.
        applies = np.any([self.counts[x] + per_case(self.failed[x]) for x in sides], axis=0)
        cases = in_both & applies
        return [self.missing[x][cases[self.rows.case[self.missing[x]]]] for x in sides]


class ColumnMeasure(Measure):
    """The mean of a column."""

    def __init__(self, rows: Rows, metric: Metric, column: str) -> None:
        require(column, rows.columns.names, f"Metric {metric.label!r} reads the column")
        self.values = rows.columns.numbers(column)
        self.reads = [column]
        super().__init__(rows, metric)
        is_share = 0 <= (metric.budget or 0) <= 1
        if not is_share and self.measured.any() and rows.columns.is_boolean(column):
            raise InputError(
                f"Metric {metric.label!r} is a rate, so a budget or limit for it lies between "
                "0 and 1. Write 0.05 for 5%."
            )

    @cached_property
    def scale(self) -> Scale:
        declared = self.metric.range or self.rows.spec.ranges.get(self.reads[0])
        by_case = (self.case_values(arm, counts > 0) for arm, counts in enumerate(self.counts))
        return scale_of(self.metric, self.values[self.measured], declared, by_case)

    def _having_values(self, candidates: Flags) -> Flags:
        self._known = candidates & ~np.isnan(self.values)
        return self._known

    def _by_case(self, positions: Ints, values: Floats) -> tuple[Floats, Floats]:
        """For every case, its value on these rows and its weight. Without a value it weighs 0."""
        counts = self.rows.per_case(positions)
        return self.rows.per_case(positions, values) / np.maximum(counts, 1), counts

    def _filled(self, arm: int, absent: Ints, fill: float) -> Scored:
        """An arm's rows, if the absent ones all scored `fill`."""
        positions = np.concatenate([self.used[arm], absent])
        return Scored(positions, np.where(self._known, self.values, fill))

    def _paired(self, *sides: Scored) -> tuple[Floats, Floats]:
        """The values of two sides on each case that both have."""
        (ours, weights), (theirs, others) = (self._by_case(*side) for side in sides)
        both = weights * others > 0
        return ours[both], theirs[both]

    def paired_values(self, arm: int, other: int) -> tuple[Floats, Floats]:
        """The values that the gap between two arms rests on, for each of their shared cases."""
        if self.has_uneven_repeats(arm, other):
            return self._paired(*(Scored(self.used[side], self.values) for side in (arm, other)))
        cases = self.shared_cases(arm, other)
        return self.case_values(arm, cases), self.case_values(other, cases)

    @cached_property
    def _case_values(self) -> list[Floats]:
        return [self._by_case(positions, self.values)[0] for positions in self.used]

    @property
    def _steps(self) -> int | None:
        """Into how many equal steps whole-number scores divide the range of a case's value."""
        span = self.scale.span
        return int(span) * self.rows.repeats if span % 1 == 0 else None

    def case_values(self, arm: int, cases: Flags) -> Floats:
        return self._case_values[arm][cases]

    def value(self, positions: Ints) -> float | None:
        return float(self.values[positions].mean()) if len(positions) else None

    def tally(self, positions: Ints) -> dict[str, Any]:
        return {"passes": int(self.values[positions].sum())} if self.scale.binary else {}

    def failing(self) -> Flags | None:
        return self.on_wrong_side() if self.scale.binary else None

    def on_wrong_side(self) -> Flags:
        """The rows that lie in the worse half of the range."""
        return self.measured & self._is_poor(self.values)

    def _is_poor(self, values: Floats) -> Flags:
        return (values - sum(self.scale.bounds) / 2) * self.metric.direction < 0

    def level(self, positions: Ints, confidence: Confidence) -> Estimate | None:
        return self._pooled(*self._by_case(positions, self.values), confidence)

    def _pooled(self, values: Floats, weights: Floats, confidence: Confidence) -> Estimate | None:
        if not (seen := weights > 0).any():
            return None
        return mean_interval(values[seen], self.scale.bounds, confidence, weights[seen])

    def widened(self, arm: int, absent: Ints, confidence: Confidence) -> Estimate:
        lowest, highest = (
            self._pooled(*self._by_case(*self._filled(arm, absent, end)), confidence)
            for end in self.scale.bounds
        )
        if not lowest or not highest:
            return Estimate(np.nan, *self.scale.bounds)
        return Estimate((lowest.value + highest.value) / 2, lowest.low, highest.high)

    def gap(self, arm: int, other: int, confidence: Confidence) -> Estimate | None:
        ours, theirs = self.paired_values(arm, other)
        return self._gap(ours - theirs, (arm, other), confidence) if len(ours) else None

    def _gap(self, gaps: Floats, sides: tuple[int, int], confidence: Confidence) -> Estimate:
        steps = None if self.scale.approximate else self._steps
        return gap_interval(gaps, self.scale.span, confidence, steps)

    def widened_gap(self, gap: Estimate, arm: int, other: int, confidence: Confidence) -> Estimate:
        absent = self.missing_from_gap(arm, other)
        if not any(map(len, absent)):
            return gap

        def filled(*fills: float) -> Estimate:
            ours, theirs = self._paired(*map(self._filled, (arm, other), absent, fills))
            return self._gap(ours - theirs, (arm, other), confidence)

        low, high = self.scale.extent
        ends = (filled(low, high).low, gap.value, filled(high, low).high)
        return Estimate(gap.value, min(ends), max(ends))

    def spread(self, arm: int, other: int) -> Spread:
        cases = self.shared_cases(arm, other)
        means = np.array([self.case_values(side, cases) for side in (arm, other)])
        counts = np.array([self.counts[side][cases] for side in (arm, other)])
        noise = np.full_like(means, np.nan)
        if (counts > 1).any():
            squared = self.values**2
            squares = [self.rows.per_case(self.used[side], squared)[cases] for side in (arm, other)]
            about_mean = np.maximum(0, squares - counts * means**2)
            np.divide(about_mean, counts - 1, out=noise, where=counts > 1)
        noise /= self.scale.span**2
        return Spread.measured(self._gap_variance(arm, other), noise, counts, self.scale.binary)

    def _gap_variance(self, arm: int, other: int) -> float:
        ours, theirs = self.paired_values(arm, other)
        gaps = (ours * np.sqrt(2) if arm == other else ours - theirs) / self.scale.span
        return float(gaps.var(ddof=1)) if len(gaps) > 1 else 0.0


class RepeatsMeasure(ColumnMeasure):
    """Each case's repeats become one value, such as pass@k, and every case weighs the same."""

    def __init__(self, rows: Rows, metric: Metric, column: str, repeats: Repeats) -> None:
        self._repeats = repeats
        self._arm_and_case = rows.arm * len(rows.case_names) + rows.case
        super().__init__(rows, metric, column)
        given = self.values[self._known]
        if not repeats.takes_numbers and len(strays := given[(given != 0) & (given != 1)]):
            raise InputError(
                f"Metric {metric.label!r}: {repeats} needs true and false, but the column "
                f"{column!r} holds {strays[0]:g}. Turn the score into a yes or no."
            )

    def _having_values(self, candidates: Flags) -> Flags:
        known = super()._having_values(candidates)
        tries = np.bincount(self._arm_and_case, known)[self._arm_and_case]
        return np.asarray(known & (tries >= self._repeats.k))

    def _by_case(
        self, positions: Ints, values: Floats, at_a_time: Floats | None = None
    ) -> tuple[Floats, Floats]:
        tries: dict[int, list[float]] = defaultdict(list)
        cells = self._arm_and_case[positions].tolist()
        for cell, value in zip(cells, values[positions].tolist(), strict=True):
            tries[cell].append(value)
        sums, arms = np.zeros((2, len(self.rows.case_names)))
        for cell, own in tries.items():
            if len(own) >= self._repeats.k:
                case = cell % len(sums)
                size = 0 if at_a_time is None else int(at_a_time[case])
                sums[case] += self._repeats.combine(own, size)
                arms[case] += 1
        return sums / np.maximum(arms, 1), arms

    def has_uneven_repeats(self, arm: int, other: int) -> bool:
        uneven = self.shared_cases(arm, other) & (self.counts[arm] != self.counts[other])
        return self._repeats.uses_all and bool(uneven.any())

    def _paired(self, *sides: Scored) -> tuple[Floats, Floats]:
        """Both sides combine the same number of repeats, the smaller of the two.

        That number alone moves a value: a fair coin wins a majority of 3 twice as often as of 2.
        """
        fewest = np.min([self.rows.per_case(side.positions) for side in sides], axis=0)
        (ours, _), (theirs, _) = (self._by_case(*side, fewest) for side in sides)
        both = fewest >= self._repeats.k
        return ours[both], theirs[both]

    def on_wrong_side(self) -> Flags:
        """The poor rows of those cases whose repeats are also poor once combined."""
        wrong = super().on_wrong_side()
        for own in self.rows.by_arm(self.measured):
            combined, _ = self._by_case(own, self.values)
            wrong[own] &= self._is_poor(combined)[self.rows.case[own]]
        return wrong

    @cached_property
    def _steps(self) -> int | None:
        n = self.rows.repeats
        if not self.scale.binary or n < self._repeats.k:
            return None
        possible = np.array([self._repeats.combine([1] * x + [0] * (n - x)) for x in range(n + 1)])
        fitting = (
            steps
            for steps in range(1, MOST_STEPS + 1)
            if np.allclose(possible * steps, np.round(possible * steps), rtol=0)
        )
        return next(fitting, None)

    def _totals(self, positions: Ints) -> tuple[float, float]:
        values, weights = self._by_case(positions, self.values)
        return float(values @ weights), float(weights.sum())

    def value(self, positions: Ints) -> float | None:
        total, cases = self._totals(positions)
        return total / cases if cases else None

    def tally(self, positions: Ints) -> dict[str, Any]:
        return {"ratio": list(self._totals(positions))} if self.scale.binary else {}

    def spread(self, arm: int, other: int) -> Spread:
        return Spread(self._gap_variance(arm, other), binary=self._steps == 1)


def stored(estimate: Estimate[float | None] | None) -> StoredEstimate:
    """An estimate as a verdict holds it. Without one, every field is None."""
    value, low, high = estimate or (None, None, None)
    return StoredEstimate(value=value, low=low, high=high)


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
