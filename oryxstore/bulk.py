"""Sparing Python's garbage collector the walks that would free nothing."""

import atexit
import gc
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import compress

_ALLOCATIONS = 200_000
_PLAIN_FILES = (
    io.TextIOWrapper,
    io.BufferedReader,
    io.BufferedWriter,
    io.FileIO,
    io.StringIO,
    io.BytesIO,
)
_HOLD_NO_DATA = ("builtins", "asyncio", "_asyncio", "filelock")
"""Generators, tasks and locks."""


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
        objects = gc.get_objects()
        kinds = list(map(type, objects))
        finalized = {kind for kind in set(kinds) if hasattr(kind, "__del__")}
        if not any(map(_may_hold_data, compress(objects, map(finalized.__contains__, kinds)))):
            gc.freeze()


def _may_hold_data(thing: object) -> bool:
    if isinstance(thing, _PLAIN_FILES):
        try:
            return thing.writable() and thing.fileno() > 2  # Python flushes the standard streams
        except ValueError:  # it is closed, or in memory
            return False
    # HTTP clients hold only sockets, and the system closes those.
    package = type(thing).__module__.partition(".")[0]
    return package not in _HOLD_NO_DATA and not hasattr(type(thing), "is_closed")
