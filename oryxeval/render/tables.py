"""Rows of cells as aligned text or as Markdown. Cells are escaped here."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from oryxeval import escape

_FIGURE = re.compile(r"[-+−$]?\d[\d,]*(\.\d+)?(e[-+]?\d+)?(%|pp)?|n/a")


def text_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """Columns two spaces apart, those of figures flush right. An empty header prints no line."""
    body = [[escape.terminal(_shown(cell)) for cell in row] for row in rows]
    lines = [list(map(escape.terminal, header)), *body] if header else body
    widths = [max(map(width, column)) for column in zip(*lines, strict=True)]
    right = _figure_columns(body, len(widths))
    return "\n".join("  ".join(map(_pad, line, widths, right)).rstrip() for line in lines)


def markdown_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(markdown_lines(header, list(rows)))


def markdown_lines(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """A table's lines, one row at a time. It goes through `rows` twice."""

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    yield line(map(_markdown_cell, header))
    yield line("--:" if right else "---" for right in _figure_columns(rows, len(header)))
    yield from (line(map(_markdown_cell, row)) for row in rows)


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


def _markdown_cell(cell: object) -> str:
    text = _shown(cell)
    return text if _FIGURE.fullmatch(text) else escape.markdown(text)


def _figure_columns(rows: Iterable[Sequence[object]], columns: int) -> list[bool]:
    """Whether each column holds figures, and nothing else."""
    kinds: list[set[bool]] = [set() for _ in range(columns)]
    for row in rows:
        for seen, text in zip(kinds, map(_shown, row), strict=True):
            if text:
                seen.add(bool(_FIGURE.fullmatch(text)))
    return [seen == {True} for seen in kinds]


def _pad(text: str, size: int, right: bool) -> str:
    space = " " * (size - width(text))
    return space + text if right else text + space
