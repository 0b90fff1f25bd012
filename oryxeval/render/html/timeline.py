"""A metric over commits, laid out as a chart.

A commit that changed an arm and was never swept stays on the chart, as a gap. Without it, the next
commit that was swept would be blamed for what it did.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from oryxeval.history.types import Point, Series
from oryxeval.render.html.axes import Axis, value_axis
from oryxeval.verdict.types import Level, Unit

_MOST_COMMITS = 40
_MOST_LABELS = 8


class ChartCommit(NamedTuple):
    x: float
    name: str
    subject: str
    changed: list[str]
    scores: dict[str, Level]
    unswept: list[str]
    """The arms that it changed and has no result for."""
    caveats: dict[str, str]
    """By arm, that its result was imported or is of only some cases."""


class Dot(NamedTuple):
    x: float
    value: float
    score: Level
    commit: ChartCommit
    comparable: bool
    """False when its cases or scorers are not those of the dot before."""
    gaps: list[ChartCommit]
    """The commits since the dot before that changed the arm and have no result."""


class LargestDrop(NamedTuple):
    arm: str
    before: Dot
    after: Dot


class Timeline(NamedTuple):
    metric: str
    unit: Unit
    axis: Axis
    commits: list[ChartCommit]
    """Oldest first."""
    labelled: list[ChartCommit]
    lines: dict[str, list[Dot]]
    drop: LargestDrop | None
    omitted: int
    """Older commits that did not fit."""


def timeline(series: Sequence[Series]) -> Timeline | None:
    """Lay out the chart, if it has two commits. A point without a commit is the page's own run."""
    news = list(_news(series))
    shown = news[-_MOST_COMMITS:]
    if len(shown) < 2 or not any(_has_value(p) for points in shown for p in points.values()):
        return None
    width = 100 / len(shown)
    commits = [_commit(round(width * (at + 0.5), 2), points) for at, points in enumerate(shown)]
    # Arms stand a little apart, so that no interval hides another.
    apart, middle = min(1.4, width / 2 / len(series)), (len(series) - 1) / 2
    lines = {
        line["arm"]: list(_dots(line["arm"], commits, shown, apart * (at - middle)))
        for at, line in enumerate(series)
    }
    first = series[0]
    return Timeline(
        metric=first["metric"],
        unit=first["unit"],
        axis=value_axis((s for commit in commits for s in commit.scores.values()), first["unit"]),
        commits=commits,
        labelled=commits[:: -1 - (len(commits) - 1) // _MOST_LABELS],
        lines=lines,
        drop=_largest_drop(lines, 1 if first["higher_is_better"] else -1),
        omitted=len(news) - len(shown),
    )


def _has_value(point: Point) -> bool:
    return bool(point["score"] and point["score"]["value"] is not None)


def _news(series: Sequence[Series]) -> Iterator[dict[str, Point]]:
    """For each commit that changed an arm or its result, oldest first, the points by arm."""
    by_commit: dict[str, dict[str, Point]] = {}
    for line in sorted(series, key=lambda line: -len(line["points"])):
        for point in reversed(line["points"]):
            by_commit.setdefault(point["commit"], {})[line["arm"]] = point
    last: dict[str, object] = {}
    for together in by_commit.values():
        # An arm has no gaps before its first result.
        points = {
            arm: point
            for arm, point in together.items()
            if _has_value(point) or (point["changed"] and arm in last)
        }
        state = {arm: (p["score"], p["yardstick"]) for arm, p in points.items() if _has_value(p)}
        if any(points[arm]["changed"] or last.get(arm) != state[arm] for arm in points):
            yield points
        last |= state


def _commit(x: float, points: Mapping[str, Point]) -> ChartCommit:
    first = next(iter(points.values()))
    return ChartCommit(
        x=x,
        name=first["commit"][:7] or "this run",
        subject=first["subject"],
        changed=list(dict.fromkeys(name for point in points.values() for name in point["changed"])),
        scores={arm: p["score"] for arm, p in points.items() if p["score"] and _has_value(p)},
        unswept=[arm for arm, point in points.items() if not _has_value(point)],
        caveats={arm: caveat for arm, point in points.items() if (caveat := _caveat(point))},
    )


def _caveat(point: Point) -> str | None:
    return "imported" if point.get("imported") else point.get("partial")


def _dots(
    arm: str, commits: Sequence[ChartCommit], points: Sequence[Mapping[str, Point]], offset: float
) -> Iterator[Dot]:
    conditions, gaps = None, []
    for commit, together in zip(commits, points, strict=True):
        if arm in commit.unswept:
            gaps.append(commit)
        elif (score := commit.scores.get(arm)) and (value := score["value"]) is not None:
            own = together[arm]["yardstick"]
            alike = conditions in (None, own)
            yield Dot(round(commit.x + offset, 2), value, score, commit, alike, gaps)
            conditions, gaps = own, []


def _largest_drop(lines: Mapping[str, list[Dot]], direction: int) -> LargestDrop | None:
    """The largest fall from one result to the next, where the two were measured alike."""

    def size(drop: LargestDrop) -> float:
        return (drop.before.value - drop.after.value) * direction

    steps = (LargestDrop(arm, *step) for arm, dots in lines.items() for step in pairwise(dots))
    drops = (step for step in steps if step.after.comparable and size(step) > 0)
    return max(drops, key=size, default=None)
