"""Tell a table's header from a title above it, and from a first case where there is no header."""

import re
from collections.abc import Collection

from oryxeval.cases.sheet import fold

Grid = list[list[str]]

HEADER_SEARCH = 30
"""The header is looked for in this many rows."""

ANSWER_NAMES = {
    *("answer", "answers", "label", "labels", "target", "targets", "solution"),
    *("output", "response", "completion", "reference", "references", "ideal", "gold", "truth"),
    *("ground_truth", "groundtruth", "answerkey", "answer_key", "correct"),
    *(
        f"{which}_{what}"
        for which in ("expected", "correct", "gold", "golden", "ideal", "reference", "true", "best")
        for what in ("answer", "answers", "label", "response", "result", "option")
    ),
}
"""What people call the column of right answers."""
_ANSWER_FORMS = re.compile(
    r"(expected|gold|golden|ground_?truths?|gt)(_.+)?"
    r"|(canonical|correct|final|ideal|reference|target|true)_(answer|output|solution)s?"
    r"|solutions"
)
_USUAL_NAMES = ANSWER_NAMES | {
    *("name", "id", "input", "expected", "question", "text", "prompt", "query", "message"),
    *("sentence", "context", "category", "topic", "notes", "description", "_expected"),
}


def is_answer_name(column: object) -> bool:
    """Whether a column is named like the right answer, as `expectedSql` or `answer_text` is."""
    name = fold(re.sub("(?<=[a-z])(?=[A-Z])", "_", str(column)))
    return name.removesuffix("_text") in ANSWER_NAMES or bool(_ANSWER_FORMS.fullmatch(name))


def filled(row: list[str]) -> list[str]:
    """The cells that hold anything, without the spaces around them."""
    return [cell.strip() for cell in row if cell.strip()]


def has_known_name(row: list[str], known: Collection[str]) -> bool:
    return any(len(cell) < 200 and fold(cell) in known for cell in row)


def is_names(row: list[str], known: set[str]) -> bool:
    """Whether most cells are names that a header would have."""
    cells = filled(row)
    return 2 * sum(fold(cell) in known | _USUAL_NAMES for cell in cells) > len(cells)


def header_index(rows: Grid, known: Collection[str]) -> int:
    """Which row names the columns: the first, unless it reads as a title above a better one."""
    cells = [filled(row) for row in rows]
    widest_above = 0
    for index, row in enumerate(cells):
        # A row one cell narrower, straight above, may be a header with no name for its index.
        apart = index > 0 and not cells[index - 1]
        needed = widest_above + 2 - apart - (widest_above <= 1)
        if len(row) >= needed and has_known_name(row, known) and not _is_labelled(row):
            return index
        widest_above = max(widest_above, 1 if _is_labelled(row) else len(row))
    index = next((index for index, row in enumerate(cells) if len(row) > 1), 0)
    if _is_labelled(cells[index]):
        wide = (at for at, row in enumerate(cells) if len(row) > 1 and not _is_labelled(row))
        below = next(wide, index)
        wider = len(cells[below]) > len(cells[index])
        if wider or not cells[below - 1] or has_known_name(cells[below], _USUAL_NAMES):
            return below
    if not index or len(rows[index - 1]) > 1 or not cells[index - 1]:
        return index
    # Nothing sets these lines apart, so they may be one column of text with a stray separator.
    return index if index <= 2 and all(map(_is_short_name, rows[index])) else 0


def is_header(row: list[str], below: Grid, known: Collection[str]) -> bool:
    """Whether a row names the columns below it, and is not just like the rows there."""
    if has_known_name(row, known) or row == [str(number) for number in range(len(row))]:
        return True
    sample = [other for other in below[:1000] if len(other) == len(row) and other != row]
    cells = [cell.strip() for cell in row]
    like_data = [
        _is_like(cell, filled([other[index] for other in sample]))
        for index, cell in enumerate(cells)
    ]
    names = [cell for cell, like in zip(cells, like_data, strict=True) if not like]
    return not any(like_data) or has_known_name(names, _USUAL_NAMES)


def _is_like(cell: str, column: list[str]) -> bool:
    """Whether a cell could be one more value of the column below it."""
    if not cell:
        return False
    if cell in column or cell.startswith("@"):
        return True
    if _is_sentence(cell):
        return 2 * sum(len(other.split()) > 2 or _is_sentence(other) for other in column) >= len(
            column
        )
    # Numbers, dates and ids such as q17, and the letters of multiple-choice answers.
    pattern = _pattern(cell)
    return pattern != cell and bool(column) and all(_pattern(c) == pattern for c in column)


def _is_sentence(cell: str) -> bool:
    words = re.findall(r"\w+", cell.lower())
    if cell.endswith(tuple("。？！")) or (len(words) > 1 and cell.endswith(tuple(".?!"))):
        return True
    return len(cell.split()) > 4 and _USUAL_NAMES.isdisjoint(words)


def _pattern(cell: str) -> str:
    return re.sub(r"^[A-J]$", "<letter>", re.sub(r"-?\d+([.,]\d+)*", "<number>", cell))


def _is_labelled(cells: list[str]) -> bool:
    """Whether a row reads like `Owner:`, `Support`: labels with colons, each before its value."""
    labels = [cell.endswith(":") for cell in cells]
    return len(cells) > 1 and all(labels[::2]) and not any(labels[1::2])


def _is_short_name(cell: str) -> bool:
    return bool(re.fullmatch(r"(\w+([ .-]\w+){0,2})?", cell))
