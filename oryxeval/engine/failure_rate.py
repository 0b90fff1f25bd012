"""Counting each arm's failed calls, to end a sweep that would measure nothing."""

from collections import Counter

from oryxeval.engine.errors import EvalFailureRateError
from oryxeval.engine.failures import Failure
from oryxeval.engine.plan import ArmPlan, Plan
from oryxeval.verdict.numbers import count

# This many failures in a row, in an arm that is over its failure rate, mean an outage.
_OUTAGE = 10


class FailureRate:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.cached = {arm: sum(bool(slot.output) for slot in arm.slots) for arm in plan.arms}
        self.worked: Counter[ArmPlan] = Counter()
        self.last_failure: dict[ArmPlan, Failure] = {}
        self._failed: Counter[ArmPlan] = Counter()
        self._in_a_row: Counter[ArmPlan] = Counter()

    def note(self, arm: ArmPlan, failure: Failure | None) -> EvalFailureRateError | None:
        """Count a finished call. Gives a reason to stop now, if there is one."""
        if failure is None:
            self.worked[arm] += 1
            self._in_a_row[arm] = 0
            return None
        self.last_failure[arm] = failure
        self._failed[arm] += 1
        self._in_a_row[arm] += 1
        if self._in_a_row[arm] < _OUTAGE:
            return None
        tried = self.cached[arm] + self.worked[arm] + self._failed[arm]
        return self._error(arm, self._failed[arm], tried)

    def check(self) -> None:
        """Raise if too many of a finished arm's calls failed."""
        for arm in self._plan.arms:
            failed = sum(bool(slot.output and slot.output.error) for slot in arm.slots)
            if error := self._error(arm, failed, len(arm.slots)):
                raise error

    def _error(self, arm: ArmPlan, failed: int, tried: int) -> EvalFailureRateError | None:
        most = self._plan.options.max_failure_rate
        if most is None or self._plan.is_debugging or failed <= most * tried + 1e-9:
            return None
        return EvalFailureRateError(
            f"{failed:,} of {count(tried, 'call')} failed on arm {arm.name!r}, which is over "
            f"max_failure_rate={most:g}, so nothing was measured. "
            f"The last failure:\n{self.last_failure[arm].frames}"
        )
