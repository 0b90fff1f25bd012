"""What may be claimed of one metric: each arm's standing, and the gaps between arms.

Against a baseline the comparisons share the error rate. Otherwise the leader wins only by
beating every other arm, which needs no correction; short of that, its gaps were picked from all
possible pairs, and share the error rate with all of them.
"""

import math
from functools import cached_property

import numpy as np

from oryxeval.stats.intervals import Confidence, Interval, Ints
from oryxeval.verdict.functions import measure
from oryxeval.verdict.labels import Labels, estimate
from oryxeval.verdict.measure import ColumnMeasure
from oryxeval.verdict.metric import Metric
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.types import ArmScore, BudgetState, Comparison, Estimate, Score, State


class Contest:
    def __init__(self, rows: Rows, metric: Metric) -> None:
        self.rows = rows
        self.metric = metric
        self.measure = measure(rows, metric)
        self.labels = Labels.of(self.measure)
        self.confidence = rows.confidence

    def score(self, positions: Ints, interval: bool = True) -> Score:
        measured = self.measure
        if interval:
            level = estimate(measured.level(positions, self.confidence))
        else:
            level = Estimate(value=measured.value(positions), low=None, high=None)
        passes = None
        if isinstance(measured, ColumnMeasure) and measured.scale.binary:
            passes = int(measured.values[positions].sum())
            level["value"] = passes / len(positions) if len(positions) else None
        cases = int(np.count_nonzero(self.rows.per_case(positions)))
        return Score(**level, passes=passes, n=len(positions), cases=cases)

    @cached_property
    def arms(self) -> list[ArmScore]:
        rows, measured = self.rows, self.measure
        synthetic = rows.by_arm(measured.measured & rows.synthetic)
        filtered = rows.by_arm(measured.excluded & rows.headline)
        scores = []
        for arm, name in enumerate(rows.arms):
            errors = int(rows.errored[measured.missing[arm]].sum())
            score = ArmScore(
                **self.score(measured.used[arm]),
                arm=name,
                errors=errors,
                unmeasured=len(measured.missing[arm]) - errors,
                filtered=len(filtered[arm]),
                budget=None,
                surely_over=False,
                synthetic=self.score(synthetic[arm]) if len(synthetic[arm]) else None,
                judge=self.labels.check(arm, self.confidence) if self.labels else None,
            )
            if self.metric.budget is not None:
                score["budget"], score["surely_over"] = self._budget(arm, score, self.metric.budget)
            scores.append(score)
        return scores

    def _budget(self, arm: int, score: ArmScore, budget: float) -> tuple[BudgetState, bool]:
        def keeps(value: float | None) -> bool:
            return value is not None and (
                (value - budget) * self.metric.direction >= 0 or math.isclose(value, budget)
            )

        best = best_estimate(score)
        if best["value"] is None:
            return "not measured", False
        ends = [best["low"], best["high"]]
        if not keeps(best["value"]):
            return "over", not any(map(keeps, ends))
        if len(failed := self.measure.failed[arm]):
            ends += self.measure.widened(arm, failed, self.confidence)[1:]
        return "within" if all(map(keeps, ends)) else "unproven", False

    def _gaps(
        self, arm: int, other: int, confidence: Confidence
    ) -> tuple[Interval | None, Interval | None]:
        """The gap as measured and, where both arms have labels, as corrected."""
        gap = self.measure.gap(arm, other, confidence)
        return gap, self.labels.gap(gap, arm, other, confidence) if gap and self.labels else None

    def compare(self, arm: int, other: int, confidence: Confidence) -> Comparison:
        measured = self.measure
        judged, corrected = self._gaps(arm, other, confidence)
        gap = corrected or judged
        state: State = "inside noise" if gap else "not measured"
        survives = None
        if gap and gap.side:
            ahead = gap.side == self.metric.direction
            state = "better" if ahead else "worse"
            lost = [len(measured.missing[side]) for side in (arm, other)]
            if any(lost):
                despite = measured.shifted if corrected else measured.gap_despite_missing
                as_failures, survives = (
                    despite(gap, arm, other, confidence, harshest).side == gap.side
                    for harshest in (False, True)
                )
                # Scoring missing rows as failures is no guard when the loser lost its passes.
                loser_lost_more = lopsided(*(lost[::-1] if ahead else lost))
                if not as_failures or (loser_lost_more and not survives):
                    state = "unproven"
        return Comparison(
            **estimate(gap),
            arm=self.rows.arms[arm],
            against=self.rows.arms[other],
            cases=int(measured.shared_cases(arm, other).sum()),
            state=state,
            alpha=confidence.alpha,
            survives_worst_case=survives,
            uncorrected=estimate(judged) if corrected else None,
        )

    def widest_level(self, arm: int) -> Estimate:
        """An arm's value, in an interval that covers whatever its missing rows would have been."""
        measured, score = self.measure, self.arms[arm]
        best, absent = best_estimate(score), measured.missing[arm]
        value, low, high = best["value"], best["low"], best["high"]
        if best is score or value is None or low is None or high is None:
            widest = measured.widened(arm, absent, self.confidence)
        else:
            widest = measured.stretched(Interval(value, low, high), arm, absent)
        return Estimate(value=value, low=widest.low, high=widest.high)

    def widest_gap(self, arm: int, other: int) -> Interval | None:
        """The same for the gap between two arms."""
        judged, corrected = self._gaps(arm, other, self.confidence)
        despite = self.measure.shifted if corrected else self.measure.gap_despite_missing
        gap = corrected or judged
        return gap and despite(gap, arm, other, self.confidence, True)

    @cached_property
    def ranking(self) -> list[int]:
        """The measured arms, best first."""
        values = [best_estimate(score)["value"] for score in self.arms]
        merit = {arm: x * self.metric.direction for arm, x in enumerate(values) if x is not None}
        return sorted(merit, key=lambda arm: -merit[arm])

    def around(self, leader: int, claims: int) -> list[Comparison]:
        """Every arm against the baseline if there is one, else the leader against every arm."""
        rivals = [(leader, other) for other in range(len(self.rows.arms)) if other != leader]
        pairs = self.rows.pairs or rivals
        return [self.compare(*pair, self.confidence.shared_by(claims)) for pair in pairs]

    @property
    def possible_claims(self) -> int:
        return len(self.rows.pairs) or math.comb(len(self.rows.arms), 2)

    @cached_property
    def standing(self) -> tuple[int | None, list[Comparison]]:
        """The leader, and the comparisons to report."""
        if not self.ranking:
            return None, []
        leader = self.ranking[0]
        if self.rows.pairs:
            return leader, self.around(leader, self.possible_claims)
        comparisons = self.around(leader, 1)
        # An arm can top the table on cases of its own, yet lose on those that it shares.
        if beaten := [item["against"] for item in comparisons if item["state"] == "worse"]:
            leader = self.rows.position(beaten[0])
            comparisons = self.around(leader, 1)
        if self.possible_claims > 1 and not all_better(comparisons):
            comparisons = self.around(leader, self.possible_claims)
        return leader, comparisons


def all_better(comparisons: list[Comparison]) -> bool:
    return bool(comparisons) and all(item["state"] == "better" for item in comparisons)


def best_estimate(score: ArmScore) -> Estimate:
    """The value corrected by labels on the arm's own outputs, where there is one."""
    judge = score["judge"]
    return judge["corrected"] if judge and judge["corrected"] and judge["on_outputs"] else score


def blind(score: ArmScore) -> bool:
    """Whether the judge was seen to err, and not seen to do better than chance."""
    judge = score["judge"]
    return judge is not None and not judge["informative"] and judge["agreement"] != 1


def lopsided(many: float, few: float) -> bool:
    """Whether one count exceeds another by more than chance makes likely."""
    return many > few and many - few >= 2 * math.sqrt(many + few)
