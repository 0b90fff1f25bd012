"""Early stopping: finished cases go to the rule strictly in the plan's shuffled order."""

from dataclasses import replace

from oryxeval.engine.plan import Plan
from oryxeval.verdict.stopping import EarlyStop, check_stoppable

_CASES_A_LOOK = 5


class Stopping:
    def __init__(self, plan: Plan) -> None:
        check_stoppable(plan.eval.spec, [arm.name for arm in plan.arms])
        self._plan = plan
        self._seen = 0
        self._rule: EarlyStop | None = None
        self.settled = False

    def advance(self) -> bool:
        """Look at the cases that have finished. The plan loses those that are not needed.

        True once the whole run is settled.
        """
        plan = self._plan
        while not self.settled and (until := self._seen + _CASES_A_LOOK) < len(plan.items):
            span = slice(self._seen * plan.options.repeats, until * plan.options.repeats)
            if not all(slot.done for arm in plan.arms for slot in arm.slots[span]):
                break
            rows = {arm.name: [slot.row() for slot in arm.slots[span]] for arm in plan.arms}
            table = plan.table(rows)
            spec = replace(plan.eval.spec, scores=tuple(table.scores), ranges=plan.ranges)
            table.update(table.blanks(spec.columns))  # these few cases may not have them all
            self._rule = self._rule or EarlyStop(spec, list(rows), plan.planned_cases)
            self._seen = until
            if self._rule.settled(table):
                self.settled = True
                plan.keep_first(until)
            for arm in plan.arms:
                if arm.name in self._rule.dropped:
                    plan.end_arm(arm, until)
        return self.settled
