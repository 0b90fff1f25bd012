"""Which processes are using the checkouts and prompt trees under `local/`, so `gc` spares them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock

from oryxstore.files import is_held


@cache
def lease(local: Path) -> BaseFileLock:
    """Count this process as a user until it exits."""
    held = FileLock(local / "leases" / f"{os.urandom(8).hex()}.lock", thread_local=False)
    with _gate(local):
        held.acquire()
    return held


@contextmanager
def unleased(local: Path) -> Iterator[bool]:
    """Say whether nobody holds a lease, and keep anyone from taking one during the block."""
    with _gate(local):
        leases = list((local / "leases").glob("*.lock"))
        ended = [path for path in leases if not is_held(path)]
        for path in ended:
            path.unlink(missing_ok=True)
        yield ended == leases


def _gate(local: Path) -> BaseFileLock:
    return FileLock(local / "locks" / "leases")
