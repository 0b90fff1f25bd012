"""Metrics that are functions see outputs as they were given, credentials and all.

The per-case table holds placeholders for credentials, since a verdict quotes from it. So the true
cells go into the frame only on its way to the function, which gives back nothing but a number.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from oryxeval.engine.table import CaseTable
from oryxeval.verdict.metric import Metric, Spec
from oryxstore.records import Row
from oryxstore.secrets import revealed

if TYPE_CHECKING:
    from pandas import DataFrame

ArmRows = Mapping[str, Sequence[Row]]


def seeing_true_outputs(
    spec: Spec, rows: ArmRows, table_of: Callable[[ArmRows], CaseTable]
) -> Spec:
    if not any(metric.is_function for metric in spec.metrics()):
        return spec
    true_rows = {
        arm: [row._replace(output=revealed(row.output) or row.output) for row in own]
        for arm, own in rows.items()
    }
    if true_rows == rows:
        return spec
    hidden, true = table_of(rows), table_of(true_rows)
    cells = {
        name: {
            repr(shown): cell
            for shown, cell in zip(hidden[name], true[name], strict=True)
            if repr(shown) != repr(cell)
        }
        for name in hidden.keys() & true.keys()
    }

    def with_true_cells(frame: "DataFrame") -> "DataFrame":
        columns = {
            name: [own.get(repr(cell), cell) for cell in frame[name]]
            for name, own in cells.items()
            if own and name in frame
        }
        return frame.assign(**columns)

    def seeing(metric: Metric) -> Metric:
        coverage = metric.coverage and seeing(metric.coverage)
        if isinstance(function := metric.column, str):
            return replace(metric, coverage=coverage)

        def column(frame: Any) -> float:
            return function(with_true_cells(frame))

        return replace(metric, column=column, coverage=coverage)

    return replace(
        spec,
        metric=spec.metric and seeing(spec.metric),
        guardrails=tuple(map(seeing, spec.guardrails)),
        others=tuple(map(seeing, spec.others)),
    )
