"""What every reader hands to the routing step, and the limits that all of them keep."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from oryxstore.errors import InputError

MAX_BYTES = 256 * 2**20
"""Of a file, an unpacked workbook, or YAML with its aliases written out."""
MAX_DEPTH = 64
MAX_VALUES = 10_000_000
"""Cells in a workbook, or values in YAML with its aliases written out."""
_UTF16_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE

Header = tuple[str, ...]
Record = tuple[int, Header, Sequence[Any]]
"""A row's number, its column names and its values."""


class Sheet(NamedTuple):
    source: str
    unit: str
    """What the numbers of the records count: "row", "line" or "case"."""
    records: list[Record]
    tabular: bool = False
    """Cells are all text, and an empty one means that nothing was given."""
    notes: tuple[str, ...] = ()
    """What was read as something other than cases, such as a title."""
    evaluators: Sequence[Any] = ()
    """Specifications that a pydantic-evals dataset file applies to every case."""

    def place(self, number: int) -> str:
        return f"{self.source}, {self.unit} {number}"


class CellError(Exception):
    """A fault in one row, raised by code that does not know which row that is.

    `faults` are pydantic's, where the row does not fit a declared type.
    """

    def __init__(self, column: str | None, problem: str, faults: list[Any] | None = None) -> None:
        super().__init__(problem)
        self.column = column
        self.faults = faults

    def at(self, place: str) -> InputError:
        column = f", column {self.column!r}" if self.column else ""
        message = f"{place}{column}: {self}"
        if not self.faults:
            return InputError(message)
        from oryxeval.cases.misfit import misfit

        return misfit(message, self.faults)


def fold(column: str) -> str:
    """A column name without the differences that people do not mean: case and spacing."""
    return re.sub(r"[\s_-]+", "_", column.strip().lower())


def brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def too_deep() -> str:
    return f"values are nested more than {MAX_DEPTH} deep. Flatten them."


def check_size(what: object, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{what} is over the limit of {MAX_BYTES >> 20} MB. Split it up.")


class File(NamedTuple):
    path: Path
    content: bytes

    @classmethod
    def read(cls, path: Path) -> "File":
        try:
            check_size(path, path.stat().st_size)
            return cls(path, path.read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read {path.absolute()}: {error.strerror}.") from None

    def text(self) -> str:
        """UTF-8, unless its byte-order mark says UTF-16, as in Excel's "Unicode Text"."""
        encoding = "utf-16" if self.content.startswith(_UTF16_MARKS) else "utf-8-sig"
        try:
            return self.content.decode(encoding)
        except UnicodeDecodeError as error:
            lines = re.split("\r\n|\r|\n", error.object[: error.start].decode(encoding))
            after = f" (after {lines[-1][-30:]!r})" if lines[-1] else ""
            raise InputError(
                f"{self.path}, line {len(lines)}, column {len(lines[-1]) + 1}{after}: this is not "
                'UTF-8 text. Save the file as UTF-8: in a spreadsheet, as "CSV UTF-8" or as .xlsx.'
            ) from None
