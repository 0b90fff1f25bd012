"""Excel workbooks, read as the text that their cells show, so that they route as CSV does."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.worksheet.cell_range import CellRange

from oryxeval.cases.files import FileContent
from oryxeval.cases.headers import HEADER_SEARCH, Grid, has_known_name
from oryxeval.cases.sheet import MAX_VALUES, ReadOptions, Sheet, check_size, fold
from oryxeval.cases.tables import sheet_of_grid
from oryxstore.errors import InputError

Cells = list[tuple[Any, ...]]


def read_workbook(file: FileContent, options: ReadOptions) -> Sheet:
    path, content = file
    tabs = _tabs(path, content, computed=False, named=options.sheet)
    title = (
        _named(path, tabs, options.sheet) if options.sheet else _choose(path, tabs, options.known)
    )
    cells = written = tabs[title]
    if any(cell.data_type == "f" for row in written for cell in row):
        cells = _tabs(path, content, computed=True, named=title)[title]
    width = max(map(len, cells))
    _check_count(path, width * len(cells))
    grid: Grid = [
        [_shown(path, *pair) for pair in zip(row, formulas, strict=True)]
        + [""] * (width - len(row))
        for row, formulas in zip(cells, written, strict=True)
    ]
    for column, top, bottom in _merged_down(path, content, title):
        for cells_below in grid[top:bottom] if column <= width else ():
            cells_below[column - 1] = grid[top - 1][column - 1]
    sheet = sheet_of_grid(str(path), grid, options)
    others = tuple(f"sheet {other!r} is not read" for other in tabs if other != title)
    return sheet._replace(notes=sheet.notes + others)


def _tabs(path: Path, content: bytes, computed: bool, named: str | None) -> dict[str, Cells]:
    """The sheets that hold anything, with formulas as written or as last computed.

    A hidden sheet is read only if it is the one `named`.
    """
    tabs: dict[str, Cells] = {}
    count = 0
    try:
        parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
        check_size(f"{path}, unpacked,", sum(part.file_size for part in parts))
        # openpyxl warns of styles and extensions that it would lose on saving.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=computed)
            for tab in book.worksheets:
                if tab.sheet_state != "visible" and fold(tab.title) != fold(named or ""):
                    continue
                tab.reset_dimensions()  # a wrongly recorded size would cut rows off
                rows = tabs[tab.title] = []
                for row in tab.iter_rows():
                    count += len(row) + 1
                    _check_count(path, count)
                    rows.append(tuple(row))
    except InputError:
        raise
    except Exception as error:  # a damaged workbook fails in zip, XML or openpyxl, in many ways
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it again as .xlsx, without a "
            "password."
        ) from None
    return {title: rows for title, rows in tabs.items() if computed or _has_values(rows)}


def _merged_down(path: Path, content: bytes, title: str) -> list[tuple[int, int, int]]:
    """The column, first row and last row of each cell that stands for the rows below it too.

    openpyxl tells these only from a full load, which makes an object for every merged cell. So the
    XML says first whether there are any, and how many.
    """
    archive = zipfile.ZipFile(io.BytesIO(content))
    sizes = [
        CellRange(span.decode()).size
        for name in archive.namelist()
        if "worksheets/" in name
        for span in re.findall(rb"mergeCell\s+ref=.([A-Z0-9:]+)", archive.read(name))
    ]
    if all(size["rows"] == 1 for size in sizes):
        return []
    _check_count(path, sum(size["rows"] * size["columns"] for size in sizes))
    with warnings.catch_warnings(action="ignore"):
        spans = openpyxl.load_workbook(io.BytesIO(content))[title].merged_cells.ranges
    return [(span.min_col, span.min_row, span.max_row) for span in spans]


def _has_values(rows: Cells) -> bool:
    return any(cell.value is not None for row in rows for cell in row)


def _check_count(path: Path, count: int) -> None:
    if count > MAX_VALUES:
        raise InputError(f"{path} spans over {MAX_VALUES:,} cells. Save the cases as CSV.")


def _named(path: Path, tabs: dict[str, Cells], name: str) -> str:
    alike = [title for title in tabs if fold(title) == fold(name)]
    if not alike:
        found = ", ".join(map(repr, tabs))
        raise InputError(f"{path} has no sheet {name!r} with anything in it, only {found}.")
    return name if name in alike else alike[0]


def _choose(path: Path, tabs: dict[str, Cells], known: Collection[str]) -> str:
    """The sheet named `cases`, or else the only one that could be meant."""

    def has_header(rows: Cells) -> bool:
        return any(
            has_known_name([str(cell.value) for cell in row], known) for row in rows[:HEADER_SEARCH]
        )

    if not tabs:
        raise InputError(f"{path} is empty. It needs a header row, then one row for each case.")
    titles = (
        [title for title in tabs if fold(title) == "cases"]
        or [title for title, rows in tabs.items() if has_header(rows)]
        or list(tabs)
    )
    if len(titles) > 1:
        raise InputError(
            f"{path} has several sheets that could be meant: {', '.join(map(repr, titles))}. "
            f"Choose one, as in sheet={titles[0]!r}."
        )
    return titles[0]


def _shown(path: Path, cell: Any, written: Any) -> str:
    """The cell as text. `written` is the same cell with its formula, if it has one."""
    value = cell.value
    uncomputed = written.data_type == "f" and value is None and cell.data_type == "n"
    if uncomputed or cell.data_type == "e":
        problem = f"the error {value}" if value else "a formula that was never computed"
        raise InputError(
            f"{path}, row {written.row}, column {written.column_letter}: the cell holds {problem}. "
            "Open the workbook, give the cell a value (type ' before text that starts with =) "
            "and save it."
        )
    match value:
        case None:
            return ""
        case str():
            # The file format spells control characters, such as a carriage return, as _x000D_.
            return re.sub("_x(00[01][0-9A-F])_", lambda code: chr(int(code[1], 16)), value)
        case bool():
            return str(value).lower()
        case int() | float():
            return _number(value, cell.number_format)
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
    return str(value)


def _number(value: float, layout: str) -> str:
    if padded := re.fullmatch(r"(0+)(?:\.(0+))?", layout):
        decimals = len(padded[2] or "")
        if round(value, decimals) == value:
            return f"{value:0{len(layout)}.{decimals}f}"
    return str(value) if isinstance(value, int) else f"{value:.15g}"
