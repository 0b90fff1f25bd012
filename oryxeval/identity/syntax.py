"""Code as a syntax tree: its digest, and the names that it takes from outside.

The digest is the same on every Python version: it leaves out positions and empty fields, which
is where their trees differ. Docstrings stay in, because tools and models are described by them.
"""

import ast
import dis
import inspect
import warnings
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

from oryxeval.identity import left_out
from oryxstore.keys import Key, blob_id, digest

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
IsKey = Callable[[Any, Any], bool]


class ConstantKey(NamedTuple):
    """A step `[key]` with a constant key."""

    key: Any


class ArgumentKey(NamedTuple):
    """A step `[name]` or `[name.attribute]`, whose key is one of the function's arguments."""

    argument: tuple[str, ...]


Chain = tuple[Any, ...]
"""A name, then the attributes and items taken from it: `app.CONFIG["model"]`."""
Import = tuple[str, int, Chain]
"""A module, its level of leading dots, and what is taken from it."""

_LOGGING = frozenset({"append", "appendleft", "extend", "add", "update"})
_DYNAMIC = frozenset({"globals", "eval", "exec"})


def parse(source: bytes | str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def source_digest(source: bytes, is_key: IsKey = left_out.is_key) -> str:
    """A module's digest, which comments and layout do not change."""
    tree = parse(source)
    return blob_id(source) if tree is None else tree_digest(tree, is_key).hex()


def tree_digest(tree: ast.AST, is_key: IsKey = left_out.is_key) -> Key:
    words: list[object] = []
    pending: list[Any] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Constant):
            words.append([hex(node.value), 0] if type(node.value) is int else [node.value])
        elif isinstance(node, ast.AST):
            words.append(type(node).__name__)
            for name in node._fields:
                value = getattr(node, name, None)
                if value is not None and value != [] and name not in ("ctx", "type_comment"):
                    words.append(name)
                    pending.append(_essence(node, name, value, is_key))
        elif isinstance(node, list):
            words.append(len(node))
            pending += node
        else:
            words.append((node,))
    return digest(ascii(words))


def _essence(node: ast.AST, name: str, value: Any, is_key: IsKey) -> Any:
    """A field without what formatters, Python versions and key rotation change."""
    if isinstance(node, ast.JoinedStr):
        return [piece for piece in value if getattr(piece, "value", None) != ""]
    if name == "body" and isinstance(node, Definition):
        if (text := ast.get_docstring(node)) is not None:
            return [clean_docstring(text), *value[1:]]
    elif name == "value" and isinstance(value, ast.Constant):
        target = node.targets[0] if isinstance(node, ast.Assign) else node
        if isinstance(target, ast.Subscript):
            label = getattr(target.slice, "value", None)
        else:
            label = next(filter(None, map(vars(target).get, ("arg", "id", "attr"))), "")
        if is_key(label, value.value):
            return "credential"
    return value


def clean_docstring(text: str) -> str:
    return "\n".join(line.rstrip() for line in inspect.cleandoc(text).strip().splitlines())


@dataclass
class Uses:
    """What a piece of code takes from outside itself, in order of appearance."""

    chains: dict[Chain, bool] = field(default_factory=dict)
    """True where it is read; False where the code only adds to it, as to a log or a counter."""
    arguments: dict[Chain, bool] = field(default_factory=dict)
    """The same for chains that start at one of the function's own arguments."""
    imports: list[Import] = field(default_factory=list)
    computed_imports: list[str] = field(default_factory=list)
    """The fixed start of each module name that is worked out at run time."""
    literals: list[str] = field(default_factory=list)
    keys: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    rebound: set[str] = field(default_factory=set)
    """Arguments that the function assigns to."""
    assigns: bool = False
    """It assigns to something that outlives the call."""
    dynamic: bool = False
    """It looks up globals by computed names."""


def uses_of(node: ast.AST) -> Uses:
    finder = _UseFinder()
    finder.read(node)
    return finder.uses


class _Scope(NamedTuple):
    names: set[str]
    imports: dict[str, list[Import]]
    arguments: frozenset[str] = frozenset()


class _UseFinder:
    """Walks a tree, and keeps track of which names are local."""

    def __init__(self) -> None:
        self.uses = Uses()
        self._scopes: list[_Scope] = []

    def read(self, node: ast.AST) -> None:
        if isinstance(node, Function):
            self._function(node)
        elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            self._comprehension(node)
        elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            self._reference(node)
        elif isinstance(node, ast.Constant):
            if isinstance(node.value, str):
                self.uses.literals.append(node.value)
        elif isinstance(node, ast.BinOp):
            self._operands(node)
        elif isinstance(node, ast.Expr) and (call := _method_call(node.value, _LOGGING)):
            self._reference(call.func, logged=True)
            self._each([*call.args, *call.keywords])
        elif isinstance(node, ast.Import | ast.ImportFrom):
            self._import(node)
        else:
            if isinstance(node, ast.Call):
                self._call(node)
            keys = _keys_in(node)
            self.uses.keys.update(str(key.value) for key in keys)
            self._each(child for child in ast.iter_child_nodes(node) if child not in keys)

    def _each(self, nodes: Any) -> None:
        for node in nodes:
            if node is not None:
                self.read(node)

    def _operands(self, node: ast.expr) -> None:
        """Without recursion, since a prompt can be a sum of a thousand strings."""
        operands = []
        while isinstance(node, ast.BinOp):
            operands.append(node.right)
            node = node.left
        self._each([node, *reversed(operands)])

    def _function(self, node: Function) -> None:
        spec = node.args
        every = [*spec.posonlyargs, *spec.args, *spec.kwonlyargs, spec.vararg, spec.kwarg]
        arguments = [argument for argument in every if argument]
        body = node.body if isinstance(node.body, list) else [node.body]
        notes = [getattr(node, "returns", None), *(argument.annotation for argument in arguments)]
        self._each([*getattr(node, "decorator_list", ()), *spec.defaults, *spec.kw_defaults])
        self._each(map(_unquoted, notes))
        scope = _bindings(body)
        names = frozenset(argument.arg for argument in arguments)
        if not self._scopes:
            self.uses.rebound = scope.names & names
            scope = scope._replace(arguments=names)
        scope.names.update(names)
        self._scopes.append(scope)
        self._each(body)
        self._scopes.pop()

    def _comprehension(self, node: Any) -> None:
        self.read(node.generators[0].iter)
        self._scopes.append(_bindings([loop.target for loop in node.generators]))
        self._each(ast.iter_child_nodes(node))
        self._scopes.pop()

    def _reference(self, node: Any, logged: bool = False) -> None:
        stored = not isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        steps: list[Any] = []
        while isinstance(node, ast.Attribute | ast.Subscript):
            if isinstance(node, ast.Attribute):
                steps.append(node.attr)
                self.uses.attributes.add(node.attr)
            elif isinstance(node.slice, ast.Constant):
                steps.append(ConstantKey(key := node.slice.value))
                if isinstance(key, str) and key.isupper():  # perhaps of a copy of the environment
                    self.uses.literals.append(key)
            else:
                self.read(node.slice)
                steps.append(ArgumentKey(self._argument_in(node.slice)))
            node = node.value
        is_local = any(getattr(node, "id", None) in scope.names for scope in self._scopes)
        self.uses.assigns |= stored and (not is_local or any(isinstance(s, str) for s in steps))
        if isinstance(node, ast.Call) and dotted(node.func) == ("super",) and self._scopes:
            self.uses.arguments[("super", *reversed(steps))] = True
        elif isinstance(node, ast.Name):
            self._use((node.id, *reversed(steps)), not (stored or logged))
        else:
            self.read(node)

    def _argument_in(self, key: ast.expr) -> tuple[str, ...]:
        """The names in `key`, if it starts at an argument that is never assigned to."""
        names = dotted(key) or ("",)
        binder = next((s for s in reversed(self._scopes) if names[0] in s.names), None)
        return names if binder and names[0] in binder.arguments - self.uses.rebound else ()

    def _use(self, chain: Chain, read: bool) -> None:
        name = chain[0]
        scope = next(
            (s for s in reversed(self._scopes) if name in s.names or name in s.imports), None
        )
        if scope is None:
            self.uses.dynamic |= name == "globals"
            self.uses.chains[chain] = read or self.uses.chains.get(chain, False)
            return
        if name in scope.arguments:
            self.uses.arguments[chain] = read or self.uses.arguments.get(chain, False)
        for module, level, taken in scope.imports.get(name, ()):
            self.uses.imports.append((module, level, taken + chain[1:]))

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias, (name, (module, level, taken)) in zip(node.names, imported(node), strict=True):
            # Where the name is ours to follow, only what is taken through it counts.
            followed = self._scopes and name in self._scopes[-1].names
            if isinstance(node, ast.Import) and not alias.asname:
                self.uses.imports.append((alias.name, 0, ("__name__",)))
            self.uses.imports.append((module, level, ("__name__",) if followed else taken))

    def _call(self, node: ast.Call) -> None:
        # Given a namespace of their own, `eval` and `exec` cannot see the module's.
        self.uses.dynamic |= dotted(node.func) in (("eval",), ("exec",)) and len(node.args) < 2
        if called_name(node) in ("import_module", "__import__") and node.args:
            given = node.args[0]
            if isinstance(given, ast.Constant) and not str(given.value).startswith("."):
                self.uses.imports.append((str(given.value), 0, ()))
                return
            left = getattr(given, "left", None)
            start = given.values[0] if isinstance(given, ast.JoinedStr) else left
            fixed = str(start.value) if isinstance(start, ast.Constant) else ""
            self.uses.computed_imports.append(fixed)


def _bindings(body: list[Any]) -> _Scope:
    """The names that are local to a function with this body."""
    scope = _Scope(set(), {})
    outer = set()
    pending = list(body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                scope.names.add(node.id)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            outer.update(node.names)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for bound, source in imported(node):
                scope.names.add(bound)
                scope.imports.setdefault(bound, []).append(source)
        elif isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        else:
            if isinstance(name := getattr(node, "name", None), str):
                scope.names.add(name)
            if not isinstance(node, Function | ast.ClassDef):
                pending += ast.iter_child_nodes(node)
    scope.names.difference_update(outer)
    return scope


def imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Import]]:
    """Each name that an import statement binds, with what it is bound to."""
    for alias in node.names:
        name = alias.asname or alias.name.partition(".")[0]
        if isinstance(node, ast.ImportFrom):
            yield name, (node.module or "", node.level, () if name == "*" else (alias.name,))
        else:
            yield name, (alias.name if alias.asname else name, 0, ())


def called_name(call: ast.Call) -> str:
    """`c` for `a.b.c()`."""
    return (dotted(call.func) or ("",))[-1]


def dotted(node: ast.AST) -> tuple[str, ...] | None:
    """`a.b.c` as its names."""
    if isinstance(node, ast.Name):
        return (node.id,)
    if isinstance(node, ast.Attribute) and (start := dotted(node.value)):
        return (*start, node.attr)
    return None


def _keys_in(node: ast.AST) -> set[ast.Constant]:
    """Plain words used as a dict's keys. They name no folder, even if one is called so."""
    keys: list[Any] = node.keys if isinstance(node, ast.Dict) else []
    if call := _method_call(node, ("get", "pop")):
        keys = call.args[:1]
    constants = [key for key in keys if isinstance(key, ast.Constant)]
    return {key for key in constants if (word := str(key.value)).isidentifier() and word.islower()}


def _method_call(node: ast.AST, names: Collection[str]) -> ast.Call | None:
    return node if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in names else None


def _unquoted(note: ast.expr | None) -> ast.AST | None:
    text = note.value if isinstance(note, ast.Constant) else None
    return parse(text) if isinstance(text, str) else note


def nested_code(code: CodeType) -> list[CodeType]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [code, *(each for constant in inner for each in nested_code(constant))]


def read_bytecode(code: CodeType) -> tuple[Key, Uses]:
    """For code whose source is gone. Coarser than the tree, and tied to this Python version."""
    uses = Uses(assigns=True)
    shapes = []
    for each in nested_code(code):
        constants = [c for c in each.co_consts if not isinstance(c, CodeType)]
        shown = [sorted(map(ascii, c)) if isinstance(c, frozenset) else ascii(c) for c in constants]
        flags = each.co_flags & ~inspect.CO_NESTED & 0x3FF
        counts = each.co_argcount, each.co_kwonlyargcount, flags
        shapes.append((each.co_code, shown, each.co_names, each.co_varnames, counts))
        uses.literals += [constant for constant in constants if isinstance(constant, str)]
        uses.attributes.update(each.co_names)
        steps = list(dis.get_instructions(each))
        for index, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                uses.chains[(step.argval,)] = True
                uses.dynamic |= step.argval in _DYNAMIC
            elif step.opname == "IMPORT_NAME":
                level, names = (earlier.argval for earlier in steps[index - 2 : index])
                taken = [(name,) for name in names] if isinstance(names, tuple) else [()]
                level = level if type(level) is int else 0
                uses.imports += [(step.argval, level, chain) for chain in taken]
    uses.chains |= {(name,): True for name in code.co_freevars}
    uses.arguments = {(name,): True for name in code.co_varnames[: code.co_argcount]}
    if "import_module" in code.co_names or "__import__" in code.co_names:
        uses.computed_imports.append("")
    return digest(shapes), uses
