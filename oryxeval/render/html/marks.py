"""What evaluators, people and metrics made of each row, as the tags under its output."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from oryxeval import escape
from oryxeval.engine.table import CaseTable
from oryxeval.render.html.texts import LONGEST_TAG, as_text
from oryxeval.verdict import pairs
from oryxeval.verdict.columns import Columns
from oryxeval.verdict.metric import AMOUNTS, Spec
from oryxeval.verdict.types import Reading

Mark = tuple[str, str, str]
"""A score's column, its value, and its tone: good, bad or plain."""

_PREFERENCE_WORDS = {value: word for word, value in pairs.LABELS.items()}
_PREFERENCE_TONES = {pairs.WIN: "good", pairs.LOSS: "bad"}


class Marks:
    def __init__(self, table: CaseTable, spec: Spec, readings: Sequence[Reading]) -> None:
        """`readings` start with the primary metric."""
        self._table, columns = table, Columns(table)
        read = [column for reading in readings if (column := reading["column"])]
        named = dict.fromkeys([*read, *spec.scores, *table.labelled])
        self._preferences = {name for name in named if pairs.is_preference(name, table)}
        # The verdict sums these up, and a preference's reason gives both orders.
        workings = {
            column(name)
            for name in self._preferences
            for column in (pairs.orders_column, pairs.longer_column)
        }
        self._shown = [name for name in named if name in table and name not in workings]
        self._explained = [name for name in named if f"{name}_reason" in table]
        self._numbers = {
            name: columns.numbers(name)
            for name in dict.fromkeys([*self._shown, *AMOUNTS])
            if name in table and columns.is_numeric(name) and columns.filled(name).any()
        }
        self._tones = {
            name: [_PREFERENCE_TONES.get(cell, "plain") for cell in table[name]]
            for name in self._preferences
        }
        for reading in readings:
            name = reading["column"]
            if name and name in table and name not in self._tones and columns.is_boolean(name):
                # Only the first metric earns green: a guardrail that holds is no news.
                praise = "good" if reading is readings[0] else "plain"
                self._tones[name] = _tones(columns, name, reading, praise)

    @property
    def can_miss(self) -> bool:
        """Whether some metric says of each row that it passed or missed."""
        return bool(self._tones)

    @property
    def sortable(self) -> list[str]:
        """The columns that `numbers` gives."""
        return list(map(escape.terminal, self._numbers))

    def failed(self, row: int) -> bool:
        """Whether the call or a scorer raised."""
        return self._table["error"][row] is not None or bool(self.scorer_error(row))

    def is_miss(self, row: int) -> bool:
        return any(tones[row] == "bad" for tones in self._tones.values())

    def numbers(self, row: int) -> list[float | None]:
        values = (float(column[row]) for column in self._numbers.values())
        return [float(f"{value:.9g}") if math.isfinite(value) else None for value in values]

    def tags(self, row: int) -> list[Mark]:
        return [
            (
                escape.terminal(name),
                text,
                self._tones[name][row] if name in self._tones else "plain",
            )
            for name, text in self._scores(row)
            if len(text) <= LONGEST_TAG
        ]

    def reasons(self, row: int) -> Iterator[tuple[str, Any]]:
        """Scores too long for a tag, and the reasons that evaluators gave."""
        long = ((name, text) for name, text in self._scores(row) if len(text) > LONGEST_TAG)
        given = ((name, self._table[f"{name}_reason"][row]) for name in self._explained)
        return ((escape.terminal(name), text) for name, text in (*long, *given) if text)

    def scorer_error(self, row: int) -> str | None:
        return self._table["score_error"][row] if "score_error" in self._table else None

    def _scores(self, row: int) -> Iterator[tuple[str, str]]:
        cells = ((name, self._table[name][row]) for name in self._shown)
        return ((name, self._text(name, cell, row)) for name, cell in cells if cell is not None)

    def _text(self, name: str, cell: Any, row: int) -> str:
        if name in self._preferences and cell in _PREFERENCE_WORDS:
            is_baseline = self._table[pairs.orders_column(name)][row] == "baseline"
            return "baseline" if is_baseline else _PREFERENCE_WORDS[cell]
        if isinstance(cell, bool):
            return "yes" if cell else "no"
        return f"{cell:.6g}" if isinstance(cell, float) else as_text(cell)


def _tones(columns: Columns, name: str, reading: Reading, praise: str) -> list[str]:
    counted = ~np.isnan(columns.numbers(name))
    if where := reading["where"]:
        counted &= columns.flags(where.removeprefix("~").strip()) != where.startswith("~")
    passed = columns.flags(name) == reading["higher_is_better"]
    return list(np.where(counted, np.where(passed, praise, "bad"), "plain").tolist())
