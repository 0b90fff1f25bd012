"""`oryx log` and `oryx bisect`, as documents."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from oryxeval.history.types import Bisection, Point, Series
from oryxeval.render.document import Block, Facts, Paragraph, Section, Table, Title
from oryxeval.render.phrases import clipped
from oryxeval.verdict import numbers
from oryxeval.verdict.metric import SOLE_ARM
from oryxeval.verdict.numbers import by_labels, count, some
from oryxeval.verdict.types import ArmScore, StoredEstimate, Unit

_CHART_WIDTH = 20
_SUBJECT_WIDTH = 40


def log_document(log: Sequence[Series]) -> Iterator[Block]:
    if not log:
        yield Paragraph(
            "None of these commits has results. Run `oryx sweep`, which pays only for what the "
            "store lacks, then commit."
        )
    for series in log:
        yield from _series(series)


def bisection_document(found: Bisection) -> list[Block]:
    unit = found["unit"]
    rows = [
        (
            probe["commit"][:7],
            *(_probed(probe["score"], unit) if probe["score"] else ("n/a", "cannot run")),
            numbers.gap_with_interval(gap, unit) if (gap := probe["against_good"]) else "",
            gap["state"] if gap else "",
            clipped(probe["subject"], _SUBJECT_WIDTH),
        )
        for probe in found["probes"]
    ]
    tried = f"{count(len(rows), 'version')} tried, {count(found['calls'], 'call')} made"
    title = (
        f"{heading(found['eval'], found['arm'])} · {count(found['commits'], 'commit')} · {tried}"
    )
    header = ("commit", found["metric"], "95% CI", "Δ from good", "", "subject")
    return [Title(title), Table(header, rows), _conclusion(found)]


def _probed(score: ArmScore, unit: Unit) -> tuple[str, str]:
    value, interval = _level(shown := by_labels(score), unit)
    return value, interval if shown is score else f"{interval} corrected"


def heading(eval: str, arm: str | None) -> str:
    return eval if arm in (None, SOLE_ARM) else f"{eval} · {arm}"


def _series(series: Series) -> Iterator[Block]:
    points, unit = series["points"], series["unit"]
    ends = [p["score"][end] for p in points if p["score"] for end in ("low", "value", "high")]
    known = [end for end in ends if end is not None] or [0.0]
    scale = min(known), max(known)
    marks: dict[str | None, str] = {None: ""}
    for point in points:
        marks.setdefault(point["yardstick"], f"({len(marks)})" if len(marks) > 1 else "")

    def row(point: Point) -> Sequence[str]:
        score = point["score"]
        value, interval = _level(score, unit) if score else ("n/a", "")
        remarks = ["corrected" * point["corrected"], "imported" * bool(point.get("imported"))]
        remarks += [str(point.get("partial", "")), marks[point["yardstick"]]]
        return (
            point["commit"][:7],
            f"{datetime.fromtimestamp(point['time']):%Y-%m-%d}",
            value,
            " ".join(filter(None, [interval, *remarks])),
            _chart(score, *scale) if score else "",
            clipped(point["subject"], _SUBJECT_WIDTH),
            some(point["changed"]),
        )

    low, high = (numbers.amount(end, unit) for end in scale)
    axis = low + high.rjust(_CHART_WIDTH - len(low))
    header = ("commit", "date", series["metric"], "95% CI", axis, "subject", "changed")
    direction = "higher" if series["higher_is_better"] else "lower"
    title = f"{heading(series['eval'], series['arm'])} ({direction} is better)"
    yield Section(title, [Table(header, list(map(row, points)))], indented=False)
    if len(marks) > 2:
        differences = "cases, scorers, repeats, labels or environment"
        yield Paragraph(f"Compare only rows marked alike: others differ in {differences}.")
    yield from map(Paragraph, series["gaps"])


def _level(score: StoredEstimate, unit: Unit) -> tuple[str, str]:
    return numbers.value_of(score, unit), numbers.interval(score, unit)


def _chart(score: StoredEstimate, lowest: float, highest: float) -> str:
    """The interval as a line, and the value as a dot on it."""
    if (value := score["value"]) is None:
        return ""
    low, middle, high = (
        round(
            ((value if end is None else end) - lowest)
            / (highest - lowest or 1)
            * (_CHART_WIDTH - 1)
        )
        for end in (score["low"], value, score["high"])
    )
    cells = ["─" if low <= at <= high else "·" for at in range(_CHART_WIDTH)]
    cells[middle] = "●"
    return "".join(cells)


def _conclusion(found: Bisection) -> Section:
    drop, candidates = found["drop"], found["suspects"]
    gap = f"{found['metric']} {numbers.gap_with_interval(drop, found['unit'])}"
    title = {
        "not worse": f"NO DROP SHOWN  From the good commit to the bad one: {gap}, {drop['state']}.",
        "commit": f"FIRST BAD COMMIT  {gap} against the version before it, outside noise:",
        "range": f"NO SINGLE COMMIT  {gap} across these {len(candidates)}, outside noise:",
    }[found["outcome"]]
    commits = [(x["commit"][:12], f"{x['subject']}  ({some(x['changed'])})") for x in candidates]
    body: list[Block] = [Facts(commits)]
    if found["outcome"] == "range":
        skipped = any(probe["score"] is None for probe in found["probes"])
        cure = "Some versions cannot run." if skipped else "More cases may tell them apart."
        body.append(Paragraph(f"The evidence does not pin the drop on one of them. {cure}"))
    return Section(title, body)
