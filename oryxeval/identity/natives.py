"""Values whose state is not in their attributes: arrays, connections, templates and the like."""

import os
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from xxhash import xxh3_128_digest

from oryxeval.identity import syntax
from oryxstore.keys import digest

if TYPE_CHECKING:
    from oryxeval.identity.values import Encoder


def known(encoder: "Encoder", value: Any, kind: type) -> object:
    """The value as plain data if its type is one of these, else None."""
    for base in kind.__mro__:
        package = str(base.__module__).partition(".")[0].lstrip("_")
        if method := _KNOWN.get((package, base.__name__)):
            return [method(encoder, value)]
    return None


def snapshot(encoder: "Encoder", value: Any, read: Callable[[Any], object]) -> object:
    """A digest of state that calls may change in place."""
    return encoder.view(value, lambda held: [digest(read(held))])[0]


class _Position(bytes):
    recipe: tuple[Any, ...]


def position(iterator: Any) -> list[_Position]:
    """How far an iterator has got, in a form that compares equal until it moves."""
    recipe = iterator.__reduce_ex__(4)
    found = _Position(digest(ascii(recipe)))
    found.recipe = recipe
    return [found]


def attributes(encoder: "Encoder", value: Any, slots: bool) -> dict[str, Any]:
    state = encoder.view(vars(value), dict) if hasattr(value, "__dict__") else {}
    if slots and hasattr(type(value), "__slots__"):
        state = state | encoder.view(value, slot_values)
    bookkeeping = ("__orig_class__", "__pydantic_fields_set__")
    return {str(name): item for name, item in state.items() if name not in bookkeeping}


def slot_values(value: object) -> dict[str, Any]:
    found = {}
    for base in type(value).__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(slot, types.MemberDescriptorType):
                try:
                    found[name] = slot.__get__(value)
                except AttributeError:
                    continue
    return found


def cell_contents(cell: types.CellType) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return []


def shared_dice() -> object:
    """The generator behind `random.random` and its kin, which is seeded anew in each process."""
    return getattr(getattr(sys.modules.get("random"), "random", None), "__self__", None)


def is_generated(function: types.FunctionType) -> bool:
    """Written by dataclasses, namedtuple or attrs, from fields that count in their own right."""
    code = function.__code__
    special = code.co_name.startswith("__") or function.__name__ == "__new__"
    generated = code.co_qualname.startswith("__create_fn__") or "." not in code.co_qualname
    return code.co_filename.startswith("<") and special and generated


def _array(encoder: "Encoder", array: Any) -> object:
    if array.dtype.hasobject:
        return array.shape, encoder.encode(array.tolist())
    content = snapshot(encoder, array, lambda held: xxh3_128_digest(held.tobytes()))
    mask = getattr(array, "mask", None)
    return str(array.dtype), array.shape, content, encoder.encode(mask)


def _frame(encoder: "Encoder", frame: Any) -> object:
    columns = [column.to_numpy() for _, column in frame.items()]
    return encoder.encode([frame.columns, frame.index, list(map(str, frame.dtypes)), columns])


def _column(encoder: "Encoder", column: Any) -> object:
    index = getattr(column, "index", None)
    return encoder.encode([column.name, str(column.dtype), column.to_numpy(), index])


def _tensor(encoder: "Encoder", tensor: Any) -> object:
    return encoder.encode(tensor.detach().cpu().double().numpy())


def _connection(encoder: "Encoder", connection: Any) -> object:
    import sqlite3

    def rows(held: Any) -> object:
        try:
            return list(held.iterdump())
        except sqlite3.Error:
            return None

    try:
        cursor = connection.cursor()
        cursor.row_factory = None
        files = [row[2] for row in cursor.execute("pragma database_list") if row[1] != "temp"]
    except sqlite3.Error:  # closed, or another thread's
        return encoder.give_up(connection)
    encoder.found.paths.update(filter(None, files))
    return encoder.encode(files), None if all(files) else snapshot(encoder, connection, rows)


def _dice(encoder: "Encoder", dice: Any) -> object:
    """Its seed counts, but it may have none, and then its state would differ in every process."""
    if dice is shared_dice() or type(dice).__name__ == "SystemRandom":
        return None
    encoder.blurred = True
    if encoder.maker and not encoder.maker.mentions(".seed("):
        return None
    read = getattr(dice, "getstate", None) or getattr(dice, "get_state", None)
    return snapshot(encoder, dice, lambda _: repr(read() if read else dice.bit_generator.state))


def _template(encoder: "Encoder", template: Any) -> object:
    """A Jinja template keeps no source: only its file's name, and the code it was turned into."""
    encoder.blurred = True
    if template.filename and os.path.isfile(template.filename):
        encoder.found.paths.add(template.filename)
    renderers = [template.root_render_func, *template.blocks.values()]
    compiled = [syntax.read_bytecode(renderer.__code__) for renderer in renderers]
    texts = [uses.literals for _, uses in compiled]
    # Bytecode differs between Python versions, so it is the last resort.
    code = None if encoder.maker else [shape for shape, _ in compiled]
    words = sorted({text for literals in texts for text in literals})
    return words, code, encoder.encode([template.environment, dict(template.globals)])


def _secret(encoder: "Encoder", secret: Any) -> object:
    encoder.learn(secret)
    return None


def _variable(encoder: "Encoder", variable: Any) -> object:
    encoder.found.caches[id(variable)] = variable
    try:
        return encoder.encode(variable.get())
    except LookupError:
        return None


def _text(encoder: "Encoder", value: Any) -> object:
    return encoder.encode(str(value))


def _nothing(encoder: "Encoder", value: Any) -> object:
    return None


_KNOWN: dict[tuple[str, str], Callable[["Encoder", Any], object]] = {
    ("numpy", "ndarray"): _array,
    ("numpy", "generic"): lambda encoder, number: encoder.encode(number.item()),
    ("numpy", "dtype"): _text,
    ("numpy", "ufunc"): _text,
    ("pydantic", "TypeAdapter"): lambda encoder, adapter: encoder.encode(adapter.core_schema),
    ("numpy", "Generator"): _dice,
    ("numpy", "RandomState"): _dice,
    ("random", "Random"): _dice,
    ("pandas", "DataFrame"): _frame,
    ("pandas", "Series"): _column,
    ("pandas", "Index"): _column,
    ("pandas", "NAType"): _nothing,
    ("torch", "Tensor"): _tensor,
    ("sqlite3", "Connection"): _connection,
    ("sqlite3", "Cursor"): lambda encoder, cursor: encoder.encode(cursor.connection),
    ("jinja2", "Template"): _template,
    ("re", "Pattern"): lambda encoder, regex: encoder.encode((regex.pattern, regex.flags)),
    ("itertools", "count"): lambda encoder, counter: snapshot(encoder, counter, repr),
    ("builtins", "mappingproxy"): lambda encoder, proxy: encoder.encode(dict(proxy)),
    ("builtins", "bytearray"): lambda encoder, buffer: snapshot(encoder, buffer, bytes),
    ("builtins", "code"): lambda _, code: syntax.read_bytecode(code)[0],
    ("builtins", "member_descriptor"): _nothing,
    ("builtins", "getset_descriptor"): _nothing,
    ("builtins", "dict_keys"): lambda encoder, keys: encoder.encode(list(keys)),
    ("builtins", "dict_values"): lambda encoder, items: encoder.encode(list(items)),
    ("builtins", "dict_items"): lambda encoder, items: encoder.encode(dict(items)),
    ("contextvars", "ContextVar"): _variable,
    ("os", "_Environ"): _nothing,  # The reads net sees which variables are asked for.
    ("uuid", "UUID"): _text,
    ("decimal", "Decimal"): _text,
    ("fractions", "Fraction"): _text,
    ("zoneinfo", "ZoneInfo"): _text,
    ("inspect", "Signature"): lambda _, signature: list(signature.parameters),
    ("pydantic", "SecretStr"): _secret,
    ("pydantic", "SecretBytes"): _nothing,
    ("pydantic", "_BaseUrl"): _text,
    ("pydantic_core", "Url"): _text,
    ("httpx", "URL"): _text,
    ("httpx2", "URL"): _text,
    ("httpx", "BasicAuth"): _nothing,
    ("httpx2", "BasicAuth"): _nothing,
}
