"""Keeping long outputs out of memory, without their users having to know.

Once a process holds `IN_MEMORY` characters of long texts, further ones go to a temporary file. Such
an output still gives its whole `value`, by reading it from there each time. Code that looks at
outputs one by one thus runs in bounded memory, and code that needs them all is still right.
"""

import json
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import IO, Any, Generic, NamedTuple, TypeVar

from oryxstore.errors import StoreError
from oryxstore.records import Output

LONG = 1024
IN_MEMORY = 16 << 20

T = TypeVar("T")

_TEXTS = ("value", "shape", "attributes", "artifacts", "trace")
_texts_of = attrgetter(*_TEXTS)


class Spool:
    """Its file is made when first needed, and goes with the last output that is in it."""

    def __init__(self) -> None:
        self._room = IN_MEMORY
        self._mutex = threading.Lock()

    def lightened(self, output: Output) -> Output:
        size = sum(map(len, filter(None, _texts_of(output))))
        if size < LONG:
            return output
        self._room -= size
        if self._room >= 0:
            return output
        texts = zip(_TEXTS, _texts_of(output), strict=True)
        spans: dict[str, Any] = {name: self._write(text) for name, text in texts if text}
        return SpooledOutput._make(output._replace(**spans))

    def rows(
        self, batches: Iterable[list[Any]], convert: Callable[[Any], T]
    ) -> "list[T] | SpooledRows[T]":
        """Rows of texts, each converted. They come as a plain list if there is room for them."""
        held: list[Any] = []
        spans = []
        for batch in batches:
            self._room -= sum(map(len, filter(None, chain.from_iterable(batch))))
            if self._room >= 0:
                held += batch
            else:
                spans.append(self._write(json.dumps(batch)))
        return SpooledRows(held, spans, convert) if spans else list(map(convert, held))

    def read(self, start: int, length: int) -> str:
        with self._mutex:
            self._file.seek(start)
            return self._file.read(length).decode()

    def _write(self, text: str) -> "_Span":
        try:
            with self._mutex:
                start = self._file.seek(0, 2)
                length = self._file.write(text.encode())
                self._file.flush()
        except OSError as error:
            raise StoreError(
                f"Cannot keep long outputs in a temporary file: {error.strerror}. "
                "Set TMPDIR to a folder with room for them."
            ) from None
        return _Span(self, start, length)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(prefix="oryx-")  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


class _Span(NamedTuple):
    spool: Spool
    start: int
    length: int


def _loaded(field: Any) -> Any:
    return field.spool.read(field.start, field.length) if type(field) is _Span else field


class SpooledRows(Generic[T]):
    """A long result, which can be read from start to end any number of times."""

    def __init__(self, held: list[Any], spans: list[_Span], convert: Callable[[Any], T]) -> None:
        self._held, self._spans, self._convert = held, spans, convert

    def __iter__(self) -> Iterator[T]:
        batches = (json.loads(_loaded(span)) for span in self._spans)
        return map(self._convert, chain(self._held, chain.from_iterable(batches)))


def _read_on_access(name: str) -> Any:
    field = getattr(Output, name)
    return property(lambda output: _loaded(field.__get__(output)))


class SpooledOutput(Output):
    """An output whose texts are in a spool. A copy of it, however made, is a plain `Output`."""

    __slots__ = ()

    value, shape, attributes, artifacts, trace = map(_read_on_access, _TEXTS)

    def __iter__(self) -> Iterator[Any]:
        return map(_loaded, super().__iter__())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Output) and tuple(iter(self)) == tuple(iter(other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(tuple(iter(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Output, tuple(iter(self))

    def _replace(self, **fields: Any) -> Any:
        return Output(*iter(self))._replace(**fields)
