"""The verdict's figures, one at a time, from any per-case table."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oryxeval.stats.judges import Alignment, alignment
from oryxeval.verdict.columns import Columns, Table
from oryxeval.verdict.compare import Contest
from oryxeval.verdict.judge import score_metrics
from oryxeval.verdict.labels import answers
from oryxeval.verdict.metric import Metric, Spec, require
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.types import State
from oryxstore.errors import InputError


class Rate(NamedTuple):
    """All None, with n = 0, if nothing was measured."""

    value: float | None
    low: float | None
    high: float | None
    n: int


class Delta(NamedTuple):
    value: float | None
    low: float | None
    high: float | None
    state: State
    """As in the verdict, which claims no gap that missing rows could account for."""


@dataclass(frozen=True)
class Ends:
    lower: float | None
    upper: float | None

    def __str__(self) -> str:
        return f"lower={self.lower} upper={self.upper}"


@dataclass(frozen=True)
class MetricResult:
    """One metric on one arm. The interval covers whatever the missing rows would have scored."""

    metric: str
    estimate: float | None
    interval: Ends
    n_observed: int
    n_missing: int
    arm: str


def rate_ci(df: Table, metric: Metric | str) -> Rate:
    """A metric over all the rows given, with its 95% interval. Rows of one case count as one."""
    contest = _contest(_named(df), metric)
    score = contest.score(np.flatnonzero(contest.measure.measured & contest.rows.headline))
    return Rate(score["value"], score["low"], score["high"], score["n"])


def delta_ci(df: Table, metric: Metric | str, arm_a: object, arm_b: object) -> Delta:
    """`arm_a` minus `arm_b`, paired by case, with its 95% interval."""
    contest = _contest(df, metric)
    first, second = map(contest.rows.position, (arm_a, arm_b))
    gap = contest.compare(first, second, contest.confidence)
    return Delta(gap["value"], gap["low"], gap["high"], gap["state"])


def judge_alignment(df: Table, judge: str, human: str) -> Alignment:
    """How a judge's column agrees with a column of human labels, on the rows that have both."""
    columns = Columns(df)
    for name in (judge, human):
        require(name, columns.names, "judge_alignment was given the column")
    said, truth = answers(columns, judge), answers(columns, human)
    both = ~np.isnan(said) & ~np.isnan(truth) & ~columns.filled("error")
    return alignment(said[both], truth[both])


def metric_results(table: Table, spec: Spec) -> list[MetricResult]:
    """Every metric and every evaluator's score, for each arm. The primary one comes first."""
    rows = Rows(table, spec)
    named = list(spec.metrics())
    covered = {metric.column for metric in named}
    scores = [metric for metric in score_metrics(rows) if metric.column not in covered]
    results = []
    for metric in named + scores if spec.metric else scores + named:
        contest = Contest(rows, metric)
        for arm, score in enumerate(contest.arms):
            level, missing = contest.widest_level(arm), score["errors"] + score["unmeasured"]
            ends = Ends(level["low"], level["high"])
            results.append(
                MetricResult(metric.label, level["value"], ends, score["n"], missing, score["arm"])
            )
    return results


def _contest(table: Table, metric: Metric | str) -> Contest:
    spec = Spec.of("", metric)
    if spec.metric is None:
        raise InputError("Name a metric, such as Metric('accuracy', 'correct').")
    return Contest(Rows(table, spec), spec.metric)


def _named(table: Table) -> Table:
    """Rows without an arm are one arm, and rows without a case are a case each."""
    columns = Columns(table)
    defaults = {"arm": np.zeros(columns.size, int), "case_name": np.arange(columns.size)}
    absent = {name: cells for name, cells in defaults.items() if name not in columns}
    if hasattr(table, "assign"):
        return columns.frame().assign(**absent)
    return {**columns.table, **absent}
