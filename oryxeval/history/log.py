"""`oryx log`: a metric along a branch's history, from stored verdicts."""

from bisect import bisect_left
from collections import ChainMap
from collections.abc import Mapping, Sequence
from itertools import chain, islice, zip_longest

from oryxeval.history.conditions import Conditions
from oryxeval.history.versions import (
    Matcher,
    Measured,
    Tree,
    Trees,
    changed,
    measurements,
    selected,
)
from oryxeval.render.history_types import Point, Series
from oryxeval.verdict.metric import require
from oryxstore.git import Commit, Repository
from oryxstore.keys import Key, digest
from oryxstore.project import Project
from oryxstore.store import Store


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
    with Repository(project.root) as git:
        commits = _commits(git, start, limit)
        if not commits:
            return []
        parents = [git.commit(sha) for commit in commits[-1:] for sha in commit.parents[:1]]
        versions = list(map(Trees(project, git).at, commits + parents))
        stored = measurements(store.runs(), versions[:1])
        groups: dict[tuple[str, str], list[Measured]] = {}
        for name in selected(stored, eval):
            for measured in stored[name]:
                groups.setdefault((name, measured.name), []).append(measured)
        if arm is not None and groups:
            require(arm, [name for _, name in groups], "--arm names the arm")
            groups = {key: results for key, results in groups.items() if key[1] == arm}
        if metric is not None and groups:
            labels = {r["label"]: None for own in groups.values() for m in own for r in m.readings}
            require(metric, labels, "--metric names the metric")
        sets = store.case_sets(m.arm.sheet for results in groups.values() for m in results)
        conditions = Conditions(store, chain(*groups.values()), versions[0].keeps)
        found = (
            _series(name, results, metric, commits, versions, sets, conditions)
            for (name, _), results in groups.items()
        )
        return list(filter(None, found))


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
) -> Series | None:
    label = label or next((r["label"] for m in results for r in m.readings), "")
    recorded = {id(m): found for m in results if (found := m.recorded(label))}
    results = [m for m in results if id(m) in recorded]
    if not results:
        return None

    newest = max(results, key=lambda m: (m.is_whole, m.run.created))
    # A condition that one result lacks is no difference, so each is set against its latest state.
    latest = dict(ChainMap(*map(conditions.of, [newest, *results])))

    def yardstick(measured: Measured) -> str:
        reading, _ = recorded[id(measured)]
        rubrics = [s[1:] for s in measured.arm.sources if s.role == "scorer" and s.kind == "file"]
        cases = str(case_sets.get(measured.arm.sheet))
        asked = (reading["column"], reading["where"])
        unlike = sorted(conditions.of(measured).items() - latest.items())
        scorers = sorted(measured.run.scorers.items())
        return digest(scorers, rubrics, cases, asked, unlike).hex()[:12]

    yardsticks = {id(m): yardstick(m) for m in results}
    results.sort(key=lambda m: (not m.is_whole, yardsticks[id(m)] != yardsticks[id(newest)]))
    matcher = Matcher(results)
    points = []
    for commit, version, parent in zip_longest(commits, versions[: len(commits)], versions[1:]):
        best = next(matcher.belonging_to(version), None)
        points.append(
            Point(
                commit=commit.sha,
                subject=commit.subject,
                time=commit.time,
                changed=changed(matcher.subjects, parent, version) if parent else [],
                run=best and best.run.id,
                score=best and recorded[id(best)][1],
                yardstick=best and yardsticks[id(best)],
            )
        )
    if not any(point["run"] for point in points):
        return None
    reading, _ = recorded[id(newest)]
    return Series(
        eval=eval,
        arm=newest.name,
        metric=label,
        unit=reading["unit"],
        higher_is_better=reading["higher_is_better"],
        points=points,
    )
