"""A table with one row for each call: CSV, JSON Lines, Parquet, or a workbook."""

import json
import math
import re
from datetime import datetime, time
from typing import Any

from oryxeval.cases.case import PlainCase
from oryxeval.cases.footers import total_rows
from oryxeval.cases.sheet import CellError, Sheet, brief
from oryxeval.cases.words import TRUE_OR_FALSE
from oryxeval.importing.columns import USAGE, Cells, Layout, cells_of, score_value
from oryxeval.importing.options import ImportOptions
from oryxeval.importing.runs import ImportedRow, ImportedRun, moment, total_usage
from oryxeval.verdict.metric import SOLE_ARM
from oryxstore.errors import InputError

Numbered = list[tuple[int, Cells]]


def read_table(sheet: Sheet, options: ImportOptions) -> list[ImportedRun]:
    """The runs in a table. Rows are one run if they share their eval, run and commit."""
    rows = [(n, cells_of(header, values, options.rename)) for n, header, values in sheet.records]
    if not rows:
        raise InputError(f"There are no results in {sheet.source}. It needs one row for each call.")
    columns = list(dict.fromkeys(column for _, cells in rows for column in cells))
    _check_renames(sheet, columns, options)
    layout = Layout(sheet.source, columns, options)
    _check_no_totals(sheet, dict(rows), layout)
    reader = _TableReader(sheet, layout, options.repeats)
    by_day = reader.has_only_days(rows)
    runs: dict[tuple[object, ...], Numbered] = {}
    for number, cells in rows:
        with sheet.blaming(number):
            runs.setdefault(reader.run_of(cells, by_day), []).append((number, cells))
    return list(map(reader.run, runs.values()))


def _check_renames(sheet: Sheet, columns: list[str], options: ImportOptions) -> None:
    written = {str(column) for header in {h for _, h, _ in sheet.records} for column in header}
    for old, new in options.rename.items():
        if new not in columns or (old not in written and new in written):
            raise InputError(f"--rename: {sheet.source} has no column {old!r}.")
        if new in written - options.rename.keys():
            raise InputError(f"--rename: {sheet.source} already has a column {new!r}. Rename both.")


def _check_no_totals(sheet: Sheet, rows: dict[int, Cells], layout: Layout) -> None:
    for number, _, _ in total_rows(sheet) if sheet.tabular else ():
        if layout.cell(rows[number], "output") is None:
            raise InputError(f"{sheet.place(number)} is a total, not a call. Delete it.")


class _TableReader:
    def __init__(self, sheet: Sheet, layout: Layout, repeats: bool) -> None:
        self._sheet, self._layout, self._repeats = sheet, layout, repeats

    def has_only_days(self, rows: Numbered) -> bool:
        """Whether every date is a midnight, which is how workbooks and Parquet give a bare day."""
        dates = (moment(self._layout.text(cells, "date")) for _, cells in rows)
        return all(when.time() == time() for when in dates if when)

    def run_of(self, cells: Cells, by_day: bool) -> tuple[object, ...]:
        """What tells a row's run from others: its eval, commit and run, or else its bare date."""
        eval, run, commit = (self._layout.text(cells, role) for role in ("eval", "run", "commit"))
        when = self._date(cells)
        is_day = by_day or len(self._layout.text(cells, "date")) <= len("2026-03-14")
        return eval, commit, run or (when if is_day else None)

    def run(self, rows: Numbered) -> ImportedRun:
        layout = self._layout
        by_case: dict[str, Numbered] = {}
        for number, cells in rows:
            identity = layout.text(cells, "case") or _as_text(layout.inputs_of(cells))
            by_case.setdefault(identity, []).append((number, cells))
        # A column that varies within a case tells of the call, and any other of the case.
        varying = [
            column
            for column in layout.rest
            if any(len({_as_text(c.get(column)) for _, c in own}) > 1 for own in by_case.values())
        ]
        described = [column for column in layout.rest if column not in varying]
        made = []
        for own in by_case.values():
            case = self._case(own, described)
            for number, cells in self._in_order(own, varying):
                with self._sheet.blaming(number):
                    made.append(self._row(cells, case, varying))
        return ImportedRun(
            tool="a table",
            eval=layout.text(rows[0][1], "eval"),
            rows=made,
            created=min(filter(None, (self._date(cells) for _, cells in rows)), default=None),
            commit=layout.text(rows[0][1], "commit") or None,
            remarks=list(self._sheet.warnings),
        )

    def _date(self, cells: Cells) -> datetime | None:
        if not (text := self._layout.text(cells, "date")):
            return None
        if (found := moment(text)) is None:
            raise CellError(
                self._layout.roles["date"],
                f"{brief(text)} is not a date that can be read in only one way. Write it as "
                "2026-03-14 or 2026-03-14T09:30:00Z.",
            )
        return found

    def _case(self, rows: Numbered, described: list[str]) -> PlainCase:
        layout, (first, cells) = self._layout, rows[0]
        inputs, expected = layout.inputs_of(cells), layout.cell(cells, "expected")
        if inputs in (None, "") or (
            isinstance(inputs, dict) and set(map(str, inputs.values())) <= {""}
        ):
            raise InputError(
                f"{self._sheet.place(first)} has no inputs. If it is a total or a note, delete it."
            )
        for number, other in rows[1:]:
            if (layout.inputs_of(other), layout.cell(other, "expected")) != (inputs, expected):
                raise InputError(
                    f"{self._sheet.place(number)} is the same case as {self._sheet.unit} {first}, "
                    "with other inputs or another expected value. Give each case its own name, in "
                    "a case_name column."
                )
        metadata = {c.removeprefix("metadata."): self._value(cells.get(c)) for c in described}
        return PlainCase(layout.text(cells, "case"), inputs, expected, metadata or None)

    def _in_order(self, rows: Numbered, varying: list[str]) -> Numbered:
        """One case's rows, sorted by repeat. Two with the same arm and repeat are refused."""
        places: dict[tuple[str, float], tuple[int, Cells]] = {}
        for number, cells in rows:
            with self._sheet.blaming(number):
                rep = self._layout.amount(cells, "rep")
            if rep is None:
                rep = number if self._repeats else 0
            first, earlier = places.setdefault(
                (self._layout.text(cells, "arm"), rep), (number, cells)
            )
            if first != number:
                column = next((c for c in varying if cells.get(c) != earlier.get(c)), "COLUMN")
                raise InputError(
                    f"{self._sheet.place(number)} has the same case, arm and repeat as "
                    f"{self._sheet.unit} {first}. Say what tells them apart, as in --rename "
                    f"{column}=arm (or =rep, or =run), or pass --repeats if they are repeats."
                )
        return [places[place] for place in sorted(places, key=lambda place: place[1])]

    def _row(self, cells: Cells, case: PlainCase, varying: list[str]) -> ImportedRow:
        layout = self._layout
        scores = {name: score_value(cells.get(column)) for name, column in layout.scores.items()}
        seconds, milliseconds = (layout.amount(cells, r) for r in ("duration", "duration_ms"))
        if seconds is None:
            seconds = math.nan if milliseconds is None else milliseconds / 1000
        error = layout.cell(cells, "error")
        return ImportedRow(
            layout.text(cells, "arm") or SOLE_ARM,
            case,
            output=cells.get(layout.roles.get("output", "")),
            error=str(error) if error and _is_error(error) else None,
            scores={name: value for name, value in scores.items() if value is not None},
            reasons={n: str(cells[c]) for n, c in layout.reasons.items() if cells.get(c)},
            usage=total_usage([{name: layout.amount(cells, name) for name in USAGE}]),
            attributes={column: self._value(cells.get(column)) for column in varying},
            duration=seconds,
        )

    def _value(self, cell: Any) -> Any:
        """A text cell's true, false or blank as such. As text, "false" would count as true."""
        if not self._sheet.tabular:
            return cell
        return TRUE_OR_FALSE.get(cell.strip().lower(), cell) if cell.strip() else None


def _is_error(cell: Any) -> bool:
    """Whether an error cell holds an error, and not a word for none, such as "false" or "0"."""
    return not re.fullmatch(r"false|no|0(\.0*)?|none|null|nan|n/a", str(cell).strip().lower())


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)
