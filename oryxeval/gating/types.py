"""What `oryx gate` finds for a whole suite of evals."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from oryxeval.history.types import SinceRef
from oryxeval.requests.claims import Spent
from oryxeval.verdict.gate import Gate, worst_exit
from oryxeval.verdict.types import Alarm, Reading


class GatedRun(NamedTuple):
    run: str
    gate: Gate
    policy: str
    """Where its rules came from."""
    primary: Reading | None
    """The main metric, with the arms and comparisons that the gate went by."""
    alarms: list[Alarm]
    since: list[SinceRef]
    """What differs from each git ref that the run was compared with."""
    untouched: Collection[tuple[str, str]] = ()
    """Each arm that is as it was at a ref, with that baseline."""


class Suite(NamedTuple):
    runs: Sequence[GatedRun]
    removed: Sequence[Gate] = ()
    """One for each eval that a ref has and the project lacks."""
    spent: Spent | None = None
    """What the sweep paid for. None for a run that was named by its id."""
    left_out: Sequence[str] = ()
    """The configured eval files that the sweep did not run, and that nothing here speaks for."""
    paid_nothing: bool = False
    """Every result of the sweep came from the store."""

    @property
    def gates(self) -> list[Gate]:
        return [*(each.gate for each in self.runs), *self.removed]

    @property
    def exit_code(self) -> int:
        return worst_exit(gate.exit_code for gate in self.gates)
