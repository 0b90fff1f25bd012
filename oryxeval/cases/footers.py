"""Leave out the totals and footnotes that people type below a table."""

import re
from collections.abc import Sequence

from oryxeval.cases.routing import Route
from oryxeval.cases.sheet import Sheet, brief

_TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|sum|average|mean|count)( \w+)?:?")
_NUMBER = re.compile(r"[-+$€£]?\d[\d., ]*%?")
_NOTE = re.compile(r"(?i)[*†#]+ ?\w|(notes?|sources?):")
_LONGEST = 10
"""A footer has at most this many rows."""

Cells = dict[int, str]
"""The cells of a row that hold anything, by position."""


def without_footer(sheet: Sheet, route: Route) -> Sheet:
    """The sheet without its last rows, where those are no cases, and with a warning for each."""
    records, end = sheet.records, len(sheet.records)
    while end > max(1, len(records) - _LONGEST) and _is_sparse(_cells(records[end - 1][2])):
        end -= 1
    if end == len(records):
        return sheet
    columns = list(zip(*(values for _, _, values in records[:end]), strict=True))
    body = [{cell.strip() for cell in column} for column in columns]
    unbroken = records[end - 1][0] - records[0][0] == end - 1
    kept, warnings = len(records), []
    while kept > end:
        number, _, values = records[kept - 1]
        cells = _cells(values)
        apart = unbroken and number - records[end - 1][0] > kept - end
        if not (_is_total(cells, body, columns) or _is_footnote(cells, body, route, apart)):
            break
        text = brief(" ".join(cells.values()))
        warnings.append(
            f"row {number}, {text}, is left out as a total or a footnote. If it is a case, move "
            "it up."
        )
        kept -= 1
    return sheet._replace(records=records[:kept]).warn(*reversed(warnings))


def _cells(values: Sequence[str]) -> Cells:
    return {index: cell.strip() for index, cell in enumerate(values) if cell.strip()}


def _is_sparse(cells: Cells) -> bool:
    """Whether a row could be part of a footer: one cell, or only figures."""
    return len(cells) == 1 or _reads_as_total(cells)


def _reads_as_total(cells: Cells) -> bool:
    first, *rest = cells.values()
    figures = all(map(_NUMBER.fullmatch, rest)) if rest else first.lower().rstrip(":") == "total"
    return figures and bool(_TOTAL.fullmatch(first))


def _gaps(cells: Cells, body: list[set[str]]) -> set[int]:
    """The columns that every case fills and this row does not."""
    return {index for index, seen in enumerate(body) if "" not in seen and index not in cells}


def _is_total(cells: Cells, body: list[set[str]], columns: list[tuple[str, ...]]) -> bool:
    """A case may be the word "Total" too, so the row must also have a gap or a true sum."""

    def adds_up(index: int) -> bool:
        figures = [cell.strip() or "0" for cell in columns[index]]
        whole = len(figures) > 1 and all(re.fullmatch("[0-9]{1,18}", each) for each in figures)
        return whole and str(sum(map(int, figures))) == cells[index]

    return _reads_as_total(cells) and bool(_gaps(cells, body) or any(map(adds_up, cells)))


def _is_footnote(cells: Cells, body: list[set[str]], route: Route, apart: bool) -> bool:
    """Whether a lone cell is a remark, and not a case that lacks its answer or its input.

    `apart` says that the table's only blank row is above it.
    """
    if len(cells) > 1 or not (gaps := _gaps(cells, body)):
        return False
    ((index, cell),) = cells.items()
    if _NOTE.match(cell) or (apart and not cell.endswith("?")):
        return True
    if route.name in gaps:
        return index not in route.input_columns or index != route.input_columns[0]
    # Words under a column of single words, such as flags, labels or names, are not one of them.
    if " " in cell and not any(" " in seen for seen in body[index]):
        return index != route.input_columns[0] or index == route.name
    if index in route.input_columns:
        return cell not in body[index] and route.input_columns[0] in gaps
    return index not in (route.name, route.targets.get("expected")) and cell not in body[index]
