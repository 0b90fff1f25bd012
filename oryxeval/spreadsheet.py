"""Tables for spreadsheets, in which text stays text."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any

from oryxeval.escape import block

_CELL_LENGTH = 16_000  # Excel holds 32,767 units of UTF-16, and a character may take two
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")


def write_csv(columns: Mapping[str, Iterable[Any]], file: str | os.PathLike[str] | IO[str]) -> None:
    """Write to a path or an open text file. Text that would run as a formula gets a leading `'`."""
    if isinstance(file, str | os.PathLike):
        # Without the byte-order mark, Excel reads UTF-8 as a legacy encoding.
        with Path(file).open("w", encoding="utf-8-sig", newline="") as opened:
            write_csv(columns, opened)
        return
    write_rows(columns, zip(*columns.values(), strict=True), file)


def write_rows(header: Iterable[str], rows: Iterable[Iterable[Any]], file: IO[str]) -> None:
    """As `write_csv`, a row at a time."""
    csv.writer(file).writerows(map(_inert, row) for row in chain([header], rows))


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, dict | list | tuple):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return str(value).encode("utf-8", "backslashreplace").decode()


def _inert(value: Any) -> str:
    text = cell_text(value)
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def write_workbook(
    columns: Mapping[str, Sequence[Any]], path: Path, choices: Mapping[str, Sequence[str]]
) -> None:
    """Write every value as text, laid out for reading. `choices` gives a column a drop-down."""
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    tab = book.worksheets[0]
    tab.freeze_panes = "A2"
    wrapped = Alignment(wrap_text=True, vertical="top")
    for index, (name, texts) in enumerate(_fitted(columns), 1):
        for row, text in enumerate([block(name), *texts], 1):
            cell = tab.cell(row, index, text or None)
            cell.data_type = "s"  # openpyxl takes a leading = for a formula
            cell.quotePrefix = bool(_FORMULA.match(text))
            cell.alignment = wrapped
        tab.cell(1, index).font = Font(bold=True)
        letter = get_column_letter(index)
        tab.column_dimensions[letter].width = min(70, 3 + max(map(len, [name, *texts])))
        if name in choices:
            menu = DataValidation(type="list", formula1=f'"{",".join(choices[name])}"')
            menu.add(f"{letter}2:{letter}{len(texts) + 1}")
            tab.add_data_validation(menu)
    book.save(path)


def _fitted(columns: Mapping[str, Sequence[Any]]) -> Iterator[tuple[str, list[str]]]:
    """Text that is too long for one cell goes on in the next column."""
    for name, values in columns.items():
        texts = [block(cell_text(value)) for value in values]
        for start in range(0, max([1, *map(len, texts)]), _CELL_LENGTH):
            part = f" ({start // _CELL_LENGTH + 1})" if start else ""
            yield name + part, [text[start : start + _CELL_LENGTH] for text in texts]
