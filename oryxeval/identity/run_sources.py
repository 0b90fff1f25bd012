"""The project files that a run rests on, for matching runs to commits."""

import os
import sys
from collections.abc import Iterable

from oryxeval import hook
from oryxeval.identity import loaded, named, origins, probes, syntax
from oryxeval.identity.fingerprint import Fingerprint
from oryxeval.identity.graph import Namespace
from oryxstore.project import Project
from oryxstore.records import Read, Source

_NOT_PATHS = (probes.ENV, probes.REF, probes.TABLE, probes.TREE, *probes.BOOKKEEPING)


def sources(project: Project, role: str, fp: Fingerprint, reads: Iterable[Read]) -> list[Source]:
    """An arm's (role "code") or a scorer's modules and files. An arm's files are its prompts."""
    found = {(probes.CODE, name, digest) for name, digest in fp.files.items()}
    found |= {(kind, name, digest) for (kind, name), digest in fp.behind.items()}
    found |= {(probes.FILE, project.name_of(path), digest) for path, digest in fp.covered.items()}
    found |= {(read.kind, read.name, read.digest) for read in reads if not read.released}
    return _in_project(role, found)


def script_sources(project: Project, eval_file: str | os.PathLike[str]) -> list[Source]:
    """The eval file, the project code that it reaches, and the data that it read outside calls."""
    return hook.unobserved(_script_sources, project, os.path.abspath(project.root / eval_file))


def reads_outside_calls(project: Project) -> list[Read]:
    """All that project code has read while no call ran, by absolute path."""
    found = hook.unobserved(named.as_read, project, list(hook.outside))
    return [Read(0, kind, target, digest) for (kind, target), digest in found.items()]


def _script_sources(project: Project, file: str) -> list[Source]:
    module = loaded.module_at(file)
    if module is None:
        return []
    namespace = _namespace_of(file)
    traced = origins.trace(origins.followed(syntax.uses_of(module.tree), namespace))
    traced.statements.add((file, range(sys.maxsize)))
    found = {(probes.CODE, project.name_of(f)): loaded.digest_at(f) for f in {file, *traced.files}}
    found |= origins.read_in(project, traced, traced.names)
    return _in_project("eval", [(*thing, digest) for thing, digest in found.items()])


def _in_project(role: str, found: Iterable[tuple[str, str, str]]) -> list[Source]:
    return sorted(
        Source("prompt" if role == "code" and kind != probes.CODE else role, kind, name, digest)
        for kind, name, digest in found
        if kind not in _NOT_PATHS and not os.path.isabs(name)
    )


def _namespace_of(file: str) -> Namespace:
    for namespace in loaded.namespaces():
        known = namespace.get("__file__")
        alike = isinstance(known, str) and os.path.basename(known) == os.path.basename(file)
        if alike and os.path.realpath(str(known)) == os.path.realpath(file):
            return namespace
    return {}
