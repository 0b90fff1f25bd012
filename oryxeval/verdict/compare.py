"""What may be claimed of one metric: each arm's standing, and the gaps between arms.

Against a baseline the comparisons share the error rate. Otherwise the leader wins only by
beating every other arm, which needs no correction; short of that, its gaps were picked from all
possible pairs, and share the error rate with all of them.
"""

import math
from functools import cached_property
from itertools import compress
from typing import cast

from oryxeval.stats.intervals import Confidence, Estimate, Flags, Floats, Ints
from oryxeval.verdict.functions import measure
from oryxeval.verdict.labels import labels_for
from oryxeval.verdict.measure import ColumnMeasure, stored
from oryxeval.verdict.metric import Metric
from oryxeval.verdict.numbers import best_estimate
from oryxeval.verdict.relation import relation
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.types import ArmScore, BudgetState, Comparison, Level


class Contest:
    """The arms of a table, compared on one metric."""

    def __init__(self, rows: Rows, metric: Metric) -> None:
        self.rows = rows
        self.metric = metric
        self.measure = measure(rows, metric)
        self.labels = labels_for(self.measure)
        self.confidence = rows.confidence()
        self._compared: dict[tuple[int, int], list[Comparison]] = {}

    def score(self, positions: Ints, interval: bool = True) -> Level:
        """The metric over some rows."""
        measured, rows = self.measure, self.rows
        if interval:
            level = stored(measured.level(positions, rows.confidence(rows.arm[positions[:1]])))
        else:
            level = stored(Estimate(measured.value(positions), None, None))
        counts = {"passes": None, "n": len(positions), "cases": rows.count_cases(positions)}
        score = cast(Level, {**level, **counts, **measured.tally(positions)})
        if score["passes"] is not None and score["n"]:
            score["value"] = score["passes"] / score["n"]
        return score

    @cached_property
    def arms(self) -> list[ArmScore]:
        """Each arm's value, the rows that it leaves out, and whether it keeps the budget."""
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
                judge=self.labels.check(arm, rows.confidence([arm])) if self.labels else None,
            )
            if self.metric.budget is not None:
                score["budget"], score["surely_over"] = self._budget(arm, score, self.metric.budget)
            scores.append(score)
        return scores

    def _budget(self, arm: int, score: ArmScore, budget: float) -> tuple[BudgetState, bool]:
        """How an arm stands to the budget, and whether its whole interval breaks it."""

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
            ends += self.measure.widened(arm, failed, self.rows.confidence([arm]))[1:]
        return "within" if all(map(keeps, ends)) else "unproven", False

    def _gaps(self, arm: int, other: int, confidence: Confidence) -> list[Estimate | None]:
        """The gap as measured, as corrected by any labels, and widened to cover missing rows."""
        judged = self.measure.gap(arm, other, confidence)
        if judged is None:
            return [None, None, None]
        if self.labels and (corrected := self.labels.gap(judged, arm, other, confidence)):
            return [judged, corrected, self.measure.stretched_gap(corrected, arm, other)]
        return [judged, None, self.measure.widened_gap(judged, arm, other, confidence)]

    def compare(self, arm: int, other: int, confidence: Confidence) -> Comparison:
        """`arm` minus `other`, and whether that makes it better or worse.

        A gap is claimed only if it holds whatever the missing rows would have scored: nothing in
        the table tells rows lost at random from rows lost because of their outcome.
        """
        judged, corrected, widest = self._gaps(arm, other, confidence)
        gap = corrected or judged
        state = relation(stored(widest), self.metric.higher_is_better)
        survives = None
        if gap and widest and widest != gap and (gap.side or widest.side):
            survives = bool(widest.side)
            gap, state = (gap.excluding_zero(), state) if survives else (gap, "unproven")
        return Comparison(
            **stored(gap),
            arm=self.rows.arms[arm],
            against=self.rows.arms[other],
            cases=int(self.measure.shared_cases(arm, other).sum()),
            state=state,
            alpha=confidence.alpha,
            survives_worst_case=survives,
            uncorrected=stored(judged) if corrected else None,
        )

    def widest_level(self, arm: int) -> Estimate[float | None]:
        """An arm's value, in an interval that covers whatever its missing rows would have been."""
        measured, score = self.measure, self.arms[arm]
        best, absent = best_estimate(score), measured.missing[arm]
        value, low, high = best["value"], best["low"], best["high"]
        if best is score or value is None or low is None or high is None:
            widest = measured.widened(arm, absent, self.rows.confidence([arm]))
        else:
            widest = measured.stretched(Estimate(value, low, high), arm, absent)
        return Estimate(value, widest.low, widest.high)

    def widest_gap(self, arm: int, other: int) -> Estimate | None:
        """A gap, in an interval that covers whatever the missing rows would have been."""
        return self._gaps(arm, other, self.rows.confidence([arm, other]))[-1]

    def by_case(self) -> list[dict[str, float]]:
        """For each arm, the metric on each case, by name. A function has no such values."""
        measured, arms = self.measure, range(len(self.rows.arms))
        if not isinstance(measured, ColumnMeasure):
            return [{} for _ in arms]

        def named(cases: Flags, values: Floats) -> dict[str, float]:
            names = map(str, compress(self.rows.case_names, cases))
            return dict(zip(names, values.tolist(), strict=True))

        if len(arms) == 2 and measured.has_uneven_repeats(0, 1):
            return [named(measured.shared_cases(0, 1), own) for own in measured.paired_values(0, 1)]
        source, cases = self.labels or measured, [counts > 0 for counts in measured.counts]
        return [named(cases[arm], source.case_values(arm, cases[arm])) for arm in arms]

    @cached_property
    def ranking(self) -> list[int]:
        """The measured arms, best first."""
        values = [best_estimate(score)["value"] for score in self.arms]
        merit = {arm: x * self.metric.direction for arm, x in enumerate(values) if x is not None}
        return sorted(merit, key=lambda arm: (arm in self.rows.dropped, -merit[arm]))

    def around(self, leader: int, claims: int) -> list[Comparison]:
        """Every arm against the baseline if there is one, else the leader against every arm."""
        if (leader, claims) not in self._compared:
            rivals = [(leader, other) for other in range(len(self.rows.arms)) if other != leader]
            self._compared[leader, claims] = [
                self.compare(*pair, self.rows.confidence(pair, claims))
                for pair in self.rows.pairs or rivals
            ]
        return self._compared[leader, claims]

    @property
    def possible_claims(self) -> int:
        """How many comparisons share the error rate."""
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


def lopsided(many: float, few: float) -> bool:
    """Whether one count exceeds another by more than chance makes likely."""
    return many > few and many - few >= 2 * math.sqrt(many + few)
