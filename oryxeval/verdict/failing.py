"""Which rows fail, and why.

A row fails if its call or a scorer raised, or if it is on the wrong side of a deciding metric or a
guardrail. For a number, that is the worse half of its range. A baseline's rows do not count.
"""

from collections.abc import Sequence

import numpy as np

from oryxeval.stats.intervals import Flags
from oryxeval.verdict.functions import measure
from oryxeval.verdict.measure import ColumnMeasure
from oryxeval.verdict.metric import AMOUNTS, Metric
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.scale import UNIT
from oryxeval.verdict.types import FailingCase, Failures

_CASES_NAMED = 3
_WHY_CHARS = 200


class FailingRows:
    """The failing rows of some arms: by default, of those that are no baseline."""

    def __init__(self, rows: Rows, arms: Sequence[int] | None = None) -> None:
        counted = rows.run & np.isin(rows.arm, arms or rows.candidates or range(len(rows.arms)))
        self._wrong = [(metric, _wrong(rows, metric)) for metric in _metrics(rows)]
        failing = np.any([rows.raised, *(flags for _, flags in self._wrong)], axis=0)
        self.positions = np.flatnonzero(counted & failing)

    def metrics(self, at: int) -> list[Metric]:
        """Those that the row at this position fails: none, if it only raised."""
        return [metric for metric, flags in self._wrong if flags[at]]


def failures(rows: Rows) -> Failures:
    """How many cases fail, and the first few of them."""
    failing = FailingRows(rows)
    case_of = rows.case[failing.positions]
    cases = np.flatnonzero(np.bincount(case_of))

    def described(case: int) -> FailingCase:
        positions = failing.positions[case_of == case].tolist()
        return FailingCase(
            case=str(rows.case_names[case]),
            arms=list(dict.fromkeys(rows.arms[rows.arm[at]] for at in positions)),
            why=_why(rows, positions[0], failing.metrics(positions[0]))[:_WHY_CHARS],
        )

    return Failures(cases=len(cases), first=list(map(described, cases[:_CASES_NAMED])))


def _metrics(rows: Rows) -> list[Metric]:
    """The metrics that a row can fail. Unless the main one is a column, every score counts."""
    spec = rows.spec
    if spec.metric and not spec.metric.is_function:
        return [spec.metric, *spec.guardrails]
    named = {metric.column_name: metric for metric in spec.metrics()}
    others = {x.where_column for x in spec.metrics()} | {x.column_name for x in spec.guardrails}
    scores = (named.get(name) or Metric(name, name) for name in rows.scores if name not in others)
    return [*scores, *spec.guardrails]


def _wrong(rows: Rows, metric: Metric) -> Flags:
    if metric.column_name and metric.column_name not in AMOUNTS:
        measured = measure(rows, metric)
        has_range = not measured.scale.approximate or measured.scale.bounds == UNIT
        if has_range and isinstance(measured, ColumnMeasure):
            return measured.on_wrong_side()
    return np.zeros(rows.columns.size, bool)


def _why(rows: Rows, at: int, failed: list[Metric]) -> str:
    def cell(column: object) -> object:
        return rows.columns.cells(str(column))[at] if column in rows.columns else None

    if not failed:
        return str(cell("error") or cell("score_error"))
    labels = ", ".join(metric.label for metric in failed)
    if reason := next(filter(None, (cell(f"{each.column}_reason") for each in failed)), None):
        return f"{labels}: {reason}"
    expected, output = cell("expected"), cell("output")
    if output is None:
        return labels
    differs = expected is not None and repr(expected) != repr(output)
    return f"{labels}: {f'expected {expected!r:.60}, ' * differs}got {output!r}"
