"""The process that runs a commit's code, for `checkout`.

The eval file runs until it reaches the wanted eval, and the requests are served from inside that
call, where whatever the script set up is still in place.
"""

import sys
from pathlib import Path
from typing import Any, NamedTuple

from oryxeval.engine.checkout_imports import import_from
from oryxeval.engine.checkout_writes import keep_writes_in
from oryxeval.engine.child import Line
from oryxeval.engine.definition import Eval
from oryxeval.engine.items import Encoded
from oryxeval.engine.script import Host, NotRun, run_script
from oryxeval.engine.serving import Server
from oryxeval.engine.threads import run_sync
from oryxeval.identity import probes, witness
from oryxeval.identity.fingerprint import Fingerprint
from oryxeval.identity.sources import script_sources
from oryxstore.project import Project
from oryxstore.records import Read, Source
from oryxstore.values import Classes, decode


class Order(NamedTuple):
    today: Project
    root: Path
    borrowed: list[str]
    file: str
    eval: str
    samples: list[Encoded]
    """The inputs of one case of each type."""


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
            [Read(0, touch.kind, touch.target, found) for touch, found in witness.outside.items()],
        )


def main() -> None:
    line = Line()
    number, _, (order,) = line.receive()
    answered = False

    def handle(definition: Eval) -> None:
        nonlocal answered
        if definition.title == order.eval:
            types = [
                type(decode(text, shape, Classes(["__main__"]))) for text, shape in order.samples
            ]
            server = _CheckoutServer(line, definition.project, definition.arms, types)
            line.send(number, server.describe(definition, order.file))
            answered = True
            run_sync(server.serve())
            raise NotRun

    try:
        import_from(order.root, order.today.root, order.borrowed)
        keep_writes_in(order.root)
        host = Host(handle, project=order.today._replace(root=order.root))
        run_script(order.root / order.file, host)
    except (Exception, SystemExit) as error:
        if not answered:
            line.refuse(number, error)
        sys.exit(1)
    if not answered:
        line.send(number, None)
