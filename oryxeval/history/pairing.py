"""Two stored arms, compared on the cases where a comparison means something.

A case is paired when its inputs, expected value and metadata are equal on both sides and the same
scorers gave the columns that the metrics read. The statistics are the verdict's own.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property

from oryxeval.engine.table import case_table
from oryxeval.history.versions import Measured
from oryxeval.render.history_types import Flip, Pairing
from oryxeval.verdict.compare import Contest
from oryxeval.verdict.judge import headline_metrics
from oryxeval.verdict.measure import ColumnMeasure
from oryxeval.verdict.metric import Metric, Spec
from oryxeval.verdict.reading import read
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.types import Reading
from oryxstore.keys import Key
from oryxstore.records import Row, Score
from oryxstore.store import Store

BEFORE, AFTER = "before", "after"


class Pair:
    def __init__(self, store: Store, before: Measured, after: Measured, spec: Spec) -> None:
        self._store = store
        self._scorers = [*before.run.scorers, *after.run.scorers]
        self.spec = replace(
            spec,
            baseline=BEFORE,
            pairs=(),
            slices=(),
            planned_cases=None,
            identical=(),
            analyses={},
        )
        self._old, self._new = (_by_case(store.rows(side.arm.sheet)) for side in (before, after))
        same = [key for key in self._new if key in self._old]
        alike = [k for k in same if self._old[k][0].case.truth == self._new[k][0].case.truth]
        self._paired = self._scored_alike(alike)
        gone, come = (
            {rows[0].case.name for key, rows in side.items() if key not in other}
            for side, other in ((self._old, self._new), (self._new, self._old))
        )
        self.counts = Pairing(
            paired=len(self._paired),
            added=len(come - gone),
            removed=len(gone - come),
            edited=len(come & gone) + len(same) - len(alike),
            scored_differently=len(alike) - len(self._paired),
        )

    @cached_property
    def rows(self) -> Rows:
        # A case may have been renamed; it goes by its later name on both sides.
        old = [r._replace(case=self._new[k][0].case) for k in self._paired for r in self._old[k]]
        new = [row for key in self._paired for row in self._new[key]]
        sides = {BEFORE: old, AFTER: new}
        table = case_table(sides, {BEFORE: {}, AFTER: {}}, self._scorers, self._store.labels())
        for name in self.spec.columns - set(table):
            table[name] = [None] * len(table["arm"])
        return Rows(table, replace(self.spec, labelled=tuple(table.labelled)))

    @property
    def metrics(self) -> list[Metric]:
        return headline_metrics(self.rows)

    def reading(self, metric: Metric, claims: int = 1) -> Reading:
        """`claims` comparisons share the error rate."""
        contest = Contest(self.rows, metric)
        reading = read(contest, None)
        reading["comparisons"] = [contest.compare(1, 0, contest.confidence.shared_by(claims))]
        return reading

    def flips(self, metric: Metric) -> tuple[list[Flip], list[Flip]]:
        """The cases that got better and those that got worse, the largest move first."""
        measure = Contest(self.rows, metric).measure
        if not isinstance(measure, ColumnMeasure):
            return [], []
        shared = measure.shared_cases(0, 1)
        names = (str(name) for name, kept in zip(self.rows.case_names, shared, strict=True) if kept)
        means = (measure.case_means(side, shared).tolist() for side in (0, 1))
        flips = [Flip(case=n, before=b, after=a) for n, b, a in zip(names, *means, strict=True)]
        flips.sort(key=lambda flip: -abs(flip["after"] - flip["before"]))
        gains = [(flip, (flip["after"] - flip["before"]) * metric.direction) for flip in flips]
        return [f for f, gain in gains if gain > 1e-12], [f for f, gain in gains if gain < -1e-12]

    def _scored_alike(self, keys: list[Key]) -> list[Key]:
        old, new = (
            {key: [score for row in side[key] for score in row.scores] for key in keys}
            for side in (self._old, self._new)
        )
        labels = self._deciding(
            s for side in (old, new) for scores in side.values() for s in scores
        )
        for side in (old, new):
            for scores in side.values():
                scores[:] = [score for score in scores if score.label in labels]
        flat = ([score for scores in side.values() for score in scores] for side in (old, new))
        if self._read_differently(*flat):  # such as a rubric file
            return []

        def is_alike(key: Key) -> bool:
            # A failed call has no scores, and must stay in as a missing row.
            failed = any(all(row.output.error for row in s[key]) for s in (self._old, self._new))
            return failed or {s.scorer for s in old[key]} == {s.scorer for s in new[key]}

        alike = list(filter(is_alike, keys))
        return alike if len(alike) == len(keys) or any(old[k] and new[k] for k in alike) else []

    def _deciding(self, scores: Iterable[Score]) -> set[str]:
        """The scorers whose results the metrics may read."""
        spec = self.spec
        wanted = spec.columns | set(() if spec.metric else spec.scores)
        reads_anything = any(callable(m.column) for m in spec.metrics())

        @cache
        def is_read(label: str, results: str | None) -> bool:
            # Columns whose names clash are named after their scorer.
            given = json.loads(results or "{}")
            return any(column in given or column.startswith(label) for column in wanted)

        return {s.label for s in scores if reads_anything or is_read(s.label, s.results)}

    def _read_differently(self, *sides: Sequence[Score]) -> bool:
        groups = [{score.reads for score in side} - {0} for side in sides]
        if groups[0] == groups[1]:
            return False
        reads = self._store.reads(groups[0] | groups[1])
        old, new = (
            {(read.kind, read.name): read.digest for group in own for read in reads.get(group, ())}
            for own in groups
        )
        return any(old[subject] != new[subject] for subject in old.keys() & new.keys())


def _by_case(rows: Iterable[Row]) -> dict[Key, list[Row]]:
    found: dict[Key, list[Row]] = {}
    for row in rows:
        found.setdefault(row.case.key, []).append(row)
    return found
