"""How a preference between two outputs is written in the per-case table.

A preference's own column holds 1 for a win over the baseline, 0.5 for a tie and 0 for a loss. The
baseline ties with itself. Two columns of text beside it say how the judge came to its answer.
"""

from collections.abc import Container
from typing import Literal

from oryxstore.keys import Key, digest
from oryxstore.records import Row

WIN, TIE, LOSS = 1.0, 0.5, 0.0
LABELS = {"win": WIN, "tie": TIE, "loss": LOSS}
"""What a person's label on a pair may say."""

Orders = Literal["agree", "first", "second", "tie once", "not asked", "baseline"]
"""How the judge's answers in the two orders compare. "first" and "second": it chose whichever
output was shown there. "not asked": the outputs are equal, or one lacks the field to be judged."""
ASKED = frozenset({"agree", "first", "second", "tie once"})


def orders_column(preference: str) -> str:
    return f"{preference}.orders"


def longer_column(preference: str) -> str:
    """It holds "arm" or "baseline", where the judge was shown texts of two lengths."""
    return f"{preference}.longer"


def is_preference(column: str | None, columns: Container[str]) -> bool:
    return column is not None and orders_column(column) in columns


def judged_beside(row: Row) -> Key | None:
    """The digest of the baseline's output, if a scorer saw it beside this row's."""
    return next((score.against for score in row.scores if score.against), None)


def pair_key(row: Row) -> Key | None:
    """What a label on a pair belongs to: the row's exact output, and the baseline's."""
    baseline = judged_beside(row)
    return baseline and digest("pair", digest(row.output.value), baseline)
