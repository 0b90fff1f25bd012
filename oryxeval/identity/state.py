"""State as it would be had no call run.

Calls fill logs, counters and lazy caches. Keyed as they stand, these would make a second sweep in
one process pay again. Guessing them from the code would sooner or later leave out a real setting.
So we look: each mutable thing that a fingerprint reaches is copied shallowly when a sweep starts
and compared when it ends. Later fingerprints see it with the calls' changes undone, entry by
entry, and see whatever else changed as it is.
"""

from collections.abc import Callable
from operator import is_
from typing import Any, NamedTuple

Contents = dict[Any, Any] | list[Any]
Reader = Callable[[Any], Any]


class _Change(NamedTuple):
    holder: object  # kept alive, so that its id stays its own
    read: Reader
    before: Any
    after: Any


_ABSENT = object()
_watched: dict[int, tuple[object, Reader]] = {}
_before: dict[int, Contents] = {}
_changes: dict[int, _Change] = {}
_sweeps = 0


def view(holder: object, read: Reader) -> Any:
    """`read(holder)`, a fresh dict or list, without what calls have done to it."""
    _watched[id(holder)] = holder, read
    contents = _undone(holder, read(holder))
    if _sweeps:
        _before.setdefault(id(holder), contents)
    return contents


def calls_begin() -> None:
    global _sweeps
    if not _sweeps:
        for key, (holder, read) in list(_watched.items()):
            _before[key] = _undone(holder, read(holder))
    _sweeps += 1


def calls_end() -> None:
    global _sweeps
    _sweeps -= 1
    if _sweeps:
        return
    for key, before in _before.items():
        holder, read = _watched[key]
        after = read(holder)
        if _is_unchanged(before, after):
            _changes.pop(key, None)
        else:
            _changes[key] = _Change(holder, read, before, after)
    _before.clear()
    _watched.clear()


def forked() -> None:
    """A child process is running none of its parent's sweeps."""
    global _sweeps
    _sweeps = 0
    _before.clear()


def changed(holder_id: int, key: object) -> bool:
    """Whether calls have changed a holder: one entry of it, or with no key any."""
    if holder_id not in _changes:
        return False
    *_, before, after = _changes[holder_id]
    return key is None or before.get(key, _ABSENT) is not after.get(key, _ABSENT)


def filled(holder_id: int, key: object) -> bool:
    """Whether it still has a result, not a mere count, that calls put where there was none."""
    if holder_id not in _changes:
        return False
    holder, read, before, after = _changes[holder_id]
    now = read(holder)
    if isinstance(now, list):
        before, after, now = (dict(enumerate(items)) for items in (before, after, now))
    return any(
        before.get(name) is None and name in now and now[name] is value
        for name, value in after.items()
        if key in (None, name) and not isinstance(value, int | float | None)
    )


def _undone(holder: object, now: Any) -> Any:
    if id(holder) not in _changes:
        return now
    *_, before, after = _changes[id(holder)]
    if isinstance(now, list):
        kept = len(now) >= len(after) and all(map(_same, now, after))
        return before + now[len(after) :] if kept else now
    undone = {}
    for key in before | now:
        value = now.get(key, _ABSENT)
        if _same(value, after.get(key, _ABSENT)):
            value = before.get(key, _ABSENT)
        if value is not _ABSENT:
            undone[key] = value
    # Order can reach a prompt, so keep today's unless the calls made it.
    if list(now) != list(after):
        return {key: undone[key] for key in now | undone if key in undone}
    return undone


def _is_unchanged(before: Any, after: Any) -> bool:
    if len(before) != len(after) or not all(map(_same, before, after)):
        return False
    return isinstance(before, list) or all(map(is_, before.values(), after.values()))


def _same(one: object, other: object) -> bool:
    return one is other or (isinstance(one, bytes) and isinstance(other, bytes) and one == other)
