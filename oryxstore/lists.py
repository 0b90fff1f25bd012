"""Two small operations on lists that every layer needs."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")
K = TypeVar("K")


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """The items that share each key, in their order."""
    found: dict[K, list[T]] = {}
    for item in items:
        found.setdefault(key(item), []).append(item)
    return found


def listed(given: Any) -> list[Any]:
    """Several values, one value or None, as a list."""
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
