"""The process that makes a sweep's calls and scores on one worker.

It fingerprints the code that it has loaded, and serves only if every key equals the sweep's.
"""

import asyncio
import os
import sys
from collections.abc import Callable, Generator
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Self
from unittest import mock

from oryxeval.engine.attempt import Attempt, Job
from oryxeval.engine.definition import Eval
from oryxeval.engine.items import Encoded
from oryxeval.engine.scorer import Shown
from oryxeval.engine.script import Host, NotRun, run_script
from oryxeval.engine.threads import run_sync
from oryxeval.identity import Checker, Fingerprint, changes
from oryxeval.requests.claims import Sender
from oryxeval.workers.cluster.setup import EvalCode, Expected, Script, Setup
from oryxeval.workers.messages import Waiting, scorers_of
from oryxeval.workers.server import Parent, Server, with_credentials
from oryxstore.errors import InputError
from oryxstore.keys import Key
from oryxstore.project import Project
from oryxstore.values import Classes


class _WorkerServer(Server):
    def __init__(self, parent: Parent, project: Project, setup: Setup, code: EvalCode) -> None:
        super().__init__(parent, project, code.arms, setup.samples)
        scorers = scorers_of(self.fingerprinter, code.evaluators, code.scorer_version)
        self._setup = setup
        self._scorers = {scorer.key: scorer for scorer in scorers}
        self._classes: dict[frozenset[str], Classes] = {}

    def differences(self) -> list[str]:
        found = []
        for arm in self._setup.arms:
            caller = self.callers.get(arm.name)
            found += _differences("arm", arm, caller.fingerprint if caller else None)
        by_label = {scorer.label: scorer for scorer in self._scorers.values()}
        for wanted in self._setup.scorers:
            scorer = self._scorers.get(wanted.key) or by_label.get(wanted.name)
            found += _differences("evaluator", wanted, scorer.fingerprint if scorer else None)
        return list(dict.fromkeys(found + Checker(self.project).stale(self._setup.reads)))

    def open_all(self) -> None:
        shared = self.watching(self._setup.options)
        for arm in self._setup.arms:
            self.callers[arm.name].open(shared, arm.earlier, self._setup.traced)
        for scorer in self._setup.scorers:
            self._scorers[scorer.key].open(shared, scorer.earlier)

    async def attempt(self, arm: str, sender: Sender, *values: Encoded) -> Attempt:
        self._tell_when_waiting(self.callers[arm].job, sender)
        return await super().attempt(arm, sender, *values)

    async def score(
        self, scorer: Key, shown: Shown, modules: frozenset[str], sender: Sender, *values: Encoded
    ) -> Attempt:
        classes = self._classes.setdefault(modules, Classes(modules))
        item = self.item(sender, values)
        self._tell_when_waiting(self._scorers[scorer].job, sender)
        return with_credentials(await self._scorers[scorer].attempt(item, shown, classes, sender))

    def _tell_when_waiting(self, job: Job, sender: Sender) -> None:
        """A function on the event loop has begun to wait if it is unfinished at the next turn."""
        if job.where == "loop" and (task := asyncio.current_task()):
            task.get_loop().call_soon(
                lambda: None if task.done() else self.parent.send(Waiting(sender))
            )


def _differences(role: str, wanted: Expected, found: Fingerprint | None) -> list[str]:
    if found is None:
        return [f"it has no {role} {wanted.name!r}"]
    if found.key == wanted.key:
        return []
    return changes(wanted.parts, found.parts) or [f"{role} {wanted.name!r} changed"]


def main() -> None:
    """Answers its `Setup` with what differs here, or with None if the eval was not reached."""
    parent = Parent()

    def serve(code: EvalCode) -> None:
        worker = _WorkerServer(parent, project, setup, code)
        if not (differences := worker.differences()):
            worker.open_all()
        answer(differences)
        run_sync(worker.serve())

    with parent.answering() as (setup, answer):
        project = _enter_project(setup)
        if isinstance(setup.source, Script):
            _run_up_to_eval(project, setup.source, serve)
        else:
            serve(setup.source.load())


def _enter_project(setup: Setup) -> Project:
    if (release := version("oryxeval")) != setup.release:
        raise InputError(f"It has oryx {release}, not {setup.release}.")
    project = setup.project
    if root := os.environ.get("ORYX_PROJECT"):
        project = Project(Path(root).resolve(), Project.find(root).store_dir)
    if not project.root.is_dir():
        raise InputError(
            f"It has no folder {project.root}. Start it with ORYX_PROJECT set to its copy of the "
            "project."
        )
    os.environ["ORYX_DIR"] = str(project.store_dir)
    folder = project.root / setup.folder
    os.chdir(folder if folder.is_dir() else project.root)
    places = [str(project.root / name) for name in setup.import_path]
    sys.path[:0] = [place for place in places if place not in sys.path]
    return project


def _run_up_to_eval(project: Project, script: Script, serve: Callable[[EvalCode], None]) -> None:
    def handle(definition: Eval) -> None:
        if (definition.name, definition.position) == (script.eval, script.position):
            loading.close()
            serve(EvalCode.of(definition))
            raise NotRun

    file = project.root / script.file
    if not file.is_file():
        raise InputError(f"It has no file {file}.")
    with ExitStack() as loading:
        # Run for real, the script would start, scale or restart its cluster again from every
        # worker, and Dask has no way to make a client or a cluster that does nothing.
        for name in script.dask_classes:
            loading.enter_context(mock.patch(name, _DoesNothing()))
        run_script(file, Host(handle, project=project), script.arguments)


class _DoesNothing(mock.MagicMock):
    """Goes along with whatever a script does to a client or a cluster, awaiting included."""

    def __await__(self) -> Generator[None, None, Self]:
        yield
        return self
