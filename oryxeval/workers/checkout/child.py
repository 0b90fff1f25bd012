"""The process that runs a commit's code, for `arms`.

The eval file runs until it reaches the wanted eval, and the calls are made from inside that
`sweep`, where whatever the script set up is still in place.
"""

import os
import sys
from functools import cache
from importlib import import_module

from oryxeval.engine.definition import Eval
from oryxeval.engine.script import Host, NotRun, run_script
from oryxeval.engine.threads import run_sync
from oryxeval.identity import probes, reads_outside_calls, script_sources
from oryxeval.workers.checkout.contents import Loaded, NotFound, RemoteArm, contents_of
from oryxeval.workers.checkout.imports import import_from
from oryxeval.workers.checkout.writes import keep_writes_in
from oryxeval.workers.server import Parent, Server
from oryxstore import secrets
from oryxstore.git.checkouts import listings
from oryxstore.records import Source


def _described(server: Server, definition: Eval, file: str) -> Loaded:
    project = definition.project
    arms = [
        RemoteArm(
            arm.name,
            secrets.shown(dict(arm.params)),
            secrets.shown(dict(arm.labels)),
            caller.fingerprint,
            caller.sources([]),
        )
        for arm, caller in zip(definition.arms, server.callers.values(), strict=True)
    ]
    cases = [
        Source("cases", probes.FILE, project.name_of(path), content)
        for path, content in definition.cases.files.items()
    ]
    return Loaded(
        arms,
        definition.spec.baseline_among(server.callers),
        [*script_sources(project, file), *cases],
        reads_outside_calls(project),
        contents_of(definition),
    )


def main() -> None:
    """Runs the script at once. Which of its evals is wanted may not be known until later."""
    parent = Parent()
    titles: list[str] = []
    wanted = cache(lambda: next(parent.messages(), None) or sys.exit())

    def handle(definition: Eval) -> None:
        title, samples = wanted()
        titles.append(definition.title)
        if definition.title == title:
            server = Server(parent, definition.project, definition.arms, samples)
            answer(_described(server, definition, script.file))
            run_sync(server.serve())
            raise NotRun

    with parent.answering() as (folders, answer):
        answer(listings(folders))
    import_module("oryxeval.api.sweeps")  # every eval file needs it, and the parent is still busy
    with parent.answering() as (script, answer):
        os.environ.clear()
        os.environ.update(script.environment)
        os.chdir(script.environment["PWD"])
        import_from(script.root, script.today.root, script.borrowed)
        keep_writes_in(script.root)
        host = Host(handle, project=script.today._replace(root=script.root))
        run_script(script.root / script.file, host)
        answer(NotFound(titles, host.cut_short))
