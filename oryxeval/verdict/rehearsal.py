"""The metrics and the policy, tried on the first few rows before the rest are paid for."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from oryxeval.verdict.columns import Columns, Table
from oryxeval.verdict.compare import Contest
from oryxeval.verdict.functions import absent_column
from oryxeval.verdict.gate import contest_for
from oryxeval.verdict.metric import Metric, Spec
from oryxeval.verdict.rows import Rows

if TYPE_CHECKING:
    from oryxeval.verdict.policy import Policy


def implied_metrics(sample: Table, spec: Spec, policy: "Policy | None") -> Iterator[Metric]:
    """A metric for each column that a rule or a function reads, so that a typo in it is found."""
    labels = {metric.label for metric in spec.metrics()}
    for rule in policy.rules if policy else ():
        if rule.metric not in labels:
            yield Metric(f"policy rule {rule.id}", rule.metric)
    for metric in spec.metrics():
        function = metric.column
        if callable(function) and (name := absent_column(function, Columns(sample).frame())):
            yield Metric(metric.label, name)


def rehearse(sample: Table, spec: Spec, policy: "Policy | None") -> None:
    """Refuse what more rows could not put right, such as text where a number is needed."""
    rows = Rows(sample, replace(spec, baseline=None, pairs=()))  # it may lack the baseline's arm
    for metric in spec.metrics():
        Contest(rows, metric)
    if policy:
        for rule in policy.rules:
            with policy.blaming(rule):
                contest_for(rule, rows)
