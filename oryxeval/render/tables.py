"""Rows of cells as aligned text or as Markdown. Cells are escaped here."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from oryxeval import escape

_FIGURE = re.compile(r"[-+−$]?\d[\d,]*(\.\d+)?(e[-+]?\d+)?(%|pp)?|n/a|")


def text_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """Columns two spaces apart, those of figures flush right. An empty header prints no line."""
    body = [[escape.terminal(_shown(cell)) for cell in row] for row in rows]
    lines = [list(map(escape.terminal, header)), *body] if header else body
    widths = [max(map(width, column)) for column in zip(*lines, strict=True)]
    right = _figure_columns(body, len(widths))
    return "\n".join("  ".join(map(_pad, line, widths, right)).rstrip() for line in lines)


def markdown_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    body = [list(map(_shown, row)) for row in rows]
    rule = ["--:" if right else "---" for right in _figure_columns(body, len(header))]
    titles, *cells = ([_markdown_cell(str(cell)) for cell in row] for row in (header, *body))
    return "\n".join(f"| {' | '.join(line)} |" for line in (titles, rule, *cells))


def width(text: str) -> int:
    """How many cells of a terminal the text fills."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else not unicodedata.combining(char)
        for char in text
    )


def _shown(cell: object) -> str:
    return "" if cell is None else str(cell)


def _markdown_cell(text: str) -> str:
    return text if _FIGURE.fullmatch(text) else escape.markdown(text)


def _figure_columns(body: list[list[str]], columns: int) -> list[bool]:
    return [
        any(row[index] for row in body) and all(_FIGURE.fullmatch(row[index]) for row in body)
        for index in range(columns)
    ]


def _pad(text: str, size: int, right: bool) -> str:
    space = " " * (size - width(text))
    return space + text if right else text + space
