"""A preference as a metric: how often each arm beats its baseline, a tie counting as half.

The baseline stands at exactly one half, so a case can move the gap to it by a half at most. With
that known, the usual test of a gap applies: cases are the sample, and wins are set against losses.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from oryxeval.stats.gaps import gap_interval
from oryxeval.stats.intervals import Confidence, Estimate, Floats, Ints, mean_interval
from oryxeval.verdict.measure import ColumnMeasure, Scored
from oryxeval.verdict.metric import Metric
from oryxeval.verdict.numbers import amount, count
from oryxeval.verdict.pairs import ASKED, LOSS, TIE, WIN, longer_column, orders_column
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.scale import UNIT, Scale
from oryxeval.verdict.types import JudgeHabits, Outcomes

NO_BASELINE = "is judged beside a baseline, and there is none. `oryx sweep --against REF` adds one."
_LONGER = {"arm": 1, "baseline": -1}


class PreferenceMeasure(ColumnMeasure):
    def __init__(self, rows: Rows, metric: Metric, column: str) -> None:
        super().__init__(rows, metric, column)
        self._orders = np.array(rows.columns.cells(orders_column(column)), object)
        self._is_baseline = self._orders == "baseline"
        self.asked = self.measured & np.array([cell in ASKED for cell in self._orders], bool)
        """The rows that the judge saw."""
        self._longer = np.zeros(rows.columns.size)
        if (name := longer_column(column)) in rows.columns:
            self._longer[:] = [_LONGER.get(cell, 0) for cell in rows.columns.cells(name)]

    @cached_property
    def scale(self) -> Scale:
        return Scale(UNIT, UNIT)

    def is_baseline(self, arm: int) -> bool:
        return self._only_baseline(self.used[arm])

    def _only_baseline(self, positions: Ints) -> bool:
        return bool(len(positions) and self._is_baseline[positions].all())

    @property
    def lacks_baseline(self) -> bool:
        return not self.rows.pairs and self._only_baseline(np.flatnonzero(self.measured))

    @property
    def swing(self) -> float:
        return TIE if all(self.is_baseline(other) for _, other in self.rows.pairs) else 1.0

    def tally(self, positions: Ints) -> dict[str, Any]:
        judged = self.values[positions[:0] if self._only_baseline(positions) else positions]
        wins, ties, losses = (int((judged == x).sum()) for x in (WIN, TIE, LOSS))
        return {"outcomes": Outcomes(wins=wins, ties=ties, losses=losses)} if len(positions) else {}

    def level(self, positions: Ints, confidence: Confidence) -> Estimate | None:
        """The gap to the baseline plus a half, so that an arm's interval agrees with its gap."""
        if self._only_baseline(positions):
            return Estimate(TIE, *UNIT) if self.lacks_baseline else Estimate(TIE, TIE, TIE)
        values, weights = self._by_case(positions, self.values)
        if len(set(weights[weights > 0])) != 1:
            return super().level(positions, confidence)
        return gap_interval(values[weights > 0] - TIE, TIE, confidence, self.rows.repeats).plus(TIE)

    def widened(self, arm: int, absent: Ints, confidence: Confidence) -> Estimate:
        if self.is_baseline(arm) or not len(absent):
            return self.level(self.used[arm], confidence) or Estimate(np.nan, *UNIT)
        return super().widened(arm, absent, confidence)

    def _filled(self, arm: int, absent: Ints, fill: float) -> Scored:
        return super()._filled(arm, absent, TIE if self.is_baseline(arm) else fill)

    def _gap(self, gaps: Floats, sides: tuple[int, int], confidence: Confidence) -> Estimate:
        halves = 1 if any(map(self.is_baseline, sides)) else 2
        return gap_interval(gaps, halves * TIE, confidence, halves * self.rows.repeats)

    def habits(self) -> dict[str, JudgeHabits]:
        """For each arm that the judge was asked about, what its answers say about the judge."""
        asked = zip(self.rows.arms, self.rows.by_arm(self.asked & self.rows.headline), strict=True)
        return {arm: self._habits(positions) for arm, positions in asked if len(positions)}

    def _habits(self, asked: Ints) -> JudgeHabits:
        orders = self._orders[asked]
        longer, shorter = self.by_length(asked, self.values)
        return JudgeHabits(
            pairs=len(asked),
            flipped=int((orders != "agree").sum()),
            first=int((orders == "first").sum()),
            second=int((orders == "second").sum()),
            when_longer=longer,
            when_shorter=shorter,
            favours_longer=self._favours_longer(asked) and shorter[0] <= shorter[1],
        )

    def by_length(self, positions: Ints, values: Floats) -> list[list[int]]:
        """The wins and losses among these rows where the arm's text is longer, and shorter."""
        groups = (values[positions[self._longer[positions] == sign]] for sign in (1, -1))
        return [[int((own == outcome).sum()) for outcome in (WIN, LOSS)] for own in groups]

    def _favours_longer(self, asked: Ints) -> bool:
        """Whether the longer text wins more often than chance allows, cases being the sample."""
        gains, weights = self._by_case(asked, (self.values - TIE) * self._longer)
        return mean_interval(gains[weights > 0], (-TIE, TIE), Confidence()).side > 0


def on_habits(arm: str, habits: JudgeHabits) -> Iterator[str]:
    pairs, flipped = habits["pairs"], habits["flipped"]
    if flipped:
        yield (
            f"On {arm}, the judge's answer changed with the order in {flipped:,} of "
            f"{count(pairs, 'pair')} ({amount(flipped / pairs, 'rate')}), which count as ties. "
            f"It chose whichever came first in {habits['first']:,}, "
            f"and whichever came second in {habits['second']:,}."
        )
    else:
        yield f"On {arm}, the judge gave the same answer in both orders ({count(pairs, 'pair')})."
    if text := longer_won(habits["when_longer"], habits["when_shorter"]):
        warning = " The judge may simply prefer length."
        yield f"On {arm}, the judge {text}.{warning * habits['favours_longer']}"


def longer_won(when_longer: list[int], when_shorter: list[int]) -> str:
    """A phrase from the arm's wins and losses, or nothing if there are none."""
    won, decided = when_longer[0] + when_shorter[1], sum(when_longer) + sum(when_shorter)
    if not decided:
        return ""
    share = amount(won / decided, "rate")
    return f"chose the longer text in {won:,} of {count(decided, 'decided pair')} ({share})"
