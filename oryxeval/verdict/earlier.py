"""Changes since a git ref that could make a rule pass without making the system any better."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from oryxeval.stats.intervals import Flags
from oryxeval.verdict.compare import Contest
from oryxeval.verdict.measure import ColumnMeasure
from oryxeval.verdict.metric import Metric, Spec
from oryxeval.verdict.numbers import count, some


class Earlier(NamedTuple):
    """An eval as it was at a git ref."""

    ref: str
    lost_cases: str
    """A sentence on its passing cases that were since deleted, edited or held out, if any."""
    spec: Spec | None
    marks_changed: Mapping[str, Sequence[str]]
    """For `synthetic` and each `where=` column, the cases whose metadata has another value now."""

    def redefinition(self, then: Metric, now: Metric) -> list[str]:
        """A sentence for each change to what a metric measures."""
        old, new = _definition(then), _definition(now)
        return [
            f"Since {self.ref}, the {part} of {now.label} went from {old[part]} to {new[part]}."
            for part in old
            if old[part] != new[part]
        ]

    def gone(self, contest: Contest, arm: int, against: int) -> list[str]:
        """Sentences on the cases that passed at the ref and no longer count for the arm."""
        sentences = [self.lost_cases] if self.lost_cases else []
        dropped = self._dropped(contest, arm, against)
        if not dropped.any():
            return sentences
        passed = _passed(contest, against)
        cases = dropped if passed is None else dropped & passed
        if names := [str(name) for name in compress(contest.rows.case_names, cases)]:
            sentences.append(
                f"Since {self.ref}, `synthetic` or `where=` takes out of {contest.metric.label} "
                f"{count(len(names), 'case')} that {'may have ' * (passed is None)}passed there "
                f"({some(names)})."
            )
        return sentences

    def _dropped(self, contest: Contest, arm: int, against: int) -> Flags:
        """The cases that `where=` or `synthetic` now takes out, and did not at the ref.

        The baseline ran on today's cases, so changed metadata shows only in `marks_changed`.
        """
        rows, measure = contest.rows, contest.measure
        counts_now = measure.counts[arm] + rows.per_case(measure.missing[arm]) > 0
        excluded, synthetic = (
            rows.cases_among(x & (rows.arm == arm)) for x in (measure.excluded, rows.synthetic)
        )
        dropped = excluded & (measure.counts[against] > 0)
        for column, left_out in ((contest.metric.where_column, excluded), ("synthetic", synthetic)):
            marked = set(self.marks_changed.get(column or "", ()))
            dropped |= left_out & np.array([name in marked for name in rows.case_names], bool)
        return dropped & ~counts_now


def _definition(metric: Metric) -> dict[str, object]:
    return {
        "direction": f"{'higher' if metric.higher_is_better else 'lower'} is better",
        "column": metric.column_name or "a function",
        "where=": metric.where,
        "repeats=": metric.repeats,
    }


def _passed(contest: Contest, arm: int) -> Flags | None:
    """The cases that some repeat passed, counted or not. None unless each row is true or false."""
    rows, metric = contest.rows, contest.metric
    if metric.column_name is None:
        return None
    every_row = ColumnMeasure(rows, replace(metric, where=None), metric.column_name)
    if (failing := every_row.failing()) is None:
        return None
    return rows.cases_among(every_row.measured & ~failing & (rows.arm == arm))
