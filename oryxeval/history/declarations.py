"""The evals that a Python file declares, read from its text. Nothing is run."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from oryxstore.records import eval_title

_STARTERS = ("sweep", "asweep", "evaluate")
_WRAPPERS = ("partial", "system")
_MAX_ALIASES = 10


@lru_cache(maxsize=1024)
def declarations(file: str, source: bytes) -> Mapping[str | None, Sequence[str]]:
    """The words of each `sweep` or `evaluate` call and `TaskEval` class in a file, by title.

    The words recognise an eval under another name. The title is None where only running the file
    would tell it. A file that does not parse declares nothing.
    """
    if b"oryxeval" not in source:
        return {}
    try:
        with warnings.catch_warnings(action="ignore"):
            module = _Module(file, ast.parse(source))
        named = sorted(module.evals(), key=lambda found: found[0].lineno)
        texts = [ast.unparse(node) for node, _ in named]
    except (SyntaxError, ValueError, RecursionError):
        return {}
    seen: Counter[str | None] = Counter()
    found = {}
    for (_, name), text in zip(named, texts, strict=True):
        found[name and eval_title(name, seen[name])] = re.findall(r"\w+|\S", text)
        seen[name] += 1
    return found


class _Module:
    def __init__(self, file: str, tree: ast.Module) -> None:
        self._stem = PurePosixPath(file).stem
        self._nodes = list(ast.walk(tree))
        self._imports: dict[str, str] = {}
        """Each imported name, and its full dotted path."""
        self._bound: dict[str, ast.AST | None] = {}
        """What a name stands for. None if it is bound in several places, or by a loop."""
        values: dict[ast.AST, ast.expr | None] = {}
        for node in self._nodes:
            match node:
                case ast.Import(names=names):
                    self._imports |= {each.asname or each.name: each.name for each in names}
                case ast.ImportFrom(module=home, names=names):
                    self._imports |= {n.asname or n.name: f"{home}.{n.name}" for n in names}
                case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                    values[target] = node.value
                case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                    self._bind(name, values.get(node))
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                    self._bind(node.name, node)

    def evals(self) -> Iterator[tuple[ast.Call | ast.ClassDef, str | None]]:
        """Each with its name, if the text tells it."""
        calls = [
            node
            for node in self._nodes
            if isinstance(node, ast.Call) and self._ours(node.func) in _STARTERS
        ]
        yield from ((call, self._name_given_by(call)) for call in calls)
        tasks: list[ast.ClassDef] = []
        for node in self._nodes:
            if isinstance(node, ast.ClassDef) and any(
                self._ours(base) == "TaskEval" or self._resolved(base) in tasks
                for base in node.bases
            ):
                tasks.append(node)
        used = [base for task in tasks for base in task.bases]
        used += [argument for call in calls for argument in call.args[:1]]
        for task in tasks:
            if not task.name.startswith("_") and task not in map(self._resolved, used):
                yield task, self._name_of(task)

    def _bind(self, name: str, value: ast.AST | None) -> None:
        self._bound[name] = None if name in self._bound else value

    def _ours(self, node: ast.expr) -> str | None:
        """The name in oryxeval that an expression refers to."""
        first, dot, rest = ast.unparse(node).partition(".")
        imported = self._imports.get(first)
        if imported is None and "*" in self._imports:
            imported = self._imports["*"].replace("*", first)
        package, _, name = f"{imported}{dot}{rest}".rpartition(".")
        return name if package == "oryxeval" else None

    def _resolved(self, node: ast.AST | None) -> ast.AST | None:
        for _ in range(_MAX_ALIASES):
            if isinstance(node, ast.Name) and node.id in self._bound:
                node = self._bound[node.id]
        return node

    def _text(self, node: ast.AST) -> str | None:
        found = self._resolved(node)
        return found.value if isinstance(found, ast.Constant) and type(found.value) is str else None

    def _name_given_by(self, call: ast.Call) -> str | None:
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        if "name" in keywords:
            return self._text(keywords["name"])
        return self._name_of(next(iter(call.args), keywords.get("system")))

    def _name_of(self, target: ast.AST | None) -> str | None:
        """What an eval of this function or class is called by default."""
        match found := self._resolved(target):
            case ast.Name(id=name) if name in self._imports:
                return self._imports[name].rpartition(".")[2]
            case ast.Attribute(attr=name):
                return name
            case ast.Lambda():
                return self._stem
            case ast.Call(func=wrapper) if ast.unparse(wrapper).endswith(_WRAPPERS):
                return self._name_given_by(found)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                calls = (each for each in found.decorator_list if isinstance(each, ast.Call))
                systems = (call for call in calls if self._ours(call.func) == "system")
                return next(filter(None, map(self._name_given_by, systems)), found.name)
            case ast.ClassDef():
                for statement in found.body:
                    match statement:
                        case ast.Assign(targets=[ast.Name(id="name")], value=value):
                            return self._text(value)
                return found.name
        return None
