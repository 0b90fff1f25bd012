"""What the adapters share: copying a live reply as the client reads it."""

import math
import sys
import zlib
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from oryxeval.requests.exchange import Exchange


class Tap:
    """Copies a live reply's body to its exchange, and ends the exchange exactly once."""

    def __init__(self, live: Exchange, status: int, headers: Iterable[tuple[str, str]]) -> None:
        self._live: Exchange | None = live
        named = {name.lower(): value for name, value in headers}
        encodings = named.get("content-encoding", "").lower().replace(",", " ").split()
        self._decoders = [_Decoder(name) for name in reversed(encodings) if name in _ENCODINGS]
        length = named.get("content-length", "")
        self._left = int(length) if length.isdecimal() else None
        live.answered(status, named)

    def add(self, chunk: bytes, *, decoded: bool = False) -> None:
        """Take the next bytes: as they were sent, or `decoded` by the client already."""
        if self._live is None:
            return
        if self._left is not None and not (decoded and self._decoders):
            self._left -= len(chunk)
        try:
            for decoder in () if decoded else self._decoders:
                chunk = decoder.decode(chunk)
        except Exception as error:  # each library has its own; the client reports it to the user
            self.end(error)
            return
        self._live.add(chunk)
        if self._left == 0:
            self.end()  # at once: the reader may never ask for more

    def end(self, error: BaseException | None = None) -> None:
        live, self._live = self._live, None
        if live is not None:
            live.end(error)

    def close(self) -> None:
        """The reader stops early. A reply that has reached its end marker still counts."""
        self.end(EOFError("the reply was not read to its end"))

    @contextmanager
    def reading(self) -> Iterator[None]:
        self._awaited()
        try:
            yield
        except BaseException as error:
            self.end(error)
            raise

    def copy(self, chunks: Iterable[bytes], *, decoded: bool = False) -> Iterator[bytes]:
        with self.reading():
            for chunk in chunks:
                self.add(chunk, decoded=decoded)
                yield chunk
                self._awaited()
        self.end()

    async def acopy(
        self, chunks: AsyncIterable[bytes], *, decoded: bool = False
    ) -> AsyncIterator[bytes]:
        with self.reading():
            async for chunk in chunks:
                self.add(chunk, decoded=decoded)
                yield chunk
                self._awaited()
        self.end()

    def _awaited(self) -> None:
        if self._live is not None:
            self._live.unread_since = math.inf


class _Decoder:
    """Undoes one content encoding, piece by piece."""

    def __init__(self, encoding: str) -> None:
        self._start = _ENCODINGS[encoding]
        self._state: Any = None

    def decode(self, data: bytes) -> bytes:
        decoded = b""
        while data:
            if self._state is None or getattr(self._state, "eof", False):  # several frames
                self._state = self._start()
            decoded += (getattr(self._state, "process", None) or self._state.decompress)(data)
            data = self._state.unused_data if getattr(self._state, "eof", False) else b""
        return decoded


def _imported(*names: str) -> Any:
    """The library of an encoding. A client that offers the encoding has imported one."""
    for name in names:
        if module := sys.modules.get(name):
            return module
    raise LookupError(f"the reply cannot be decoded without {' or '.join(names)}")


def _zstd() -> Any:
    decompressor = _imported("compression.zstd", "backports.zstd", "zstandard").ZstdDecompressor()
    return decompressor.decompressobj() if hasattr(decompressor, "decompressobj") else decompressor


_ENCODINGS: dict[str, Callable[[], Any]] = {
    "gzip": lambda: zlib.decompressobj(zlib.MAX_WBITS | 16),
    "deflate": zlib.decompressobj,
    "br": lambda: _imported("brotli", "brotlicffi").Decompressor(),
    "zstd": _zstd,
}
