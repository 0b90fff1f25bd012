"""Stopping a run once more cases could not be expected to change its verdict.

Cases must come in shuffled order. The verdict's own rules decide, on intervals that hold however
often they are looked at, so a run never stops on a result that its verdict then withholds. Looks
thin out as the run grows, which keeps their total cost in proportion to it.

Among three arms or more, an arm is dropped once the verdict would call it worse than the leader,
or than its baseline. That cannot make a false winner: a winner must still beat the dropped arm,
on the cases that they both ran.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from oryxeval.verdict.columns import Columns, Table
from oryxeval.verdict.compare import Contest, all_better
from oryxeval.verdict.judge import headline_metrics
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.pairs import is_preference, orders_column
from oryxeval.verdict.rows import ABOUT_A_ROW, Rows
from oryxstore.errors import InputError

_GROWTH_BETWEEN_LOOKS = 1.05


def check_stoppable(spec: Spec, arms: Sequence[str]) -> None:
    if len(arms) < 2:
        raise InputError("early_stop=True ends a comparison, so it needs two arms or more.")
    for metric in filter(None, (spec.metric, *spec.guardrails, *spec.others)):
        if metric.is_function:
            raise InputError(
                f"early_stop=True works on columns, and {metric.label!r} is a function. "
                "Return its value for each case as a column, or run every case."
            )


class EarlyStop:
    """Is given a run's cases as they finish, and says when the run or an arm may end."""

    def __init__(self, spec: Spec, arms: Sequence[str], planned_cases: int) -> None:
        check_stoppable(spec, arms)
        spec.baseline_among(arms)
        self._spec = replace(spec, planned_cases=planned_cases)
        self._arms = set(arms)
        self._seen: dict[str, list[Any]] = {}
        self._next_look = 0.0
        self._cases = 0
        self.dropped: set[str] = set()
        """The arms that need no more cases."""

    def settled(self, table: Table) -> bool:
        """Take the next whole cases, in order, and tell whether the run may end with them."""
        self._keep(Columns(table))
        if self._cases < self._next_look or not self._cases:
            return False
        self._next_look = self._cases * _GROWTH_BETWEEN_LOOKS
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
        if candidates is not None and self._budgets_settled(primary, candidates):
            return True
        if len(rows.arms) > 2 and leader is not None and leader not in rows.dropped:
            self.dropped |= _surely_behind(primary, leader)
        return False

    def _budgets_settled(self, primary: Contest, arms: list[int]) -> bool:
        contests = [primary, *(Contest(primary.rows, rail) for rail in self._spec.guardrails)]
        scores = (contest.arms[arm] for contest in contests for arm in arms)
        return all(score["budget"] in (None, "within") or score["surely_over"] for score in scores)

    def _keep(self, batch: Columns) -> None:
        """Add a batch to the rows seen. It may lack a column, as when all its calls failed."""
        read = self._spec.columns | set(self._spec.scores)
        orders = {orders_column(name) for name in read if is_preference(name, batch)}
        earlier = len(self._seen.get("arm", ()))
        for name in {*ABOUT_A_ROW, *read, *orders, *self._seen}:
            column = self._seen.setdefault(name, [None] * earlier)
            column.extend(batch.cells(name) if name in batch else [None] * batch.size)
        self._cases += len(batch.codes("case_name")[1])


def _surely_behind(contest: Contest, leader: int) -> set[str]:
    comparisons = contest.around(leader, contest.possible_claims)
    if contest.rows.pairs:
        return {item["arm"] for item in comparisons if item["state"] == "worse"}
    return {item["against"] for item in comparisons if item["state"] == "better"}
