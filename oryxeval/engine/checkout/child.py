"""The process that runs a commit's code, for `arms`.

The eval file runs until it reaches the wanted eval, and the requests are served from inside that
call, where whatever the script set up is still in place.
"""

from pathlib import Path
from typing import Any, NamedTuple

from oryxeval.engine.checkout.contents import Contents, contents_of
from oryxeval.engine.checkout.imports import import_from
from oryxeval.engine.checkout.writes import keep_writes_in
from oryxeval.engine.definition import Eval
from oryxeval.engine.items import Encoded
from oryxeval.engine.process.pipes import Line
from oryxeval.engine.process.server import Server
from oryxeval.engine.script import Host, NotRun, run_script
from oryxeval.engine.threads import run_sync
from oryxeval.identity import Fingerprint, probes, reads_outside_calls, script_sources
from oryxstore.project import Project
from oryxstore.records import Read, Source


class Order(NamedTuple):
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
        plain = self.scrubber.data
        arms = [
            RemoteArm(
                arm.name,
                plain(dict(arm.params)),
                plain(dict(arm.labels)),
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
    line = Line()
    titles: list[str] = []

    def handle(definition: Eval) -> None:
        titles.append(definition.title)
        if definition.title == order.eval:
            server = _CheckoutServer(line, definition.project, definition.arms, order.samples)
            answer(server.describe(definition, order.file))
            run_sync(server.serve())
            raise NotRun

    with line.first_request() as (order, answer):
        import_from(order.root, order.today.root, order.borrowed)
        keep_writes_in(order.root)
        host = Host(handle, project=order.today._replace(root=order.root))
        run_script(order.root / order.file, host)
        if order.eval not in titles:
            answer(NotFound(titles))
