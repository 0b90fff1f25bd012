"""What stored arms scored, in the light of the human labels that the store holds today."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from oryxeval.engine.table import case_table
from oryxeval.history.case_changes import Lost, by_fate, case_id
from oryxeval.history.results import Measured
from oryxeval.history.types import LostCases
from oryxeval.verdict.compare import Contest
from oryxeval.verdict.judge import headline_metrics
from oryxeval.verdict.metric import Metric, Spec
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.types import ArmScore
from oryxstore.records import Row
from oryxstore.store import Store


def plain_spec(spec: Spec) -> Spec:
    """A run's metrics, without what concerns its own arms."""
    return replace(spec, baseline=None, pairs=(), slices=(), identical=(), analyses={})


def scored_rows(
    store: Store, rows: Mapping[str, Sequence[Row]], scorers: Iterable[str], spec: Spec
) -> Rows:
    """Stored rows by arm, with today's human labels, in the form that a verdict reads."""
    table = case_table(rows, {arm: {} for arm in rows}, scorers, store.labels())
    table.update(table.blanks(spec.columns))
    return Rows(table, replace(spec, labelled=tuple(table.labelled)))


def score_today(store: Store, measured: Measured, metric: Metric) -> ArmScore:
    """An arm's score with today's human labels, which may be newer than its verdict."""
    return Contest(_alone(store, measured, store.rows(measured.arm.sheet)), metric).arms[0]


def with_passes(store: Store, lost: Lost, earlier: Iterable[Measured]) -> LostCases:
    """Each lost case, and whether any arm passed it. `earlier` are its version's results."""
    passed: dict[str, bool] = {}
    if lost:
        # An arm run at a commit saw later cases and scorers, so only the version's own runs tell.
        own = sorted((m for m in earlier if not m.arm.ref), key=lambda m: not m.is_whole)
        for measured in {m.name: m for m in reversed(own)}.values():
            for id, passes in _passes(store, measured).items():
                passed[id] = passes or passed.get(id, False)
    return by_fate(lost, passed)


def _passes(store: Store, measured: Measured) -> dict[str, bool]:
    """By `case_id`, whether any repeat passed. Empty unless the primary metric is yes or no."""
    stored = store.rows(measured.arm.sheet)
    rows = _alone(store, measured, stored)
    metric = next(iter(headline_metrics(rows)), None)
    if not (metric and metric.column_name and rows.columns.is_boolean(metric.column_name)):
        return {}
    (values,), worst = Contest(rows, metric).by_case(), 0 if metric.higher_is_better else 1
    return {case_id(r.case): values[r.case.name] != worst for r in stored if r.case.name in values}


def _alone(store: Store, measured: Measured, rows: Sequence[Row]) -> Rows:
    spec = plain_spec(Spec.from_json(measured.run.spec))
    return scored_rows(store, {measured.arm.name: rows}, measured.run.scorers, spec)
