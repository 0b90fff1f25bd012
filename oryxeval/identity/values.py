"""Live values as plain data, for hashing.

Data counts by value and objects by their state, libraries' objects included: that is where a
model's name, address and settings are. Left out are credentials, plumbing (locks, sockets,
loggers), libraries' caches and serial numbers, and whatever calls changed (see `state`). The
project's functions and classes become edges of the graph.
"""

import enum
import functools
import json
import marshal
import re
import sys
import types
import typing
import warnings
from collections import defaultdict, deque
from collections.abc import Callable
from importlib import import_module
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from oryxeval.identity import natives
from oryxeval.identity.graph import Node
from oryxeval.identity.hook import LIBRARY, OWN, PROJECT, origin
from oryxeval.identity.libraries import home_of
from oryxeval.identity.loaded import Module
from oryxstore.errors import OryxError
from oryxstore.keys import digest
from oryxstore.secrets import is_credential, names_credential

if TYPE_CHECKING:
    from oryxeval.identity.reach import Reach

_PLUMBING = re.compile(
    r"_?(thread|threading|asyncio|concurrent|multiprocessing|queue|ssl|socket|socketserver|select"
    r"|selectors|logging|io|tempfile|weakref|weakrefset|abc|anyio|trio|httpcore\d?|urllib3|h11"
    r"|opentelemetry|logfire\w*|loguru|structlog|rich|tqdm|pytest|pluggy|pydantic_core|filelock"
    r"|IPython|ipykernel|distributed|http\.(server|cookiejar)"
    r"|oryxstore|oryxeval\.(api\.result|engine\.stored))(\.|$)"
)
_PASSING = re.compile(
    r"(^|_)(lock|pid|timestamp|created|(created|started|updated)_at|start_time|platform|loop"
    r"|closed|entered_count|exit_stack|user_agent)$"
)
_CACHE = re.compile(r"(?i)(^|_)cache(d_\w+|__\w+)?$")
_SERIAL = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_SCHEMA_REF = re.compile(r"\w:\d{7,}")  # pydantic names a class by its address in memory
_RECORDERS = frozenset({"increment_eval_metric", "set_eval_attribute"})
_JUDGES = "pydantic_evals.evaluators.llm_as_a_judge"
_DEEPEST = 120
_DEEPEST_IN_LIBRARY = 12
_BULK = 2_000
_LONGEST_PATH = 300
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9


class Encoder:
    """Encodes the values of one node."""

    def __init__(self, reach: "Reach", node: Node, maker: Module | None = None) -> None:
        self.maker = maker
        """The module whose top-level statements made the value, if it is a global."""
        self.learn = reach.scrubber.learn
        self._reach = reach
        self._node = node
        self.found = node.found
        self.unseen: list[str] = []
        """Types whose state could not be read."""
        self.blurred = False
        """Part of some library's object could not be read."""
        self._done: dict[int, tuple[object, object]] = {}
        self._depth = 0
        self.in_library = 0

    def named(self, name: object, value: object) -> object:
        if isinstance(name, str) and (value is None or isinstance(value, str)):
            if value is None:
                return "credential" if names_credential(name) else None
            if is_credential(name, value):
                self._reach.scrubber.remember(value)
                return "credential"
            if name in ("ref", "schema_ref") and _SCHEMA_REF.search(value):
                return "reference"
        return self.encode(value)

    def encode(self, value: Any) -> object:
        kind = type(value)
        if kind is str:
            if len(value) < _LONGEST_PATH and not self.in_library:
                self.found.texts.add(value)
            return self._reach.portable(value)
        if value is None or kind in (bool, int, float, bytes):
            return value
        if id(value) in self._done:
            return self._done[id(value)][1]
        if self._depth > _DEEPEST:
            return self.give_up(value)
        self._done[id(value)] = value, ("cycle", self._depth)
        self._depth += 1
        in_library = self.in_library
        try:
            encoded: object = (digest(self._compound(value, kind)),)
        except OryxError:
            raise
        except Exception:  # Users' objects can raise on any look at them.
            self.in_library = in_library
            encoded = self.give_up(value)
        finally:
            self._depth -= 1
        self._done[id(value)] = value, encoded
        return encoded

    def view(self, holder: Any, read: Callable[[Any], Any]) -> Any:
        self.found.holders.add((id(holder), None))
        return self._reach.view(holder, read)

    def _compound(self, value: Any, kind: type) -> object:
        if kind in (dict, list, tuple, set, frozenset):
            return kind.__name__, self._contents(value, kind)
        if issubclass(kind, type):
            return self._class(value)
        if hasattr(kind, "__oryx_identity__"):
            return kind.__name__, self.encode(value.__oryx_identity__(as_argument=False))
        for forms, method in _FORMS:
            if issubclass(kind, forms):
                return method(self, value)
        module = str(kind.__module__)
        if module in ("typing", "typing_extensions", "types") and (note := self._annotation(value)):
            return note
        if (known := natives.known(self, value, kind)) is not None:
            return self._class(kind), known
        if _PLUMBING.match(module):
            return self._plumbing(value, kind)
        return self._class(kind), self._object(value, kind)

    def _contents(self, value: Any, kind: type) -> object:
        if issubclass(kind, dict):
            entries = self.view(value, _items)
            if not entries and not self.in_library:
                self.found.note_memo(value)
            return self._in_bulk(entries) or [
                (self.encode(key), self.named(key, item)) for key, item in entries.items()
            ]
        if issubclass(kind, tuple):
            if len(value) > 1 and isinstance(value[0], str | bytes) and (key := _key_in(value)):
                self._reach.scrubber.remember(key)
                return "credential"
            return [self.encode(item) for item in value]
        items = value if issubclass(kind, frozenset) else self.view(value, list)
        if issubclass(kind, set | frozenset):
            return {digest(self.encode(item)) for item in sorted(items, key=_stable_name)}
        return self._in_bulk(items) or [self.encode(item) for item in items]

    def _in_bulk(self, items: Any) -> str | None:
        """A large table of plain data as its text, which is ten times quicker than walking it."""
        if len(items) < _BULK:
            return None
        try:
            marshal.dumps(items)  # refuses subclasses, which may have code to follow
            json.dumps(items)  # refuses sets, whose text has no fixed order
        except (TypeError, ValueError, RecursionError):
            return None
        return self._reach.portable(ascii(items))

    def _class(self, kind: type) -> object:
        if self._reach.is_ours(kind):
            return kind.__name__, self._node.link(self._reach.of_class(kind))
        return self.from_library(kind.__module__, kind.__name__)

    def from_library(self, module: object, name: str) -> object:
        package = str(module).partition(".")[0]
        self.found.modules.add(str(module))
        # These two only take notes, so a new release of their library changes no output.
        if home_of(str(module)) == LIBRARY and name not in _RECORDERS:
            self.found.libraries.add(package)
        if module == _JUDGES and name.startswith("judge_"):
            return package, name, self._default_judge()
        return package.lstrip("_"), name

    def _default_judge(self) -> object:
        """pydantic-evals has a setter for it and no getter."""
        return self.encode(getattr(import_module(_JUDGES), "_default_model", None))

    def _function(self, function: types.FunctionType) -> object:
        if origin(function.__code__.co_filename) == PROJECT and not natives.is_generated(function):
            return "function", self._node.link(self._reach.of_function(function))
        name = self.from_library(function.__globals__.get("__name__"), function.__code__.co_name)
        # A library's decorator keeps the project's function, and its own settings, in here.
        cells = [self.view(cell, natives.cell_contents) for cell in function.__closure__ or ()]
        wrapped = vars(function).get("__wrapped__")
        registry = dict(getattr(function, "registry", {})) if wrapped else {}
        made = "<locals>" in function.__code__.co_qualname
        if origin(function.__code__.co_filename) != LIBRARY and not (made or wrapped):
            return name
        inside = dict(zip(function.__code__.co_freevars, cells, strict=True)) if made else {}
        state = {name: held[0] for name, held in inside.items() if held}
        if registry:  # singledispatch, whose closure differs between Python versions
            state = {}
        return name, self.encode(wrapped), self.encode(registry), self._library_state(state, object)

    def _method(self, method: types.MethodType) -> object:
        function = method.__func__
        if isinstance(function, types.FunctionType) and self._reach.is_ours(function):
            return "method", self._node.link(self._reach.of_function(function, method.__self__))
        return self.encode(function), self.encode(method.__self__)

    def _builtin(self, function: Any) -> object:
        owner = getattr(function, "__self__", None)
        module = getattr(function, "__module__", None)
        if isinstance(owner, types.ModuleType) or owner is None or owner is natives.shared_dice():
            return self.from_library(module or "builtins", function.__name__)
        return function.__name__, self.encode(owner)

    def _module(self, module: types.ModuleType) -> object:
        if self._reach.is_ours(module):
            return "module", self._node.link(self._reach.of_module(vars(module)))
        return self.from_library(module.__name__, module.__name__)

    def _partial(self, call: functools.partial[Any]) -> object:
        return "partial", self.encode(call.func), self.encode(call.args), self.encode(call.keywords)

    def _memoised(self, wrapper: Any) -> object:
        self.found.caches[id(wrapper)] = wrapper
        inner = wrapper.__wrapped__
        while inner is not None:
            if code := getattr(inner, "__code__", None):
                self.found.memoised.add(code)
            inner = getattr(inner, "__wrapped__", None)
        return "memoised", self.encode(wrapper.__wrapped__)

    def _descriptor(self, descriptor: Any) -> object:
        names = ("fget", "fset", "__func__", "func", "args", "keywords", "dispatcher")
        return [self.encode(getattr(descriptor, name, None)) for name in names]

    def _path(self, path: PurePath) -> object:
        self.found.texts.add(str(path))
        return "path", self._reach.portable(path.as_posix())

    def _member(self, member: enum.Enum) -> object:
        return self._class(type(member)), member.name, self.encode(member.value)

    def _annotation(self, note: Any) -> object:
        if typing.get_origin(note) is not None:
            return self.encode(typing.get_origin(note)), self.encode(typing.get_args(note))
        if isinstance(note, types.SimpleNamespace | types.GeneratorType):
            return None
        name = getattr(note, "__forward_arg__", None) or getattr(note, "__name__", None)
        aliased = getattr(note, "__value__", None) or getattr(note, "__supertype__", None)
        return "annotation", str(name), self.encode(aliased)

    def _plumbing(self, value: Any, kind: type) -> object:
        if not self.in_library:
            self.found.modules.add(kind.__module__)
        if kind.__name__ in ("_local", "local") or "Weak" in kind.__name__:
            self.found.caches[id(value)] = value
        if isinstance(getattr(value, "queue", None), deque | list):
            return self.encode(value.queue)
        if kind.__name__ in ("StringIO", "BytesIO"):
            return natives.snapshot(self, value, lambda text: text.closed or text.getvalue())
        name = getattr(value, "name", None) if kind.__module__ == "_io" else None
        if isinstance(name, str) and not value.closed and not value.writable():
            self.found.texts.add(name)
        return "plumbing"

    def _object(self, value: Any, kind: type) -> object:
        base = next((b for b in _BASES if issubclass(kind, b)), None)
        contents: object = None
        if base in (str, bytes, int, float):
            contents = self.encode(base.__getnewargs__(value)[0])
        elif base:
            extra = value.default_factory if issubclass(kind, defaultdict) else None
            contents = self._contents(value, kind), self.encode(extra)
        elif _is_native(value, kind):
            return self._reduced(value)
        state = natives.attributes(self, value, slots=base is None)
        if self._reach.is_ours(kind) or home_of(kind.__module__) == OWN or _is_record(value):
            skipped = getattr(kind, "__oryx_skip__", ())
            was, self.in_library = self.in_library, 0
            fields = [(n, self.named(n, v)) for n, v in sorted(state.items()) if n not in skipped]
            self.in_library = was
        else:
            fields = self._library_state(state, kind)
        judges = any(base.__module__ == "pydantic_evals.evaluators.common" for base in kind.__mro__)
        uses_default = judges and state.get("model", "") is None
        return contents, fields, self._default_judge() if uses_default else None

    def _library_state(self, state: dict[str, Any], kind: type) -> Any:
        if self.in_library > _DEEPEST_IN_LIBRARY:
            self.blurred = True
            return []
        fields = []
        self.in_library += 1
        for name, value in sorted(state.items()):
            derived = isinstance(getattr(kind, name, None), functools.cached_property)
            if _CACHE.search(name) and not isinstance(value, bool | int | str | None):
                self.found.caches[id(value)] = value
            elif not (derived or _PASSING.search(name) or _is_serial(name, value)):
                if isinstance(value, str | PurePath) and re.search("path|file", name):
                    self.found.texts.add(str(value))
                fields.append((name, self.named(name, value)))
        self.in_library -= 1
        return fields

    def _reduced(self, value: Any) -> object:
        """An object with state in C: it counts as whatever it would hand to pickle."""
        try:
            with warnings.catch_warnings(action="ignore"):
                recipe = value.__reduce_ex__(4)
        except Exception:
            return self.give_up(value)
        if isinstance(recipe, str):
            return self.from_library(getattr(value, "__module__", "builtins"), recipe)
        if isinstance(value, typing.Iterator):  # Calls may move it on, and that does not count.
            recipe = self.view(value, natives.position)[0].recipe
        rest = [list(part) if isinstance(part, typing.Iterator) else part for part in recipe[3:]]
        return self.encode([*recipe[1:3], *rest])

    def give_up(self, value: object) -> object:
        self.found.caches[id(value)] = value
        if self.in_library:
            self.blurred = True
        else:
            self.unseen.append(f"{type(value).__module__}.{type(value).__qualname__}")
        return "unseen"


_BASES = (dict, list, tuple, set, frozenset, deque, str, bytes, int, float)
_DESCRIPTORS = (property, staticmethod, classmethod, functools.cached_property)
_FORMS: list[tuple[Any, Callable[[Encoder, Any], object]]] = [
    (types.FunctionType, Encoder._function),
    (types.MethodType, Encoder._method),
    (types.ModuleType, Encoder._module),
    ((types.BuiltinFunctionType, types.MethodWrapperType), Encoder._builtin),
    ((types.MethodDescriptorType, types.WrapperDescriptorType), Encoder._builtin),
    (functools.partial, Encoder._partial),
    (type(functools.cache(print)), Encoder._memoised),
    ((*_DESCRIPTORS, functools.partialmethod, functools.singledispatchmethod), Encoder._descriptor),
    (PurePath, Encoder._path),
    (enum.Enum, Encoder._member),
]


def _items(mapping: dict[Any, Any]) -> dict[Any, Any]:
    return dict(mapping.items())


def _stable_name(item: object) -> str:
    return str(getattr(item, "__qualname__", None) or repr(item))


def _key_in(fields: tuple[Any, ...]) -> str | None:
    """The credential in a header that is kept as a tuple."""
    name, value = (f.decode("latin-1") if type(f) is bytes else f for f in (fields[0], fields[-1]))
    return (
        value if len(fields) <= 3 and is_credential(name, value) and not value.isalpha() else None
    )


def _is_serial(name: str, value: object) -> bool:
    is_uuid = type(value).__name__ == "UUID" or (type(value) is str and _SERIAL.fullmatch(value))
    return bool(is_uuid) and name.strip("_") in ("id", "uid", "uuid", "instance_id", "session_id")


def _is_record(value: object) -> bool:
    """A library's object that only holds the project's own fields."""
    argparse = sys.modules.get("argparse")
    return type(value) in (types.SimpleNamespace, getattr(argparse, "Namespace", None))


def _is_native(value: object, kind: type) -> bool:
    if kind is object or _is_record(value) or isinstance(value, BaseException):
        return False
    if not hasattr(value, "__dict__") and not hasattr(kind, "__slots__"):
        return True
    return any(
        (base.__flags__ & _IMMUTABLE_TYPE or not base.__flags__ & _HEAP_TYPE)
        for base in kind.__mro__[:-1]
        if base is not typing.Generic
    )
