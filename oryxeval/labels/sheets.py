"""People's labels on outputs: out as a spreadsheet, and back into the store.

Correcting a judge needs labels on a random sample of cases, one output for each arm, given without
knowing the arm or the judge's answer. Cases are drawn in an order fixed by their keys, so a larger
sample extends a smaller one and a later run draws the same cases. Each row's id names a run, a case
and the output's content, which is all that import trusts.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from oryxeval.cases.load import read_sheet
from oryxeval.cases.routing import truth
from oryxeval.cases.sheet import CellError, File, Sheet, brief, fold
from oryxeval.engine.stored import StoredRun, find_run
from oryxeval.render.spreadsheet import cell_text, write_csv, write_workbook
from oryxstore.errors import InputError
from oryxstore.keys import Key, digest
from oryxstore.records import Label, Row, now
from oryxstore.store import Store

DEFAULT_NAME = "human"
_ID = re.compile(r"r([0-9a-f]{8})-[0-9a-f]{12}")
_LABEL_HEADER = re.compile(r"label\.(.+)", re.IGNORECASE)
_VERDICTS = {"pass": True, "fail": False, "x": None}  # a cross means yes to some and no to others


class Exported(NamedTuple):
    cases: int
    outputs: int
    already_labelled: int
    columns: list[str]


class Imported(NamedTuple):
    new: int
    changed: int
    unchanged: int
    blank: int


def export_labels(
    stored: StoredRun, path: Path, cases: int, names: Sequence[str] = (), seed: int = 0
) -> Exported:
    """Write the outputs of `cases` random cases that still lack a label."""
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise InputError(f"Labels are written as .xlsx or .csv, not as {path.name}.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold someone's labels. Choose another name.")
    names = _label_names(stored, names)
    sample = _sample(stored, cases, seed)
    known = _stored_labels(stored.store)
    rows = [row for row in sample if any((*_target(row), name) not in known for name in names)]
    blanks = {f"label.{name}": [None] * len(rows) for name in names}
    if rows:
        shown = [_shown(stored, row) for row in rows]
        headers = sorted({header for cells in shown for header in cells}, key=_reading_order)
        columns: dict[str, Sequence[Any]] = {
            "id": [_row_id(stored, row) for row in rows],
            **{header: [cells.get(header) for cells in shown] for header in headers},
            **blanks,
        }
        menus = {f"label.{name}": ["yes", "no"] for name in [*_asked_for(stored), DEFAULT_NAME]}
        try:
            if path.suffix.lower() == ".csv":
                write_csv(columns, path)
            else:
                write_workbook(columns, path, menus)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    drawn = len({row.case.key for row in sample})
    return Exported(drawn, len(rows), len(sample) - len(rows), list(blanks))


def import_labels(store: Store, path: Path) -> Imported:
    """Store the labels in a filled-in sheet: all of them, or none if one cannot be read."""
    sheet = read_sheet(File.read(path), {"id"})
    header = sheet.records[0][1] if sheet.tabular and sheet.records else ()
    columns = {found[0]: found[1] for found in map(_LABEL_HEADER.fullmatch, header) if found}
    if not columns or "id" not in map(fold, header):
        raise InputError(f"{path} needs the `id` and `label.…` columns of `oryx label export`.")
    filled = list(_filled_rows(store, sheet, list(columns)))
    if not filled:
        raise InputError(f"{path} holds no label yet. Fill in {', '.join(columns)} and save it.")
    given: dict[tuple[Key, Key, str], tuple[str, int]] = {}
    for column, written in columns.items():
        answered = [entry for entry in filled if entry.cells[column].strip()]
        name = _spelling(filled[0].stored, written)
        answers = [entry.cells[column] for entry in answered]
        kind = bool if name in _asked_for(filled[0].stored) else _guess(answers)
        for entry in answered:
            try:
                value = json.dumps(_value(entry.cells[column], kind, column))
                first, number = given.setdefault((*_target(entry.row), name), (value, entry.number))
                if first != value:
                    raise CellError(column, f"row {number} gives this output another label.")
            except CellError as error:
                raise error.at(sheet.place(entry.number)) from None
    known = _stored_labels(store)
    fresh = {key: value for key, (value, _) in given.items() if not _same(known.get(key), value)}
    # Labels are ordered by time, so a correction must come after what it corrects on any clock.
    created = max([now(), *(known[key].created + 1 for key in fresh if key in known)])
    if fresh:
        with store.journal() as journal:
            for key, value in fresh.items():
                journal.append(Label(*key, value, created))
    changed = len(fresh.keys() & known.keys())
    blank = len(sheet.records) - len(filled)
    return Imported(len(fresh) - changed, changed, len(given) - len(fresh), blank)


def _target(row: Row) -> tuple[Key, Key]:
    return row.case.key, digest(row.output.value)


def _row_id(stored: StoredRun, row: Row) -> str:
    """It starts with a letter, so that no spreadsheet takes it for a number."""
    return f"r{stored.run.id[:8]}-{digest(*_target(row))[:6].hex()}"


def _stored_labels(store: Store) -> dict[tuple[Key, Key, str], Label]:
    return {(label.case, label.output, label.name): label for label in store.labels()}


def _same(label: Label | None, value: str) -> bool:
    return label is not None and label.value == value


def _label_names(stored: StoredRun, asked: Sequence[str]) -> list[str]:
    names = list(
        dict.fromkeys(name.strip() for name in asked or _asked_for(stored) or [DEFAULT_NAME])
    )
    for name in names:
        if not name or (name in stored.table and name not in stored.table.labelled):
            raise InputError(
                f"The labels cannot be called {name!r}: the run has another column of that name. "
                "Choose one with --name, and give the same to Metric(human=...)."
            )
    return names


def _sample(stored: StoredRun, cases: int, seed: int) -> list[Row]:
    """Whole cases in random order, so a sheet that is filled in part is still a random sample."""
    outputs: dict[Key, dict[Key, Row]] = {}
    for rows in stored.rows.values():
        answered = sorted((row for row in rows if row.output.error is None), key=lambda r: -r.rep)
        for key, row in {row.case.key: row for row in answered}.items():
            outputs.setdefault(key, {})[digest(seed, *_target(row))] = row
    real = [key for key, rows in outputs.items() if not _is_synthetic(next(iter(rows.values())))]
    if not outputs:
        raise InputError("Every call of this run failed, so there is no output to label.")
    drawn = sorted(real or outputs, key=lambda key: digest(seed, key))[:cases]
    return [outputs[key][lot] for key in drawn for lot in sorted(outputs[key])]


def _is_synthetic(row: Row) -> bool:
    metadata = json.loads(row.case.metadata or "{}")
    return isinstance(metadata, dict) and metadata.get("synthetic") is True


def _shown(stored: StoredRun, row: Row) -> dict[str, str]:
    """What the labeller sees: not the fields of an output that tell its arm or its score."""
    scored = [metric.column for metric in stored.spec.metrics() if isinstance(metric.column, str)]
    telling = {"arm", *stored.run.axes, *scored}
    parts = {"input": row.case.inputs, "expected": row.case.expected, "output": row.output.value}
    cells: dict[str, str] = {}
    for part, text in parts.items():
        value = json.loads(text or "null")
        if isinstance(value, dict):
            fields = [field for field in value if part != "output" or field not in telling]
            cells |= {f"{part}.{field}": cell_text(value[field]) for field in fields or value}
        elif value is not None:
            cells[part] = cell_text(value)
    return cells


def _reading_order(header: str) -> tuple[int, str]:
    return ["input", "expected", "output"].index(header.partition(".")[0]), header


class _Filled(NamedTuple):
    number: int
    cells: dict[str, str]
    stored: StoredRun
    row: Row


def _filled_rows(store: Store, sheet: Sheet, columns: list[str]) -> Iterator[_Filled]:
    runs: dict[str, tuple[StoredRun, dict[str, Row]]] = {}
    texts: dict[str, set[str]] = {}
    for number, header, values in sheet.records:
        cells = dict(zip(header, values, strict=True))
        if not any(cells[column].strip() for column in columns):
            continue
        row_id = next(cells[name] for name in header if fold(name) == "id").strip().lower()
        prefix = found[1] if (found := _ID.fullmatch(row_id)) else ""
        if prefix and prefix not in runs:
            stored = find_run(store, prefix)
            rows = [row for arm in stored.rows.values() for row in arm if row.output.error is None]
            runs[prefix] = stored, {_row_id(stored, row): row for row in rows}
            for row in rows:
                texts.setdefault(_letters(_shown(stored, row)), set()).add(_row_id(stored, row))
        if not prefix or row_id not in runs[prefix][1]:
            problem = f"{brief(row_id)} names no stored output. Restore it from the exported sheet."
            raise CellError("id", problem).at(sheet.place(number))
        if row_id not in texts.get(_letters(cells), {row_id}):
            raise CellError(
                "id",
                "this id belongs to another row's text, as when only some columns are sorted. "
                "Undo the sort, or sort whole rows.",
            ).at(sheet.place(number))
        yield _Filled(number, cells, runs[prefix][0], runs[prefix][1][row_id])


def _letters(cells: dict[str, str]) -> str:
    """A row's input and output, in a form that saving the sheet again seldom changes."""
    texts = {fold(header): " ".join(text.split()) for header, text in cells.items()}
    shown = sorted(header for header in texts if header.partition(".")[0] in ("input", "output"))
    return "\0".join(texts[header].lstrip("'") for header in shown if texts[header])


def _asked_for(stored: StoredRun) -> list[str]:
    """The labels that the run's metrics check their judges against. These are yes or no."""
    return [metric.human for metric in stored.spec.metrics() if metric.human]


def _spelling(stored: StoredRun, written: str) -> str:
    known = [*_asked_for(stored), *stored.table.labelled, DEFAULT_NAME]
    return next((name for name in known if fold(name) == fold(written)), written.strip())


def _guess(cells: list[str]) -> type:
    numbers = [_number(cell) for cell in cells]
    if None not in numbers and not set(numbers) <= {0, 1}:
        return float
    return bool if any(_yes_or_no(cell) is not None for cell in cells) else str


def _value(cell: str, kind: type, column: str) -> bool | float | str:
    if kind is str:
        return cell.strip()
    value = _yes_or_no(cell) if kind is bool else _number(cell)
    if value is None:
        wanted = "yes or no" if kind is bool else "a number, such as 4 or 0.5"
        raise CellError(column, f"{brief(cell)} is not a label. Write {wanted}, or leave it empty.")
    return value


def _yes_or_no(cell: str) -> bool | None:
    return _VERDICTS.get(cell.strip().lower(), truth(cell))


def _number(cell: str) -> float | None:
    try:
        number = float(cell)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
