"""Sparing Python's garbage collector the walks that free nothing, and doing its work at exit."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import compress
from stat import S_ISREG
from typing import Any

_ALLOCATIONS = 200_000
_PLAIN_FILES = (
    io.TextIOWrapper,
    io.BufferedReader,
    io.BufferedWriter,
    io.BufferedRandom,
    io.FileIO,
    io.StringIO,
    io.BytesIO,
)
_HOLD_NO_DATA = ("builtins", "asyncio", "_asyncio", "filelock", "oryxeval")
"""Generators, tasks, locks and our own exit handlers."""


@contextmanager
def in_bulk() -> Iterator[None]:
    """Run Python's garbage collector rarely, while many records are made.

    By default the collector walks our records over and over, and frees none.
    """
    usual = gc.get_threshold()
    if not 0 < usual[0] < _ALLOCATIONS:  # switched off, or already inside such a block
        yield
        return
    gc.set_threshold(_ALLOCATIONS, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@cache
def exit_quickly() -> None:
    """Skip the collections that end this process, unless something is waiting for them.

    They walk every imported object several times, which takes a third of a second after a sweep.
    Their only use is to close what was left open, such as a user's log.
    """
    gc.set_threshold(_ALLOCATIONS)  # or the end of an `in_bulk` block would set off one more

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
