"""Making many small objects without paying the cyclic collector for it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS = 200_000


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
