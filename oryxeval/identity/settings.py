"""What the project has done to the libraries that its code reaches.

`openai.base_url = ...`, `dspy.configure(...)` and a test's patch all change what a call answers,
from a place that the call never reaches. The source of every loaded project module says which of a
library's attributes are assigned to, and which of its functions are called for their effect. The
state that those work on then counts as it is now, whichever loop or helper set it last.
"""

import ast
import enum
import functools
import inspect
import os
import re
import sys
import types
from collections.abc import Collection, Iterator, Mapping
from contextvars import ContextVar, copy_context
from typing import Any

from oryxeval import hook
from oryxeval.identity import loaded, syntax
from oryxeval.identity.graph import Namespace, Node, Reached
from oryxeval.identity.reach import Reach
from oryxeval.identity.syntax import Chain, dotted

# Setting these up changes how calls are watched or judged, never what they answer.
_OBSERVERS = frozenset({"pydantic_evals", "logfire", "opentelemetry", "pytest", "_pytest"})
# The standard modules that have settings or get patched. Any script may set them for purposes of
# its own, so only statements in the modules that were reached count.
_STANDARD = frozenset(
    {"random", "decimal", "locale", "gettext", "calendar", "csv", "codecs", "copyreg", "mimetypes"}
    | {"urllib", "subprocess"}
)
_MAY_SET = re.compile(
    rb"(?m)(?:^[ \t]*(?:await )?|[:;] |with |(?:setattr|object|context)\(\s*)(?=(\w+)[.\[(,])"
)
_CALLS_FOLLOWED = 2
_NAMESPACES = (types.ModuleType, type)
_DEF = (ast.FunctionDef, ast.AsyncFunctionDef)


class Settings:
    """Finds what was set in each library, once a sweep."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._patches = functools.cache(self._patches_to)
        self._settings = functools.cache(self._settings_of)

    @functools.cached_property
    def _ours(self) -> list[Namespace]:
        files: dict[str, Namespace] = {}
        for namespace in loaded.namespaces():
            if file := loaded.project_file(namespace):
                files.setdefault(file, namespace)
        return [files[file] for file in sorted(files)]

    def behind(self, found: Reached) -> list[Node]:
        """The nodes for the settings of each library that the code reaches."""
        nodes = []
        for package in sorted((found.libraries | (found.packages & _STANDARD)) - _OBSERVERS):
            anywhere = package not in _STANDARD
            settings = self._settings(package)
            nodes += [node for home, node in settings if anywhere or home in found.namespaces]
            nodes += self._patches(package)
        return list(dict.fromkeys(nodes))

    def _settings_of(self, package: str) -> list[tuple[int, Node]]:
        """A package's settings, each with the id of the globals of the module that sets it."""
        found = []
        for namespace in self._ours:
            if _may_set(namespace, package) and (module := loaded.module_of(namespace)):
                nodes = self._set_in(module, namespace, _imported_from(package, module.tree))
                found += [(id(namespace), node) for node in nodes]
        cells = vars(sys.modules["__main__"]).get("_ih", ())  # a notebook's history
        trees = [syntax.parse(cell) for cell in cells if isinstance(cell, str)]
        history = ast.Module([node for tree in trees if tree for node in tree.body], [])
        effects = _effects(ast.walk(history), _imported_from(package, history))
        return found + [(0, node) for chain in sorted(set(effects)) for node in self._state(*chain)]

    def _set_in(
        self, module: loaded.ParsedModule, namespace: Namespace, names: dict[str, Chain]
    ) -> Iterator[Node]:
        """The library's state that a module sets, and the statements that may set more unseen."""
        for statement in module.before_last_eval:
            if any(_effects(_run_with(statement.node), names)):
                yield self._reach.of_statement(statement, namespace)
        for function in (n for n in ast.walk(module.tree) if isinstance(n, _DEF)):
            for node in (n for n in _run_with(*function.body) if isinstance(n, ast.Expr)):
                if any(_is_native(chain) for chain, _ in _effects([node], names)):
                    yield self._reach.of_statement(loaded.Statement(node), namespace)
        for chain, assigned in sorted(set(_effects(ast.walk(module.tree), names))):
            yield from self._state(chain, assigned)

    def _state(self, chain: Chain, assigned: bool) -> Iterator[Node]:
        """The values that an assignment to `chain`, or a call of it, may have changed."""
        steps = _resolve(chain)
        if assigned:  # The first object on the way counts whole, wherever it keeps its attributes.
            plain = [at for at, each in enumerate(steps) if not isinstance(each, _NAMESPACES)]
            at = plain[0] if plain else len(steps) - 1
            value = steps[at] if plain or len(steps) < len(chain) else _data_in(steps[at])
            yield self._value(".".join(chain[: at + 1]), value)
            steps = [value, inspect.getattr_static(type(value), "__setattr__")]
        if len(steps) > 1 and chain[0].partition(".")[0] not in _STANDARD:
            state = dict(_state_of(steps[-1], steps[-2], _CALLS_FOLLOWED))
            yield from (self._value(label, state[label]) for label in sorted(state))

    def _patches_to(self, package: str) -> list[Node]:
        """Mocks put into the library, and its context variables that are set."""
        foreign = {"unittest.mock", "__main__", *(each.get("__name__", "") for each in self._ours)}
        context, found = copy_context(), {}
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] != package or not isinstance(module, types.ModuleType):
                continue
            for key, value in list(object.__getattribute__(module, "__dict__").items()):
                if type(value) is ContextVar and value in context:
                    found[f"{package}.{value.name}"] = value
                elif _is_patch(value, foreign):
                    found[f"{name}.{key}"] = value
                elif issubclass(type(value), type) and vars(value).get("__module__") == name:
                    members = list(vars(value).items())
                    found |= {f"{name}.{key}.{k}": v for k, v in members if _is_patch(v, foreign)}
        return [self._value(label, found[label]) for label in sorted(found)]

    def _value(self, label: str, value: object) -> Node:
        def build(node: Node) -> object:
            encoder = self._reach.encoder(node)
            encoder.in_library = True
            return label, encoder.whole(label.rpartition(".")[2], value)

        # Labelled like a project's global, `where: name`, since it is an object's state too.
        return self._reach.node(("setting", label), label.replace(".", ": ", 1), build)


def _may_set(namespace: Namespace, package: str) -> bool:
    """A quick look at a module's text for settings, which spares parsing a whole application."""
    source = hook.loaded.get(os.path.abspath(namespace["__file__"]), b"")
    if package.encode() not in source:
        return False
    pattern = rb"(?:import|from|,) +(%s\b[^(\n]*(?:\([^)]*)?)" % package.encode()
    words = set(re.findall(rb"\w+", b" ".join(re.findall(pattern, source))))
    return not words.isdisjoint(_MAY_SET.findall(source))


def _imported_from(package: str, tree: ast.Module) -> dict[str, Chain]:
    names = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name, (module, level, taken) in syntax.imported(node):
                if not level and module.partition(".")[0] == package:
                    names[name] = module, *taken
    return names


def _run_with(*statements: ast.AST) -> Iterator[ast.AST]:
    """The nodes of these statements, without the functions and classes that they define."""
    for node in statements:
        if not isinstance(node, syntax.Function | ast.ClassDef):
            yield node
            inner = (n for n in ast.iter_child_nodes(node) if type(n) is not ast.BinOp)
            yield from _run_with(*inner)


def _effects(nodes: Any, names: Mapping[str, Chain]) -> Iterator[tuple[Chain, bool]]:
    """What of a library is assigned to (True), or called with no use for the result (False)."""
    for node in nodes:
        target: Any = None
        last: tuple[str, ...] = ()
        assigned = not isinstance(node, ast.Expr | ast.withitem | ast.Lambda)
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            target = node
        elif not assigned:
            call = getattr(node, "context_expr", None) or getattr(node, "body", None) or node.value
            call = call.value if isinstance(call, ast.Await) else call
            target = call.func if isinstance(call, ast.Call) else None
        elif isinstance(node, ast.Call) and len(node.args) > 1 and _sets_attribute(node):
            target, name = node.args[:2]
            last = (str(name.value),) if isinstance(name, ast.Constant) else ()
        while target and not dotted(target):  # `rcParams["a"]`, `getcontext().prec`
            target = getattr(target, "value", None) or getattr(target, "func", None)
            target = target if isinstance(target, ast.AST) else None
        if target and (chain := dotted(target)) and chain[0] in names:
            yield names[chain[0]] + chain[1:] + last, assigned


def _sets_attribute(call: ast.Call) -> bool:
    called = dotted(call.func) or ()
    return called[-1:] == ("setattr",) or called[-2:] == ("patch", "object")


def _resolve(chain: Chain) -> list[Any]:
    """The module that a chain starts at, and what each step leads to. No library code is run."""
    steps = [sys.modules.get(chain[0])]
    for name in chain[1:]:
        steps.append(inspect.getattr_static(steps[-1], name, None))
    return steps


def _is_native(chain: Chain) -> bool:
    """Whether a function keeps its settings where `_state_of` cannot find them."""
    if chain[0].partition(".")[0] in _STANDARD:
        return bool(chain[0] != "subprocess")
    return not inspect.isfunction(_function_in(_resolve(chain)[-1]))


def _function_in(member: Any) -> Any:
    if isinstance(member, type):
        member = inspect.getattr_static(member, "__enter__", None)
    if isinstance(member, types.MethodType | classmethod | staticmethod):
        member = member.__func__
    return inspect.unwrap(member) if inspect.isfunction(member) else member


def _data_in(holder: Any) -> dict[str, object]:
    """The plain settings of a module or class, of which any may have been assigned to."""
    plain = (str, int, float, type(None))
    return {n: v for n, v in vars(holder).items() if isinstance(v, plain) and n[:2] != "__"}


def _state_of(member: Any, holder: Any, calls: int) -> Iterator[tuple[str, object]]:
    """The data that a library's function names in its module, its object and its classes."""
    function = _function_in(member)
    if not inspect.isfunction(function):
        return
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    if module is None or hook.origin(function.__code__.co_filename) != hook.LIBRARY:
        return
    names = sorted({n for code in syntax.nested_code(function.__code__) for n in code.co_names})
    if "globals" in names:
        yield module.__name__, _data_in(module)
    own = member.__self__ if isinstance(member, types.MethodType) else holder
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    holders = [module, own, *(each for each in defaults if isinstance(each, type))]
    for each in holders:  # Grows by the library's modules and classes that are named.
        for name in names:
            value = inspect.getattr_static(each, name, _state_of)
            is_constant = isinstance(value, enum.Enum) and type(value) is each
            if name.startswith("__") or value is _state_of or is_constant:
                continue
            if isinstance(value, _NAMESPACES):
                is_new = all(value is not known for known in holders)
                if is_new and _package_of(value) == _package_of(module):
                    holders.append(value)
            elif isinstance(value, types.FunctionType | classmethod | staticmethod):
                if calls and _package_of(value) == _package_of(module):
                    yield from _state_of(value, each, calls - 1)
            elif not (inspect.isroutine(value) or inspect.isdatadescriptor(value)):
                yield f"{_name_of(each)}.{name}", value


def _package_of(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, types.ModuleType) else thing.__module__
    return str(name).partition(".")[0]


def _name_of(holder: Any) -> str:
    if isinstance(holder, types.ModuleType):
        return holder.__name__
    kind = holder if isinstance(holder, type) else type(holder)
    return f"{kind.__module__}.{kind.__qualname__}"


def _is_patch(value: Any, foreign: Collection[str]) -> bool:
    """Whether a library's member is the project's function, or of a class from `foreign`."""
    kind = type(value)
    if kind is types.FunctionType:
        file = value.__code__.co_filename
        written = not file.startswith("<") or file.startswith("<ipython")
        return hasattr(value, "mock") or (written and hook.origin(file) == hook.PROJECT)
    module = getattr(value if issubclass(kind, type) else kind, "__module__", None)
    return isinstance(module, str) and module in foreign
