"""Arms that run the project as it was at a commit.

A child process loads the eval file from a checkout and makes the calls with the ordinary
`LocalCaller`. Its project root is the checkout, so keys equal those of a working-tree run of the
same content. This side keeps everything else: the cases, scorers, concurrency, caps and journal.
"""

import asyncio
import os
import pickle
import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, NoReturn, Self, cast

from oryxeval.cases.case import PlainCase
from oryxeval.engine.attempt import Attempt, Runtime
from oryxeval.engine.definition import ArmDefinition, Eval
from oryxeval.engine.events import tell
from oryxeval.engine.items import Item
from oryxeval.engine.script import current_host
from oryxeval.identity import Fingerprinter, probes
from oryxeval.requests.claims import Sender
from oryxeval.workers.checkout.contents import CommitScript, Loaded, NotFound, RemoteArm
from oryxeval.workers.checkout.writes import detach
from oryxeval.workers.client import ProcessClient
from oryxeval.workers.messages import case_values, sample_inputs, scorers_of
from oryxeval.workers.pipes import CHECKOUT, Child
from oryxstore.errors import IncompleteError, InputError, OryxError
from oryxstore.git import Repository
from oryxstore.git.checkouts import Checkout, checkout
from oryxstore.project import Project
from oryxstore.records import Read, Source

OWN_SCRIPT = "ref"
"""The role of the sources that the commit's eval file rests on. "eval" is today's."""
_NOT_PATHS = (probes.ENV, probes.REF, *probes.BOOKKEEPING)


class CheckoutError(InputError):
    """The eval cannot run at this commit."""


class CommitProcess(ProcessClient):
    """Runs an eval file in a checkout of a commit, and checks what the commit's code reads.

    The file starts at once, with the folder and variables that today's script started with. With
    `laid_over`, it is that eval's file of today, over the commit's tree.
    """

    sink: Callable[[Read], None]

    def __init__(
        self, project: Project, git: Repository, sha: str, file: str, laid_over: Eval | None = None
    ) -> None:
        super().__init__()
        self.sha, self.file, self._project, self._git = sha, file, project, git
        self._fault: OryxError | None = None
        self._unvetted: list[Read] = []
        self._told: set[str] = set()
        host = current_host()
        cwd, variables = (host.folder, host.environment) if host else (Path.cwd(), dict(os.environ))
        with ExitStack() as stack:
            self._child = stack.enter_context(closing(Child(CHECKOUT, self._from_child)))
            self._tree = tree = stack.enter_context(
                checkout(project, git, sha, lambda folders: self.ask("list", folders).result)
            )
            self._replaced = _lay_over(laid_over, tree) if laid_over else {}
            folder = tree.root / project.name_of(cwd)
            folder.mkdir(parents=True, exist_ok=True)
            variables = variables | {"ORYX_DIR": str(project.store_dir), "PWD": str(folder)}
            script = CommitScript(file, tree.root, tree.borrowed, project, variables)
            self._loaded = self.ask("load", script)
            self._resources = stack.pop_all()

    def find(self, title: str | None, cases: Iterable[PlainCase]) -> Loaded | NotFound:
        """Run the file up to the eval with this title."""
        self.send(pickle.dumps((title, sample_inputs(cases))))
        try:
            return cast(Loaded | NotFound, self._loaded.result())
        except OryxError as error:
            gaps = "".join(f"\n{reason}" for reason in list(self._tree.gaps.values())[:3])
            raise CheckoutError(f"{error}{gaps}") from None

    def titles(self) -> list[str]:
        """Those of the file's evals, as far as it gets without their results."""
        with suppress(CheckoutError):  # a fault beyond the wanted eval need not stop that one
            return cast(NotFound, self.find(None, ())).titles
        return []

    def arms_of(self, loaded: Loaded, title: str) -> list[ArmDefinition]:
        """The arms of the eval that was found. Their calls go to the commit's process."""
        self.vet([*loaded.reads, *loaded.script, *(s for arm in loaded.arms for s in arm.sources)])
        script = self.as_committed(source._replace(role=OWN_SCRIPT) for source in loaded.script)
        # A run may use only some of the commit's arms; history must know that there were more.
        script += [
            Source(OWN_SCRIPT, "arm", arm.name, str(at)) for at, arm in enumerate(loaded.arms)
        ]
        script.append(Source(OWN_SCRIPT, "eval", self.file, title))
        callers = (CheckoutCaller(self, arm, script) for arm in loaded.arms)
        return [
            ArmDefinition(arm.name, _elsewhere, arm.params, arm.labels, caller=caller)
            for arm, caller in zip(loaded.arms, callers, strict=True)
        ]

    def send(self, message: bytes) -> None:
        self._child.send(message)

    def note_read(self, read: Read) -> None:
        try:
            self.sink(read)
        except OryxError as error:
            self._fault = error
        if not read.released:
            self._unvetted.append(read)

    def error(self, problem: str) -> OryxError:
        text = problem.replace(f"{self._tree.root}{os.sep}", "")
        return CheckoutError(f"At commit {self.sha[:7]}: {text}")

    def vet(self, reads: Iterable[Read | Source]) -> None:
        """Raise if the code read something that stands in for the commit's own."""
        for read in reads:
            if read.kind in _NOT_PATHS:
                continue
            path = Path(read.name)
            for gap, reason in self._tree.gaps.items():
                if path.is_relative_to(gap):
                    raise CheckoutError(reason)
            today = self._project.name_of(path) if path.is_absolute() else None
            if today and not os.path.isabs(today) and self._git.tracks(today):
                own = probes.look(self._project, read.kind, str(self._tree.root / today))
                if own != read.digest:
                    raise CheckoutError(
                        f"The code of commit {self.sha[:7]} reads today's {today} by its absolute "
                        "path, so it would not measure that commit. Build the path from __file__."
                    )

    def vet_new_reads(self) -> None:
        """Refuse after the first call, not the last. A file that calls write to is no input."""
        if self._fault:
            raise self._fault
        while self._unvetted:
            read = self._unvetted.pop()
            absolute = os.path.isabs(read.name)
            if not absolute or probes.look(self._project, read.kind, read.name) == read.digest:
                self.vet([read])

    def as_committed(self, sources: Iterable[Source]) -> list[Source]:
        """The sources as the commit has them, before today's files were laid over it."""
        found = []
        for source in sources:
            name = source.name
            if name in self._replaced:
                source = source._replace(kind=probes.FILE, digest=self._replaced[name])
            elif (
                source.kind == probes.FILE
                and self._tree.is_borrowed(name)
                and name not in self._told
            ):
                self._told.add(name)
                tell(f"  {self.sha[:7]} reads today's {name}, which git ignores")
            found.append(source)
        return found

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._loaded.done():  # it was started early, and is not needed after all
            self._child.process.kill()
        self._child.close()
        self._resources.close()

    def _from_child(self, message: bytes | int) -> None:
        if isinstance(message, bytes):
            return self.receive(pickle.loads(message))
        problem = f"The process for commit {self.sha[:7]} ended with status {message}."
        return self.ended(IncompleteError(problem))


class CheckoutCaller:
    """A `Caller` for one of the commit's arms."""

    def __init__(self, process: CommitProcess, arm: RemoteArm, script: list[Source]) -> None:
        self.fingerprint = arm.fingerprint
        self.ref: str | None = process.sha
        self._process, self._name = process, arm.name
        self._stale: dict[tuple[Read, ...], list[str]] = {}
        self._script = script

    def stale(self, reads: Iterable[Read]) -> list[str]:
        if (group := tuple(reads)) not in self._stale:
            self._stale[group] = self._process.ask("stale", self._name, group).result()
        return self._stale[group]

    def sources(self, reads: Iterable[Read]) -> list[Source]:
        self._process.vet(reads := list(reads))
        own = self._process.ask("sources", self._name, reads).result()
        return [*self._process.as_committed(own), *self._script]

    def open(self, runtime: Runtime, earlier: Iterable[Read], traced: bool) -> None:
        self._process.ledger, self._process.sink = runtime.ledger, runtime.sink
        options = runtime.options.for_a_worker()
        self._process.ask("open", self._name, list(earlier), traced, options).result()

    async def attempt(self, item: Item, sender: Sender) -> Attempt:
        answer = self._process.ask("attempt", self._name, sender, *case_values(item, 1))
        attempt: Attempt = await asyncio.wrap_future(answer)
        self._process.vet_new_reads()
        return attempt

    def close(self) -> None:
        with suppress(IncompleteError):  # a dead child has nothing left to release
            self._process.ask("end").result()


def _lay_over(definition: Eval, tree: Checkout) -> dict[str, str]:
    """Copy in what today's eval file needs to load, but nothing else that its arms could use.

    Returns the digest of what the commit had under each name.
    """
    project = definition.project
    fingerprinter = Fingerprinter(project)
    assert definition.file
    arms = (fingerprinter.of(arm.function, arm.params) for arm in definition.arms)
    scorers = scorers_of(fingerprinter, definition.evaluators, None)
    answering = {file for arm in arms for file in arm.files}
    scoring = {file for scorer in scorers for file in scorer.fingerprint.files}
    helpers = (project.name_of(project.root / file) for file in scoring - answering)
    names = [name for name in helpers if not (tree.root / name).exists()]
    names += map(project.name_of, [definition.file, *definition.cases.files])
    replaced = {}
    # An ignored eval file must really lie in the checkout, or `__file__` would lead to today's.
    detach(tree.root, (tree.root / project.name_of(definition.file)).parent)
    for name in dict.fromkeys(names):
        path = tree.root / name
        if path.parent.resolve().is_relative_to(tree.root) and name not in tree.gaps:
            replaced[name] = probes.look(project, probes.FILE, str(path))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            shutil.copyfile(project.root / name, path)
    return replaced


def _elsewhere(*_: Any, **__: Any) -> NoReturn:
    raise AssertionError("this arm's function exists only in its own process")
