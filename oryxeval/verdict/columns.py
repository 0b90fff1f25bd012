"""The columns of a per-case table as arrays, from a mapping of sequences or a DataFrame.

Cached runs pass through here, so pandas is used only when the table already is a DataFrame.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from oryxeval.cases.words import SCORE_WORDS
from oryxeval.stats.intervals import Flags, Floats, Ints
from oryxstore.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

Table: TypeAlias = "Mapping[str, Sequence[Any] | np.ndarray[Any, Any]] | DataFrame"

_WORDS = {**SCORE_WORDS, "": math.nan}
_PLAIN = {bool, int, float, type(None)}


class Columns:
    """Reads a table's columns as numbers, flags or codes, whatever types its cells have."""

    def __init__(self, table: Table) -> None:
        if not isinstance(table, Mapping) and not hasattr(table, "iloc"):
            raise InputError(
                "A per-case table is a pandas DataFrame or a dict of columns, "
                f"not a {type(table).__name__}."
            )
        self.table: Any = table
        self.names = list(cast("Iterable[str]", table))
        if len(set(self.names)) < len(self.names):
            twice = next(name for name in self.names if self.names.count(name) > 1)
            raise InputError(f"The table has two columns named {twice!r}. Rename one.")
        sizes = {len(self.table[name]) for name in self.names}
        if len(sizes) > 1:
            raise InputError(f"The table's columns differ in length: {sorted(sizes)}.")
        self.size = max(sizes, default=0)
        self._numbers: dict[str, Floats] = {}

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def codes(self, name: str) -> tuple[Ints, list[Any]]:
        """Each row's position among the distinct values, which come in order of appearance."""
        column = self.table[name]
        try:
            return _factorised(column)
        except TypeError:  # lists and dicts cannot be hashed
            return _factorised([value if value is None else str(value) for value in column])

    def cells(self, name: str) -> list[Any]:
        """Plain values, with None for every kind of null."""
        column = self.table[name]
        if hasattr(column, "notna"):
            return list(column.astype(object).where(column.notna(), None))
        values = column.tolist() if isinstance(column, np.ndarray) else column
        return [None if isinstance(x, float) and math.isnan(x) else x for x in values]

    def numbers(self, name: str) -> Floats:
        """A column as floats: true is 1, false is 0, and anything not measured is NaN."""
        if name not in self._numbers:
            values = self._read_numbers(name)
            self._numbers[name] = np.where(np.isfinite(values), values, np.nan)
        return self._numbers[name]

    def _read_numbers(self, name: str) -> Floats:
        column = self.table[name]
        if not hasattr(column, "dtype"):
            if set(map(type, column)) <= _PLAIN:
                return np.array(column, float)
        elif column.dtype.kind in "biuf":
            return np.asarray(column.astype(float))
        codes, distinct = self.codes(name)
        return np.array([_number(value, name) for value in distinct], float)[codes]

    def is_numeric(self, name: str) -> bool:
        try:
            self.numbers(name)
        except InputError:
            return False
        return True

    def is_boolean(self, name: str) -> bool:
        """Whether the column holds true and false themselves, not the numbers 1 and 0."""
        given = (value for value in self.codes(name)[1] if value is not None)
        return all(str(value).strip().lower() in _WORDS for value in given)

    def has_words(self, name: str) -> bool:
        return any(isinstance(value, str) and value.isalpha() for value in self.codes(name)[1])

    def flags(self, name: str) -> Flags:
        """Where an optional column is true."""
        return np.abs(self.numbers(name)) > 0 if name in self else np.zeros(self.size, bool)

    def filled(self, name: str) -> Flags:
        """Where an optional column holds something."""
        if name not in self:
            return np.zeros(self.size, bool)
        codes, distinct = self.codes(name)
        return np.array([bool(value) for value in distinct], bool)[codes]

    def frame(self) -> "DataFrame":
        import pandas as pd

        if not isinstance(self.table, Mapping):
            return cast("DataFrame", self.table)
        series = {}
        for name, column in self.table.items():
            try:
                series[name] = pd.Series(column)
            except UnicodeEncodeError:  # pandas' own text type cannot hold a lone surrogate
                series[name] = pd.Series(column, dtype=object)
        return pd.DataFrame(series)


def _factorised(column: Any) -> tuple[Ints, list[Any]]:
    """As `Columns.codes`. Every kind of null comes back as None."""
    if hasattr(column, "factorize"):
        codes, found = column.factorize()
        distinct = found.tolist()
        if (codes < 0).any():
            return np.where(codes < 0, len(distinct), codes), [*distinct, None]
        return codes, distinct
    values = column.tolist() if isinstance(column, np.ndarray) else column
    positions = {value: index for index, value in enumerate(dict.fromkeys(values))}
    codes = np.fromiter(map(positions.__getitem__, values), np.intp, len(values))
    return codes, [value if value == value else None for value in positions]


def _number(value: Any, column: str) -> float:
    if value is None:
        return math.nan
    if isinstance(value, str) and (word := value.strip().lower()) in _WORDS:
        return _WORDS[word]
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(
            f"The column {column!r} holds {value!r:.60}, where true, false or a number is needed. "
            "Add an evaluator that gives one, such as EqualsExpected(), and name its column."
        ) from None
