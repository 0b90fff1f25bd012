"""The project's classes, read from the live class: one defined in a notebook has no source."""

import ast
import enum
import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from oryxeval.hook import OWN, PROJECT, origin
from oryxeval.identity import natives, syntax
from oryxeval.identity.graph import Namespace, Reached
from oryxeval.identity.keyed import Keyed, unkeyed
from oryxeval.identity.libraries import home_of

_MEANINGFUL = frozenset({"__private_attributes__", "__required_keys__", "__slots__"})
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
_DATA = (type(None), bool, int, float, str, bytes, list, tuple, dict, set, frozenset)


class Member(NamedTuple):
    """What `instance.name` leads to."""

    code: object
    """A method or property to follow, or None."""
    values: list[object]
    """The value, if there is one."""


def is_ours(kind: Any) -> bool:
    """Whether a function, module or class is the project's."""
    if isinstance(kind, types.FunctionType):
        return origin(kind.__code__.co_filename) == PROJECT
    if isinstance(kind, types.ModuleType):
        file = vars(kind).get("__file__")
        return (origin(file) if file else home_of(kind.__name__)) in (PROJECT, None)
    module = sys.modules.get(kind.__module__)
    # Classes made by `type()`, `make_dataclass` or `exec` claim a module that does not hold them.
    if kind.__module__ in ("builtins", "types", "abc", "pydantic.main"):
        return is_made_in_python(kind) and getattr(module, kind.__name__, None) is not kind
    return home_of(str(kind.__module__)) in (PROJECT, None)


def is_made_in_python(kind: type) -> bool:
    return bool(kind.__flags__ & _HEAP_TYPE and not kind.__flags__ & _IMMUTABLE_TYPE)


def is_record(kind: type) -> bool:
    """A standard class whose objects only hold the project's own fields."""
    argparse = sys.modules.get("argparse")
    return kind in (types.SimpleNamespace, getattr(argparse, "Namespace", None))


def namespace_of(kind: type) -> Namespace:
    for member in vars(kind).values():
        written = isinstance(member, types.FunctionType) and _is_written(member)
        if written and member.__globals__.get("__name__") == kind.__module__:
            return member.__globals__  # type: ignore[no-any-return]
    module = sys.modules.get(kind.__module__)
    return vars(module) if module and home_of(kind.__module__) == PROJECT else {}


def describe(kind: type, named: Callable[[str, object], object], found: Reached) -> object:
    """The class as plain data. `named` encodes a value that is held under a name."""
    encode, skipped = functools.partial(named, ""), unkeyed(kind)
    own = {n: v for n, v in sorted(vars(kind).items()) if _is_declared(kind, n, v)}
    found.unkeyed |= {(name, id(own[name])): own[name] for name in skipped if name in own}
    members = {name: named(name, value) for name, value in own.items() if name not in skipped}
    notes = {n: note for n, note in inspect.get_annotations(kind).items() if n not in skipped}
    fields: Any = vars(kind).get("__dataclass_fields__", {})
    declared = [
        encode([{name: _given(f.default)}, _given(f.default_factory), f.repr, f.metadata])
        for name, f in fields.items()
    ]
    model = {name: f.asdict() for name, f in vars(kind).get("__pydantic_fields__", {}).items()}
    for name, described in model.items():
        attributes = described["attributes"]
        attributes["default"] = named(name, attributes.get("default"))
    found.variables.update(_settings_variables(kind))
    choices = [(m.name, m.value) for m in kind] if issubclass(kind, enum.Enum) else None
    doc = str(vars(kind).get("__doc__") or "")
    return (
        kind.__name__,
        "" if doc.startswith(f"{kind.__name__}(") else syntax.clean_docstring(doc),
        [encode(base) for base in (type(kind), *kind.__bases__)],
        encode(notes),
        members,
        declared,
        encode([model, choices, vars(kind).get("_field_defaults")]),
    )


def quoted_annotations(kind: type) -> list[ast.Module]:
    notes = [getattr(n, "__forward_arg__", n) for n in inspect.get_annotations(kind).values()]
    return [tree for note in notes if isinstance(note, str) and (tree := syntax.parse(note))]


def _settings_variables(kind: Any) -> Iterator[str]:
    """What a pydantic-settings class takes from its copy of the environment, nested names too."""
    prefix = getattr(kind, "model_config", {}).get("env_prefix")
    for name, field in kind.model_fields.items() if prefix is not None else ():
        aliases = getattr(field.validation_alias, "choices", [field.validation_alias])
        starts = [getattr(alias, "path", [alias])[0] for alias in aliases if alias]
        names = [prefix + name, *starts, *(prefix + start for start in starts)]
        yield from (f"{each.upper()}*" for each in names)


def _given(default: object) -> object:
    return None if type(default).__name__ == "_MISSING_TYPE" else default


def _is_declared(kind: type, name: str, value: object) -> bool:
    """Whether the project put this in the class, rather than Python or a library."""
    function = getattr(value, "__func__", value)
    if isinstance(function, types.FunctionType):
        wrapped = inspect.unwrap(function)
        return (
            _is_written(function)
            or (isinstance(wrapped, type(function)) and _is_written(wrapped))
            or (not name.startswith("_") and origin(function.__code__.co_filename) != "stdlib")
        )
    if name.startswith("__") and name.endswith("__"):
        return name in _MEANINGFUL
    if issubclass(kind, enum.Enum) and (
        name.startswith("_") or isinstance(value, kind | enum.property)
    ):
        return False
    generated = issubclass(kind, tuple) and name in getattr(kind, "_fields", ())
    return not generated and name not in ("_abc_impl", "_is_protocol", "_is_runtime_protocol")


def _is_written(function: types.FunctionType) -> bool:
    return origin(function.__code__.co_filename) == PROJECT and not natives.is_generated(function)


def is_plain_instance(value: object) -> bool:
    """Whether an object's attributes can count one by one, so that unused ones are left out."""
    kind = type(value)
    if is_record(kind):
        return True
    if issubclass(kind, type | enum.Enum | Keyed):
        return False
    return is_ours(kind) and not isinstance(kind.__getattribute__, types.FunctionType)


def definitions(kind: type, name: str) -> list[Any]:
    return [vars(base)[name] for base in kind.__mro__[:-1] if name in vars(base)]


def member(instance: object, name: str) -> Member | None:
    """What `instance.name` leads to, or None where only running code would tell."""
    held = natives.attributes(instance, slots=not isinstance(instance, _DATA))
    values = [held[name]] if name in held else []
    holder = next((base for base in type(instance).__mro__ if name in vars(base)), None)
    if holder is None:
        computed = not values and hasattr(type(instance), "__getattr__")
        return None if computed else Member(None, values)
    declared = vars(holder)[name]
    if isinstance(declared, property | functools.cached_property):
        return Member(declared, values)
    if not hasattr(type(declared), "__get__"):
        return Member(None, values or [declared])
    if home_of(type(declared).__module__) == OWN:
        return Member(None, [getattr(instance, name)])
    if isinstance(declared, staticmethod):
        return Member(None, values or [declared.__func__])
    is_slot = isinstance(declared, types.MemberDescriptorType)
    if values and (is_slot or not hasattr(type(declared), "__set__")):
        return Member(None, values)
    return Member(declared, []) if isinstance(declared, types.FunctionType) else None
