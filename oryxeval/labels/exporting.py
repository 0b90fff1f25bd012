"""A sample of a run's outputs, as a spreadsheet for someone to label.

Correcting a judge needs labels on a random sample of cases, one output or pair for each arm, given
without knowing the arm or the judge's answer. Cases are drawn in an order fixed by their keys, so a
larger sample extends a smaller one and a later run draws the same cases.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from oryxeval.engine.stored import StoredRun
from oryxeval.labels.sheet import DEFAULT_NAME, Subject, asked_for, id_of, own_labels, pairs, shown
from oryxeval.spreadsheet import write_csv, write_workbook
from oryxeval.verdict.pairs import ASKED, is_preference, orders_column
from oryxstore.errors import InputError
from oryxstore.keys import Key, digest
from oryxstore.records import Row


class Exported(NamedTuple):
    cases: int
    outputs: int
    already_labelled: int
    columns: list[str]
    pairs: bool
    """Each row shows two outputs, and its label says which is better."""


def export_labels(
    stored: StoredRun, path: Path, cases: int, names: Sequence[str], seed: int, author: str | None
) -> Exported:
    """Write the outputs of `cases` random cases that `author` has yet to label."""
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise InputError(f"Labels are written as .xlsx or .csv, not as {path.name}.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold someone's labels. Choose another name.")
    names = _label_names(stored, names)
    preferences = [column for name in names for column in _preferences(stored, name)]
    sample = _sample(_pairs(stored, preferences) if preferences else _outputs(stored), cases, seed)
    known = own_labels(stored.store, author)
    rows = [row for row in sample if any((*row.target, name) not in known for name in names)]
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
        if preferences:
            menus = {header: ["A", "B", "tie"] for header in blanks}
        try:
            if path.suffix.lower() == ".csv":
                write_csv(columns, path)
            else:
                write_workbook(columns, path, menus)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    drawn = len({subject.row.case.key for subject in sample})
    return Exported(drawn, len(rows), len(sample) - len(rows), list(blanks), bool(preferences))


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
    # A sheet shows pairs or single outputs. Unless told otherwise, it goes by the first metric.
    alike = [
        x for x in names if bool(_preferences(stored, x)) == bool(_preferences(stored, names[0]))
    ]
    if asked and alike != names:
        other = next(name for name in names if name not in alike)
        raise InputError(
            f"Of {names[0]!r} and {other!r}, one is a label on pairs and one on single outputs. "
            "Export a sheet for each."
        )
    return alike


def _preferences(stored: StoredRun, name: str) -> list[str]:
    """The preferences that labels of this name are for. With none, they are on single outputs."""
    spec = stored.spec
    checked = [metric.column_name for metric in spec.metrics() if metric.human == name]
    deciding = [spec.metric.column_name] if spec.metric else spec.scores[:1]
    return [str(x) for x in checked or deciding if is_preference(x, stored.table)]


def _first_repeats(subjects: Iterable[Subject]) -> Iterable[Subject]:
    """Of one arm's subjects, one for each case."""
    latest_first = sorted(subjects, key=lambda subject: -subject.row.rep)
    return {subject.row.case.key: subject for subject in latest_first}.values()


def _outputs(stored: StoredRun) -> list[Subject]:
    arms = ([Subject(r) for r in rows if r.output.error is None] for rows in stored.rows.values())
    if found := [subject for arm in arms for subject in _first_repeats(arm)]:
        return found
    raise InputError("Every call of this run failed, so there is no output to label.")


def _pairs(stored: StoredRun, preferences: list[str]) -> list[Subject]:
    """The pairs of outputs that the judge was asked about: equal ones need no one's opinion."""
    columns = [stored.table[orders_column(name)] for name in preferences]
    rows = (row for arm in stored.rows.values() for row in arm)
    asked = {id(row) for row, *orders in zip(rows, *columns, strict=True) if ASKED & {*orders}}
    judged = {id(subject.row): subject for subject in pairs(stored)}
    arms = ([judged[id(r)] for r in arm if id(r) in judged] for arm in stored.rows.values())
    if found := [each for arm in arms for each in _first_repeats(arm) if id(each.row) in asked]:
        return found
    raise InputError(
        f"{preferences[0]} judged no pair of different outputs in this run, so there is none to "
        "label. Sweep with a baseline, such as `oryx sweep --against main`."
    )


def _sample(subjects: list[Subject], cases: int, seed: int) -> list[Subject]:
    """Whole cases in random order, so a sheet that is filled in part is still a random sample."""
    by_case: dict[Key, dict[Key, Subject]] = {}
    for each in [each for each in subjects if not _is_synthetic(each.row)] or subjects:
        by_case.setdefault(each.row.case.key, {})[digest(seed, *each.target)] = each
    drawn = sorted(by_case, key=lambda key: digest(seed, key))[:cases]
    return [by_case[key][lot] for key in drawn for lot in sorted(by_case[key])]


def _is_synthetic(row: Row) -> bool:
    metadata = json.loads(row.case.metadata or "{}")
    return isinstance(metadata, dict) and metadata.get("synthetic") is True


def _reading_order(header: str) -> tuple[int, str]:
    return ["input", "expected", "output"].index(header.partition(".")[0]), header
