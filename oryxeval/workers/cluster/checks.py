"""Checking that each worker has the code, files and variables that this process has."""

from oryxeval.engine.plan import Plan
from oryxeval.escape import terminal
from oryxeval.identity import Checker, probes
from oryxeval.workers.cluster.setup import NOT_REACHED, Script, Setup, pickled, setup_for
from oryxstore.errors import InputError, OryxError
from oryxstore.git import Repository
from oryxstore.records import Read

_MOST_SHOWN = 10


class WorkerCheck:
    """Says what a worker should have, and refuses the sweep if one has something else.

    A file that the code merely names may be a log that the calls write to. A difference in such a
    file counts only if, by the end, no worker has found that its calls do not depend on it.
    """

    def __init__(self, plan: Plan) -> None:
        self.refusal: OryxError | None = None
        self.calls_began = False
        self._plan, self._project = plan, plan.eval.project
        stored = [
            (arm.caller.fingerprint, plan.reads_of(s.output or s.passed_over for s in arm.slots))
            for arm in plan.arms
            if arm.definition.caller is None
        ]
        stored += [(scorer.fingerprint, plan.earlier_reads(scorer)) for scorer in plan.scorers]
        checker = Checker(self._project)
        current = {read for code, reads in stored for read in checker.reread(0, reads, code)}
        known = {read.name for _, reads in stored for read in reads}
        self._certain = {read for read in current if read.name in known}
        self._only_named = {read.name for read in current} - known
        self._undecided: dict[str, set[Read]] = {}
        self._released: set[str] = set()
        likely = self._in_every_clone(current - self._certain)
        self._setup = setup_for(plan, sorted(self._certain | likely))

    def setup(self) -> Setup:
        """For a new process. Once calls are under way, their logs have moved on."""
        if self.calls_began:
            return self._setup._replace(reads=sorted(self._certain))
        return self._setup

    def accepts(self, worker: str, setup: Setup, differences: list[str] | None) -> bool:
        """Judge a process's answer to `setup`. None says that the script never reached the eval."""
        if differences is None and isinstance(self._setup.source, Script):
            source = pickled(self._plan, NOT_REACHED)
            self._setup = self._setup._replace(source=source, cure=NOT_REACHED)
        self._refuse_if(worker, differences or [], setup.cure)
        return differences == []

    def refuse(self, reason: OryxError) -> None:
        self.refusal = self.refusal or reason

    def note_read(self, worker: str, read: Read) -> None:
        if read.released:
            self._released.add(read.name)
        elif read.name in self._only_named:
            self._undecided.setdefault(worker, set()).add(read)
        else:
            self._refuse_if(worker, Checker(self._project).stale([read]))

    def conclude(self) -> None:
        """After the last call."""
        for worker, reads in self._undecided.items():
            held = [read for read in reads if read.name not in self._released]
            self._refuse_if(worker, Checker(self._project).stale(held))
        self.raise_refusal()

    def raise_refusal(self) -> None:
        if self.refusal:
            raise self.refusal

    def _refuse_if(self, worker: str, differences: list[str], cure: str = "") -> None:
        if differences and not self.refusal:
            shown = differences[:_MOST_SHOWN]
            if more := len(differences) - len(shown):
                shown.append(f"and {more:,} more")
            self.refusal = InputError(
                f"Worker {worker} differs from this machine, or there was an edit during the "
                "sweep:\n"
                + "".join(f"  {terminal(difference)}\n" for difference in shown)
                + "See that it has the same files, libraries and environment variables, and run "
                "again. Whatever was paid for is kept." + cure
            )

    def _in_every_clone(self, reads: set[Read]) -> set[Read]:
        files = {read for read in reads if read.kind == probes.FILE}
        if files and (self._project.root / ".git").exists():
            with Repository(self._project.root) as git:
                files = {read for read in files if git.versions(read.name)}
        return files | {read for read in reads if read.kind == probes.ENV}
