"""The end of the process: ending it soon, and saving the files that were left open."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import compress
from stat import S_ISREG
from typing import Any

from oryxstore.bulk import ALLOCATIONS

_PLAIN_FILES = (
    io.TextIOWrapper,
    io.BufferedReader,
    io.BufferedWriter,
    io.BufferedRandom,
    io.FileIO,
    io.StringIO,
    io.BytesIO,
)
_HOLD_NO_DATA = ("builtins", "asyncio", "_asyncio", "filelock", "oryxstore")
"""Generators, tasks, locks and our own exit handlers."""


class Last:
    """An exit handler that works after all others, when `atexit` lets go of them."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work, self._due = work, False

    def __call__(self) -> None:
        self._due = True  # A forked child may let go of them without exiting.

    def __del__(self) -> None:
        if self._due:
            self._work()


@cache
def exit_quickly() -> None:
    """Skip the collections that end this process, unless something is waiting for them.

    They walk every imported object several times, which takes a third of a second after a sweep.
    Their only use is to close what was left open, such as a user's log.
    """
    gc.set_threshold(ALLOCATIONS)  # or the end of an `in_bulk` block would set off one more

    @atexit.register
    def skip_if_idle() -> None:
        if not any(map(_may_hold_data, things := _with_finalizers())):
            # A frozen cycle is never freed. Their finalizers would run late, in emptied modules.
            things.append(things)
            gc.freeze()


def save_open_files() -> None:
    """Write out every open file on disk. Pipes and sockets are left alone, as they may block.

    Plain files are only flushed, since a finalizer may yet write to them. Python's wrappers of
    them, such as gzip and zip, are whole only once closed.
    """
    things = _with_finalizers()
    files = {id(thing): thing for thing in things if _writes_to_disk(thing)}
    wrappers = [
        thing
        for thing in things
        if _package(thing) in sys.stdlib_module_names and not isinstance(thing, _PLAIN_FILES)
        if files.keys() & map(id, list(getattr(thing, "__dict__", {}).values()))
    ]
    flushes = [(file, "flush") for file in files.values()]
    for thing, step in (*flushes, *((wrapper, "close") for wrapper in wrappers), *flushes):
        with suppress(Exception):  # one that is closed by now must not cost the others
            getattr(thing, step)()


def _writes_to_disk(thing: Any) -> bool:
    with suppress(Exception):  # it is closed, or in memory
        if isinstance(thing, _PLAIN_FILES) and thing.writable():
            return S_ISREG(os.fstat(thing.fileno()).st_mode)
    return False


def _with_finalizers() -> list[Any]:
    objects = gc.get_objects()
    kinds = list(map(type, objects))
    finalized = {kind for kind in set(kinds) if hasattr(kind, "__del__")}
    return list(compress(objects, map(finalized.__contains__, kinds)))


def _may_hold_data(thing: object) -> bool:
    if isinstance(thing, _PLAIN_FILES):
        try:
            return thing.writable() and thing.fileno() > 2  # Python flushes the standard streams
        except ValueError:  # it is closed, or in memory
            return False
    # HTTP clients hold only sockets, and the system closes those.
    return _package(thing) not in _HOLD_NO_DATA and not hasattr(type(thing), "is_closed")


def _package(thing: object) -> str:
    return type(thing).__module__.partition(".")[0]
