"""What every reader takes and gives, and the limits that all of them keep."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from oryxstore.errors import InputError

MAX_BYTES = 256 * 2**20
"""Of a file once it is unpacked, or YAML with its aliases written out."""
MAX_DEPTH = 64
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep. Flatten them."
MAX_VALUES = 10_000_000
"""Cells in a workbook or a Parquet file, or values in YAML with its aliases written out."""

Header = tuple[str, ...]
NumberedRow = tuple[int, Header, Sequence[Any]]
"""A row's number, its column names and its values."""


class ReadOptions(NamedTuple):
    """How to find the rows in a file. `load_cases` documents the first four."""

    columns: Sequence[str] | None = None
    at: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    known: Collection[str] = ()
    """Column names, after `fold`, by which to recognise the header."""


class Sheet(NamedTuple):
    """The rows of a file, whatever its format."""

    source: str
    unit: str
    """What the numbers of the records count: "row", "line" or "case"."""
    records: list[NumberedRow]
    tabular: bool = False
    """Cells are all text, and an empty one means that nothing was given."""
    notes: tuple[str, ...] = ()
    """What was read as something other than rows, such as a title. Shown when asked for."""
    warnings: tuple[str, ...] = ()
    """What was guessed or left out. Shown on every load."""
    outer: dict[str, Any] | None = None
    """What a JSON or YAML file holds beside its list of rows."""

    def place(self, number: int) -> str:
        return f"{self.source}, {self.unit} {number}"

    @contextmanager
    def blaming(self, number: int) -> Iterator[None]:
        """Turn a `CellError` in the block into an error that names this row."""
        try:
            yield
        except CellError as error:
            raise error.at(self.place(number)) from None

    def warn(self, *warnings: str) -> "Sheet":
        return self._replace(warnings=self.warnings + warnings)


class CellError(Exception):
    """A fault in one row, raised by code that does not know which row that is.

    `faults` are pydantic's, where the row does not fit a declared type.
    """

    def __init__(self, column: str | None, problem: str, faults: list[Any] | None = None) -> None:
        super().__init__(problem)
        self.column = column
        self.faults = faults

    def at(self, place: str) -> InputError:
        """The error to show the user, now that the row is known."""
        column = f", column {self.column!r}" if self.column else ""
        message = f"{place}{column}: {self}"
        if not self.faults:
            return InputError(message)
        from oryxeval.cases.validation_error import validation_error

        return validation_error(message, self.faults)


def fold(column: str) -> str:
    """A column name without the differences that people do not mean: case and spacing."""
    return re.sub(r"[\s_-]+", "_", column.strip().lower())


def brief(value: object) -> str:
    """A value as a message quotes it: escaped, and cut short."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def check_size(what: object, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{what} is over the limit of {MAX_BYTES >> 20} MB. Split it up.")
