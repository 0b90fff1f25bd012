"""`oryx log`: a metric along a branch's history, from stored verdicts."""

from bisect import bisect_left
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import cast

from oryxeval.history.conditions import Conditions
from oryxeval.history.results import (
    Matcher,
    Measured,
    by_arm,
    measurements,
    selected,
    swept,
    why_no_results,
)
from oryxeval.history.types import Point, Series
from oryxeval.history.versions import Tree, Trees, changed
from oryxeval.verdict.metric import Metric, Spec, require
from oryxeval.verdict.numbers import by_labels, count
from oryxeval.verdict.types import ArmScore, Level
from oryxstore.git import Commit, Repository
from oryxstore.keys import Key, digest
from oryxstore.project import Project
from oryxstore.store import Store

_GAPS_EXPLAINED = 3


class Scores:
    """Recorded scores, corrected by whatever human labels the store holds today."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._label_names = {label.name for label in store.labels()}
        self._today: dict[tuple[Key, Metric], ArmScore] = {}

    def of(self, measured: Measured, label: str) -> tuple[Level | None, bool]:
        """The score, and whether it is a corrected one."""
        if not (recorded := measured.recorded(label)):
            return None, False
        score = recorded[1]
        for metric in _metrics(measured) if self._label_names else ():
            if metric.label == label and metric.human in self._label_names:
                from oryxeval.history.scores import score_today  # loads numpy and scipy

                if (key := (measured.arm.sheet, metric)) not in self._today:
                    self._today[key] = score_today(self._store, measured, metric)
                score = self._today[key]
        if (best := by_labels(score)) is score:
            return score, False
        return cast(Level, {**score, **best, "passes": None}), True


def metric_log(
    project: Project,
    start: str = "HEAD",
    eval: str | None = None,
    arm: str | None = None,
    metric: str | None = None,
    limit: int = 1000,
) -> list[Series]:
    """One series for each arm with a result among these commits. `start` may be `A..B`."""
    store = Store(project)
    with Trees(project) as trees:
        commits = _commits(trees.git, start, limit)
        if not commits:
            return []
        parents = map(trees.git.commit, commits[-1].parents[:1])
        versions = list(map(trees.at, [*commits, *parents]))
        stored = measurements(store.runs(), versions)
        names = selected(stored, eval)
        groups = {(name, own[0].name): own for name in names for own in _lines_of(stored[name])}
        if arm is not None and groups:
            require(arm, [name for _, name in groups], "--arm names the arm")
            groups = {key: results for key, results in groups.items() if key[1] == arm}
        if metric is not None and groups:
            labels = {r["label"]: None for own in groups.values() for m in own for r in m.readings}
            require(metric, labels, "--metric names the metric")
        sets = store.case_sets(m.arm.sheet for results in groups.values() for m in results)
        conditions = Conditions(store, chain(*groups.values()), versions[0].keeps)
        scores = Scores(store)
        found = (
            _series(name, results, metric, commits, versions, sets, conditions, scores)
            for (name, _), results in groups.items()
        )
        return list(filter(None, found))


def _metrics(measured: Measured) -> Iterator[Metric]:
    return Spec.from_json(measured.run.spec).metrics()


def _lines_of(results: list[Measured]) -> list[list[Measured]]:
    """An eval's only imported arm goes with its only swept arm, whatever its tool called it."""
    arms = by_arm(results)
    if len(arms) == 2 and [bool(swept(own)) for own in arms.values()] == [True, False]:
        first, second = arms.values()
        if len(first) == len(swept(first)):
            return [first + second]
    return list(arms.values())


def _commits(git: Repository, start: str, limit: int) -> list[Commit]:
    since, dots, tip = start.rpartition("..")
    line = list(islice(git.first_parents(git.resolve(tip or "HEAD")), limit))
    if not dots:
        return line
    base = git.merge_base(git.resolve(since.rstrip(".") or "HEAD"), line[0])
    # The base may have come in through a merge, and then lies off this line.
    return line[: bisect_left(line, True, key=lambda each: git.merge_base(each, base) == each)]


def _series(
    eval: str,
    results: list[Measured],
    label: str | None,
    commits: Sequence[Commit],
    versions: Sequence[Tree],
    case_sets: Mapping[Key, object],
    conditions: Conditions,
    scores: Scores,
) -> Series | None:
    label = label or next((r["label"] for m in results for r in m.readings), "")
    labels = {False: label, True: _imported_label(results, label)}
    recorded = {m.id: found for m in results if (found := m.recorded(labels[m.is_imported]))}
    unscored = {m.run.id for m in results if m.is_imported and m.id not in recorded}
    results = [m for m in results if m.id in recorded]
    if not results:
        return None

    newest = max(results, key=lambda m: (not m.is_imported, m.is_whole, m.run.created))
    # A condition that one result lacks is no difference, so each is set against its latest state.
    latest = dict(ChainMap(*map(conditions.of, [newest, *results])))

    def measured_on(measured: Measured) -> str:
        reading, _ = recorded[measured.id]
        rubrics = [s[1:] for s in measured.arm.sources if s.role == "scorer" and s.kind == "file"]
        cases = str(case_sets.get(measured.arm.sheet))
        asked = (reading["column"], reading["where"], reading.get("repeats"))
        way = next((m.combined_by for m in _metrics(measured) if m.label == reading["label"]), None)
        repeats = measured.run.verdict["repeats"] if way and way.uses_all else None
        unlike = sorted(conditions.of(measured).items() - latest.items())
        scorers = sorted(measured.run.scorers.items())
        return digest(scorers, rubrics, cases, asked, repeats, unlike).hex()[:12]

    bases = {m.id: measured_on(m) for m in results}
    results.sort(key=lambda m: (m.is_imported, not m.is_whole, bases[m.id] != bases[newest.id]))
    matcher = Matcher(results)
    points = []
    for commit, version, parent in zip_longest(commits, versions[: len(commits)], versions[1:]):
        best = next(matcher.belonging_to(version), None)
        score, corrected = scores.of(best, labels[best.is_imported]) if best else (None, False)
        points.append(
            Point(
                commit=commit.sha,
                subject=commit.subject,
                time=commit.time,
                changed=changed(matcher.subjects, parent, version) if parent else [],
                run=best and best.run.id,
                score=score,
                corrected=corrected,
                imported=bool(best and best.is_imported),
                yardstick=best and bases[best.id] + "+labels" * corrected,
            )
        )
        if best and (partial := best.run.notes.get("partial")):
            points[-1]["partial"] = f"{best.run.verdict['cases']:,} of {partial['of']:,} cases"
    if not any(point["run"] for point in points):
        return None
    reading, _ = recorded[newest.id]
    gaps = list(islice(_gaps(points, versions, results), _GAPS_EXPLAINED)) if swept(results) else []
    if unscored:
        gaps.append(
            f"Left out, for want of a score named {reading['column'] or label!r}: "
            f"{count(len(unscored), 'imported run')}. `oryx import --rename` gives one that name."
        )
    return Series(
        eval=eval,
        arm=newest.name,
        metric=label,
        unit=reading["unit"],
        higher_is_better=reading["higher_is_better"],
        points=points,
        gaps=gaps,
    )


def _imported_label(results: Sequence[Measured], label: str) -> str:
    """What imported results call the metric: they hold a score's plain mean, under its name."""
    for reading, _ in filter(None, (measured.recorded(label) for measured in swept(results))):
        return "" if reading["where"] or reading.get("repeats") else reading["column"] or ""
    return label


def _gaps(
    points: Sequence[Point], versions: Sequence[Tree], results: Sequence[Measured]
) -> Iterator[str]:
    """One line for each stretch of commits that has no result and follows one that has."""
    oldest = max(at for at, point in enumerate(points) if point["run"])
    for at, (point, version) in enumerate(zip(points[:oldest], versions, strict=False)):
        if not point["run"] and (point["changed"] or points[at + 1]["run"]):
            yield (
                f"{why_no_results(version, results)} `oryx diff {version.label}~1 {version.label} "
                "--run` measures it on today's cases and scorers, and pays only for what the store "
                "lacks."
            )
