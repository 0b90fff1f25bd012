"""What an eval's recent runs can tell about the arms that are about to run."""

from dataclasses import replace
from functools import cache, cached_property

from oryxeval.engine.plan import Lane, Plan
from oryxeval.identity import differing
from oryxstore.errors import IncompleteError
from oryxstore.keys import Key
from oryxstore.records import Arm, Output, Row, Run

_RECENT_RUNS = 20


class Past:
    """The eval's recent runs and earlier scorers, read only if something needs explaining."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.rows = cache(self._rows)

    @cached_property
    def runs(self) -> list[Run]:
        store, name = self._plan.store, self._plan.eval.name
        latest = store.latest()
        recent = store.runs(eval=name, limit=_RECENT_RUNS)
        return [latest, *recent] if latest and latest.eval == name else recent

    @cached_property
    def scorers(self) -> tuple[set[Key], set[str]]:
        """The fingerprints and the names behind the stored scores of every arm."""
        scores = self._plan.scores
        return {score.scorer for score in scores}, {score.label for score in scores}

    def arm(self, lane: Lane) -> Arm | None:
        named = (arm for run in self.runs for arm in run.arms if arm.name == lane.arm.name)
        return next(named, None)

    def unedited(self, lane: Lane) -> Arm | None:
        """The arm's latest run from these very files, whose key differs only in objects' state."""
        code = lane.caller.fingerprint
        files = {(source.name, source.digest) for source in lane.caller.sources([])}
        for arm in (arm for run in self.runs for arm in run.arms if arm.name == lane.arm.name):
            # A part without a module's name is a file, a variable, a library or a declared version.
            names = differing(arm.parts, code.parts)
            explained = any(": " not in name and not name.startswith("argument ") for name in names)
            stored = {(source.name, source.digest) for source in arm.sources}
            same_code = replace(code, parts=arm.parts).pieces == code.pieces
            if code.files and files <= stored and same_code and not explained:
                return arm
        return None

    def outputs(self, lane: Lane) -> list[Output]:
        """Those stored for this very code, or else those of the arm's last run."""
        return lane.outputs or [row.output for row in self.rows(lane)]

    def _rows(self, lane: Lane, traces: bool = False) -> list[Row]:
        arm = self.arm(lane)
        try:
            return self._plan.store.rows(arm.sheet, traces=traces) if arm else []
        except IncompleteError:
            return []
