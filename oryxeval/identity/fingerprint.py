"""The key of an arm's function or of a scorer, and the named parts that explain it."""

import functools
import sys
import types
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from oryxeval.identity import graph, hook, loaded, memos, origins, probes, suspects
from oryxeval.identity.declared import Declared, resolve
from oryxeval.identity.graph import Findings, Node
from oryxeval.identity.libraries import home_of, release
from oryxeval.identity.reach import Reach
from oryxeval.identity.setups import Setups
from oryxeval.identity.suspects import Suspect
from oryxeval.identity.syntax import SUBCLASSES
from oryxeval.identity.values import Encoder
from oryxstore.errors import InputError
from oryxstore.keys import Key, digest
from oryxstore.project import Project
from oryxstore.secrets import Scrubber


class Local(Findings):
    """Findings hold live objects, which mean nothing in another process."""

    nodes: Collection[Node] = ()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Local, ()


@dataclass(frozen=True)
class Fingerprint:
    key: Key
    parts: dict[str, str]
    """A short digest for each function, value, library and file that went into it."""
    files: dict[str, str]
    """The project modules reached, each with the `code_digest` of what was loaded."""
    modules: frozenset[str]
    libraries: frozenset[str]
    """Top-level import names reached, the standard library's among them."""
    suspects: tuple[Suspect, ...] = ()
    declared: tuple[str, ...] = ()
    """Files and folders that the arm's own arguments name."""
    covered: dict[str, str] = field(default_factory=dict)
    """Files whose content is in the key, with their digests."""
    behind: dict[tuple[str, str], str] = field(default_factory=dict)
    """What values in the key were read from: the digest for each kind and name."""
    found: Local = field(default_factory=Local, compare=False, repr=False)


class Fingerprinter:
    """Fingerprints the arms and scorers of one sweep, sharing the work among them.

    It looks at each value once, so it must not outlive the sweep.
    """

    def __init__(self, project: Project, scrubber: Scrubber) -> None:
        self.project = project
        self.scrubber = scrubber
        self._learned: dict[int, object] = {}
        self._reach = Reach(project, scrubber)
        self._setups = Setups(self._reach)
        self._traced: dict[frozenset[object], tuple[set[str], dict[tuple[str, str], str]]] = {}

    def of(
        self,
        function: object,
        params: Mapping[str, Any] = {},
        *,
        types: Iterable[type] = (),
        watch: object = None,
        version: object = None,
    ) -> Fingerprint:
        """`function` is any callable or evaluator; `types` are the classes of the cases' inputs."""
        declared = resolve(self.project, watch, version)
        return hook.unobserved(self._of, function, params, types, declared)  # type: ignore[no-any-return]

    def _of(
        self,
        function: object,
        params: Mapping[str, Any],
        kinds: Iterable[type],
        declared: Declared,
    ) -> Fingerprint:
        reach, project = self._reach, self.project
        for name, value in [("", function), *params.items()]:
            if id(value) not in self._learned:
                self._learned[id(value)] = value
                self.scrubber.learn({name: value})
        arguments = [self._argument(name, params[name]) for name in sorted(params)]
        roots = [self._entry(function, params), *arguments]
        for kind in sorted(set(kinds), key=lambda kind: kind.__qualname__):
            if reach.is_ours(kind):
                roots.append(reach.of_class(kind))
        roots += [reach.of_value(label, "", value) for label, value in declared.values.items()]
        nodes, found = self._explore(roots)
        for unnamed in (self._subclasses, self._setups.behind):
            if more := unnamed(found):
                nodes, found = self._explore(roots := roots + more)
        if found.opaque and "version=" not in declared.values:
            raise _refusal(function, found)

        releases = {name: release(name) for name in sorted(found.libraries | _vendored(found))}
        releases = {name: version for name, version in releases.items() if version}
        outdated = memos.outdated(nodes)
        files, behind = self._trace(found)
        hashed = {(probes.FILE, project.name_of(f)): seen for f, seen in declared.files.items()}
        behind = hashed | behind
        found.paths.update(declared.files)  # to notice an edit during the sweep
        parts = {name: seen[:12] for (_, name), seen in behind.items()}
        parts |= _parts(nodes) | {f"library {name}": version for name, version in releases.items()}
        parts |= {f"{label}, with a cache that older code filled,": "" for label in outdated}
        own_files, own_folders = self._named_by(params, found)
        covered = [str(path) for path in _ask(params, "__oryx_files__")]
        prompts = [str(path) for path in _ask(params, "__oryx_folders__")]
        return Fingerprint(
            key=digest(sorted(params), graph.digest_of(roots), releases, list(outdated.values())),
            parts={self.scrubber.text(label): part for label, part in parts.items()},
            files={project.name_of(file): loaded.digest_at(file) for file in sorted(files)},
            modules=frozenset(found.modules),
            libraries=frozenset(module.partition(".")[0] for module in found.modules),
            suspects=tuple(suspects.find(project, found, own_folders)),
            declared=(*own_files, *own_folders, *prompts),
            covered={path: probes.look(project, probes.FILE, path) for path in covered},
            behind=behind,
            found=found,
        )

    def _explore(self, roots: list[Node]) -> tuple[dict[Node, int], Local]:
        self._reach.settle()
        nodes, found = graph.walk(roots), Local()
        for node in nodes:
            found.absorb(node.found)
        found.nodes = nodes
        return nodes, found

    def _entry(self, function: Any, params: Mapping[str, Any]) -> Node:
        reach = self._reach
        if isinstance(function, types.FunctionType) and reach.is_ours(function):
            return reach.of_function(function, given=params)
        method = function.__func__ if isinstance(function, types.MethodType) else None
        if isinstance(method, types.FunctionType) and reach.is_ours(method):
            home = _home_of(function.__self__, method.__globals__)
            return reach.of_function(method, function.__self__, params, home)
        name = "the partial's arguments" if isinstance(function, functools.partial) else None
        name = name or f"{getattr(function, '__name__', type(function).__name__)}'s settings"
        return reach.of_value(name, "", function, _home_of(function))

    def _argument(self, name: str, value: Any) -> Node:
        label = f"argument {name}"
        if not hasattr(type(value), "__oryx_identity__"):
            return self._reach.of_value(label, name, value, _home_of(value))

        def build(node: Node) -> object:
            return Encoder(self._reach, node).encode(value.__oryx_identity__(as_argument=True))

        return self._reach.node((label, id(value)), label, build)

    def _subclasses(self, found: Findings) -> list[Node]:
        """Code that asks a class for its subclasses reaches them without naming any."""
        pending = list(found.classes) if SUBCLASSES in found.texts else []
        for kind in pending:
            pending += type.__subclasses__(kind)
        kinds = sorted(dict.fromkeys(pending), key=lambda kind: kind.__qualname__)
        return [self._reach.of_class(kind) for kind in kinds]

    def _trace(self, found: Findings) -> tuple[set[str], dict[tuple[str, str], str]]:
        """The modules reached or behind a value, and the files behind a value."""
        key = frozenset(found.globals)
        if key not in self._traced:
            starts = [(namespace, (name,)) for (_, name), namespace in found.globals.items()]
            traced = origins.trace(starts)
            self._traced[key] = traced.files, origins.read_in(self.project, traced, found.texts)
        files, behind = self._traced[key]
        return files | found.files, behind

    def _named_by(self, params: Mapping[str, Any], found: Findings) -> tuple[list[str], list[str]]:
        texts = [str(value) for value in params.values() if isinstance(value, str | PurePath)]
        return suspects.named(self.project, texts, found.files, exactly=True) if texts else ([], [])


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Why two fingerprints differ, from their parts."""
    edited = [name for name in new if name in old and old[name] != new[name]]
    reasons = [
        f"{name} changed ({old[name]} to {new[name]})"
        if name.startswith("library ")
        else f"{name} changed"
        for name in edited
    ]
    # An edit that calls a new helper is one change, not two.
    if not reasons:
        reasons += [f"{name} is new" for name in new if name not in old]
        reasons += [f"{name} is no longer used" for name in old if name not in new]
    return reasons


def _parts(nodes: Iterable[Node]) -> dict[str, str]:
    digests: dict[str, set[Key]] = {}
    for node in nodes:
        if node.label:
            digests.setdefault(node.label, set()).add(node.digest)
    return {label: digest(found).hex()[:12] for label, found in digests.items()}


def _ask(params: Mapping[str, Any], method: str) -> list[Path]:
    able = [value for value in params.values() if hasattr(type(value), method)]
    return [path for value in able for path in getattr(value, method)()]


def _home_of(value: object, *namespaces: graph.Namespace) -> tuple[graph.Namespace, str] | None:
    """The global that holds an object which was handed over directly, if one does."""
    if value is None or isinstance(value, str | int | float | PurePath):
        return None
    for namespace in (*namespaces, vars(sys.modules["__main__"])):
        for name, held in list(namespace.items()):
            if held is value:
                return namespace, name
    return None


def _vendored(found: Findings) -> set[str]:
    """Packages outside site-packages may still have been installed, with `--target` for one."""
    packages = {module.partition(".")[0] for module in found.modules} - {"__main__"}
    return {name for name in packages if name in sys.modules and home_of(name) == hook.PROJECT}


def _refusal(function: object, found: Findings) -> InputError:
    label, kind = next(iter(found.opaque.items()))
    name = getattr(function, "__name__", type(function).__name__)
    return InputError(
        f"{name} depends on a {kind} ({label}), whose state oryx cannot see, so it could not tell "
        f'when stored results go stale. Pass version="1" and change it whenever that state '
        f"changes, or create the object inside the function or at the top level of a module."
    )
