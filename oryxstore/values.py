"""Python values as JSON, and back.

A value is stored twice over: as *data*, the plain JSON that a person or a SQL query would expect,
and as a *shape*, which names the Python types that the data alone does not tell. Plain JSON has
no shape. A shape is `[tag, ...]`, and nests as the data does.

Stores are shared, so reading runs no constructor and imports nothing that a record asks for:
classes are looked up in the running program, and instances are filled in field by field.
"""

import dataclasses
import json
import math
import sys
from base64 import b64decode, b64encode
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache, reduce
from importlib import import_module
from pathlib import Path, PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from oryxstore.errors import InputError
from oryxstore.media import MediaCollector

MAX_DEPTH = 100

Shape = list[Any] | None

# `JSONEncoder.encode` builds this anew for every value, which takes longer than the encoding.
_chunks = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    markers=None,
    default=json.JSONEncoder().default,
    encoder=json.encoder.encode_basestring_ascii,
    indent=None,
    key_separator=":",
    item_separator=",",
    sort_keys=False,
    skipkeys=False,
    allow_nan=False,
)
_scan = json.JSONDecoder().raw_decode

_TEXT = frozenset({str})
_PLAIN = frozenset({str, int, bool, type(None)})
_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
_MAPPINGS: dict[str, Any] = {"dict": dict, "OrderedDict": OrderedDict, "Counter": Counter}
_BASES: dict[str, Any] = {"str": str, "int": int, "float": float}
# Types that are one JSON value: the type, how to write it, how to read it. Subclasses come first.
_ATOMS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (timedelta, timedelta.total_seconds, lambda seconds: timedelta(seconds=seconds)),
    "bytes": (bytes, lambda raw: b64encode(raw).decode(), b64decode),
    "bytearray": (
        bytearray,
        lambda raw: b64encode(raw).decode(),
        lambda s: bytearray(b64decode(s)),
    ),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, str, Fraction),
    "complex": (complex, str, complex),
    "uuid": (UUID, str, UUID),
    "path": (PurePath, PurePath.as_posix, Path),
}


class UnstorableError(InputError):
    """A value holds something that JSON cannot carry."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.place: list[str] = []

    def __str__(self) -> str:
        place = "".join(self.place[:8]) + ("..." if len(self.place) > 8 else "")
        return (
            f"{place} cannot be stored: {self.args[0]}. Use text, numbers, dates, bytes, lists, "
            "dicts, numpy values, dataclasses or pydantic models."
        )


def encode(
    value: object, name: str = "value", *, modules: bool = True, media: MediaCollector | None = None
) -> tuple[str, str | None]:
    """The data and the shape.

    Two options are for keys, and their result cannot be decoded: `modules=False` leaves out where
    classes are defined, and `media` takes images and the like out of the data.
    """
    if value is None:
        return "null", None
    if type(value) in _PLAIN or _is_flat(value):
        return to_json(value), None
    try:
        data, shape = _Writer(modules, media).split(value, 0)
    except UnstorableError as error:
        error.place.insert(0, name)
        raise
    return to_json(data), None if shape is None else to_json(shape)


def decode(text: str, shape: str | None, classes: "Classes | None" = None) -> Any:
    """The value again. Without `classes`, models and dataclasses come back as dicts."""
    data = from_json(text)
    return data if shape is None else _join(data, from_json(shape), classes)


def to_json(data: object) -> str:
    """Compact ASCII text. It refuses NaN, which JSON lacks."""
    return "".join(_chunks(data, 0))


def from_json(text: str) -> Any:
    """For text that `to_json` wrote. Looking for white space would double the cost."""
    return _scan(text)[0]


def _is_flat(value: Any) -> bool:
    """Most inputs and outputs are a dict of scalars, which needs no walk."""
    return (
        type(value) is dict
        and _PLAIN.issuperset(map(type, value.values()))
        and _TEXT.issuperset(map(type, value))
    )


class Fields(dict[str, Any]):
    """Stands in for an object whose class this program does not have."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Classes:
    """Finds stored classes in the running program. Only `modules` may be imported to do so."""

    def __init__(self, modules: Collection[str] = ()) -> None:
        self._modules = modules
        self._found: dict[str, Any] = {}

    def find(self, name: str) -> Any:
        if name not in self._found:
            self._found[name] = self._search(*name.split(":", 1))
        return self._found[name]

    def _search(self, module: str, qualname: str) -> type | None:
        if module not in sys.modules and module in self._modules:
            import_module(module)
        home = sys.modules.get(module)
        found = reduce(
            lambda at, name: getattr(at, "__dict__", {}).get(name), qualname.split("."), home
        )
        if isinstance(found, type):
            return found
        # A local class, or one from a file that ran under another module name. The newest wins.
        named = [cls for cls in _subclasses(object) if cls.__qualname__ == qualname]
        for homes in ([module], self._modules):
            if matches := [cls for cls in named if cls.__module__ in homes]:
                return matches[-1]
        return None


def _subclasses(base: type) -> Iterator[type]:
    children: list[type] = type.__subclasses__(base)
    for cls in children:
        yield cls
        yield from _subclasses(cls)


class _Writer:
    def __init__(self, modules: bool, media: MediaCollector | None) -> None:
        self._modules = modules
        self._media = media

    def split(self, value: Any, depth: int) -> tuple[Any, Shape]:
        kind = type(value)
        if kind in _PLAIN:
            return value, None
        if kind is float:
            return (value, None) if math.isfinite(value) else (repr(value), ["float"])
        if depth > MAX_DEPTH:
            raise UnstorableError(f"it holds itself, or is nested over {MAX_DEPTH} levels deep")
        if kind is defaultdict or _MAPPINGS.get(kind.__name__) is kind:
            return self._mapping(value, depth)
        if _SEQUENCES.get(kind.__name__) is kind:
            return self._sequence(value, depth)
        if self._media and (stand_in := self._media.stand_in(value)):
            return self.split(stand_in, depth + 1)[0], ["media"]
        return self._instance(value, depth)

    def _each(self, items: Iterable[tuple[Any, Any]], depth: int) -> tuple[Any, dict[Any, Shape]]:
        data: dict[Any, Any] = {}
        shapes: dict[Any, Shape] = {}
        for key, item in items:
            try:
                data[key], shape = self.split(item, depth + 1)
            except UnstorableError as error:
                error.place.insert(0, f".{key}" if isinstance(key, str) else f"[{key}]")
                raise
            if shape:
                shapes[key] = shape
        return data, shapes

    def _sequence(self, value: Any, depth: int) -> tuple[Any, Shape]:
        tag = type(value).__name__
        if isinstance(value, set | frozenset):
            value = sorted(value, key=lambda item: to_json(self.split(item, depth + 1)))
        data, shapes = self._each(enumerate(value), depth)
        return list(data.values()), [tag, shapes] if shapes or tag != "list" else None

    def _mapping(self, value: Mapping[Any, Any], depth: int) -> tuple[Any, Shape]:
        tag = type(value).__name__ if type(value).__name__ in _MAPPINGS else "dict"
        if not all(type(key) is str for key in value):
            pairs, shape = self._sequence([list(pair) for pair in value.items()], depth)
            return pairs, ["pairs", tag, shape]
        data, shapes = self._each(value.items(), depth)
        return data, [tag, shapes] if shapes or tag != "dict" else None

    def _instance(self, value: Any, depth: int) -> tuple[Any, Shape]:
        kind: Any = type(value)
        name = f"{kind.__module__ if self._modules else ''}:{kind.__qualname__}"
        if names := _field_names(kind):
            return self._model(value, name, *names, depth)
        if (fields := _fields_of(value)) is not None:
            data, shapes = self._each(fields.items(), depth)
            return data, ["object", name, shapes]
        if isinstance(value, Enum):
            data, shape = self.split(value.value, depth + 1)
            return data, ["enum", name, shape]
        if kind.__module__ == "numpy" and hasattr(value, "dtype"):
            listed = value.astype(str) if value.dtype.kind == "M" else value
            data, shape = self.split(listed.tolist(), depth + 1)
            size = value.shape if kind.__name__ == "ndarray" else None
            return data, ["numpy", value.dtype.str, size, shape]
        if kind.__module__ == "pydantic.networks" and hasattr(value, "unicode_string"):
            return str(value), ["url", kind.__name__]
        for tag, (base, write, _) in _ATOMS.items():
            if isinstance(value, base):
                zone = getattr(getattr(value, "tzinfo", None), "key", None)
                return write(value), [tag, zone] if zone and tag == "datetime" else [tag]
        for tag, base in _BASES.items():
            if isinstance(value, base):
                data, shape = self.split(base.__getnewargs__(value)[0], depth + 1)
                return data, ["subclass", name, tag, shape]
        raise UnstorableError(f"it is a {kind.__qualname__}")

    def _model(
        self, model: Any, name: str, declared: list[str], computed: list[str], depth: int
    ) -> tuple[Any, Shape]:
        fields = {field: value for field, value in vars(model).items() if field[0] != "_"}
        fields |= model.__pydantic_extra__ or {}
        for field in computed:
            fields[field] = getattr(model, field)
        data, shapes = self._each(fields.items(), depth)
        unset = [field for field in declared if field not in model.__pydantic_fields_set__]
        private = self._each((model.__pydantic_private__ or {}).items(), depth)
        return data, ["model", name, shapes, unset, private]


@lru_cache(maxsize=1024)
def _field_names(kind: Any) -> tuple[list[str], list[str]] | None:
    """The declared and the computed fields of a pydantic model; None for any other class."""
    if not hasattr(kind, "model_computed_fields"):
        return None
    return list(kind.model_fields), list(kind.model_computed_fields)


def _fields_of(value: Any) -> dict[str, Any] | None:
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        declared = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return declared | getattr(value, "__dict__", {})
    return None


def _join(data: Any, shape: Shape, classes: Classes | None) -> Any:
    match shape:
        case None:
            return data
        case ["float"]:
            return float(data)
        case ["datetime", zone]:
            return datetime.fromisoformat(data).astimezone(ZoneInfo(zone))
        case ["bytes" | "bytearray"] if "[redacted" in data:  # no longer base64
            return data.encode()
        case [tag] if tag in _ATOMS:
            return _ATOMS[tag][2](data)
        case [tag, shapes] if tag in _SEQUENCES:
            items = (_join(item, shapes.get(str(at)), classes) for at, item in enumerate(data))
            # Without classes a member may come back as a dict, which no set can hold.
            return _SEQUENCES[tag if classes or "set" not in tag else "list"](items)
        case [tag, shapes] if tag in _MAPPINGS:
            return _MAPPINGS[tag](_join_fields(data, shapes, classes))
        case ["pairs", tag, inner]:
            pairs = _join(data, inner, classes or Classes())
            return _MAPPINGS[tag](dict(pairs))
        case ["numpy", dtype, size, inner]:
            import numpy

            array = numpy.array(_join(data, inner, classes), dtype=dtype)
            return array[()] if size is None else array.reshape(size)
        case ["url", name]:
            return (
                getattr(import_module("pydantic"), name)(data)
                if classes and name.endswith(("Url", "Dsn"))
                else data
            )
        case _:
            return _join_instance(data, shape, classes)


def _join_fields(data: Any, shapes: dict[str, Shape], classes: Classes | None) -> dict[str, Any]:
    return {key: _join(item, shapes.get(key), classes) for key, item in data.items()}


def _join_instance(data: Any, shape: list[Any], classes: Classes | None) -> Any:
    tag, name, *rest = shape
    cls = classes.find(name) if classes else None
    if tag in ("enum", "subclass"):
        value = _join(data, rest[-1], classes)
        if cls is None:
            return value
        if tag == "subclass":
            return _BASES[rest[0]].__new__(cls, value)
        return cls(value) if issubclass(cls, Enum) else value
    fields = _join_fields(data, rest[0], classes)
    if tag == "model" and hasattr(cls, "model_computed_fields"):
        unset, (private, private_shapes) = rest[1:]
        return _fill_model(cls, fields, unset, _join_fields(private, private_shapes, classes))
    if cls is SimpleNamespace:
        return cls(**fields)
    if cls and issubclass(cls, tuple):
        return tuple.__new__(cls, fields.values())
    if cls and hasattr(cls, "__dataclass_fields__"):
        instance = object.__new__(cls)
        for field, value in fields.items():
            object.__setattr__(instance, field, value)
        return instance
    return Fields(fields) if classes else fields


def _fill_model(cls: Any, fields: dict[str, Any], unset: list[str], private: Any) -> Any:
    """As unpickling would: validators ran when the model was made, and may not bear a second go."""
    declared = {name: fields.pop(name) for name in cls.model_fields if name in fields}
    extra = {name: fields[name] for name in fields if name not in cls.model_computed_fields}
    model = object.__new__(cls)
    model.__setstate__(
        {
            "__dict__": declared,
            "__pydantic_fields_set__": {*declared, *extra} - set(unset),
            "__pydantic_extra__": extra if cls.model_config.get("extra") == "allow" else None,
            "__pydantic_private__": private if cls.__private_attributes__ else None,
        }
    )
    return model
