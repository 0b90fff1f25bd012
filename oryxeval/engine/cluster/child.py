"""The process that makes a sweep's calls and scores on one worker.

It fingerprints the code that it has loaded, and serves only if every key equals the sweep's.
"""

import os
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from oryxeval.engine.attempt import Attempt
from oryxeval.engine.cluster.order import Code, Expected, Order, Script, release
from oryxeval.engine.definition import Eval
from oryxeval.engine.items import Encoded
from oryxeval.engine.process.pipes import Line
from oryxeval.engine.process.server import Server, sendable
from oryxeval.engine.scorer import Scorer, is_report_evaluator
from oryxeval.engine.script import Host, NotRun, run_script
from oryxeval.engine.threads import run_sync
from oryxeval.identity import Checker, Fingerprint, changes
from oryxeval.requests.claims import Sender
from oryxstore.errors import InputError
from oryxstore.keys import Key
from oryxstore.project import Project
from oryxstore.records import Output
from oryxstore.values import Classes


class _Worker(Server):
    def __init__(self, line: Line, project: Project, order: Order, code: Code) -> None:
        super().__init__(line, project, code.arms, order.samples)
        scorers = [
            Scorer(self.fingerprinter, each, code.scorer_version)
            for each in code.evaluators
            if not is_report_evaluator(each)
        ]
        self._order, self._code = order, code
        self._scorers = {scorer.key: scorer for scorer in scorers}
        self._classes: dict[frozenset[str], Classes] = {}

    def differences(self) -> list[str]:
        found = []
        for arm in self._order.arms:
            caller = self.callers.get(arm.name)
            found += _differences("arm", arm, caller.fingerprint if caller else None)
        by_label = {scorer.label: scorer for scorer in self._scorers.values()}
        for wanted in self._order.scorers:
            scorer = self._scorers.get(wanted.key) or by_label.get(wanted.name)
            found += _differences("evaluator", wanted, scorer.fingerprint if scorer else None)
        return list(dict.fromkeys(found + Checker(self.project).stale(self._order.reads)))

    def open_all(self) -> None:
        self.begin(self._order.limits)
        for arm in self._order.arms:
            self.callers[arm.name].open(self.runtime, arm.earlier, self._order.traced)
        for scorer in self._order.scorers:
            self._scorers[scorer.key].open(self.runtime, scorer.earlier)

    async def score(
        self, scorer: Key, output: Output, modules: frozenset[str], sender: Sender, *values: Encoded
    ) -> Attempt:
        classes = self._classes.setdefault(modules, Classes(modules))
        item = self.item(sender, values)
        return sendable(await self._scorers[scorer].attempt(item, output, classes, sender))


def _differences(role: str, wanted: Expected, found: Fingerprint | None) -> list[str]:
    if found is None:
        return [f"it has no {role} {wanted.name!r}"]
    if found.key == wanted.key:
        return []
    return changes(wanted.parts, found.parts) or [f"{role} {wanted.name!r} changed"]


def main() -> None:
    """Answers the first request with what differs here, or with None if the eval was not found."""
    line = Line()

    def serve(code: Code) -> None:
        worker = _Worker(line, project, order, code)
        if not (differences := worker.differences()):
            worker.open_all()
        answer(differences)
        run_sync(worker.serve())

    with line.first_request() as (order, answer):
        project = _enter_project(order)
        if isinstance(order.source, Script):
            _run_up_to_eval(project, order.source, serve)
        else:
            serve(order.source.load())


def _enter_project(order: Order) -> Project:
    if order.release != release():
        raise InputError(f"It has oryx {release()}, not {order.release}.")
    project = order.project
    if root := os.environ.get("ORYX_PROJECT"):
        project = Project(Path(root).resolve(), Project.find(root).store_dir)
    if not project.root.is_dir():
        raise InputError(
            f"It has no folder {project.root}. Start it with ORYX_PROJECT set to its copy of the "
            "project."
        )
    os.environ["ORYX_DIR"] = str(project.store_dir)
    folder = project.root / order.folder
    os.chdir(folder if folder.is_dir() else project.root)
    places = [str(project.root / name) for name in order.import_path]
    sys.path[:0] = [place for place in places if place not in sys.path]
    return project


def _run_up_to_eval(project: Project, script: Script, serve: Callable[[Code], None]) -> None:
    def handle(definition: Eval) -> None:
        if (definition.name, definition.position) == (script.eval, script.position):
            loading.close()
            serve(Code.of(definition))
            raise NotRun

    file = project.root / script.file
    if not file.is_file():
        raise InputError(f"It has no file {file}.")
    with ExitStack() as loading:
        if script.starts_dask:
            loading.enter_context(_without_dask())
        run_script(file, Host(handle, project=project), script.arguments)


@contextmanager
def _without_dask() -> Iterator[None]:
    """The script makes its client again here, and must not start or restart a cluster."""
    from distributed import Client
    from distributed.deploy.cluster import Cluster

    inert = True

    def new(cls: type, *_: Any, **__: Any) -> object:
        return _Inert() if inert else object.__new__(cls)

    Client.__new__ = Cluster.__new__ = new  # type: ignore[assignment]
    try:
        yield
    finally:
        inert = False


class _Inert:
    """Goes along with whatever a script does to a client or a cluster."""

    def __call__(self, *_: Any, **__: Any) -> Self:
        return self

    __getitem__ = __enter__ = __call__

    def __getattr__(self, name: str) -> Self:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def __len__(self) -> int:
        return 0

    def __exit__(self, *_: object) -> None:
        pass

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()
