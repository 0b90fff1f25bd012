"""CSV and TSV as people save them: find the separator, and split the text into cells."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

from oryxeval.cases.headers import HEADER_SEARCH, Grid, filled, has_known_name, header_index
from oryxeval.cases.sheet import MAX_BYTES, ReadOptions, Sheet
from oryxeval.cases.tables import sheet_of_grid
from oryxstore.errors import InputError

SEPARATORS = ",;\t|"
SAMPLE = 2**16
"""The separator is chosen by this many characters."""


def read_csv(source: str, text: str, options: ReadOptions, usual: str = ",") -> Sheet:
    """Read text with any separator. The `usual` one is taken when others fit no better."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    separator, spaced = _dialect(text, options, usual)
    grid: Grid = []
    try:
        grid.extend(_rows(text, separator, skipinitialspace=spaced, strict=True))
        stray = _swallowing_row(grid) if separator == "\t" and '"' in text else None
    except csv.Error:
        stray = len(grid) + 1
    if stray is None:
        return sheet_of_grid(source, grid, options)
    # Much TSV is written with no quoting at all, and there a " is part of the text.
    if separator == "\t" and _is_rectangular(grid := list(_rows(text, "\t", quotechar=None))):
        return sheet_of_grid(source, grid, options).warn(
            f"row {stray} has a quotation mark that encloses no cell, so all are read as text."
        )
    raise InputError(
        f"{source}, row {stray}: a cell opens with a quotation mark but does not end "
        'with one. Put the whole cell in quotes, and write each " inside it as "".'
    )


def _rows(text: str, separator: str, **dialect: Any) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, **dialect)


def _dialect(text: str, options: ReadOptions, usual: str) -> tuple[str, bool]:
    """The separator that gives the best table, and whether a space is typed after it."""
    sample = text[:SAMPLE].lstrip("\r\n")

    def reading(separator: str) -> tuple[tuple[bool, ...], str, bool]:
        rows = list(islice(_rows(sample, separator), HEADER_SEARCH)) or [[]]
        top = 0 if options.columns else header_index(rows, options.known)
        first = rows[top]
        wide = len(filled(first)) > 1
        whole = rows[top + 1 : -1 if len(text) > SAMPLE else None]
        fits = all(len(row) == len(first) for row in whole if filled(row))
        spaced = wide and all(cell.startswith(" ") for cell in first[1:])
        if options.columns:
            named = len(first) == len(options.columns)
            merit = named and wide, wide and fits and separator == usual, named and fits, named
        else:
            named = has_known_name(first, options.known)
            merit = named, wide and top == 0 and fits, wide and fits, wide and top == 0
        return (*merit, separator == usual), separator, spaced

    return max(map(reading, SEPARATORS))[1:]


def _swallowing_row(grid: Grid) -> int | None:
    """The number of a row in which a stray " seems to have joined several rows into one."""
    for number, row in enumerate(grid, 1):
        lines = [line.split("\t") for line in "\t".join(row).split("\n")]
        if len(lines) > 1 and all(len(line) == len(row) > 1 and line[0] for line in lines):
            return number
    return None


def _is_rectangular(grid: Grid) -> bool:
    """Whether all rows are equally wide, but for any titles above them."""
    widths = [len(row) for row in grid if filled(row)]
    return len(set(widths[widths.index(max(widths)) :])) == 1 if widths else False
