"""A store's segments as a filesystem for DuckDB, which checks every byte and has no way to write.

DuckDB lets a query write to any local path that it may read. Through this it needs none.
"""

import threading
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem  # type: ignore[import-untyped]

from oryxstore.checks import BLOCK, Checks
from oryxstore.manifest import SEGMENT_PATH
from oryxstore.sql import PROTOCOL


class Segments(AbstractFileSystem):  # type: ignore[misc]
    """The filesystem through which DuckDB reads segments. It checks them, and cannot write."""

    protocol = PROTOCOL
    cachable = False

    def __init__(self, checks: Checks) -> None:
        super().__init__()
        self._checks = checks

    def open(self, path: str, mode: str = "rb", **_: Any) -> "_File":
        if mode != "rb":
            raise PermissionError("A query cannot change anything.")
        return _File(self._checks, self._segment(path))

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        size = (self._checks.folder / self._segment(path)).stat().st_size
        return {"name": path, "type": "file", "size": size}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)  # a segment never changes

    def _segment(self, path: str) -> str:
        if not SEGMENT_PATH.fullmatch(name := path.removeprefix(f"{PROTOCOL}://")):
            raise FileNotFoundError(path)
        return name


class _Place(threading.local):
    """DuckDB's threads may share an open file, and each seeks before it reads."""

    position = 0
    blocks = b""
    """The last blocks read, from number `first` on, since a header comes in many small reads."""
    first = 0


class _File:
    def __init__(self, checks: Checks, path: str) -> None:
        self._checks, self._path = checks, path
        self._file = (checks.folder / path).open("rb")
        self._mutex = threading.Lock()
        self._place = _Place()

    def seek(self, position: int) -> None:
        self._place.position = position

    def tell(self) -> int:
        return self._place.position

    def read(self, length: int) -> bytes:
        place = self._place
        start = place.position - place.first * BLOCK
        if start < 0 or start + length > len(place.blocks):
            first, start = divmod(place.position, BLOCK)
            place.first, place.blocks = first, self._checked(first, -(-(start + length) // BLOCK))
        data = place.blocks[start : start + length]
        place.position += len(data)
        return data

    def _checked(self, first: int, count: int) -> bytes:
        with self._mutex:
            self._file.seek(first * BLOCK)
            blocks = self._file.read(count * BLOCK)
        self._checks.require_blocks(self._path, first, blocks)
        return blocks

    def close(self) -> None:
        self._file.close()
