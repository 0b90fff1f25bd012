"""Values whose state is not in their attributes: arrays, connections, templates and the like."""

import gc
import os
import sys
import types
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from xxhash import xxh3_128_digest

from oryxeval.identity import syntax
from oryxeval.identity.graph import Reached

EMPTY = object()


def plain_form(value: Any, found: Reached) -> list[object]:
    """`[form]`, where the form is ordinary data with the same state. Empty for other types."""
    for base in type(value).__mro__:
        name = str(base.__module__).partition(".")[0].lstrip("_"), base.__name__
        if name in _NAMING_FILES:
            return [_NAMING_FILES[name](value, found.paths)]
        if name in _PLAIN_FORMS:
            return [_PLAIN_FORMS[name](value)]
    return []


def attributes(value: Any, slots: bool) -> dict[str, Any]:
    state = dict(vars(value)) if hasattr(value, "__dict__") else {}
    for base in type(value).__mro__ if slots else ():
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with suppress(AttributeError):
                    state[name] = slot.__get__(value)
    bookkeeping = ("__orig_class__", "__pydantic_fields_set__")
    return {str(name): item for name, item in state.items() if name not in bookkeeping}


def closure(function: types.FunctionType) -> dict[str, Any]:
    """What a function holds of the variables around it. One that is unset is `EMPTY`."""
    held = dict.fromkeys(function.__code__.co_freevars, EMPTY)
    for name, cell in zip(list(held), function.__closure__ or (), strict=True):
        with suppress(ValueError):
            held[name] = cell.cell_contents
    return held


def cache_contents(cached: Any) -> list[object]:
    """The arguments and results in a `functools` cache, which only the collector can list."""
    if not cached.cache_info().currsize:
        return []
    own = (vars(cached), cached.__wrapped__)
    held = [each for each in gc.get_referents(cached) if all(each is not mine for mine in own)]
    held = [each for each in held if not isinstance(each, type) or each.__module__ != "functools"]
    # A cache of limited size also has a table of its links.
    return [each for each in held if not _holds_links(each)]


def _holds_links(value: object) -> bool:
    first = next(iter(value.values()), None) if type(value) is dict else None
    return type(first).__name__ == "_lru_list_elem"


def is_generator_of_numbers(value: object) -> bool:
    names = {(base.__module__.partition(".")[0], base.__name__) for base in type(value).__mro__}
    return not names.isdisjoint(_GENERATORS)


def generator_state(generator: Any) -> str | None:
    if generator is shared_generator() or type(generator).__name__ == "SystemRandom":
        return None
    read = getattr(generator, "getstate", None) or getattr(generator, "get_state", None)
    return repr(read() if read else generator.bit_generator.state)


def shared_generator() -> object:
    """The one behind `random.random` and its kin, which is seeded anew in each process."""
    return getattr(getattr(sys.modules.get("random"), "random", None), "__self__", None)


def is_generated(function: types.FunctionType) -> bool:
    """Written by dataclasses, namedtuple or attrs, from fields that count in their own right."""
    code = function.__code__
    special = code.co_name.startswith("__") or function.__name__ == "__new__"
    generated = code.co_qualname.startswith("__create_fn__") or "." not in code.co_qualname
    return code.co_filename.startswith("<") and special and generated


def _array(array: Any) -> object:
    content = array.tolist() if array.dtype.hasobject else xxh3_128_digest(array.tobytes())
    return array.dtype, array.shape, content, getattr(array, "mask", None)


def _frame(frame: Any) -> object:
    columns = [column.to_numpy() for _, column in frame.items()]
    return [frame.columns, frame.index, list(map(str, frame.dtypes)), columns]


def _column(column: Any) -> object:
    return [column.name, str(column.dtype), column.to_numpy(), getattr(column, "index", None)]


def _connection(connection: Any, paths: set[str]) -> object:
    cursor = connection.cursor()
    cursor.row_factory = None
    files = [row[2] for row in cursor.execute("pragma database_list") if row[1] != "temp"]
    paths.update(filter(None, files))
    return files, None if all(files) else list(connection.iterdump())


def _template(template: Any, paths: set[str]) -> object:
    """A Jinja template keeps no source: only its file's name, and the code it was turned into."""
    if template.filename and os.path.isfile(template.filename):
        paths.add(template.filename)
    renderers = [template.root_render_func, *template.blocks.values()]
    return [each.__code__ for each in renderers], template.environment, dict(template.globals)


def _value_of(variable: Any) -> object:
    try:
        return variable.get()
    except LookupError:
        return None


def _nothing(value: Any) -> None:
    return None


_GENERATORS = {("random", "Random"), ("numpy", "Generator"), ("numpy", "RandomState")}
_NAMING_FILES: dict[tuple[str, str], Callable[[Any, set[str]], object]] = {
    ("sqlite3", "Connection"): _connection,
    ("jinja2", "Template"): _template,
}
_PLAIN_FORMS: dict[tuple[str, str], Callable[[Any], object]] = {
    ("numpy", "ndarray"): _array,
    ("numpy", "generic"): lambda number: number.item(),
    ("numpy", "dtype"): str,
    ("numpy", "ufunc"): str,
    ("pandas", "DataFrame"): _frame,
    ("pandas", "Series"): _column,
    ("pandas", "Index"): _column,
    ("pandas", "NAType"): _nothing,
    ("torch", "Tensor"): lambda tensor: tensor.detach().cpu().double().numpy(),
    ("sqlite3", "Cursor"): lambda cursor: cursor.connection,
    ("re", "Pattern"): lambda regex: (regex.pattern, regex.flags),
    ("itertools", "count"): repr,
    ("builtins", "mappingproxy"): dict,
    ("builtins", "bytearray"): bytes,
    ("builtins", "code"): lambda code: syntax.read_bytecode(code)[0],
    ("builtins", "member_descriptor"): _nothing,
    ("builtins", "getset_descriptor"): _nothing,
    ("builtins", "dict_keys"): list,
    ("builtins", "dict_values"): list,
    ("builtins", "dict_items"): dict,
    ("contextvars", "ContextVar"): _value_of,
    ("thread", "_local"): lambda local: dict(local.__dict__),
    ("queue", "Queue"): lambda queue: queue.queue,
    ("io", "StringIO"): lambda text: text.closed or text.getvalue(),
    ("io", "BytesIO"): lambda data: data.closed or data.getvalue(),
    ("os", "_Environ"): _nothing,  # The hook sees which variables are asked for.
    ("uuid", "UUID"): str,
    ("decimal", "Decimal"): str,
    ("fractions", "Fraction"): str,
    ("zoneinfo", "ZoneInfo"): str,
    ("inspect", "Signature"): lambda signature: list(signature.parameters),
    ("pydantic", "TypeAdapter"): lambda adapter: adapter.core_schema,
    ("pydantic", "_BaseUrl"): str,
    ("pydantic_core", "Url"): str,
    ("httpx", "URL"): str,
    ("httpx2", "URL"): str,
}
