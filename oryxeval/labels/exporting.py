"""A sample of a run's outputs, as a spreadsheet for someone to label.

Correcting a judge needs labels on a random sample of cases, one output for each arm, given without
knowing the arm or the judge's answer. Cases are drawn in an order fixed by their keys, so a larger
sample extends a smaller one and a later run draws the same cases.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from oryxeval.engine.stored import StoredRun
from oryxeval.labels.sheet import DEFAULT_NAME, asked_for, id_of, own_labels, shown, target
from oryxeval.spreadsheet import write_csv, write_workbook
from oryxstore.errors import InputError
from oryxstore.keys import Key, digest
from oryxstore.records import Row


class Exported(NamedTuple):
    cases: int
    outputs: int
    already_labelled: int
    columns: list[str]


def export_labels(
    stored: StoredRun, path: Path, cases: int, names: Sequence[str], seed: int, author: str | None
) -> Exported:
    """Write the outputs of `cases` random cases that `author` has yet to label."""
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise InputError(f"Labels are written as .xlsx or .csv, not as {path.name}.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold someone's labels. Choose another name.")
    names = _label_names(stored, names)
    sample = _sample(stored, cases, seed)
    known = own_labels(stored.store, author)
    rows = [row for row in sample if any((*target(row), name) not in known for name in names)]
    blanks = {f"label.{name}": [None] * len(rows) for name in names}
    if rows:
        texts = [shown(stored, row) for row in rows]
        headers = sorted({header for cells in texts for header in cells}, key=_reading_order)
        columns: dict[str, Sequence[Any]] = {
            "id": [id_of(stored, row) for row in rows],
            **{header: [cells.get(header) for cells in texts] for header in headers},
            **blanks,
        }
        menus = {f"label.{name}": ["yes", "no"] for name in [*asked_for(stored), DEFAULT_NAME]}
        try:
            if path.suffix.lower() == ".csv":
                write_csv(columns, path)
            else:
                write_workbook(columns, path, menus)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    drawn = len({row.case.key for row in sample})
    return Exported(drawn, len(rows), len(sample) - len(rows), list(blanks))


def _label_names(stored: StoredRun, asked: Sequence[str]) -> list[str]:
    names = list(
        dict.fromkeys(name.strip() for name in asked or asked_for(stored) or [DEFAULT_NAME])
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
            outputs.setdefault(key, {})[digest(seed, *target(row))] = row
    real = [key for key, rows in outputs.items() if not _is_synthetic(next(iter(rows.values())))]
    if not outputs:
        raise InputError("Every call of this run failed, so there is no output to label.")
    drawn = sorted(real or outputs, key=lambda key: digest(seed, key))[:cases]
    return [outputs[key][lot] for key in drawn for lot in sorted(outputs[key])]


def _is_synthetic(row: Row) -> bool:
    metadata = json.loads(row.case.metadata or "{}")
    return isinstance(metadata, dict) and metadata.get("synthetic") is True


def _reading_order(header: str) -> tuple[int, str]:
    return ["input", "expected", "output"].index(header.partition(".")[0]), header
