"""A metric over commits, laid out as a chart."""

from collections.abc import Sequence
from typing import NamedTuple

from oryxeval.history.types import Point, Series
from oryxeval.render.html.axes import Axis, value_axis
from oryxeval.verdict.types import Score, Unit

_MOST_STOPS = 40
_MOST_LABELS = 8


class Stop(NamedTuple):
    """A commit on the chart."""

    x: float
    name: str
    subject: str
    changed: list[str]
    scores: dict[str, Score]


class Dot(NamedTuple):
    x: float
    score: Score
    stop: Stop
    comparable: bool
    """False when its cases or scorers are not those of the dot before."""


class Timeline(NamedTuple):
    metric: str
    unit: Unit
    axis: Axis
    stops: list[Stop]
    """Oldest first."""
    labelled: list[Stop]
    lines: dict[str, list[Dot]]
    omitted: int
    """Older stops that did not fit."""


def timeline(series: Sequence[Series]) -> Timeline | None:
    """None unless there are two results to join. A point without a commit is the run on show."""
    news = _news(series)
    if len(news) < 2:
        return None
    shown = news[-_MOST_STOPS:]
    arms = [line["arm"] for line in series]
    width = 100 / len(shown)
    # Arms stand a little apart, so that no interval hides another.
    apart = min(1.4, width / 2 / len(arms))
    lines: dict[str, list[Dot]] = {arm: [] for arm in arms}
    yardsticks: dict[str, str | None] = {}
    stops = [_stop(round(width * (at + 0.5), 2), points) for at, points in enumerate(shown)]
    for stop, points in zip(stops, shown, strict=True):
        for arm, score in stop.scores.items():
            x = stop.x + apart * (arms.index(arm) - (len(arms) - 1) / 2)
            yardstick = points[arm]["yardstick"]
            alike = yardsticks.get(arm, yardstick) == yardstick
            lines[arm].append(Dot(round(x, 2), score, stop, alike))
            yardsticks[arm] = yardstick
    unit = series[0]["unit"]
    return Timeline(
        metric=series[0]["metric"],
        unit=unit,
        axis=value_axis((score for stop in stops for score in stop.scores.values()), unit),
        stops=stops,
        labelled=stops[:: -1 - (len(stops) - 1) // _MOST_LABELS],
        lines=lines,
        omitted=len(news) - len(shown),
    )


def _news(series: Sequence[Series]) -> list[dict[str, Point]]:
    """Each arm's measured point, at the commits where anything moved. Oldest first."""
    news = []
    last: dict[str, object] = {}
    for together in reversed(list(zip(*(line["points"] for line in series), strict=True))):
        points = {
            line["arm"]: point
            for line, point in zip(series, together, strict=True)
            if point["score"] and point["score"]["value"] is not None
        }
        state = {arm: (point["score"], point["yardstick"]) for arm, point in points.items()}
        if any(points[arm]["changed"] or last.get(arm) != state[arm] for arm in points):
            news.append(points)
        last |= state
    return news


def _stop(x: float, points: dict[str, Point]) -> Stop:
    first = next(iter(points.values()))
    return Stop(
        x=x,
        name=first["commit"][:7] or "this run",
        subject=first["subject"],
        changed=list(dict.fromkeys(name for point in points.values() for name in point["changed"])),
        scores={arm: point["score"] for arm, point in points.items() if point["score"]},
    )
