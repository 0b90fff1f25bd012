"""Reusing the outputs of an arm whose key is a new one in every process.

Agents and routers often hold a random id. Their calls then run again in each sweep, for free, and
would store the same outputs again. So the arm's last run from the same files stands in, provided
that it fills every slot and that every one of its calls passes the re-check.
"""

from dataclasses import replace

from oryxeval.engine.past import Past
from oryxeval.engine.plan import Lane, Plan
from oryxeval.identity import Fingerprint


class StandIns:
    def __init__(self, plan: Plan, past: Past) -> None:
        self._plan = plan
        self._own: dict[Lane, Fingerprint] = {}
        for lane in () if plan.options.reset or plan.options.early_stop else plan.lanes:
            earlier = None if lane.outputs else past.unedited(lane)
            if earlier and any(output.requests for output in past.outputs(lane)):
                self._own[lane] = own = lane.caller.fingerprint
                _rekey(lane, replace(own, key=earlier.scope, parts=earlier.parts))
        if self._own:
            plan.lay_out()
            self.withdraw([lane for lane in self._own if lane.recheckable() != lane.slots])

    @property
    def lanes(self) -> list[Lane]:
        return list(self._own)

    def withdraw(self, lanes: list[Lane]) -> None:
        """These arms go back to their own keys, under which nothing is stored."""
        for lane in lanes:
            _rekey(lane, self._own.pop(lane))
            lane.voided, lane.change = 0, None
        if lanes:
            self._plan.lay_out()


def _rekey(lane: Lane, fingerprint: Fingerprint) -> None:
    lane.caller.fingerprint, lane.scope = fingerprint, fingerprint.key
