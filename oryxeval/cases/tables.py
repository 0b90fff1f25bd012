"""Turn a grid of text cells, from CSV or a workbook, into rows under a header, and lose none."""

from collections.abc import Iterator, Sequence
from itertools import islice

from oryxeval.cases.headers import HEADER_SEARCH, Grid, filled, header_index, is_header, is_names
from oryxeval.cases.sheet import Header, NumberedRow, ReadOptions, Sheet, brief, fold
from oryxstore.errors import InputError


def sheet_of_grid(source: str, grid: Grid, options: ReadOptions) -> Sheet:
    start = next((index for index, row in enumerate(grid) if filled(row)), None)
    if start is None:
        raise InputError(f"{source} is empty. It needs a header row, then one row for each case.")
    if options.columns:
        return _under_given_names(source, grid, start, options.columns)
    top = start + header_index(grid[start : start + HEADER_SEARCH], options.known)
    if not is_header(grid[top], grid[top + 1 :], options.known):
        raise InputError(
            f"{source}, row {top + 1}: {brief(', '.join(filled(grid[top])))} looks like a case, "
            f"not a header. Name the file's {len(grid[top])} column(s) with columns=[...], or add "
            "a header row. If this is the header, name one of its columns in inputs=."
        )
    notes = [
        f"row {index + 1} is a title: {brief(' '.join(filled(grid[index])))}"
        for index in range(start, top)
        if filled(grid[index])
    ]
    names = [cell.strip() for cell in grid[top]]
    if not names[0] and _counts_rows(grid[top + 1 :]):
        notes.append("the first column only numbers the rows")
        grid = [["", *row[1:]] for row in grid]
    _check_header(f"{source}, row {top + 1}", names)
    records = list(_records(source, grid, top + 1, names, grid[top]))
    return Sheet(source, "row", records, tabular=True, notes=tuple(notes))


def _under_given_names(source: str, grid: Grid, start: int, columns: Sequence[str]) -> Sheet:
    """Read a table that has no header of its own."""
    if isinstance(columns, str) or not all(type(name) is str and name.strip() for name in columns):
        raise InputError("columns= takes a name for each column, such as ['input', 'expected'].")
    names = [name.strip() for name in columns]
    _check_header("columns=", names)
    if is_names(grid[start], {fold(name) for name in names}):
        raise InputError(
            f"{source}, row {start + 1}: this is a header, and columns= is for a file that has "
            "none. Leave columns= out, and give columns other names with rename=."
        )
    return Sheet(source, "row", list(_records(source, grid, start, names, None)), tabular=True)


def _letter(index: int) -> str:
    """What a spreadsheet calls the column at this position: A, B, ... Z, AA."""
    return (_letter(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def _counts_rows(rows: Grid) -> bool:
    """Whether the first column is an index, as pandas and R write one."""
    return all(row[0].isdigit() for row in rows if filled(row))


def _check_header(place: str, names: list[str]) -> None:
    seen: dict[str, int] = {}
    for index, name in enumerate(names):
        if "\0" in name:
            raise InputError(f"{place}: this is not text. Save the file as UTF-8.")
        if name and seen.setdefault(fold(name), index) != index:
            raise InputError(
                f"{place}: columns {_letter(seen[fold(name)])} and {_letter(index)} "
                f"are both headed {brief(name)}. Rename or delete one."
            )


def _records(
    source: str, grid: Grid, first: int, names: list[str], header_row: list[str] | None
) -> Iterator[NumberedRow]:
    """The rows from `first` on, without blank rows and without the columns that have no name."""
    header: Header = tuple(filter(None, names))
    named = [index for index, name in enumerate(names) if name]
    width = len(header)
    gapless = named[-1] + 1 == width
    for number, row in enumerate(islice(grid, first, None), first + 1):
        if not (row and row[0].strip()) and not filled(row):
            continue
        if row == header_row and width > 1:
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
                f"{place}, column {_letter(index)}: {brief(cell)} has no header above it. "
                "Name the column, or put quotes around a cell that holds the separator."
            )
