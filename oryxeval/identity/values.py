"""Live values as plain data, for hashing.

Data counts by value and objects by their state, libraries' objects included: that is where a
model's name, address and settings are. Only what `left_out` names is left out. The project's
functions and classes become edges of the graph.
"""

import enum
import functools
import inspect
import json
import marshal
import os
import re
import threading
import types
import typing
import warnings
from collections import defaultdict, deque
from collections.abc import Callable
from importlib import import_module
from pathlib import PurePath
from typing import Any

from oryxeval.hook import LIBRARY, OWN, origin
from oryxeval.identity import classes, left_out, natives
from oryxeval.identity.graph import Node, Nodes
from oryxeval.identity.keyed import Keyed, unkeyed
from oryxeval.identity.libraries import home_of
from oryxeval.identity.loaded import ParsedModule
from oryxeval.identity.texts import Texts
from oryxstore import secrets
from oryxstore.errors import OryxError
from oryxstore.keys import digest

_RESULTS = ("oryxstore", "oryxeval.api.result", "oryxeval.engine.stored")
_PLUMBING = re.compile(rf"_?({'|'.join(map(re.escape, (*left_out.PLUMBING, *_RESULTS)))})(\.|$)")
_SECRETS = frozenset({"SecretStr", "SecretBytes", "BasicAuth"})
_SCHEMA_REF = re.compile(r"\w:\d{7,}")  # pydantic names a class by its address in memory
_RECORDERS = frozenset({"increment_eval_metric", "set_eval_attribute"})
_JUDGES = "pydantic_evals.evaluators.llm_as_a_judge"
_DEEPEST = 120
_MOST_FIELDS, _MOST_FIELDS_KEPT = 5_000, 120
_BULK = 2_000
_LONGEST_PATH = 300


class Encoder:
    """Encodes the values of one node."""

    def __init__(self, nodes: Nodes, texts: Texts, node: Node, maker: ParsedModule | None) -> None:
        self._nodes = nodes
        self._texts = texts
        self._node = node
        self._found = node.found
        self._maker = maker
        """The module whose top-level statements made the value, if it is a global."""
        self.needs_statements = False
        """Some of the value is known only by the statements that made it."""
        self._done: dict[int, tuple[object, object]] = {}
        self._fields: dict[str, list[object]] = {}
        self._at = ""
        self._depth = 0
        self.in_library = False

    def whole(self, name: str, value: object) -> object:
        """Encode the node's value, and note the digests of its uppermost fields."""
        encoded = self.named(name, value)
        paths = sorted(self._fields, key=lambda path: path.count(".") + path.count("["))
        self._node.fields |= {p: digest(self._fields[p]) for p in paths[:_MOST_FIELDS_KEPT]}
        return encoded

    def named(self, name: object, value: object) -> object:
        """Encode a value that is held under a name, which may show it to be a credential."""
        if isinstance(name, str) and (value is None or isinstance(value, str)):
            if self._texts.is_key(name, value):
                return "credential"
            if name in ("ref", "schema_ref") and _SCHEMA_REF.search(value or ""):
                return "reference"
        return self.encode(value)

    def _field(self, step: str, name: object, value: object) -> object:
        outer = self._at
        self._at = path = outer + step
        try:
            encoded = self.named(name, value)
        finally:
            self._at = outer
        if (value is not None or not outer) and len(self._fields) < _MOST_FIELDS:
            self._fields.setdefault(path, []).append(encoded)
        return encoded

    def encode(self, value: Any) -> object:
        kind = type(value)
        if kind is str:
            if len(value) < _LONGEST_PATH and (not self.in_library or os.sep in value):
                self._found.names.add(value)
            return self._texts.portable(value)
        if kind is int and self.in_library and value == threading.main_thread().ident:
            return "main thread"
        if value is None or kind in (bool, int, float, bytes):
            return value
        if id(value) in self._done:
            return self._done[id(value)][1]
        if self._depth > _DEEPEST:
            self._found.unseen[self._node.label] = "nested too deeply for oryx to see all of it"
            return "unseen"
        self._done[id(value)] = value, ("cycle", self._depth)
        self._depth += 1
        in_library = self.in_library
        try:
            encoded: object = (digest(self._compound(value, kind)),)
        except OryxError:
            raise
        except Exception:  # Users' objects can raise on any look at them.
            self.in_library = in_library
            encoded = self._give_up(value)
        finally:
            self._depth -= 1
        self._done[id(value)] = value, encoded
        return encoded

    def _compound(self, value: Any, kind: type) -> object:
        if kind in (dict, list, tuple, set, frozenset):
            return kind.__name__, self._contents(value, kind)
        if issubclass(kind, type):
            return self._class(value)
        if issubclass(kind, Keyed):
            return kind.__name__, self.encode(value.key_data(as_argument=False))
        for forms, method in _FORMS:
            if issubclass(kind, forms):
                return method(self, value)
        module = str(kind.__module__)
        if module in ("typing", "typing_extensions", "types") and (note := self._annotation(value)):
            return note
        if kind.__name__ in _SECRETS and not (classes.is_ours(kind) or self._texts.with_keys):
            secrets.learn(value)
            return self._class(kind), [None]
        if natives.is_generator_of_numbers(value):
            return self._class(kind), [self._generator(value)]
        if plain := natives.plain_form(value, self._found):
            self._found.holders.add(id(value))
            return self._class(kind), [self.encode(plain[0])]
        if _PLUMBING.match(module):
            return self._plumbing(value, kind)
        return self._class(kind), self._object(value, kind)

    def _contents(self, value: Any, kind: type) -> object:
        if issubclass(kind, tuple):
            return "credential" if self._is_header(value) else list(map(self.encode, value))
        self._found.holders.add(id(value))
        if issubclass(kind, set | frozenset):
            return {digest(self.encode(item)) for item in sorted(value, key=_stable_name)}
        if not issubclass(kind, dict):
            return self._in_bulk(list(value)) or list(map(self.encode, list(value)))
        entries = dict(value.items())
        if kind is not dict:
            entries = {k: v for k, v in entries.items() if not left_out.is_bookkeeping(kind, k)}
        return self._in_bulk(entries) or [self._entry(key, item) for key, item in entries.items()]

    def _entry(self, key: object, item: object) -> object:
        if type(key) is str and key.isidentifier() and key.islower():  # a word, and no file's name
            self._found.keys.add(key)
            return self._texts.portable(key), self._field(f"[{key!r}]", key, item)
        return self.encode(key), self.named(key, item)

    def _is_header(self, fields: tuple[Any, ...]) -> bool:
        """Whether it is a header with a credential, kept as a tuple."""
        if len(fields) not in (2, 3):
            return False
        name, value = (
            f.decode("latin-1") if type(f) is bytes else f for f in (fields[0], fields[-1])
        )
        return type(name) is type(value) is str and self._texts.is_key(name, value)

    def _generator(self, generator: object) -> object:
        """A random generator counts by the statements that seed it, since it may have no seed."""
        self.needs_statements = True
        seeded_later = not self._maker or self._maker.mentions(".seed(")
        return natives.generator_state(generator) if seeded_later else None

    def _in_bulk(self, items: Any) -> str | None:
        """A large table of plain data as its text, which is ten times quicker than walking it."""
        if len(items) < _BULK:
            return None
        try:
            marshal.dumps(items)  # refuses subclasses, which may have code to follow
            json.dumps(items)  # refuses sets, whose text has no fixed order
        except (TypeError, ValueError, RecursionError):
            return None
        return self._texts.portable(ascii(items))

    def _class(self, kind: type) -> object:
        if classes.is_ours(kind):
            return kind.__name__, self._node.link(self._nodes.of_class(kind))
        return self.from_library(kind.__module__, kind.__name__)

    def from_library(self, module: object, name: str) -> object:
        package = str(module).partition(".")[0]
        self._found.modules.add(str(module))
        if name.startswith("get"):  # `from os.path import getmtime` leaves no attribute to see
            self._found.attributes.add(name)
        # These two only take notes, so a new release of their library changes no output.
        if home_of(str(module)) == LIBRARY and name not in _RECORDERS:
            self._found.libraries.add(package)
        if module == _JUDGES and name.startswith("judge_"):
            return package, name, self._default_judge()
        return package.lstrip("_"), name

    def _default_judge(self) -> object:
        """The model of a judge that names none. pydantic-evals has a setter for it, no getter."""
        return self.encode(getattr(import_module(_JUDGES), "_default_model", None))

    def _function(self, function: types.FunctionType) -> object:
        if classes.is_ours(function) and not natives.is_generated(function):
            return "function", self._node.link(self._nodes.of_function(function))
        name = self.from_library(function.__globals__.get("__name__"), function.__code__.co_name)
        wrapped = vars(function).get("__wrapped__")
        registry = dict(getattr(function, "registry", {})) if wrapped else {}
        made = "<locals>" in function.__code__.co_qualname
        if origin(function.__code__.co_filename) != LIBRARY and not (made or wrapped):
            return name
        # A library's decorator keeps the project's function, and its own settings, in its closure.
        # That of singledispatch, which has a registry, differs between Python versions.
        cells = natives.closure(function) if made and not registry else {}
        state = {name: value for name, value in cells.items() if value is not natives.EMPTY}
        return name, self.encode(wrapped), self.encode(registry), self._library_state(state, object)

    def _method(self, method: types.MethodType) -> object:
        function = method.__func__
        if isinstance(function, types.FunctionType) and classes.is_ours(function):
            return "method", self._node.link(self._nodes.of_function(function, method.__self__))
        return self.encode(function), self.encode(method.__self__)

    def _builtin(self, function: Any) -> object:
        bound_to = getattr(function, "__self__", None)
        module = getattr(function, "__module__", None)
        if isinstance(bound_to, types.ModuleType | None) or bound_to is natives.shared_generator():
            return self.from_library(module or "builtins", function.__name__)
        return function.__name__, self.encode(bound_to)

    def _module(self, module: types.ModuleType) -> object:
        if classes.is_ours(module):
            return "module", self._node.link(self._nodes.of_module(vars(module)))
        return self.from_library(module.__name__, module.__name__)

    def _partial(self, call: functools.partial[Any]) -> object:
        return "partial", self.encode(call.func), self.encode(call.args), self.encode(call.keywords)

    def _memoised(self, wrapper: Any) -> object:
        inner = self.encode(wrapper.__wrapped__)
        if not classes.is_ours(_innermost(wrapper)):
            return "memoised", inner
        self._found.holders.add(id(wrapper))
        contents = natives.cache_contents(wrapper)
        return ("memoised", inner, self.encode(contents)) if contents else ("memoised", inner)

    def _descriptor(self, descriptor: Any) -> object:
        names = ("fget", "fset", "__func__", "func", "args", "keywords", "dispatcher")
        return [self.encode(getattr(descriptor, name, None)) for name in names]

    def _path(self, path: PurePath) -> object:
        self._found.names.add(str(path))
        return "path", self._texts.portable(path.as_posix())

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
        self._found.stateless.add(id(value))
        if "Weak" in kind.__name__:
            self._found.holders.add(id(value))
        name = getattr(value, "name", None) if kind.__module__ == "_io" else None
        if isinstance(name, str) and not value.closed and not value.writable():
            self._found.names.add(name)
        if self.in_library:
            return "plumbing"
        self._found.modules.add(kind.__module__)
        if kind.__name__ in ("Future", "Task") and value.done() and not value.cancelled():
            return "finished", self.encode(value.exception() or value.result())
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
        self._found.holders.add(id(value))
        state = natives.attributes(value, slots=base is None)
        if classes.is_ours(kind) or home_of(kind.__module__) == OWN or classes.is_record(kind):
            self._found.unkeyed |= {
                (n, id(state[n])): state.pop(n) for n in unkeyed(kind) if n in state
            }
            was, self.in_library = self.in_library, False
            fields = [(n, self._field(f".{n}", n, v)) for n, v in sorted(state.items())]
            self.in_library = was
        else:
            fields = self._library_state(state, kind)
        judges = any(base.__module__ == "pydantic_evals.evaluators.common" for base in kind.__mro__)
        uses_default = judges and state.get("model", "") is None
        return contents, fields, self._default_judge() if uses_default else None

    def _library_state(self, state: dict[str, Any], kind: type) -> Any:
        fields = []
        was, self.in_library = self.in_library, True
        for name, value in sorted(state.items()):
            if _is_derived(kind, name) and not (value := _patches_in(value)):
                continue
            if not left_out.is_bookkeeping(kind, name):
                if isinstance(value, str) and re.search("path|file|dir|folder", name):
                    self._found.names.add(value)
                fields.append((name, self._field(f".{name}", name, value)))
        self.in_library = was
        return fields

    def _reduced(self, value: Any) -> object:
        """An object with state in C: it counts as whatever it would hand to pickle."""
        try:
            with warnings.catch_warnings(action="ignore"):
                recipe = value.__reduce_ex__(4)
        except Exception:
            return self._give_up(value)
        if isinstance(recipe, str):
            return self.from_library(getattr(value, "__module__", "builtins"), recipe)
        rest = [list(part) if isinstance(part, typing.Iterator) else part for part in recipe[3:]]
        return self.encode([*recipe[1:3], *rest])

    def _give_up(self, value: object) -> object:
        """The statements that made it count instead. If there are none, the key is in doubt."""
        self._found.holders.add(id(value))
        self._found.stateless.add(id(value))
        self.needs_statements = True
        if not self._maker:
            kind = f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
            self._found.unseen[self._node.label + self._at] = f"a {kind} that oryx cannot see into"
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


def _innermost(wrapper: Any) -> object:
    """The function or class that a stack of decorators wraps."""
    inner = inspect.unwrap(wrapper)
    inner = getattr(inner, "__func__", None) or getattr(inner, "func", inner)
    return inner if isinstance(inner, type | types.FunctionType) else type(inner)


def _stable_name(item: object) -> str:
    return str(getattr(item, "__qualname__", None) or repr(item))


def _is_derived(kind: type, attribute: str) -> bool:
    return isinstance(getattr(kind, attribute, None), functools.cached_property)


def _patches_in(value: Any) -> list[object]:
    """The mocks in something that a library builds on first use, such as `client.chat`."""
    if _is_patch(value):
        return [value]
    return [
        (name, patches)
        for name, held in sorted(natives.attributes(value, slots=False).items())
        if (_is_patch(held) or _is_derived(type(value), name)) and (patches := _patches_in(held))
    ]


def _is_patch(value: Any) -> bool:
    kind = type(value)
    if kind in (types.MethodType, functools.partial):
        return _is_patch(value.__func__ if kind is types.MethodType else value.func)
    if kind is types.FunctionType:
        return classes.is_ours(value)
    return kind.__module__ == "unittest.mock" or classes.is_record(kind) or classes.is_ours(kind)


def _is_native(value: object, kind: type) -> bool:
    if kind is object or classes.is_record(kind) or isinstance(value, BaseException):
        return False
    if not hasattr(value, "__dict__") and not hasattr(kind, "__slots__"):
        return True
    return not all(map(classes.is_made_in_python, set(kind.__mro__) - {object, typing.Generic}))
