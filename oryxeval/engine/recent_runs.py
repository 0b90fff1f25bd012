"""What an eval's recent runs can tell about the arms that are about to run."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property

from oryxeval.engine.plan import ArmPlan, Plan
from oryxeval.identity import differing
from oryxstore.errors import IncompleteError
from oryxstore.keys import Key
from oryxstore.records import Arm, Output, Row, Run

_RECENT_RUNS = 20


class RecentRuns:
    """The eval's recent runs and earlier scorers, read only if something needs explaining."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.rows = cache(self._rows)

    @cached_property
    def runs(self) -> list[Run]:
        store, name = self._plan.store, self._plan.eval.name
        latest = store.latest()
        recent = store.runs(eval=name, limit=_RECENT_RUNS, imported=False)
        is_ours = latest and latest.eval == name and not latest.imported
        return [latest, *recent] if latest and is_ours else recent

    @cached_property
    def scorers(self) -> tuple[set[Key], set[str]]:
        """The fingerprints and the names behind the stored scores of every arm."""
        scores = self._plan.scores
        return {score.scorer for score in scores}, {score.label for score in scores}

    def arm(self, arm: ArmPlan) -> Arm | None:
        return next(self._named_like(arm), None)

    def unedited(self, arm: ArmPlan) -> Arm | None:
        """The arm's latest run from these very files, whose key differs only in objects' state."""
        code = arm.caller.fingerprint
        files = {(source.name, source.digest) for source in arm.caller.sources([])}
        for earlier in self._named_like(arm):
            # A part without a module's name is a file, a variable, a library or a declared version.
            names = differing(earlier.parts, code.parts)
            explained = any(": " not in name and not name.startswith("argument ") for name in names)
            stored = {(source.name, source.digest) for source in earlier.sources}
            same_code = replace(code, parts=earlier.parts).pieces == code.pieces
            if code.files and files <= stored and same_code and not explained:
                return earlier
        return None

    def outputs(self, arm: ArmPlan) -> list[Output]:
        """Those stored for this very code, or else those of the arm's last run."""
        return arm.outputs or [row.output for row in self.rows(arm)]

    def _named_like(self, arm: ArmPlan) -> Iterator[Arm]:
        return (each for run in self.runs for each in run.arms if each.name == arm.name)

    def _rows(self, arm: ArmPlan, traces: bool = False) -> list[Row]:
        last = self.arm(arm)
        try:
            return self._plan.store.rows(last.sheet, traces=traces) if last else []
        except IncompleteError:
            return []
