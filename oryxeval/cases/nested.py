"""Find the list of rows inside a JSON or YAML document. A path is keys joined by dots."""

from collections.abc import Collection, Iterator
from typing import Any

from oryxeval.cases.headers import has_known_name
from oryxeval.cases.sheet import MAX_DEPTH, brief
from oryxstore.errors import InputError

_SEARCHED = 100
"""Lists inside a list are looked for in this many of its items."""


def find_list(source: str, document: Any, known: Collection[str]) -> str:
    """The path of the one list that can be meant: `cases`, or else the only list of objects."""
    if isinstance(document, dict):
        if isinstance(document.get("cases"), list):
            return "cases"
        if _is_promptfoo(document):  # its providers and assertions are lists of objects too
            return "tests"
    paths = list(dict.fromkeys(_lists(document)))
    outermost = [path for path, inside in paths if not inside]
    if not outermost or {"input", "inputs"} & document.keys():
        raise InputError(
            f"{source} must hold a list of cases, alone or under a key, such as "
            '[{"input": "...", "expected": "..."}].'
        )
    # In SQuAD the only list holds articles, and the cases are two lists further in.
    deep = any(inside > 1 for _, inside in paths)
    if len(outermost) == 1 and (not deep or _has_known_key(source, document, outermost[0], known)):
        return outermost[0]
    choices = " or ".join(f"at={brief(path)}" for path, _ in paths[:10])
    raise InputError(f"{source} holds several lists. Say which has the cases, with {choices}.")


def rows_at(source: str, document: Any, at: str) -> list[Any]:
    """The items of the list at a path.

    A path that passes through lists reaches every item of each. A row then also gets the other
    fields of the items that it is inside, as a question gets its paragraph's text.
    """
    keys = [at] if isinstance(document, dict) and at in document else at.split(".")
    # Each value reached so far, and the fields that it inherits: None outside any list.
    reached: list[tuple[Any, dict[str, Any] | None]] = [(document, None)]
    for key in keys:
        reached = [
            (_field(source, at, item, key), None if fields is None else fields | _less(item, key))
            for item, fields in _spread(reached)
        ]
    for value, _ in reached:
        if not isinstance(value, list):
            raise InputError(
                f"{source}: {at!r} holds {brief(value)}, not a list of cases. If that names the "
                "file that has them, load it instead."
            )
    return [
        fields | row if fields and isinstance(row, dict) else row
        for row, fields in _spread(reached)
    ]


def _is_promptfoo(document: dict[Any, Any]) -> bool:
    if "tests" in document and {"prompts", "providers", "defaultTest"} & document.keys():
        return True
    tests = document.get("tests")
    return isinstance(tests, list) and any(
        isinstance(test, dict) and "assert" in test for test in tests[:_SEARCHED]
    )


def _spread(reached: list[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    """Each value, or each of its items if it is a list."""
    for value, fields in reached:
        if isinstance(value, list):
            yield from ((item, fields or {}) for item in value)
        else:
            yield value, fields


def _field(source: str, at: str, item: Any, key: str) -> Any:
    if not isinstance(item, dict) or key not in item:
        found = ", ".join(map(brief, list(item)[:20])) if isinstance(item, dict) else brief(item)
        raise InputError(f"{source}: at={at!r} needs the key {key!r}, but finds only {found}.")
    return item[key]


def _less(item: dict[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in item.items() if name != key}


def _has_known_key(source: str, document: Any, at: str, known: Collection[str]) -> bool:
    """Whether the rows at a path have a key that marks them as cases. An id does not."""
    keys = list(map(str, rows_at(source, document, at)[0]))
    return has_known_name(keys, set(known) - {"name", "id", "metadata"})


def _lists(value: Any, keys: tuple[str, ...] = (), inside: int = 0) -> Iterator[tuple[str, int]]:
    """The path of each list of objects, and the number of lists that it is inside."""
    if len(keys) > MAX_DEPTH:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _lists(item, (*keys, str(key)), inside)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield ".".join(keys), inside
        for item in value[:_SEARCHED]:
            yield from _lists(item if isinstance(item, dict) else None, keys, inside + 1)
