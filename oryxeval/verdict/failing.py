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
from oryxstore.lists import grouped

_CASES_NAMED = 3
_WHY_CHARS = 200


def failing_rows(rows: Rows, arms: Sequence[int] | None = None) -> dict[int, list[Metric]]:
    """Each failing row's position, with the metrics that it fails: none, if it only raised."""
    counted = rows.run & np.isin(rows.arm, arms or rows.candidates or range(len(rows.arms)))
    wrong = [(metric, flags) for metric in _metrics(rows) if (flags := _wrong(rows, metric)).any()]
    failing = np.any([rows.raised, *(flags for _, flags in wrong)], axis=0)
    return {
        at: [metric for metric, flags in wrong if flags[at]]
        for at in np.flatnonzero(counted & failing).tolist()
    }


def failures(rows: Rows) -> Failures:
    """How many cases fail, and the first few of them."""
    found = failing_rows(rows)
    by_case = grouped(found, lambda at: int(rows.case[at]))
    first = [
        FailingCase(
            case=str(rows.case_names[case]),
            arms=list(dict.fromkeys(rows.arms[rows.arm[at]] for at in positions)),
            why=_why(rows, positions[0], found[positions[0]])[:_WHY_CHARS],
        )
        for case, positions in sorted(by_case.items())[:_CASES_NAMED]
    ]
    return Failures(cases=len(by_case), first=first)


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
