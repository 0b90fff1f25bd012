"""Project modules as this process loaded them: their functions and their top-level statements."""

import ast
import linecache
import os
import sys
import warnings
from collections.abc import Iterator
from functools import cached_property, lru_cache
from types import CodeType
from typing import Any

from oryxeval import hook
from oryxeval.identity import syntax
from oryxeval.identity.syntax import Definition, Function, Import, Uses
from oryxstore.keys import Key, blob_id

_RUN_EVALS = frozenset({"sweep", "asweep", "evaluate", "cli"})


class Statement:
    """A top-level statement, and the names whose values it may have made or changed."""

    def __init__(self, node: ast.stmt) -> None:
        self.node, self.lines = node, _lines(node)
        self.is_import = isinstance(node, ast.Import | ast.ImportFrom)
        self.calls = ""
        """The function that it calls for its effect alone, if it has a plain name."""
        self.binds: set[str] = set()
        self.changes: set[str] = set()
        self.imports: dict[str, list[Import]] = {}
        pending: list[ast.AST] = [node]
        while pending:
            pending += self._scan(pending.pop())

    def _scan(self, node: ast.AST) -> Iterator[ast.AST]:
        if isinstance(node, Definition):
            self.binds.add(node.name)
            self.changes.update(_root(decorator) for decorator in node.decorator_list)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for name, source in syntax.imported(node):
                self.imports.setdefault(name, []).append(source)
        elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            if not isinstance(node.ctx, ast.Load):
                names = self.binds if isinstance(node, ast.Name) else self.changes
                names.add(_root(node))
        elif isinstance(node, ast.Expr):
            if isinstance(call := node.value, ast.Call):
                self._scan_call(call)
        elif not isinstance(node, ast.expr) or isinstance(node, ast.Tuple | ast.List | ast.Starred):
            yield from ast.iter_child_nodes(node)

    def _scan_call(self, call: ast.Call) -> None:
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        self.changes.update(value.id for value in given if isinstance(value, ast.Name))
        if isinstance(call.func, ast.Attribute):
            self.changes.add(_root(call.func))
        else:
            self.calls = _root(call.func)

    def imports_of(self, name: str) -> list[Import]:
        """Where this statement may have imported the name from."""
        starred = [(module, level, (name,)) for module, level, _ in self.imports.get("*", ())]
        return self.imports.get(name, starred)

    @cached_property
    def digest(self) -> Key:
        return syntax.tree_digest(self.node)

    @cached_property
    def uses(self) -> Uses:
        return syntax.uses_of(self.node)


class ParsedModule:
    """A module's source as a tree, with what is worked out from it on demand."""

    def __init__(self, source: bytes | str, tree: ast.Module) -> None:
        self._source = source
        self.tree = tree
        self._read: dict[CodeType, tuple[Key, Uses] | None] = {}

    @cached_property
    def digest(self) -> str:
        return syntax.tree_digest(self.tree).hex()

    @cached_property
    def statements(self) -> list[Statement]:
        """All but those that run evals: scorers, metrics and the list of arms stay out of keys."""
        return [statement for statement, runs in self._sliced if not runs]

    @cached_property
    def before_last_eval(self) -> list[Statement]:
        last = max((at for at, (_, runs) in enumerate(self._sliced) if runs), default=None)
        return [statement for statement, runs in self._sliced[:last] if not runs]

    @cached_property
    def results(self) -> set[str]:
        """Names bound to what an eval returned."""
        return {name for statement, runs in self._sliced if runs for name in statement.binds}

    @cached_property
    def _sliced(self) -> list[tuple[Statement, bool]]:
        """Each top-level statement, and whether it runs an eval."""
        if not any(map(self.mentions, _RUN_EVALS)):
            return list(_slice(self.tree.body, frozenset()))
        runners = {
            node.name
            for node in self.tree.body
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and _calls(node, _RUN_EVALS)
        }
        return list(_slice(self.tree.body, _RUN_EVALS | runners))

    def mentions(self, text: str) -> bool:
        source = self._source
        return text in source if isinstance(source, str) else text.encode() in source

    def statements_for(self, name: str) -> list[Statement]:
        """Those that may have made or changed a global."""
        return self._by_name.get(name) or self._by_name.get("*", [])

    @cached_property
    def _by_name(self) -> dict[str, list[Statement]]:
        index: dict[str, list[Statement]] = {}
        for statement in self.statements:
            for name in {*statement.binds, *statement.changes, *statement.imports}:
                index.setdefault(name, []).append(statement)
        return index

    def function(self, code: CodeType, trusted: bool) -> tuple[Key, Uses] | None:
        """A function's digest and uses. None unless it was compiled from this very source."""
        if code not in self._read:
            node = self._node(code) if trusted or code in self._compiled else None
            self._read[code] = (syntax.tree_digest(node), syntax.uses_of(node)) if node else None
        return self._read[code]

    @cached_property
    def _compiled(self) -> set[CodeType]:
        try:
            with warnings.catch_warnings(action="ignore"):
                code = compile(self._source, "<loaded>", "exec", dont_inherit=True)
        except SyntaxError:
            return set()
        return set(syntax.nested_code(code))

    def _node(self, code: CodeType) -> Function | None:
        line = code.co_firstlineno
        found: list[Function] = []
        pending: list[ast.AST] = list(self.tree.body)
        while pending:
            node = pending.pop()
            if hasattr(node, "lineno"):
                if line not in (lines := _lines(node)):
                    continue
                named = getattr(node, "name", "<lambda>") == code.co_name
                if isinstance(node, Function) and lines.start == line and named:
                    found.append(node)
            pending += ast.iter_child_nodes(node)
        if len(found) > 1:
            found = [node for node in found if _spans(node, code)][-1:]
        return found[0] if found else None


def module_at(file: str) -> ParsedModule | None:
    path = os.path.abspath(file)
    if path not in hook.loaded:
        hook.keep_source(path)
    return parsed(hook.loaded[path]) if path in hook.loaded else None


def digest_at(file: str) -> str:
    module = module_at(file)
    return module.digest if module else blob_id(hook.loaded.get(file, b""))


def project_file(namespace: dict[str, object]) -> str | None:
    """The full path of the module with these globals, if it is the project's."""
    file = namespace.get("__file__")
    is_ours = isinstance(file, str) and hook.origin(file) == hook.PROJECT
    return os.path.abspath(str(file)) if is_ours else None


def module_of(namespace: dict[str, object]) -> ParsedModule | None:
    return module_at(file) if (file := project_file(namespace)) else None


def namespaces() -> list[dict[str, Any]]:
    """The globals of running code, which `sys.modules` need not hold, and then of every module."""
    frame = sys._getframe()
    running = []
    while frame.f_back:
        frame = frame.f_back
        running.append(frame.f_globals)
    return running + [vars(each) for each in list(sys.modules.values()) if type(each) is type(sys)]


def read_function(code: CodeType) -> tuple[Key, Uses]:
    """A function's digest and uses: from its source where that is known, else from bytecode."""
    file = code.co_filename
    cell = file.startswith("<ipython-input") or "ipykernel" in file
    module = parsed("".join(linecache.getlines(file))) if cell else module_at(file)
    # pytest rewrites asserts, so its code never equals a plain compilation.
    rewritten = any("@pytest_ar" in each.co_names for each in syntax.nested_code(code))
    found = module and module.function(code, trusted=cell or rewritten)
    return found or syntax.read_bytecode(code)


@lru_cache(maxsize=4096)
def parsed(source: bytes | str) -> ParsedModule | None:
    tree = syntax.parse(source)
    return ParsedModule(source, tree) if tree else None


def _lines(node: Any) -> range:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, node.end_lineno + 1)


def _spans(node: Function, code: CodeType) -> bool:
    """Whether the code was compiled from this node, among several lambdas on one line."""
    body = node.body if isinstance(node, ast.Lambda) else node
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    places = [place for place in code.co_positions() if place[3]]
    inside = [start <= (a, c) and (b, d) <= end for a, b, c, d in places]
    # The instruction that returns may be placed at the whole lambda.
    return any(inside) and inside.count(False) <= 1


def _slice(body: list[ast.stmt], runners: frozenset[str]) -> Iterator[tuple[Statement, bool]]:
    for node in body:
        runs = bool(runners) and not isinstance(node, Definition) and _calls(node, runners)
        guard = isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)
        if (runs or guard) and hasattr(node, "body"):
            for block in (node, *getattr(node, "handlers", ())):
                for name in ("body", "orelse", "finalbody"):
                    yield from _slice(getattr(block, name, []), runners)
        else:
            yield Statement(node), runs


def _calls(statement: ast.stmt, names: frozenset[str]) -> bool:
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return not names.isdisjoint(map(syntax.called_name, calls))


def _root(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")
