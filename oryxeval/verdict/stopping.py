"""Stopping a run once more cases could not be expected to change its verdict.

Cases must come in shuffled order. The verdict's own rules decide, on intervals that hold however
often they are looked at, so a run never stops on a result that its verdict then withholds. Looks
thin out as the run grows, which keeps their total cost in proportion to it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from oryxeval.verdict.columns import Columns, Table
from oryxeval.verdict.compare import Contest, all_better
from oryxeval.verdict.judge import headline_metrics
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.rows import Rows
from oryxstore.errors import InputError

_GROWTH_BETWEEN_LOOKS = 1.05
_BOOKKEEPING = {"arm", "case_name", "rep", "error", "score_error", "holdout", "synthetic"}


def check_stoppable(spec: Spec, arms: Sequence[str]) -> None:
    if len(arms) < 2:
        raise InputError("early_stop=True ends a comparison, so it needs two arms or more.")
    for metric in filter(None, (spec.metric, *spec.guardrails)):
        if callable(metric.column):
            raise InputError(
                f"early_stop=True works on columns, and {metric.label!r} is a function. "
                "Return its value for each case as a column, or run every case."
            )


class EarlyStop:
    def __init__(self, spec: Spec, arms: Sequence[str], planned_cases: int) -> None:
        check_stoppable(spec, arms)
        spec.baseline_among(arms)
        self._spec = replace(spec, planned_cases=planned_cases)
        self._arms = set(arms)
        self._seen: dict[str, list[Any]] = {}
        self._size = 0
        self._next_look = 0.0

    def settled(self, table: Table) -> bool:
        """Take the next whole cases, in order, and tell whether the run may end with them."""
        self._keep(Columns(table))
        if self._size < self._next_look or not self._size:
            return False
        self._next_look = self._size * _GROWTH_BETWEEN_LOOKS
        rows = Rows(self._seen, self._spec)
        metrics = headline_metrics(rows)
        if not metrics or not rows.stopped_early or set(rows.arms) != self._arms:
            return False
        primary = Contest(rows, metrics[0])
        leader, comparisons = primary.standing
        if not rows.pairs:
            candidates = [leader] if leader is not None and all_better(comparisons) else None
        elif comparisons and all(item["state"] in ("better", "worse") for item in comparisons):
            candidates = [rows.position(c["arm"]) for c in comparisons if c["state"] == "better"]
        else:
            candidates = None
        if candidates is None:
            return False
        contests = [primary, *(Contest(rows, metric) for metric in self._spec.guardrails)]
        scores = (contest.arms[arm] for contest in contests for arm in candidates)
        return all(score["budget"] in (None, "within") or score["surely_over"] for score in scores)

    def _keep(self, batch: Columns) -> None:
        """A batch may lack a column, as when all its calls failed."""
        for name in _BOOKKEEPING | self._spec.columns | set(self._spec.scores):
            column = self._seen.setdefault(name, [])
            column.extend(batch.cells(name) if name in batch else [None] * batch.size)
        self._size += batch.size
