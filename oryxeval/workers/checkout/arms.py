"""Arms that run the project as it was at a commit.

A child process loads the eval file from a checkout and makes the calls with the ordinary
`LocalCaller`. Its project root is the checkout, so keys equal those of a working-tree run of the
same content. This side keeps everything else: the cases, scorers, concurrency, caps and journal.
"""

import asyncio
import os
import pickle
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from oryxeval.engine.definition import ArmDefinition, Eval
from oryxeval.engine.events import tell
from oryxeval.engine.items import Item
from oryxeval.engine.scorer import Scorer, is_report_evaluator
from oryxeval.identity import Fingerprinter, probes
from oryxeval.requests.claims import Sender
from oryxeval.workers.checkout.child import Loaded, NotFound, RemoteArm, Wanted
from oryxeval.workers.checkout.contents import Contents
from oryxeval.workers.checkout.writes import detach
from oryxeval.workers.client import ProcessClient
from oryxeval.workers.messages import case_values, sample_inputs
from oryxeval.workers.pipes import Child
from oryxstore.errors import IncompleteError, InputError, OryxError
from oryxstore.git import Repository
from oryxstore.git.checkouts import Checkout, checkout
from oryxstore.records import Read, Source

if TYPE_CHECKING:
    from oryxeval.engine.attempt import Attempt, Runtime

OWN_SCRIPT = "ref"
"""The role of the sources that the commit's eval file rests on. "eval" is today's."""
_NOT_PATHS = (probes.ENV, probes.REF, *probes.BOOKKEEPING)


class CheckoutError(InputError):
    """The eval cannot run at this commit."""


class PastEval(NamedTuple):
    arms: list[ArmDefinition]
    baseline: str | None
    contents: Contents | None
    """None if the commit lacks the eval."""
    other_evals: Sequence[str] = ()
    """The titles that the commit's file defined instead."""


@contextmanager
def eval_at(
    definition: Eval, git: Repository, sha: str, then: tuple[str, str], borrow: bool
) -> Iterator[PastEval]:
    """The arms that an eval had at a commit, where `then` are its file and title.

    If the commit lacks it, there are none, or with `borrow` today's file runs over its tree.
    """
    assert definition.file
    file, others = definition.project.name_of(definition.file), []
    with checkout(definition.project, git, sha) as tree:
        if (tree.root / then[0]).exists() and not tree.is_borrowed(then[0]):
            with closing(_CommitProcess(definition, git, tree, sha, {})) as child:
                if isinstance(found := child.load(*then), PastEval):
                    yield found
                    return
                others = found.titles
        if not borrow:
            yield PastEval([], None, None, others)
            return
        with closing(
            _CommitProcess(definition, git, tree, sha, _lay_over(definition, tree))
        ) as child:
            if isinstance(found := child.load(file, definition.title), PastEval):
                yield found._replace(contents=None, other_evals=others)
                return
    raise CheckoutError(f"Over the tree of {sha[:7]}, {file} defines no eval {definition.title!r}.")


def _lay_over(definition: Eval, tree: Checkout) -> dict[str, str]:
    """Copy in what today's eval file needs to load, but nothing else that its arms could use.

    Returns the digest of what the commit had under each name.
    """
    project = definition.project
    fingerprinter = Fingerprinter(project)
    assert definition.file
    answering = {
        file for arm in definition.arms for file in fingerprinter.of(arm.function, arm.params).files
    }
    scoring = {
        file
        for evaluator in definition.evaluators
        if not is_report_evaluator(evaluator)
        for file in Scorer(fingerprinter, evaluator, None).fingerprint.files
    }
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


class _CommitProcess(ProcessClient):
    """The process that runs a commit's code, and the checks on what it reads."""

    sink: Callable[[Read], None]

    def __init__(
        self, definition: Eval, git: Repository, tree: Checkout, sha: str, replaced: dict[str, str]
    ) -> None:
        super().__init__()
        self.sha = sha
        self._fault: OryxError | None = None
        self._unvetted: list[Read] = []
        self._told: set[str] = set()
        self._eval, self._tree, self._replaced = definition, tree, replaced
        self._git = git
        self._project = project = definition.project
        folder = tree.root / project.name_of(Path.cwd())
        folder.mkdir(parents=True, exist_ok=True)
        variables = os.environ | {"ORYX_DIR": str(project.store_dir), "PWD": str(folder)}
        self._child = Child("oryxeval.workers.checkout.child", self._from_child, folder, variables)

    def load(self, file: str, title: str) -> PastEval | NotFound:
        wanted = Wanted(
            self._project,
            self._tree.root,
            self._tree.borrowed,
            file,
            title,
            sample_inputs(self._eval.cases.rows),
        )
        try:
            found = self.ask("load", wanted).result()
        except OryxError as error:
            gaps = "".join(f"\n{reason}" for reason in list(self._tree.gaps.values())[:3])
            raise CheckoutError(f"{error}{gaps}") from None
        return found if isinstance(found, NotFound) else self._past(found, wanted)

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

    def close(self) -> None:
        self._child.close()

    def _past(self, loaded: Loaded, wanted: Wanted) -> PastEval:
        self.vet([*loaded.reads, *loaded.script, *(s for arm in loaded.arms for s in arm.sources)])
        script = self.as_committed(source._replace(role=OWN_SCRIPT) for source in loaded.script)
        # A run may use only some of the commit's arms; history must know that there were more.
        script += [
            Source(OWN_SCRIPT, "arm", arm.name, str(at)) for at, arm in enumerate(loaded.arms)
        ]
        script.append(Source(OWN_SCRIPT, "eval", wanted.file, wanted.eval))
        arms = [
            ArmDefinition(
                arm.name,
                _elsewhere,
                arm.params,
                arm.labels,
                caller=CheckoutCaller(self, arm, script),
            )
            for arm in loaded.arms
        ]
        return PastEval(arms, loaded.baseline, loaded.contents)

    def _from_child(self, message: bytes | None) -> None:
        if message is not None:
            return self.receive(pickle.loads(message))
        status = self._child.process.wait()
        problem = f"The process for commit {self.sha[:7]} ended with status {status}."
        return self.ended(IncompleteError(problem))


class CheckoutCaller:
    """A `Caller` for one of the commit's arms."""

    def __init__(self, process: _CommitProcess, arm: RemoteArm, script: list[Source]) -> None:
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

    def open(self, runtime: "Runtime", earlier: Iterable[Read], traced: bool) -> None:
        self._process.clerk, self._process.sink = runtime.clerk, runtime.sink
        self._process.ask("open", self._name, list(earlier), traced, runtime.limits).result()

    async def attempt(self, item: Item, sender: Sender) -> "Attempt":
        answer = self._process.ask("attempt", self._name, sender, *case_values(item, 1))
        attempt: Attempt = await asyncio.wrap_future(answer)
        self._process.vet_new_reads()
        return attempt

    def close(self) -> None:
        with suppress(IncompleteError):  # a dead child has nothing left to release
            self._process.ask("close", self._name).result()


def _elsewhere(*_: Any, **__: Any) -> NoReturn:
    raise AssertionError("this arm's function exists only in its own process")
