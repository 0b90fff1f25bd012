"""A row of the label sheet, as export writes it and import reads it.

Each row's id names a run, a case and the content shown, which is all that import trusts.
"""

import json
import re
from typing import NamedTuple

from oryxeval.engine.stored import StoredRun
from oryxeval.spreadsheet import cell_text
from oryxeval.verdict.labellers import UNNAMED, Question, standing
from oryxeval.verdict.pairs import judged_beside, pair_key
from oryxstore.keys import Key, digest
from oryxstore.records import Label, Row
from oryxstore.store import Store

DEFAULT_NAME = "human"
ROW_ID = re.compile(r"r([0-9a-f]{8})-[0-9a-f]{12}")


class Subject(NamedTuple):
    """What a row of the sheet asks about: one output, or an arm's output beside the baseline's."""

    row: Row
    baseline: Row | None = None

    @property
    def target(self) -> tuple[Key, Key]:
        """What its label belongs to: a case, and one exact output or two."""
        pair = self.baseline and pair_key(self.row)
        return self.row.case.key, pair or digest(self.row.output.value)

    @property
    def sides(self) -> tuple[str, str]:
        """The letters of the arm's output and of the baseline's, by a lot that the pair fixes."""
        return ("A", "B") if digest("sides", *self.target)[0] % 2 else ("B", "A")


def answered(stored: StoredRun) -> list[Row]:
    return [row for rows in stored.rows.values() for row in rows if row.output.error is None]


def pairs(stored: StoredRun) -> list[Subject]:
    """Each row that was judged beside another output, with that output's row."""
    rows = answered(stored)
    by_content = {Subject(row).target: row for row in rows}
    found = (
        Subject(row, by_content.get((row.case.key, judged_beside(row) or b""))) for row in rows
    )
    return [each for each in found if each.baseline]


def id_of(stored: StoredRun, subject: Subject) -> str:
    """It starts with a letter, so that no spreadsheet takes it for a number."""
    return f"r{stored.run.id[:8]}-{digest(*subject.target)[:6].hex()}"


def shown(stored: StoredRun, subject: Subject) -> dict[str, str]:
    """What the labeller sees: not the fields of an output that tell its arm or its score."""
    scored = [metric.column_name for metric in stored.spec.metrics()]
    telling = {"arm", *stored.run.axes, *scored}
    row, baseline = subject
    outputs = {"output": row.output.value}
    if baseline:
        ours, theirs = subject.sides
        outputs = {f"output.{ours}": row.output.value, f"output.{theirs}": baseline.output.value}
    cells: dict[str, str] = {}
    for part, text in {"input": row.case.inputs, "expected": row.case.expected, **outputs}.items():
        value = json.loads(text or "null")
        if isinstance(value, dict):
            fields = [field for field in value if part not in outputs or field not in telling]
            cells |= {f"{part}.{field}": cell_text(value[field]) for field in fields or value}
        elif value is not None:
            cells[part] = cell_text(value)
    return cells


def asked_for(stored: StoredRun) -> list[str]:
    """The labels that the run's metrics check their judges against."""
    return [metric.human for metric in stored.spec.metrics() if metric.human]


def own_labels(store: Store, author: str | None) -> dict[Question, Label]:
    """The labels that this person would be correcting: their own, and those with no author."""
    return {
        question: label
        for question, given in standing(store.labels()).items()
        if (label := given.get(author or UNNAMED) or given.get(UNNAMED))
    }
