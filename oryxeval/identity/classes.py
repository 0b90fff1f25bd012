"""The project's classes, read from the live class: one defined in a notebook has no source."""

import ast
import enum
import functools
import inspect
import sys
import types
from typing import TYPE_CHECKING, Any, NamedTuple

from oryxeval.identity import natives, syntax
from oryxeval.identity.graph import Namespace
from oryxeval.identity.hook import OWN, PROJECT, origin
from oryxeval.identity.libraries import home_of

if TYPE_CHECKING:
    from oryxeval.identity.values import Encoder

_MEANINGFUL = frozenset({"__private_attributes__", "__required_keys__", "__slots__"})
_DATA = (type(None), bool, int, float, str, bytes, list, tuple, dict, set, frozenset)


class Member(NamedTuple):
    """What `instance.name` leads to."""

    code: object
    """A method or property to follow, or None."""
    values: list[object]
    """The value, if there is one."""


def is_ours(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    # Classes made by `type()`, `make_dataclass` or `exec` claim a module that does not hold them.
    if kind.__module__ in ("builtins", "types", "abc", "pydantic.main"):
        made_in_python = kind.__flags__ & (1 << 9) and not kind.__flags__ & (1 << 8)
        return bool(made_in_python) and getattr(module, kind.__name__, None) is not kind
    return home_of(str(kind.__module__)) in (PROJECT, None)


def namespace_of(kind: type) -> Namespace:
    for member in vars(kind).values():
        written = isinstance(member, types.FunctionType) and _is_written(member)
        if written and member.__globals__.get("__name__") == kind.__module__:
            return member.__globals__  # type: ignore[no-any-return]
    module = sys.modules.get(kind.__module__)
    return vars(module) if module and home_of(kind.__module__) == PROJECT else {}


def describe(kind: type, encoder: "Encoder") -> object:
    skipped = getattr(kind, "__oryx_skip__", ())
    members = {
        name: encoder.named(name, value)
        for name, value in sorted(encoder.view(kind, members_of).items())
        if name not in skipped and _is_declared(kind, name, value)
    }
    fields: Any = vars(kind).get("__dataclass_fields__", {})
    declared = [
        encoder.encode([{name: _given(f.default)}, _given(f.default_factory), f.repr, f.metadata])
        for name, f in fields.items()
    ]
    model = {name: f.asdict() for name, f in vars(kind).get("__pydantic_fields__", {}).items()}
    for name, described in model.items():
        attributes = described["attributes"]
        attributes["default"] = encoder.named(name, attributes.get("default"))
    if hasattr(kind, "model_config") and "env_prefix" in kind.model_config:
        prefix = kind.model_config[
            "env_prefix"
        ]  # pydantic-settings reads a copy of the environment
        encoder.found.texts.update(f"${prefix}{name}".upper() for name in model)
    choices = [(m.name, m.value) for m in kind] if issubclass(kind, enum.Enum) else None
    doc = str(vars(kind).get("__doc__") or "")
    return (
        kind.__name__,
        "" if doc.startswith(f"{kind.__name__}(") else syntax.clean_docstring(doc),
        [encoder.encode(base) for base in (type(kind), *kind.__bases__)],
        encoder.encode(inspect.get_annotations(kind)),
        members,
        declared,
        encoder.encode([model, choices, vars(kind).get("_field_defaults")]),
    )


def quoted_annotations(kind: type) -> list[ast.Module]:
    notes = [getattr(n, "__forward_arg__", n) for n in inspect.get_annotations(kind).values()]
    return [tree for note in notes if isinstance(note, str) and (tree := syntax.parse(note))]


def members_of(kind: type) -> dict[str, Any]:
    return dict(vars(kind))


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
    """Whether its attributes can be taken one by one."""
    kind = type(value)
    if kind is types.SimpleNamespace or (kind.__module__, kind.__name__) == (
        "argparse",
        "Namespace",
    ):
        return True
    if issubclass(kind, type | enum.Enum) or hasattr(kind, "__oryx_identity__"):
        return False
    return is_ours(kind) and not isinstance(kind.__getattribute__, types.FunctionType)


def definitions(kind: type, name: str) -> list[Any]:
    return [vars(base)[name] for base in kind.__mro__[:-1] if name in vars(base)]


def member(instance: object, name: str, encoder: "Encoder") -> Member | None:
    """None where only running code would tell."""
    held = natives.attributes(encoder, instance, slots=not isinstance(instance, _DATA))
    values = [held[name]] if name in held else []
    if hasattr(instance, "__dict__"):
        encoder.found.note_memo(vars(instance), name)
    owner = next((base for base in type(instance).__mro__ if name in vars(base)), None)
    if owner is None:
        return (
            Member(None, values) if values or not hasattr(type(instance), "__getattr__") else None
        )
    declared = encoder.view(owner, members_of).get(name)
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
