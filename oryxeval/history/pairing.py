"""Two stored arms, before and after. `diff`, `bisect`, the page and the gate all compare by this.

A case is paired when its inputs, expected value and metadata are equal on both sides and the same
scorers gave the columns that the metrics read. The statistics are the verdict's own.
`imported.py` relaxes this for results that another tool made.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain
from typing import cast

from oryxeval.engine.stored import left_out_by
from oryxeval.engine.table import CaseTable, case_table
from oryxeval.history.case_changes import Lost, by_fate, case_id, lost_cases
from oryxeval.history.imported import on_cases_of, unshared_scores, without_scores
from oryxeval.history.results import Measured
from oryxeval.history.scores import plain_spec, scored_rows
from oryxeval.history.types import Flip, Pairing
from oryxeval.verdict.compare import Contest, lopsided
from oryxeval.verdict.judge import headline_metrics
from oryxeval.verdict.metric import Metric, Spec
from oryxeval.verdict.reading import on_repeats, read
from oryxeval.verdict.relation import relation
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.types import Reading
from oryxstore.keys import Key
from oryxstore.lists import grouped
from oryxstore.records import Row, Score
from oryxstore.store import Store

BEFORE, AFTER = "before", "after"
UNPROVEN_DROP = "Missing rows leave a drop unproven. Run again to retry them."


class Pair:
    """The rows of two stored arms, matched case by case, and the figures that compare them."""

    def __init__(
        self,
        store: Store,
        before: Measured,
        after: Measured,
        spec: Spec,
        columns: Sequence[str] = (),
    ) -> None:
        """`columns` must be scored alike too, besides those that the metrics read."""
        self._store, self._columns = store, columns
        self.before, self.after = before, after
        self.is_across_tools = before.run.notes.get("tool") != after.run.notes.get("tool")
        """Then scores are compared by name, since their scorers cannot be."""
        has_import = before.is_imported or after.is_imported
        self.unshared = unshared_scores(spec, before, after) if has_import else []
        spec = without_scores(plain_spec(spec), self.unshared)
        self.spec = replace(spec, baseline=BEFORE, planned_cases=None)
        is_same = before.arm.sheet == after.arm.sheet
        new = store.rows(after.arm.sheet)
        old = new if is_same else store.rows(before.arm.sheet)
        if before.is_imported:
            old = on_cases_of(old, new)
        elif after.is_imported:
            new = on_cases_of(new, old)
        self._old, self._new = (grouped(rows, lambda row: row.case.key) for rows in (old, new))
        same = [key for key in self._new if key in self._old]
        self._alike = [k for k in same if self._old[k][0].case.truth == self._new[k][0].case.truth]
        self._paired = self._alike if is_same else self._scored_alike(self._alike)

    @cached_property
    def counts(self) -> Pairing:
        lost = by_fate(self.lost, {})
        added = {rows[0].case.name for key, rows in self._new.items() if key not in self._old}
        added -= {case["case"] for case in lost["edited"]}
        counts = Pairing(
            paired=len(self._paired),
            added=len(added) if self.before.is_whole else 0,
            removed=len(lost["removed"]),
            edited=len(lost["edited"]),
            held_out=len(lost["held_out"]),
            scored_differently=len(self._alike) - len(self._paired),
            not_run=0,
        )
        if not (self.before.is_whole and self.after.is_whole):
            known = max(len(self._old), len(self._new), *map(_planned, (self.before, self.after)))
            counts["not_run"] = max(0, known - sum(cast(dict[str, int], counts).values()))
        return counts

    @property
    def is_complete(self) -> bool:
        """Whether every case of the later side is paired."""
        return len(self._paired) == len(self._new)

    @cached_property
    def lost(self) -> Lost:
        """The earlier version's cases that the later one removed, edited or held out."""
        before, after = self.before, self.after
        old, new = ([rows[0].case for rows in side.values()] for side in (self._old, self._new))
        if not after.is_whole and before.case_files == after.case_files:
            old = [case for case in old if case.key in self._new]  # the rest were just not run
        lost = lost_cases(old, new, after.run.notes.get("held_out", ()))
        if left_out_by(after.run):  # a case that it lacks may be gone, or just left out
            lost = {name: (fate, id) for name, (fate, id) in lost.items() if fate != "removed"}
        # An arm run at a commit took its run's cases. The commit's own are in that run's notes.
        noted, also_after = (
            m.differences["cases"] if m.differences else {} for m in (before, after)
        )
        kept = {*map(case_id, new), *(id for _, id in also_after.values())} if noted else set()
        return lost | {name: (fate, id) for name, (fate, id) in noted.items() if id not in kept}

    def sides(self, paired_only: bool = True) -> tuple[list[Row], list[Row]]:
        """The rows before and after. A renamed case goes by its later name on both sides."""
        cases = {key: self._new[key][0].case for key in self._paired}
        old, new = (
            [
                row._replace(case=cases.get(key, row.case))
                for key in (cases if paired_only else side)
                for row in side[key]
            ]
            for side in (self._old, self._new)
        )
        return old, new

    @cached_property
    def rows(self) -> Rows:
        sides = dict(zip((BEFORE, AFTER), self.sides(), strict=True))
        scorers = [*self.before.run.scorers, *self.after.run.scorers]
        return scored_rows(self._store, sides, scorers, self.spec)

    @property
    def metrics(self) -> list[Metric]:
        return headline_metrics(self.rows)

    def reading(self, metric: Metric, claims: int = 1) -> Reading:
        """`claims` comparisons share the error rate."""
        contest = Contest(self.rows, metric)
        reading = read(contest, None)
        reading["comparisons"] = [contest.compare(1, 0, contest.confidence.shared_by(claims))]
        reading["notes"] += on_repeats(contest, reading["comparisons"])
        return reading

    def flips(self, metric: Metric) -> tuple[list[Flip], list[Flip]]:
        """The cases that got better and those that got worse, the largest move first."""
        if metric.is_function:
            return [], []
        old, new = Contest(self.rows, metric).by_case()
        flips = [Flip(case=name, before=old[name], after=new[name]) for name in new if name in old]
        flips.sort(key=lambda flip: -abs(flip["after"] - flip["before"]))
        gains = [(flip, (flip["after"] - flip["before"]) * metric.direction) for flip in flips]
        return [f for f, gain in gains if gain > 1e-12], [f for f, gain in gains if gain < -1e-12]

    def new_errors(self) -> tuple[dict[str, str], bool]:
        """The cases whose call or scorer now fails more often, each with its error.

        Also whether they outnumber the cases that stopped failing by more than chance would.
        """
        fresh, mended = {}, 0
        for key in self._alike:
            old, new = ([*filter(None, map(_error, side[key]))] for side in (self._old, self._new))
            rise = len(new) / len(self._new[key]) - len(old) / len(self._old[key])
            mended += rise < 0
            if rise > 0:
                fresh[self._new[key][0].case.name] = new[0]
        return fresh, lopsided(len(fresh), mended)

    def _scored_alike(self, keys: list[Key]) -> list[Key]:
        primary = self.spec.metric
        if self.unshared and (primary.column in self.unshared if primary else not self.spec.scores):
            return []
        if self.is_across_tools:
            return keys
        old, new = (
            {key: [score for row in side[key] for score in row.scores] for key in keys}
            for side in (self._old, self._new)
        )
        labels = self._deciding(chain(*old.values(), *new.values()))
        old, new = (
            {key: [score for score in side[key] if score.label in labels] for key in keys}
            for side in (old, new)
        )
        if self._read_differently(chain(*old.values()), chain(*new.values())):  # such as a rubric
            return []
        if any(_judged_beside_others(old[key], new[key]) for key in keys):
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
        wanted = {*spec.columns, *self._columns, *(() if spec.metric else spec.scores)}
        reads_anything = any(m.is_function for m in spec.metrics())

        @cache
        def is_read(label: str, results: str | None) -> bool:
            # Columns whose names clash are named after their scorer.
            given = json.loads(results or "{}")
            return any(column in given or column.startswith(label) for column in wanted)

        return {s.label for s in scores if reads_anything or is_read(s.label, s.results)}

    def _read_differently(self, *sides: Iterable[Score]) -> bool:
        groups = [{score.reads for score in side} - {0} for side in sides]
        if groups[0] == groups[1]:
            return False
        reads = self._store.reads(groups[0] | groups[1])
        old, new = (
            {(read.kind, read.name): read.digest for group in own for read in reads.get(group, ())}
            for own in groups
        )
        return any(old[subject] != new[subject] for subject in old.keys() & new.keys())


def spec_of(before: Measured, after: Measured) -> Spec:
    """The metrics to compare by: the later side's, unless only the earlier one was swept."""
    chosen = before if after.is_imported and not before.is_imported else after
    return Spec.from_json(chosen.run.spec)


def is_unproven_drop(reading: Reading) -> bool:
    """Whether the rows that are there show a drop, which the missing ones could undo."""
    return any(
        gap["state"] == "unproven" and relation(gap, reading["higher_is_better"]) == "worse"
        for gap in reading["comparisons"]
    )


def _planned(measured: Measured) -> int:
    """The cases of a whole run, if this one recorded that it might leave some out."""
    partial, stopping = measured.run.notes.get("partial"), measured.run.verdict.get("stopping")
    return int(partial["of"] if partial else stopping["planned_cases"] if stopping else 0)


def _judged_beside_others(old: Sequence[Score], new: Sequence[Score]) -> bool:
    """Preferences over two different baselines say nothing about each other."""
    before, after = ({score.against for score in side if score.against} for side in (old, new))
    return bool(before and after) and before.isdisjoint(after)


def _error(row: Row) -> str | None:
    failed = (f"{score.label}: {score.error}" for score in row.scores if score.error)
    return row.output.error or next(failed, None)


def joint_table(
    store: Store, pairs: Mapping[tuple[str, str], Pair], paired_only: bool = True
) -> tuple[dict[str, list[Row]], CaseTable]:
    """Several pairs' rows by arm, and as one table. The keys name each pair's two arms."""
    rows: dict[str, list[Row]] = {}
    axes: dict[str, dict[str, object]] = {}
    for names, pair in pairs.items():
        run, arm = pair.after
        rows |= zip(names, pair.sides(paired_only), strict=True)
        axes |= {name: {axis: arm.params.get(axis) for axis in run.axes} for name in names}
    scorers = dict.fromkeys(label for pair in pairs.values() for label in pair.after.run.scorers)
    return rows, case_table(rows, axes, scorers, store.labels())
