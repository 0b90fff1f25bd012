"""A row of the label sheet, as export writes it and import reads it.

Each row's id names a run, a case and the output's content, which is all that import trusts.
"""

import json
import re

from oryxeval.engine.stored import StoredRun
from oryxeval.spreadsheet import cell_text
from oryxeval.verdict.labellers import UNNAMED, Question, standing
from oryxstore.keys import Key, digest
from oryxstore.records import Label, Row
from oryxstore.store import Store

DEFAULT_NAME = "human"
ROW_ID = re.compile(r"r([0-9a-f]{8})-[0-9a-f]{12}")


def target(row: Row) -> tuple[Key, Key]:
    """What a label belongs to: a case and one exact output."""
    return row.case.key, digest(row.output.value)


def id_of(stored: StoredRun, row: Row) -> str:
    """It starts with a letter, so that no spreadsheet takes it for a number."""
    return f"r{stored.run.id[:8]}-{digest(*target(row))[:6].hex()}"


def shown(stored: StoredRun, row: Row) -> dict[str, str]:
    """What the labeller sees: not the fields of an output that tell its arm or its score."""
    scored = [metric.column_name for metric in stored.spec.metrics()]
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


def asked_for(stored: StoredRun) -> list[str]:
    """The labels that the run's metrics check their judges against. These are yes or no."""
    return [metric.human for metric in stored.spec.metrics() if metric.human]


def own_labels(store: Store, author: str | None) -> dict[Question, Label]:
    """The labels that this person would be correcting: their own, and those with no author."""
    return {
        question: label
        for question, given in standing(store.labels()).items()
        if (label := given.get(author or UNNAMED) or given.get(UNNAMED))
    }
