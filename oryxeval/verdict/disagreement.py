"""The cases worth reading: where arms disagree, or something failed."""

from typing import NamedTuple

import numpy as np

from oryxeval.stats.intervals import Flags
from oryxeval.verdict.functions import measure
from oryxeval.verdict.judge import headline_metrics
from oryxeval.verdict.metric import AMOUNTS
from oryxeval.verdict.rows import Rows


class Notable(NamedTuple):
    """What makes each case worth reading, as flags in the order of `Rows.case_names`."""

    columns: list[str]
    """The columns that the arms are compared on."""
    disagree: Flags
    errored: Flags
    """A call or a scorer raised."""
    wrong: Flags
    """Some row fails the primary metric or a guardrail, where those are true or false."""


def notable_cases(rows: Rows) -> Notable:
    metrics = [*headline_metrics(rows), *rows.spec.metrics()]
    measures = [measure(rows, metric) for metric in metrics]
    named = (name for item in measures for name in (*item.reads, item.metric.where_column))
    columns = [name for name in dict.fromkeys(named) if name and name not in ("arm", "case_name")]
    # Time and usage differ on every call, so they count only when nothing else is measured.
    columns = [name for name in columns if name not in AMOUNTS] or columns
    disagree = np.zeros(len(rows.case_names), bool)
    for column in columns:
        disagree |= _differs(rows, column)
    wrong = np.zeros(rows.columns.size, bool)
    for item in measures:
        if (failing := item.failing()) is not None:
            wrong |= failing
    return Notable(columns, disagree, rows.cases_among(rows.raised), rows.cases_among(wrong))


def _differs(rows: Rows, column: str) -> Flags:
    """Whether a case's mean differs between the arms that ran it."""
    if rows.columns.is_numeric(column):
        values = rows.columns.numbers(column)
    else:  # a random number for each text, so that equal means imply the same texts
        codes, texts = rows.columns.codes(column)
        values = np.random.default_rng(0).random(len(texts))[codes]
    arms = rows.by_arm(rows.run & ~rows.errored & ~np.isnan(values))
    with np.errstate(invalid="ignore"):
        means = np.array([rows.per_case(arm, values) / rows.per_case(arm) for arm in arms])
    ran = np.array([rows.cases_among(arm) for arm in rows.by_arm(rows.run)])
    first = np.take_along_axis(means, ran.argmax(axis=0)[None], axis=0)
    return np.asarray((ran & ~np.isclose(means, first, 1e-12, 0, equal_nan=True)).any(axis=0))
