"""What the project has done to the libraries that its code reaches.

`openai.base_url = ...`, `dspy.configure(...)` and a test's patch all change what a call answers,
from a place that the call never reaches. Settings are found in the source of every project module
that is loaded, and patches in the library itself.
"""

import ast
import functools
import os
import re
import sys
import types
from collections.abc import Collection, Iterable
from typing import Any

from oryxeval.identity import classes, hook, loaded, syntax
from oryxeval.identity.graph import Findings, Namespace, Node
from oryxeval.identity.hook import PROJECT, origin
from oryxeval.identity.loaded import Statement
from oryxeval.identity.reach import Reach
from oryxeval.identity.syntax import Chain
from oryxeval.identity.values import Encoder

# Setting these up changes how calls are watched or judged, never what they answer.
_ONLOOKERS = frozenset({"pydantic_evals", "logfire", "opentelemetry", "pytest", "_pytest"})
_STANDARD = frozenset({"random", "decimal", "locale", "urllib", "subprocess"})
_STARTS_LINE = re.compile(rb"(?m)^[ \t]*(\w+)(?:[.\[][^\n=(]*=|[\w.]*\()")


class Setups:
    """Looks into each library once."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._patches = functools.cache(self._patches_to)
        self._settings = functools.cache(self._settings_of)

    @functools.cached_property
    def _ours(self) -> list[Namespace]:
        files: dict[str, Namespace] = {}
        for namespace in loaded.namespaces():
            file = namespace.get("__file__")
            if isinstance(file, str) and origin(file) == PROJECT:
                files.setdefault(os.path.abspath(file), namespace)
        return [files[file] for file in sorted(files)]

    def behind(self, found: Findings) -> list[Node]:
        packages = {module.partition(".")[0] for module in found.modules}
        nodes = []
        for package in sorted((found.libraries | (packages & _STANDARD)) - _ONLOOKERS):
            # Any script may seed `random` for purposes of its own.
            anywhere = package not in _STANDARD
            settings = self._settings(package)
            nodes += [node for home, node in settings if anywhere or home in found.namespaces]
            nodes += self._patches(package)
        return nodes

    def _settings_of(self, package: str) -> list[tuple[int, Node]]:
        """Each with the id of its module's globals."""
        found = []
        for namespace in self._ours:
            module = loaded.module_of(namespace) if _may_set(namespace, package) else None
            if module is None:
                continue
            names = _imported_from(package, module.tree)
            for block in module.blocks:
                for statement in _setting(block, names, local=block is not module.statements):
                    nodes = [self._reach.of_statement(statement, namespace)]
                    for chain, read in statement.uses.chains.items():
                        if chain[0] in names and not read:
                            nodes.append(self._attribute(names[chain[0]] + chain[1:]))
                    found += [(id(namespace), node) for node in nodes]
        return found

    def _patches_to(self, package: str) -> list[Node]:
        foreign = {"unittest.mock", "__main__", *(each.get("__name__", "") for each in self._ours)}
        chains: list[Chain] = []
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] != package or not isinstance(module, types.ModuleType):
                continue
            for key, value in list(object.__getattribute__(module, "__dict__").items()):
                if _is_stand_in(value, foreign):
                    chains.append((name, key))
                elif issubclass(type(value), type) and vars(value).get("__module__") == name:
                    members = classes.members_of(value).items()
                    chains += [
                        (name, key, each) for each, held in members if _is_stand_in(held, foreign)
                    ]
        return [self._attribute(chain) for chain in sorted(chains)]

    def _attribute(self, chain: Chain) -> Node:
        """A module's name and steps into it. They stop at the first object, which counts whole."""

        def build(node: Node) -> object:
            encoder = Encoder(self._reach, node)
            encoder.in_library = 1
            name, value = "", sys.modules.get(chain[0])
            for step in chain[1:]:
                if isinstance(value, types.ModuleType):
                    name, value = step, encoder.view(vars(value), dict).get(step)
                elif isinstance(value, type):
                    name, value = step, encoder.view(value, classes.members_of).get(step)
            return label, encoder.named(name, value)

        label = ".".join(step for step in chain if isinstance(step, str))
        return self._reach.node(("attribute", label), label, build)


def _may_set(namespace: Namespace, package: str) -> bool:
    """Spares parsing a whole application, most of which imports a library only to use it."""
    source = hook.loaded.get(os.path.abspath(namespace["__file__"]), b"")
    if package.encode() not in source:
        return False
    imports = re.findall(
        rb"(?:import|from|,) +(%s\b[^(\n]*(?:\([^)]*)?)" % package.encode(), source
    )
    words = set(re.findall(rb"\w+", b" ".join(imports)))
    return not words.isdisjoint(_STARTS_LINE.findall(source))


def _imported_from(package: str, tree: ast.Module) -> dict[str, Chain]:
    names = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                module, level, taken = syntax.import_of(node, alias)
                if not level and module.partition(".")[0] == package:
                    names[syntax.bound_name(alias)] = module, *taken
    return names


def _setting(block: Iterable[Statement], names: Collection[str], local: bool) -> list[Statement]:
    """The statements that set something on these names, and those that make the locals they use."""
    taken: list[Statement] = []
    needed: set[str] = set()
    for statement in reversed(list(block)):
        if not (statement.configures.isdisjoint(names) and statement.binds.isdisjoint(needed)):
            taken.append(statement)
            needed.update(chain[0] for chain in statement.uses.chains if local)
    return taken[::-1]


def _is_stand_in(value: Any, foreign: Collection[str]) -> bool:
    """`foreign` names the modules whose classes no library would hold."""
    kind = type(value)
    if kind is types.FunctionType:
        file = value.__code__.co_filename
        written = not file.startswith("<") or file.startswith("<ipython")
        return hasattr(value, "mock") or (written and origin(file) == PROJECT)
    module = getattr(value if issubclass(kind, type) else kind, "__module__", None)
    return isinstance(module, str) and module in foreign
