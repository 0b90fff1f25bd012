"""The key of an arm's function or of a scorer, and the named parts that explain it."""

import functools
import os
import sys
import types
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from oryxeval import hook
from oryxeval.identity import classes, graph, loaded, named, origins, probes
from oryxeval.identity.declared import Declared, resolve
from oryxeval.identity.graph import Node, Reached
from oryxeval.identity.keyed import Keyed
from oryxeval.identity.libraries import home_of, release
from oryxeval.identity.reach import Reach
from oryxeval.identity.settings import Settings
from oryxeval.identity.texts import Texts
from oryxstore import secrets
from oryxstore.keys import Key, digest
from oryxstore.project import Project

# How the digest of a field starts, and the digest of a part that cannot be seen into.
_FIELD, _DOUBT = ".", "?"


@dataclass(frozen=True)
class Fingerprint:
    """The code key of an arm, scorer or step, and what went into it."""

    key: Key
    parts: dict[str, str]
    """A short digest for each function, value, library and file that went into it."""
    files: dict[str, str]
    """The project modules reached, each with the `code_digest` of what was loaded."""
    modules: frozenset[str]
    """The dotted names of all modules reached."""
    libraries: frozenset[str]
    """Top-level import names reached, the standard library's among them."""
    doubts: tuple[str, ...] = ()
    """What could not be seen, with the cure. With any, the key is a new one in every sweep."""
    covered: dict[str, str] = field(default_factory=dict)
    """Files whose content is in the key, with their digests."""
    behind: dict[tuple[str, str], str] = field(default_factory=dict)
    """What values in the key were read from: the digest for each kind and name."""
    found: Reached = field(default_factory=Reached, compare=False, repr=False)

    @property
    def pieces(self) -> list[str]:
        """The names of the parts, without their fields."""
        return sorted(name for name, part in self.parts.items() if not part.startswith(_FIELD))


class Fingerprinter:
    """Fingerprints the arms and scorers of one sweep, sharing the work among them.

    It looks at each value once, so it must not outlive the sweep. `arms` are the arguments of all
    the sweep's arms, so that no two of them get one key.
    """

    def __init__(self, project: Project, *, arms: Sequence[Mapping[str, Any]] = ()) -> None:
        self.project = project
        hook.unobserved(_learn_credentials)
        self._learned: dict[int, object] = {}
        self._reach = Reach(project, hook.unobserved(Texts, project))
        self._settings = Settings(self._reach)
        self._arms = arms
        self._lookalikes = functools.cache(self._lookalikes_among)
        self._traced: dict[frozenset[object], tuple[set[str], dict[probes.Thing, str]]] = {}
        self._sweep = os.urandom(6).hex()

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
        return hook.unobserved(self._of, function, params, types, declared)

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
                secrets.learn({name: value})
        arguments = [_argument(reach, name, params[name]) for name in sorted(params)]
        roots = [self._entry(function, params), *arguments]
        ours = filter(classes.is_ours, set(kinds))
        roots += map(reach.of_class, sorted(ours, key=lambda kind: kind.__qualname__))
        roots += [reach.of_value(label, "", value) for label, value in declared.values.items()]
        nodes, found = self._explore(roots)
        while more := [node for node in self._unnamed(found) if node not in nodes]:
            nodes, found = self._explore(roots := roots + more)

        releases = {name: release(name) for name in sorted(found.libraries | _vendored(found))}
        releases = {name: version for name, version in releases.items() if version}
        doubts = [] if "version=" in declared.values else _doubts(found)
        apart = [self._lookalikes(name).get(id(params[name])) for name in sorted(params)]
        extras = [*filter(None, apart), *([self._sweep] if doubts else [])]
        files, behind = self._trace(found)
        hashed = {(probes.FILE, project.name_of(f)): seen for f, seen in declared.files.items()}
        behind = hashed | behind
        parts = {name: seen[:12] for (_, name), seen in behind.items()}
        parts |= _parts(nodes) | {f"library {name}": version for name, version in releases.items()}
        parts |= dict.fromkeys(list(found.unseen) if doubts else (), _DOUBT)

        found.paths.update(declared.files)  # to notice an edit during the sweep
        keyed = [value for value in params.values() if isinstance(value, Keyed)]
        covered = [str(path) for value in keyed for path in value.key_files()]
        found.arguments.update(str(path) for value in keyed for path in value.key_folders())
        if texts := [str(value) for value in params.values() if isinstance(value, str | PurePath)]:
            found.arguments.update(*named.places(project, texts, found.files, exactly=True))
        return Fingerprint(
            key=digest(sorted(params), graph.digest_of(roots), releases, extras),
            parts={secrets.text(label): part for label, part in parts.items()},
            files={project.name_of(file): loaded.digest_at(file) for file in sorted(files)},
            modules=frozenset(found.modules),
            libraries=frozenset(found.packages),
            doubts=tuple(map(secrets.text, doubts)),
            covered={path: probes.look(project, probes.FILE, path) for path in covered},
            behind=behind,
            found=found,
        )

    def _explore(self, roots: list[Node]) -> tuple[dict[Node, int], Reached]:
        self._reach.build_pending()
        nodes, found = graph.walk(roots), Reached()
        for node in nodes:
            found.absorb(node.found)
        return nodes, found

    def _entry(self, function: Any, params: Mapping[str, Any]) -> Node:
        reach = self._reach
        if isinstance(function, types.FunctionType) and classes.is_ours(function):
            return reach.of_function(function, given=params)
        method = function.__func__ if isinstance(function, types.MethodType) else None
        if isinstance(method, types.FunctionType) and classes.is_ours(method):
            home = _home_of(function.__self__, method.__globals__)
            return reach.of_function(method, function.__self__, params, home)
        name = "the partial's arguments" if isinstance(function, functools.partial) else None
        name = name or f"{getattr(function, '__name__', type(function).__name__)}'s settings"
        return reach.of_value(name, "", function, _home_of(function))

    def _unnamed(self, found: Reached) -> list[Node]:
        """What the code depends on though no chain of names leads to it."""
        kinds = list(found.classes) if "__subclasses__" in found.attributes else []
        for kind in kinds:
            kinds += type.__subclasses__(kind)
        kinds = sorted(dict.fromkeys(kinds), key=lambda kind: kind.__qualname__)
        mentioned = [
            self._reach.of_value(name, name, value)
            for (name, _), value in found.unkeyed.items()
            if name in found.attributes or name in found.names
        ]
        return [*map(self._reach.of_class, kinds), *mentioned, *self._settings.behind(found)]

    def _lookalikes_among(self, name: str) -> dict[int, Key]:
        """An extra key, by id, for each of an argument's values that would share its key.

        Two arms may differ in nothing but a credential or a connection, which keys leave out.
        """
        values = {id(arm[name]): arm[name] for arm in self._arms if name in arm}
        apart: dict[int, Key] = {}
        groups = _by_key(self._reach, name, values.values()) if len(values) > 1 else {}
        for group in (group for group in groups.values() if len(group) > 1):
            exact = Reach(self.project, Texts(self.project, with_keys=True))
            by_credentials = _by_key(exact, name, group)
            for key, same in by_credentials.items():
                nodes = graph.walk([_argument(exact, name, same[0])])
                if len(same) > 1 and any(node.found.stateless for node in nodes):
                    apart |= {id(value): digest(key, place) for place, value in enumerate(same)}
                elif len(by_credentials) > 1:
                    apart |= dict.fromkeys(map(id, same), key)
        return apart

    def _trace(self, found: Reached) -> tuple[set[str], dict[probes.Thing, str]]:
        """The modules reached or behind a value, and the files behind a value."""
        key = frozenset(found.globals)
        if key not in self._traced:
            starts = [(namespace, (name,)) for (_, name), namespace in found.globals.items()]
            traced = origins.trace(starts)
            read = origins.read_in(self.project, traced, found.names, found.functions)
            self._traced[key] = traced.files, read
        files, behind = self._traced[key]
        return files | found.files, behind


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Why two fingerprints differ, from their parts. A value is named by the field that differs."""
    reasons = [
        f"{name} changed ({old[name]} to {new[name]})"
        if name.startswith("library ")
        else f"{name} changed"
        for name in differing(old, new)
    ]
    reasons += [f"{name} is in doubt" for name, part in new.items() if part == _DOUBT]
    # An edit that calls a new helper is one change, not two.
    if not reasons:
        reasons += [f"{name} is new" for name in new if _is_only_in(name, new, old)]
        reasons += [f"{name} is no longer used" for name in old if _is_only_in(name, old, new)]
    return reasons


def differing(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """The parts that both have and that differ, each down to its innermost field."""
    edited = [name for name in new if name in old and old[name] != new[name]]
    fields = [name for name in edited if new[name].startswith(_FIELD)]
    return [n for n in edited if not any(f.startswith((f"{n}.", f"{n}[")) for f in fields)]


def _learn_credentials() -> None:
    """Those that the program has met so far, which must not reach the store."""
    secrets.learn(os.environ.copy())
    for path in {event.target for event in list(hook.outside) if event.action == probes.FILE}:
        secrets.learn_file(path)


def _is_only_in(name: str, one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    return name not in other and not one[name].startswith((_FIELD, _DOUBT))


def _parts(nodes: Iterable[Node]) -> dict[str, str]:
    digests: dict[str, set[Key]] = {}
    fields: dict[str, set[Key]] = {}
    for node in nodes:
        if node.label:
            digests.setdefault(node.label, set()).add(node.digest)
            for path, key in node.fields.items():
                fields.setdefault(node.label + path, set()).add(key)
    # A field's digest is too short to confirm a guess at a password by.
    parts = {label: _FIELD + digest(found).hex()[:3] for label, found in fields.items()}
    return parts | {label: digest(found).hex()[:12] for label, found in digests.items()}


def _argument(reach: Reach, name: str, value: Any) -> Node:
    label = f"argument {name}"
    if not isinstance(value, Keyed):
        return reach.of_value(label, name, value, _home_of(value))

    def build(node: Node) -> object:
        return reach.encoder(node).encode(value.key_data(as_argument=True))

    return reach.node((label, id(value)), label, build)


def _by_key(reach: Reach, name: str, values: Iterable[object]) -> dict[Key, list[object]]:
    groups: dict[Key, list[object]] = {}
    for value in values:
        node = _argument(reach, name, value)
        reach.build_pending()
        groups.setdefault(graph.digest_of([node]), []).append(value)
    return groups


def _home_of(value: object, *namespaces: graph.Namespace) -> tuple[graph.Namespace, str] | None:
    """The global that holds an object which was handed over directly, if one does."""
    if value is None or isinstance(value, str | int | float | PurePath):
        return None
    for namespace in (*namespaces, vars(sys.modules["__main__"])):
        for name, held in list(namespace.items()):
            if held is value:
                return namespace, name
    return None


def _vendored(found: Reached) -> set[str]:
    """Packages outside site-packages may still have been installed, with `--target` for one."""
    packages = found.packages - {"__main__"}
    return {name for name in packages if name in sys.modules and home_of(name) == hook.PROJECT}


def _doubts(found: Reached) -> list[str]:
    cure = 'Create it inside the function, or pass version="1" and change that when it changes.'
    return [
        f"{label} is {what}, so every sweep runs again. {cure}"
        for label, what in list(found.unseen.items())[:3]
    ]
