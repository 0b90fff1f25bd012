"""Checking that what workers read is what this process would have read."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from oryxeval.identity import Checker, probes
from oryxstore.git import Repository
from oryxstore.records import Read

if TYPE_CHECKING:
    from oryxeval.engine.plan import Plan


class Comparison:
    """Workers also hold files on suspicion, such as a log that the code names, and release them
    later. So a difference in one of those counts only if it still stands at the end.
    """

    def __init__(self, plan: "Plan") -> None:
        self._project = project = plan.eval.project
        checker = Checker(project)
        known: list[Read] = []
        suspects: list[Read] = []
        for lane in plan.lanes:
            if lane.arm.caller is None:
                stored = plan.reads_of(slot.output or slot.passed_over for slot in lane.slots)
                known += stored
                suspects += checker.reread(0, stored, lane.caller.fingerprint)
        for scorer in plan.scorers:
            stored = plan.earlier_reads(scorer)
            known += stored
            suspects += checker.reread(0, stored, scorer.fingerprint)
        names = {read.name for read in known}
        self._doubtful = {read.name for read in suspects} - names
        self._certain = {read for read in suspects if read.name in names}
        self._likely = self._in_every_clone(set(suspects) - self._certain)
        self._deferred: dict[str, set[Read]] = {}

    def expected(self, before_calls: bool) -> list[Read]:
        """What a worker should have. Once calls are under way, their logs have moved on."""
        return sorted(self._certain | self._likely if before_calls else self._certain)

    def differences(self, worker: str, reads: Iterable[Read]) -> list[str]:
        deferred = self._deferred.setdefault(worker, set())
        fresh = set()
        for read in reads:
            if read.released:
                deferred.discard(held := read._replace(released=False))
                fresh.discard(held)
            else:
                (deferred if read.name in self._doubtful else fresh).add(read)
        return Checker(self._project).stale(fresh)

    def last_differences(self) -> dict[str, list[str]]:
        checker = Checker(self._project)
        return {worker: checker.stale(reads) for worker, reads in self._deferred.items()}

    def _in_every_clone(self, suspects: set[Read]) -> set[Read]:
        files = {read for read in suspects if read.kind == probes.FILE}
        if files and (self._project.root / ".git").exists():
            with Repository(self._project.root) as git:
                files = {read for read in files if git.versions(read.name)}
        return files | {read for read in suspects if read.kind == probes.ENV}
