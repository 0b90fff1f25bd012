"""Reusing the outputs of an arm whose key is a new one in every process.

Agents and routers often hold a random id. Their calls then run again in each sweep, for free, and
would store the same outputs again. So the arm's last run from the same files stands in, provided
that it fills every slot and that every one of its calls passes the re-check.
"""

from dataclasses import replace

from oryxeval.engine.plan import ArmPlan, Plan
from oryxeval.engine.recent_runs import RecentRuns
from oryxeval.identity import Fingerprint


class StandIns:
    def __init__(self, plan: Plan, recent: RecentRuns) -> None:
        self._plan = plan
        self._own: dict[ArmPlan, Fingerprint] = {}
        for arm in () if plan.options.reset or plan.options.early_stop else plan.arms:
            earlier = None if arm.outputs else recent.unedited(arm)
            if earlier and any(output.requests for output in recent.outputs(arm)):
                self._own[arm] = own = arm.caller.fingerprint
                _rekey(arm, replace(own, key=earlier.scope, parts=earlier.parts))
        if self._own:
            plan.lay_out()
            self.withdraw([arm for arm in self._own if arm.recheckable() != arm.slots])

    @property
    def arms(self) -> list[ArmPlan]:
        return list(self._own)

    def withdraw(self, arms: list[ArmPlan]) -> None:
        """These arms go back to their own keys, under which nothing is stored."""
        for arm in arms:
            _rekey(arm, self._own.pop(arm))
            arm.voided, arm.change = 0, None
        if arms:
            self._plan.lay_out()


def _rekey(arm: ArmPlan, fingerprint: Fingerprint) -> None:
    arm.caller.fingerprint, arm.scope = fingerprint, fingerprint.key
