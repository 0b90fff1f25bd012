"""Where globals came from: the modules and files behind their values.

Keys need none of this, since they hold the values. It is for saying "prompts/system.md changed"
when a constant read from that file did, and for telling which commits a run belongs to.
"""

import os
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from types import ModuleType

from oryxeval import hook
from oryxeval.identity import imports, loaded, named, probes
from oryxeval.identity.graph import Namespace
from oryxeval.identity.syntax import Chain, Uses
from oryxstore.project import Project


@dataclass
class Origins:
    files: set[str] = field(default_factory=set)
    statements: set[tuple[str, range]] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)


def trace(starts: Iterable[tuple[Namespace, Chain]]) -> Origins:
    origins = Origins()
    pending = list(starts)
    seen: set[tuple[int, object]] = set()
    while pending:
        namespace, chain = pending.pop()
        module = loaded.module_of(namespace)
        if module is None or (id(namespace), chain) in seen:
            continue
        seen.add((id(namespace), chain))
        file = os.path.abspath(namespace["__file__"])
        origins.files.add(file)
        if not chain:
            continue
        if isinstance(value := namespace.get(chain[0]), ModuleType):
            pending.append((vars(value), chain[1:]))
        for statement in module.shaping(chain[0]) or module.shaping("*"):
            pending += _imported(statement.imports_of(chain[0]), namespace, chain[1:])
            if (id(namespace), statement) not in seen and not statement.is_import:
                seen.add((id(namespace), statement))
                origins.statements.add((file, statement.lines))
                origins.texts.update(statement.uses.literals)
                pending += followed(statement.uses, namespace)
    return origins


def read_in(
    project: Project, origins: Origins, held: Collection[str], functions: Collection[object] = ()
) -> dict[probes.Thing, str]:
    """What the statements read, and the functions outside calls, by kind and name.

    Paths among `held` were only passed along.
    """
    files, _ = named.places(project, origins.texts, origins.files)
    passed = {os.path.basename(text) for text in held} if files else set()
    things = [probes.file_at(file) for file in files if os.path.basename(file) not in passed]
    digests = {thing: probes.look(project, *thing) for thing in things}
    digests |= named.read_by(project, origins.statements, functions)
    return {
        (thing[0], f"${name}" if thing[0] == probes.ENV else name): digests[thing]
        for thing in sorted(digests)
        if (name := probes.name_of(project, thing))
    }


def followed(uses: Uses, namespace: Namespace) -> list[tuple[Namespace, Chain]]:
    chains = [(namespace, chain) for chain, read in uses.chains.items() if read]
    return chains + _imported(uses.imports, namespace, ())


def _imported(
    found: Iterable[tuple[str, int, Chain]], namespace: Namespace, rest: Chain
) -> list[tuple[Namespace, Chain]]:
    chains = []
    for name, level, taken in found:
        module = sys.modules.get(imports.absolute(name, level, namespace))
        if hook.origin(getattr(module, "__file__", None) or "<frozen >") == hook.PROJECT:
            chains.append((vars(module), taken + rest))
    return chains
