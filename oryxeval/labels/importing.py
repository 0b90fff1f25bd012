"""A filled-in label sheet, read back into the store."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from oryxeval.cases.files import FileContent
from oryxeval.cases.readers import read_sheet
from oryxeval.cases.sheet import CellError, ReadOptions, Sheet, brief, fold
from oryxeval.cases.words import LABEL_WORDS
from oryxeval.engine.stored import StoredRun, find_run
from oryxeval.labels.sheet import (
    DEFAULT_NAME,
    ROW_ID,
    Subject,
    answered,
    asked_for,
    id_of,
    own_labels,
    pairs,
    shown,
)
from oryxeval.verdict.labellers import Question, agreements, standing
from oryxstore.errors import InputError
from oryxstore.records import Label, now
from oryxstore.store import Store
from oryxstore.values import from_json

_LABEL_HEADER = re.compile(r"label\.(.+)", re.IGNORECASE)


class LabelsRead(NamedTuple):
    new: int
    changed: int
    unchanged: int
    blank: int
    author: str | None
    agreement: list[str]
    """A sentence for each two labellers who have labelled the same outputs."""


def import_labels(store: Store, path: Path, author: str | None) -> LabelsRead:
    """Store the labels in a filled-in sheet: all of them, or none if one cannot be read."""
    sheet = read_sheet(FileContent.read(path), ReadOptions(known={"id"}))
    header = sheet.records[0][1] if sheet.tabular and sheet.records else ()
    columns = {found[0]: found[1] for found in map(_LABEL_HEADER.fullmatch, header) if found}
    if not columns or "id" not in map(fold, header):
        raise InputError(f"{path} needs the `id` and `label.…` columns of `oryx label export`.")
    filled = list(_filled_rows(store, sheet, list(columns)))
    if not filled:
        raise InputError(f"{path} holds no label yet. Fill in {', '.join(columns)} and save it.")
    given: dict[Question, tuple[str, int]] = {}
    for column, written in columns.items():
        entries = [entry for entry in filled if entry.cells[column].strip()]
        name = _spelling(filled[0].stored, written)
        answers = [entry.cells[column] for entry in entries]
        kind = bool if name in asked_for(filled[0].stored) else _guess(answers)
        for entry in entries:
            with sheet.blaming(entry.number):
                cell, subject = entry.cells[column], entry.subject
                value = json.dumps(
                    _choice(cell, subject, column)
                    if subject.baseline
                    else _value(cell, kind, column)
                )
                first, number = given.setdefault((*subject.target, name), (value, entry.number))
                if first != value:
                    raise CellError(column, f"row {number} gives this output another label.")
    known = own_labels(store, author)
    before = {key: label.value for key, label in known.items()}
    fresh = {key: value for key, (value, _) in given.items() if value != before.get(key)}
    # Labels are ordered by time, so a correction must come after what it corrects on any clock.
    created = max([now(), *(known[key].created + 1 for key in fresh if key in known)])
    if fresh:
        with store.journal() as journal:
            for key, value in fresh.items():
                journal.append(Label(*key, value, created, author))
    changed = len(fresh.keys() & known.keys())
    blank = len(sheet.records) - len(filled)
    agreement = list(_agreement(store, {name for _, _, name in given}))
    unchanged = len(given) - len(fresh)
    return LabelsRead(len(fresh) - changed, changed, unchanged, blank, author, agreement)


def _agreement(store: Store, names: set[str]) -> Iterator[str]:
    """A sentence for each two labellers, over all the stored labels with these names."""
    answers = standing(store.labels())
    for name in sorted(names):
        given = [labels for question, labels in answers.items() if question[2] == name]
        by_labeller = {
            who: [from_json(labels[who].value) if who in labels else None for labels in given]
            for who in {who for labels in given for who in labels}
        }
        yield from agreements(by_labeller, name, "outputs")


class _Filled(NamedTuple):
    number: int
    cells: dict[str, str]
    stored: StoredRun
    subject: Subject


def _filled_rows(store: Store, sheet: Sheet, columns: list[str]) -> Iterator[_Filled]:
    runs: dict[str, tuple[StoredRun, dict[str, Subject]]] = {}
    texts: dict[str, set[str]] = {}
    for number, header, values in sheet.records:
        cells = dict(zip(header, values, strict=True))
        if not any(cells[column].strip() for column in columns):
            continue
        row_id = next(cells[name] for name in header if fold(name) == "id").strip().lower()
        prefix = found[1] if (found := ROW_ID.fullmatch(row_id)) else ""
        if prefix and prefix not in runs:
            stored = find_run(store, prefix)
            rows = [*map(Subject, answered(stored)), *pairs(stored)]
            runs[prefix] = stored, {id_of(stored, row): row for row in rows}
            for row in rows:
                texts.setdefault(_letters(shown(stored, row)), set()).add(id_of(stored, row))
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
    headers = sorted(header for header in texts if header.partition(".")[0] in ("input", "output"))
    return "\0".join(texts[header].lstrip("'") for header in headers if texts[header])


def _spelling(stored: StoredRun, written: str) -> str:
    known = [*asked_for(stored), *stored.table.labelled, DEFAULT_NAME]
    return next((name for name in known if fold(name) == fold(written)), written.strip())


def _guess(cells: list[str]) -> type:
    """Whether a column of labels holds numbers, yes and no, or free text."""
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


def _choice(cell: str, pair: Subject, column: str) -> str:
    """What the label on a pair means for the arm."""
    meanings = dict(zip([*pair.sides, "TIE"], ["win", "loss", "tie"], strict=True))
    if meaning := meanings.get(cell.strip().upper()):
        return meaning
    raise CellError(column, f"{brief(cell)} is not a label. Write A, B or tie, or leave it empty.")


def _yes_or_no(cell: str) -> bool | None:
    return LABEL_WORDS.get(cell.strip().lower())


def _number(cell: str) -> float | None:
    try:
        number = float(cell)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
