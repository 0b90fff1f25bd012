"""Single figures from any per-case table, for users who want a number and not a whole verdict."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oryxeval.stats.intervals import Estimate
from oryxeval.stats.judges import Alignment, alignment
from oryxeval.verdict.columns import Columns, Table
from oryxeval.verdict.compare import Contest
from oryxeval.verdict.labels import answers
from oryxeval.verdict.metric import Metric, Spec, require
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.types import State
from oryxstore.errors import InputError


@dataclass(frozen=True)
class Rate(Estimate[float | None]):
    n: int
    """Rows measured. With none, the value and its interval are None."""


@dataclass(frozen=True)
class Delta(Estimate[float | None]):
    state: State
    """As in the verdict, which claims no gap that missing rows could account for."""


class Ends(NamedTuple):
    lower: float | None
    upper: float | None

    def __str__(self) -> str:
        return f"lower={self.lower} upper={self.upper}"


@dataclass(frozen=True)
class MetricResult(Estimate[float | None]):
    """One metric on one arm. The interval covers whatever the missing rows would have scored."""

    metric: str
    arm: str
    n_observed: int
    n_missing: int

    @property
    def estimate(self) -> float | None:
        return self.value

    @property
    def interval(self) -> Ends:
        return Ends(self.low, self.high)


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
    scores = [Metric(name, name) for name in rows.scores if name not in covered]
    results = []
    for metric in named + scores if spec.metric else scores + named:
        contest = Contest(rows, metric)
        for arm, score in enumerate(contest.arms):
            value, low, high = contest.widest_level(arm)
            counts = score["n"], score["errors"] + score["unmeasured"]
            results.append(MetricResult(value, low, high, metric.label, score["arm"], *counts))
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
