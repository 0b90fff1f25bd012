"""Where globals came from: the modules and files behind their values.

Keys need none of this, since they hold the values. It is for saying "prompts/system.md changed"
when a constant read from that file did, and for telling which commits a run belongs to.
"""

import os
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from types import ModuleType

from oryxeval.identity import hook, imports, loaded, probes, suspects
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
    project: Project, origins: Origins, held: Collection[str]
) -> dict[tuple[str, str], str]:
    """What the statements read, by kind and name. Paths among `held` were only passed along."""
    named, _ = suspects.named(project, origins.texts, origins.files)
    passed = {os.path.basename(text) for text in held} if named else set()
    things = [(probes.kind_of_file(p), p) for p in named if os.path.basename(p) not in passed]
    digests = {thing: probes.look(project, *thing) for thing in things}
    for touch, seen in suspects.read_by(origins.statements).items():
        digests[touch.kind, touch.target] = suspects.as_read(project, touch, seen)
    names = {
        (kind, target): f"${target}" if kind == probes.ENV else probes.name_in(project, target)
        for kind, target in digests
    }
    return {(thing[0], name): digests[thing] for thing, name in sorted(names.items()) if name}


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
