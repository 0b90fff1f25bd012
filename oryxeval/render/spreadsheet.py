"""Tables for spreadsheets, in which text stays text."""

import csv
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")


def write_csv(columns: Mapping[str, Sequence[Any]], file: str | os.PathLike[str] | IO[str]) -> None:
    """Write to a path or an open text file. Text that would run as a formula gets a leading `'`."""
    if isinstance(file, str | os.PathLike):
        # Without the byte-order mark, Excel reads UTF-8 as a legacy encoding.
        with Path(file).open("w", encoding="utf-8-sig", newline="") as opened:
            write_csv(columns, opened)
        return
    writer = csv.writer(file)
    writer.writerow(map(_inert, columns))
    writer.writerows(zip(*(map(_inert, column) for column in columns.values()), strict=True))


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, dict | list | tuple):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return str(value).encode("utf-8", "backslashreplace").decode()


def _inert(value: Any) -> str:
    text = cell_text(value)
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
