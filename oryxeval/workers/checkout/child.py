"""The process that runs a commit's code, for `arms`.

The eval file runs until it reaches the wanted eval, and the calls are made from inside that
`sweep`, where whatever the script set up is still in place.
"""

from pathlib import Path
from typing import Any, NamedTuple

from oryxeval.engine.definition import Eval
from oryxeval.engine.items import Encoded
from oryxeval.engine.script import Host, NotRun, run_script
from oryxeval.engine.threads import run_sync
from oryxeval.identity import Fingerprint, probes, reads_outside_calls, script_sources
from oryxeval.workers.checkout.contents import Contents, contents_of
from oryxeval.workers.checkout.imports import import_from
from oryxeval.workers.checkout.writes import keep_writes_in
from oryxeval.workers.server import Parent, Server
from oryxstore import secrets
from oryxstore.project import Project
from oryxstore.records import Read, Source


class Wanted(NamedTuple):
    """The eval to load, and the checkout that it is in."""

    today: Project
    root: Path
    borrowed: list[str]
    file: str
    eval: str
    samples: list[Encoded]


class RemoteArm(NamedTuple):
    name: str
    params: dict[str, Any]
    labels: dict[str, Any]
    fingerprint: Fingerprint
    sources: list[Source]


class Loaded(NamedTuple):
    arms: list[RemoteArm]
    baseline: str | None
    script: list[Source]
    reads: list[Read]
    """What loading the script read, by absolute path."""
    contents: Contents


class NotFound(NamedTuple):
    titles: list[str]
    """The evals that the file defined instead."""


class _CheckoutServer(Server):
    async def stale(self, arm: str, reads: list[Read]) -> list[str]:
        return self.callers[arm].stale(reads)

    async def sources(self, arm: str, reads: list[Read]) -> list[Source]:
        return self.callers[arm].sources(reads)

    def describe(self, definition: Eval, file: str) -> Loaded:
        arms = [
            RemoteArm(
                arm.name,
                secrets.shown(dict(arm.params)),
                secrets.shown(dict(arm.labels)),
                caller.fingerprint,
                caller.sources([]),
            )
            for arm, caller in zip(definition.arms, self.callers.values(), strict=True)
        ]
        cases = [
            Source("cases", probes.FILE, self.project.name_of(path), content)
            for path, content in definition.cases.files.items()
        ]
        return Loaded(
            arms,
            definition.spec.baseline_among(self.callers),
            [*script_sources(self.project, file), *cases],
            reads_outside_calls(self.project),
            contents_of(definition),
        )


def main() -> None:
    parent = Parent()
    titles: list[str] = []

    def handle(definition: Eval) -> None:
        titles.append(definition.title)
        if definition.title == wanted.eval:
            server = _CheckoutServer(parent, definition.project, definition.arms, wanted.samples)
            answer(server.describe(definition, wanted.file))
            run_sync(server.serve())
            raise NotRun

    with parent.loading() as (wanted, answer):
        import_from(wanted.root, wanted.today.root, wanted.borrowed)
        keep_writes_in(wanted.root)
        host = Host(handle, project=wanted.today._replace(root=wanted.root))
        run_script(wanted.root / wanted.file, host)
        if wanted.eval not in titles:
            answer(NotFound(titles))
