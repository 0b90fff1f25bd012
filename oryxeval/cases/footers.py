"""Leave out the totals, footnotes and spare numbered rows that people type below a table."""

import re
from collections.abc import Sequence

from oryxeval.cases.routing import Route
from oryxeval.cases.sheet import NumberedRow, Sheet, brief

_TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|sum|average|mean|count)( \w+)?:?")
_NUMBER = re.compile(r"[-+$€£]?\d[\d., ]*%?")
_NOTE = re.compile(r"(?i)[*†#]+ ?\w|(notes?|sources?):")
_ROW_NUMBER = re.compile(r"#?\d+\.?")
_LONGEST = 10
"""A footer has at most this many rows."""

Cells = dict[int, str]
"""The cells of a row that hold anything, by position."""


def without_footer(sheet: Sheet, route: Route) -> Sheet:
    """The sheet without its last rows, where those are no cases, and with a warning for each."""
    sheet = _without_spare_rows(sheet, route)
    records, end = sheet.records, len(sheet.records)
    while end > max(1, len(records) - _LONGEST) and _is_sparse(_cells(records[end - 1][2])):
        end -= 1
    if end == len(records):
        return sheet
    body, columns = _by_column(records[:end])
    totals = (
        at for at in range(end, len(records)) if _is_total(_cells(records[at][2]), body, columns)
    )
    total = next(totals, len(records))
    unbroken = records[end - 1][0] - records[0][0] == end - 1
    kept, warnings = len(records), []
    while kept > end:
        number, _, values = records[kept - 1]
        cells = _cells(values)
        apart = unbroken and number - records[end - 1][0] > kept - end
        apart = apart or kept - 1 > total
        if not (_is_total(cells, body, columns) or _is_footnote(cells, body, route, apart)):
            break
        text = brief(" ".join(cells.values()))
        warnings.append(
            f"row {number}, {text}, is left out as a total or a footnote. If it is a case, move "
            "it up."
        )
        kept -= 1
    return sheet._replace(records=records[:kept]).warn(*reversed(warnings))


def total_rows(sheet: Sheet) -> list[NumberedRow]:
    """The rows, anywhere in a table, that add up others."""
    likely = {row[0]: row for row in sheet.records if _reads_as_total(_cells(row[2]))}
    others = [row for row in sheet.records if row[0] not in likely]
    if not (likely and others):
        return []
    body, columns = _by_column(others)
    return [row for row in likely.values() if _is_total(_cells(row[2]), body, columns)]


def _without_spare_rows(sheet: Sheet, route: Route) -> Sheet:
    """Without the rows that were numbered in advance, such as `3,,`, and never filled in."""

    def is_spare(values: Sequence[str]) -> bool:
        return not "".join(values[1:]).strip() and bool(_ROW_NUMBER.fullmatch(values[0].strip()))

    if 0 in route.input_columns or route.targets.get("expected") == 0:
        return sheet
    kept = [row for row in sheet.records if not is_spare(row[2])]
    if not kept or len(kept) == len(sheet.records):
        return sheet
    # With no expected value to leave blank, one among the cases may be a test of an empty input.
    last = 0 if route.has_expected else kept[-1][0]
    spare = [number for number, _, values in sheet.records if number > last and is_spare(values)]
    if not spare:
        return sheet
    left_out = set(spare)
    return sheet._replace(records=[row for row in sheet.records if row[0] not in left_out]).warn(
        f"{len(spare):,} row(s) with a number and nothing else, from row {spare[0]}, are left out."
    )


def _by_column(rows: Sequence[NumberedRow]) -> tuple[list[set[str]], list[tuple[str, ...]]]:
    """Each column's distinct values, and all its cells."""
    columns = list(zip(*(values for _, _, values in rows), strict=True))
    return [{cell.strip() for cell in column} for column in columns], columns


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
    """Whether a row is a total. A case may read "Total" too, so it needs a gap or a true sum."""

    def adds_up(index: int) -> bool:
        figures = [cell.strip() or "0" for cell in columns[index]]
        whole = len(figures) > 1 and all(re.fullmatch("[0-9]{1,18}", each) for each in figures)
        return whole and str(sum(map(int, figures))) == cells[index]

    return _reads_as_total(cells) and bool(_gaps(cells, body) or any(map(adds_up, cells)))


def _is_footnote(cells: Cells, body: list[set[str]], route: Route, apart: bool) -> bool:
    """Whether a lone cell is a remark, and not a case that lacks its answer or its input.

    `apart` says that the table's only blank row, or its total, is above it.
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
