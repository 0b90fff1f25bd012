"""Columns of the per-case table whose long cells stay in the store's spool until they are read."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from oryxstore.keys import digest
from oryxstore.records import Output
from oryxstore.values import decode, encode

_LONGEST_KEPT = 256


class LongCell(NamedTuple):
    output: Output
    part: str
    """The name of the output's field: its value, attributes or artifacts."""
    path: tuple[Any, ...]
    """The field of that part, or nothing for all of it."""

    def read(self) -> Any:
        whole = _decoded(self.output, self.part)
        return whole[self.path[0]] if self.path else whole


def outline(output: Output, part: str) -> Any:
    """A part of an output, with a `LongCell` for each field that may be long."""

    def cell(value: Any, *path: Any) -> Any:
        short = isinstance(value, int | float | None) or (
            isinstance(value, str) and len(value) <= _LONGEST_KEPT
        )
        return value if short else LongCell(output, part, path)

    whole = _decoded(output, part)
    if isinstance(whole, dict):
        return {name: cell(value, name) for name, value in whole.items()}
    return cell(whole)


def _decoded(output: Output, part: str) -> Any:
    text = getattr(output, part)
    return text and decode(text, output.shape if part == "value" else None)


class LongColumn(Sequence[Any]):
    """Gives whole values like a list, but keeps none of them."""

    def __init__(self, cells: list[Any]) -> None:
        self._cells = cells

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, at: int | slice) -> Any:
        return LongColumn(self._cells[at]) if isinstance(at, slice) else _read(self._cells[at])

    def __iter__(self) -> Iterator[Any]:
        return map(_read, self._cells)

    def factorize(self) -> tuple[Any, "LongColumn"]:
        """As a pandas column does: each row's position among the distinct values, and those."""
        import numpy as np

        firsts: dict[object, tuple[int, Any]] = {}
        codes = [
            firsts.setdefault(_identity(value), (len(firsts), cell))[0]
            for cell, value in zip(self._cells, self, strict=True)
        ]
        return np.array(codes, np.intp), LongColumn([cell for _, cell in firsts.values()])

    def tolist(self) -> "LongColumn":
        """What callers of `factorize` ask of the distinct values."""
        return self


def _read(cell: Any) -> Any:
    return cell.read() if type(cell) is LongCell else cell


def _identity(value: Any) -> object:
    return value if isinstance(value, int | float | None) else digest(*encode(value))
