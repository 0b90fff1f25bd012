"""Rows of cells as people save them: find the separator and the header, and lose no row."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice

from oryxeval.cases.sheet import MAX_BYTES, File, Header, Record, Sheet, brief, fold
from oryxstore.errors import InputError

Grid = list[list[str]]

SEPARATORS = ",;\t|"
SAMPLE = 2**16
HEADER_SEARCH = 30
"""The header is looked for in this many rows."""


def read_delimited(file: File, known: Collection[str]) -> Sheet:
    """Read CSV or TSV. `known` holds folded names that the header is likely to have."""
    path, text = file.path, file.text()
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    separator, spaced = _dialect(text, known, "\t" if path.suffix.lower() == ".tsv" else ",")
    grid: Grid = []
    try:
        grid.extend(_cells(text, separator, skipinitialspace=spaced, strict=True))
    except csv.Error:
        raise InputError(
            f"{path}, row {len(grid) + 1}: a cell opens with a quotation mark but does not end "
            'with one. Put the whole cell in quotes, and write each " inside it as "".'
        ) from None
    if separator == "\t" and '"' in text:
        _check_for_swallowed_rows(str(path), grid)
    return sheet_of(str(path), grid, known)


def sheet_of(source: str, grid: Grid, known: Collection[str]) -> Sheet:
    start = next((index for index, row in enumerate(grid) if _filled(row)), None)
    if start is None:
        raise InputError(f"{source} is empty. It needs a header row, then one row for each case.")
    top = start + header_index(grid[start : start + HEADER_SEARCH], known)
    notes = [
        f"row {index + 1} is a title: {brief(' '.join(_filled(grid[index])))}"
        for index in range(start, top)
        if _filled(grid[index])
    ]
    names = [cell.strip() for cell in grid[top]]
    if not names[0] and _counts_rows(grid[top + 1 :]):
        notes.append("the first column only numbers the rows")
        grid = [["", *row[1:]] for row in grid]
    header = tuple(filter(None, names))
    _check_header(f"{source}, row {top + 1}", names)
    records = list(_records(source, grid, top, names, header))
    return Sheet(source, "row", records, tabular=True, notes=tuple(notes))


def header_index(rows: Grid, known: Collection[str]) -> int:
    """Which row names the columns: the first, unless it reads as a title above a better one."""
    cells = [_filled(row) for row in rows]
    widest_above = 0
    for index, row in enumerate(cells):
        # A row one cell narrower, straight above, may be a header with no name for its index.
        apart = index > 0 and not cells[index - 1]
        needed = widest_above + 2 - apart - (widest_above <= 1)
        if len(row) >= needed and names_any(row, known):
            return index
        widest_above = max(widest_above, len(row))
    index = next((index for index, row in enumerate(cells) if len(row) > 1), 0)
    if not index or len(rows[index - 1]) > 1 or not cells[index - 1]:
        return index
    # Nothing sets these lines apart, so they may be one column of text with a stray separator.
    return index if index <= 2 and all(map(_is_name, rows[index])) else 0


def names_any(row: list[str], known: Collection[str]) -> bool:
    return any(len(cell) < 200 and fold(cell) in known for cell in row)


def column_letter(index: int) -> str:
    return (column_letter(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def _cells(text: str, separator: str, **options: bool) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, **options)  # type: ignore[arg-type]


def _dialect(text: str, known: Collection[str], usual: str) -> tuple[str, bool]:
    """The separator that gives the best header, and whether a space is typed after it."""
    sample = text[:SAMPLE].lstrip("\r\n")

    def reading(separator: str) -> tuple[tuple[bool, ...], str, bool]:
        rows = list(islice(_cells(sample, separator), HEADER_SEARCH)) or [[]]
        top = header_index(rows, known)
        header = rows[top]
        wide = len(_filled(header)) > 1
        whole = rows[top + 1 : -1 if len(text) > SAMPLE else None]
        fits = all(len(row) == len(header) for row in whole if _filled(row))
        spaced = wide and all(cell.startswith(" ") for cell in header[1:])
        merit = names_any(header, known), wide and top == 0 and fits, wide and fits
        return (*merit, wide and top == 0, separator == usual), separator, spaced

    return max(map(reading, SEPARATORS))[1:]


def _check_for_swallowed_rows(source: str, grid: Grid) -> None:
    """Much TSV is written without quoting, where a stray " joins all the rows up to the next."""
    for number, row in enumerate(grid, 1):
        lines = [line.split("\t") for line in "\t".join(row).split("\n")]
        if len(lines) > 1 and all(len(line) == len(row) > 1 and line[0] for line in lines):
            raise InputError(
                f"{source}, row {number}: a cell opens with a quotation mark and runs over what "
                f'look like {len(lines)} rows. Put the cell in quotes, with each " in it as "". '
                "If it is one cell, save the file as CSV."
            )


def _filled(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _is_name(cell: str) -> bool:
    return bool(re.fullmatch(r"(\w+([ .-]\w+){0,2})?", cell))


def _counts_rows(rows: Grid) -> bool:
    """Whether the first column is an index, as pandas and R write one."""
    return all(row[0].isdigit() for row in rows if _filled(row))


def _check_header(place: str, names: list[str]) -> None:
    seen: dict[str, int] = {}
    for index, name in enumerate(names):
        if "\0" in name:
            raise InputError(f"{place}: this is not UTF-8 text. Save the file as UTF-8.")
        if name and seen.setdefault(fold(name), index) != index:
            raise InputError(
                f"{place}: columns {column_letter(seen[fold(name)])} and {column_letter(index)} "
                f"are both headed {brief(name)}. Rename or delete one."
            )


def _records(
    source: str, grid: Grid, top: int, names: list[str], header: Header
) -> Iterator[Record]:
    named = [index for index, name in enumerate(names) if name]
    width = len(header)
    gapless = named[-1] + 1 == width
    for number, row in enumerate(islice(grid, top + 1, None), top + 2):
        if not (row and row[0].strip()) and not _filled(row):
            continue
        if row == grid[top] and width > 1:
            raise InputError(f"{source}, row {number}: this repeats the header. Delete the row.")
        if len(row) != width or not gapless:
            _check_width(f"{source}, row {number}", row, names, named[-1] + 1)
            row = [row[index] for index in named]
        yield number, header, row


def _check_width(place: str, row: list[str], names: list[str], needed: int) -> None:
    if len(row) < needed:
        raise InputError(
            f"{place}, column {next(filter(None, names[len(row) :]))!r}: the row ends after "
            f"{len(row)} of {needed} cells. Add the missing separators, or put quotes around a "
            "cell that holds a line break."
        )
    for index, cell in enumerate(row):
        if cell.strip() and not (index < needed and names[index]):
            raise InputError(
                f"{place}, column {column_letter(index)}: {brief(cell)} has no header above it. "
                "Name the column, or put quotes around a cell that holds the separator."
            )
