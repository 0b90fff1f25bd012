"""Following names from a function to everything that it can use.

The walk starts from live objects, so it sees what the process loaded, however it got there. Each
function gives its syntax and its chains of names. A chain such as `settings.CONFIG["model"]` is
followed as far as it can be without running code, and what it ends on counts whole. Where a value
cannot be seen into, the top-level statements that made it count instead. Where names are computed,
the whole module counts, or the whole project.
"""

import functools
import inspect
import os
import re
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from oryxeval import hook
from oryxeval.hook import OWN, PROJECT, origin
from oryxeval.identity import classes, imports, loaded, natives, syntax
from oryxeval.identity.graph import Namespace, Node
from oryxeval.identity.keyed import Keyed
from oryxeval.identity.libraries import home_of
from oryxeval.identity.syntax import ArgumentKey, Chain, ConstantKey, Uses
from oryxeval.identity.texts import Texts
from oryxeval.identity.values import Encoder
from oryxstore.keys import digest
from oryxstore.project import Project

Home = tuple[Namespace, str]
"""The module and the global that a value was reached through."""

_LOGS = (list, dict, set, deque, Counter, defaultdict, OrderedDict)


class Nothing(Keyed):
    """Stands for a global or an entry that is not there."""

    def key_data(self, as_argument: bool) -> None:
        return None


_NOTHING: Any = Nothing()


class Reach:
    """The graph for one sweep. Its arms and scorers share nodes, so each is worked out once."""

    def __init__(self, project: Project, texts: Texts) -> None:
        self.project = project
        self._texts = texts
        self._nodes: dict[Hashable, Node] = {}
        self._pending: deque[tuple[Node, Callable[[Node], object]]] = deque()
        self._prefixes: dict[str | None, str] = {}
        self._alive: list[object] = []

    def build_pending(self) -> None:
        """Work out every node asked for so far, and those that they ask for."""
        while self._pending:
            node, build = self._pending.popleft()
            node.digest = digest(build(node))

    def node(self, key: Hashable, label: str, build: Callable[[Node], object]) -> Node:
        """The node for `key`. Later, `build` adds its edges and gives the data for its digest."""
        if key not in self._nodes:
            self._nodes[key] = Node(label)
            self._pending.append((self._nodes[key], build))
            self._alive.append(build)  # Keys hold ids, which must not be given out again.
        return self._nodes[key]

    def encoder(self, node: Node, maker: loaded.ParsedModule | None = None) -> Encoder:
        return Encoder(self, self._texts, node, maker)

    def label(self, file: str | None, name: str) -> str:
        name = name.replace(".<locals>", "")
        if file not in self._prefixes:
            real = file and os.path.isfile(file)
            self._prefixes[file] = f"{self.project.name_of(file)}: " if file and real else ""
        return self._prefixes[file] + name

    def of_value(self, label: str, name: str, value: object, home: Home | None = None) -> Node:
        def build(node: Node) -> object:
            encoder = self.encoder(node, maker := _maker_of(*home) if home else None)
            encoded = encoder.whole(name, value)
            if home and maker and encoder.needs_statements:
                self._follow_statements(node, *home)
            return encoded

        return self.node(("value", label, id(value), home and id(home[0])), label, build)

    def of_function(
        self,
        function: types.FunctionType,
        instance: object = _NOTHING,
        given: Mapping[str, Any] = {},
        home: Home | None = None,
    ) -> Node:
        """`instance` is what it is bound to; `given` are arguments that every call will have."""
        code, namespace = function.__code__, function.__globals__
        label = self.label(code.co_filename, code.co_qualname)

        def build(node: Node) -> object:
            shape, uses = loaded.read_function(code)
            node.found.functions.update(syntax.nested_code(code))
            self._note_module(node, namespace, code.co_filename)
            own = {}
            if instance is not _NOTHING:
                own = self._follow_instance(node, function, instance, uses, home)
            node.arguments = {**given, **own}
            self._follow_uses(node, uses, namespace, natives.closure(function))
            if uses.assigns:
                node.found.holders.add(id(code))
            named = code.co_varnames[: code.co_argcount][::-1]
            defaults = dict(zip(named, (function.__defaults__ or ())[::-1], strict=False))
            extras = defaults | (function.__kwdefaults__ or {}) | dict(vars(function))
            for name, value in extras.items():
                if name not in ("pytestmark", "__signature__", "__type_params__"):
                    node.link(self.of_value(f"{label}: {name}", name, value))
            # A docstring can be set after the fact, and tools are described by theirs.
            return shape, syntax.clean_docstring(str(function.__doc__ or ""))

        arguments = tuple((name, id(value)) for name, value in given.items())
        key = "function", id(function), id(instance), arguments, bool(home)
        return self.node(key, label, build)

    def of_class(self, kind: type) -> Node:
        namespace = classes.namespace_of(kind)
        label = self.label(namespace.get("__file__"), kind.__qualname__)

        def build(node: Node) -> object:
            self._note_module(node, namespace, namespace.get("__file__"))
            node.found.classes.add(kind)
            if "<locals>" not in kind.__qualname__:
                node.found.globals[id(namespace), kind.__qualname__.partition(".")[0]] = namespace
            encoder = self.encoder(node, maker := _maker_of(namespace, kind.__name__))
            shape = classes.describe(kind, encoder.named, node.found)
            for note in classes.quoted_annotations(kind):
                self._follow_uses(node, syntax.uses_of(note), namespace)
            if maker and encoder.needs_statements:
                self._follow_statements(node, namespace, kind.__name__)
            return shape

        return self.node(("class", id(kind)), label, build)

    def of_module(self, namespace: Namespace) -> Node:
        """Every global of a module, for code that picks among them at run time."""

        def build(node: Node) -> object:
            self._note_module(node, namespace, namespace.get("__file__"))
            module = loaded.module_of(namespace)
            hidden = re.compile(r"__\w+__|@.*" + ("" if module else r"|_+(i*|\d+|i\d+|.h)|In|Out"))
            names = [name for name in list(namespace) if not hidden.fullmatch(name)]
            names = sorted(set(names) - (module.results if module else set()))
            for name in names:
                self._follow_global(node, namespace, (name,))
            return names

        label = self.label(namespace.get("__file__"), "its list of names")
        return self.node(("module", id(namespace)), label, build)

    def of_statement(self, statement: loaded.Statement, namespace: Namespace) -> Node:
        file = namespace["__file__"]

        def build(node: Node) -> object:
            node.found.statements.add((os.path.abspath(file), statement.lines))
            node.found.paths.update(filter(imports.looks_like_file, statement.uses.literals))
            self._follow_uses(node, statement.uses, namespace)
            return statement.digest

        names = ", ".join(sorted(statement.binds or statement.changes)) or "a top-level call"
        return self.node((statement, id(namespace)), self.label(file, names), build)

    def _follow_uses(
        self, node: Node, uses: Uses, namespace: Namespace, cells: Mapping[str, Any] = {}
    ) -> None:
        node.found.names.update(uses.literals)
        node.found.keys.update(uses.keys)
        node.found.attributes.update(uses.attributes)
        for chain, read in uses.chains.items():
            if chain[0] not in cells:
                self._follow_global(node, namespace, chain, read)
            elif (value := cells[chain[0]]) is not natives.EMPTY:
                self._follow(node, value, f"{node.label}: {chain[0]}", chain, read)
        for name, level, taken in uses.imports:
            self._follow_import(node, namespace, name, level, taken)
        for start in uses.computed_imports:
            self._follow_computed_import(node, namespace, start)
        if uses.dynamic:
            node.link(self.of_module(namespace))
        for name in _globals_in_queries(uses, namespace):
            self._follow_global(node, namespace, (name,))
        if not uses.attributes.isdisjoint(("parse_args", "parse_known_args")):
            self._follow_library(node, "sys", ("argv",))

    def _note_module(self, node: Node, namespace: Namespace, file: str | None) -> None:
        node.found.namespaces[id(namespace)] = namespace
        node.found.modules.add(str(namespace.get("__name__")))
        if file and self.label(file, ""):
            node.found.files.add(os.path.abspath(file))

    def _follow_instance(
        self,
        node: Node,
        function: types.FunctionType,
        instance: object,
        uses: Uses,
        home: Home | None,
    ) -> dict[str, object]:
        """Follow `self`. Gives it back by name if its attributes stay put, as a TaskEval's do."""
        code = function.__code__
        name = code.co_varnames[0] if code.co_argcount else None
        kind = instance if isinstance(instance, type) else type(instance)
        label = self.label(code.co_filename, kind.__qualname__)
        if name is None or name in uses.rebound:
            node.link(self.of_value(label, "", instance, home))
            return {}
        for chain, read in uses.arguments.items():
            if chain[0] == name or (chain[0] == "super" and isinstance(instance, type)):
                self._follow(node, instance, label, chain, read, home)
            elif chain[0] == "super":
                for member in classes.definitions(kind, chain[1]):
                    if not self._follow_member(node, instance, member, home):
                        node.link(self.of_value(label, "", instance, home))
        return {name: instance} if any(home_of(b.__module__) == OWN for b in kind.__mro__) else {}

    def _follow_global(
        self, node: Node, namespace: Namespace, chain: Chain, read: bool = True
    ) -> None:
        name = chain[0]
        value = namespace.get(name, _NOTHING)
        if value is not _NOTHING and name not in ("__name__", "__package__", "__builtins__"):
            if read:
                node.found.globals[id(namespace), name] = namespace
            if name == "__file__":
                value = os.path.abspath(value)
            label = self.label(namespace.get("__file__"), name)
            self._follow(node, value, label, chain, read, (namespace, name))

    def _follow(
        self, node: Node, value: Any, label: str, chain: Chain, read: bool, home: Home | None = None
    ) -> None:
        """Take a chain's steps from `value`, which its first name holds, and link their end."""
        name, rest = chain[0], chain[1:]
        while rest:
            if isinstance(value, types.ModuleType):
                return self._follow_module(node, value, rest, read)
            if type(value) is dict and (item := _constant_key(rest[0], node.arguments)):
                node.found.holders.add(id(value))
                name, value = item.key, value.get(item.key, _NOTHING)
                label += f"[{name!r}]"
            elif isinstance(rest[0], str) and classes.is_plain_instance(value):
                member = classes.member(value, rest[0])
                if member is None:
                    break
                is_data = member.code is None
                if not (is_data or self._follow_member(node, value, member.code, home)):
                    break
                if not member.values:
                    return None
                name, value, label = rest[0], member.values[0], f"{label}.{rest[0]}"
            else:
                break
            rest = rest[1:]
        if read or callable(value) or (rest and type(value) not in _LOGS):
            node.link(self.of_value(label, name, value, home))
        return None

    def _follow_member(self, node: Node, instance: object, member: Any, home: Home | None) -> bool:
        """Follow a method or property. False if a library's code gets hold of the whole object."""
        if isinstance(member, property):
            functions: list[Any] = [function for function in (member.fget, member.fset) if function]
        else:
            functions = [member.func if isinstance(member, functools.cached_property) else member]
        if not all(isinstance(function, types.FunctionType) for function in functions):
            return False
        if OWN in (whose := {origin(function.__code__.co_filename) for function in functions}):
            return True
        if whose != {PROJECT}:
            return False
        for function in functions:
            node.link(self.of_function(function, instance, home=home))
        return True

    def _follow_module(self, node: Node, module: types.ModuleType, rest: Chain, read: bool) -> None:
        namespace, name = vars(module), rest[0]
        if not classes.is_ours(module):
            self._follow_library(node, module.__name__, rest)
            return
        self._note_module(node, namespace, namespace.get("__file__"))
        if not isinstance(name, str) or name == "__dict__":
            node.link(self.of_module(namespace))
        elif name in namespace or not read:
            self._follow_global(node, namespace, rest, read)
        elif inner := imports.load(f"{module.__name__}.{name}"):
            self._follow(node, inner, name, rest, read)
        elif "__getattr__" in namespace:
            self._follow_global(node, namespace, ("__getattr__",))

    def _follow_library(self, node: Node, module: str, taken: Chain) -> None:
        def build(inner: Node) -> object:
            encoder = self.encoder(inner)
            arguments = encoder.encode(sys.argv[1:]) if (module, name) == ("sys", "argv") else None
            return encoder.from_library(module, name), arguments

        name = str(taken[0]) if taken else ""
        if home_of(module) == hook.STDLIB and name != "__name__":
            node.found.modules.update(_submodules(module, taken))
        if name != "__name__":
            node.link(self.node(("library", module, name), "", build))
        if (module, name) == ("sys", "modules"):
            for namespace in list(node.found.namespaces.values())[:1]:  # the function's own
                node.link(self.of_module(namespace))
                self._follow_computed_import(node, namespace, "")

    def _follow_import(
        self, node: Node, namespace: Namespace, name: str, level: int, taken: Chain
    ) -> None:
        name = imports.absolute(name, level, namespace)
        if home_of(name) not in (PROJECT, None):
            self._follow_library(node, name, taken)
        elif module := imports.load(name):
            self._follow(node, module, name, (name, *taken), True)
        else:  # The call may find it all the same, and the hook will see it run.
            node.found.modules.add(hook.IMPORTS)

    def _follow_statements(self, node: Node, namespace: Namespace, name: str) -> None:
        """For a global that cannot be seen into: the top-level statements that made it."""
        module = loaded.module_of(namespace)
        assert module
        for statement in module.statements_for(name):
            if name in statement.binds or name in statement.changes:
                node.link(self.of_statement(statement, namespace))
            for source, level, taken in statement.imports_of(name):
                self._follow_import(node, namespace, source, level, taken)
        for statement in module.statements:  # such as `fill()`, where `fill` names the global
            code = getattr(namespace.get(statement.calls), "__code__", None)
            if code and any(name in each.co_names for each in syntax.nested_code(code)):
                node.link(self.of_statement(statement, namespace))

    def _follow_computed_import(self, node: Node, namespace: Namespace, start: str) -> None:
        """Every module that a computed import could name."""
        node.found.modules.add(hook.IMPORTS)
        for file in imports.candidates(self.project, start, namespace):
            build = functools.partial(_whole_module, file)
            node.link(self.node(file, self.project.name_of(file), build))


def _maker_of(namespace: Namespace, name: str) -> loaded.ParsedModule | None:
    """The module, if it has top-level statements that could have made this global."""
    module = loaded.module_of(namespace)
    return module if module and module.statements_for(name) else None


def _globals_in_queries(uses: Uses, namespace: Namespace) -> list[str]:
    """pandas takes `@name` from its caller's globals, and DuckDB takes any table from them."""
    if uses.attributes.isdisjoint(("query", "eval", "sql", "execute")):
        return []
    names = re.findall(r"@(\w+)", " ".join(uses.literals))
    module = loaded.module_of(namespace)
    if "duckdb" in namespace or (module and module.mentions("duckdb")):
        tables = [name for name, held in list(namespace.items()) if hasattr(type(held), "columns")]
        names += sorted(name for name in tables if not name.startswith("_"))
    return names


def _submodules(module: str, taken: Chain) -> list[str]:
    """Such as `urllib.request`, which tells a client from code that uses `urllib.parse`."""
    steps = [str(step) for step in taken]
    names = [".".join([module, *steps[:depth]]) for depth in range(1, len(steps) + 1)]
    spawns = any(step in ("system", "popen") or "subprocess" in step for step in steps[:1])
    return [name for name in names if name in sys.modules] + ["subprocess"] * spawns


def _whole_module(file: str, node: Node) -> object:
    node.found.files.add(file)
    node.found.statements.add((file, range(sys.maxsize)))
    module = loaded.module_at(file)
    for statement in module.statements if module else ():
        node.found.names.update(statement.uses.literals)
    return module.digest if module else hook.loaded.get(file)


def _constant_key(step: object, known: Mapping[str, Any]) -> ConstantKey | None:
    """The key that a step takes from a dict, if it is the same in every call."""
    if not isinstance(step, ArgumentKey):
        return step if isinstance(step, ConstantKey) else None
    if not step.argument or step.argument[0] not in known or len(step.argument) > 2:
        return None
    key = known[step.argument[0]]
    if len(step.argument) == 2:
        declared = inspect.getattr_static(type(key), step.argument[1], None)
        if home_of(type(declared).__module__) != OWN:  # a Parameter
            return None
        key = getattr(key, step.argument[1])
    return ConstantKey(key) if isinstance(key, str | int | float | None) else None
