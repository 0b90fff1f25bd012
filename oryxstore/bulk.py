"""Sparing Python's garbage collector the walks that would free nothing."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

ALLOCATIONS = 200_000


@contextmanager
def in_bulk() -> Iterator[None]:
    """Run Python's garbage collector rarely, while many records are made.

    By default the collector walks our records over and over, and frees none.
    """
    usual = gc.get_threshold()
    if not 0 < usual[0] < ALLOCATIONS:  # switched off, or already inside such a block
        yield
        return
    gc.set_threshold(ALLOCATIONS, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
