"""Where globals came from: the modules and files behind their values.

Keys need none of this, since they hold the values. It is for saying "prompts/system.md changed"
when a constant read from that file did, and for telling which commits a run belongs to.
"""

import os
import sys
from collections.abc import Collection, Iterable
from types import ModuleType

from oryxeval.identity import imports, loaded, named, probes
from oryxeval.identity.graph import Namespace, Reached
from oryxeval.identity.syntax import Chain, Import, Uses
from oryxstore.project import Project


def trace(starts: Iterable[tuple[Namespace, Chain]]) -> Reached:
    """The modules and top-level statements behind these globals, and the strings in those."""
    origins = Reached()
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
        for statement in module.statements_for(chain[0]):
            pending += _imported(statement.imports_of(chain[0]), namespace, chain[1:])
            if (id(namespace), statement) not in seen and not statement.is_import:
                seen.add((id(namespace), statement))
                origins.statements.add((file, statement.lines))
                origins.names.update(statement.uses.literals)
                pending += followed(statement.uses, namespace)
    return origins


def read_in(
    project: Project, origins: Reached, held: Collection[str], functions: Collection[object] = ()
) -> dict[probes.Thing, str]:
    """What the statements read, and the functions outside calls, by kind and name.

    A file that is named among the strings `held` is left out: only its path went into the value.
    """
    files, _ = named.places(project, origins.names, origins.files)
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
    found: Iterable[Import], namespace: Namespace, rest: Chain
) -> list[tuple[Namespace, Chain]]:
    chains = []
    for name, level, taken in found:
        module = sys.modules.get(imports.absolute(name, level, namespace))
        if loaded.project_file(getattr(module, "__dict__", {})):
            chains.append((vars(module), taken + rest))
    return chains
