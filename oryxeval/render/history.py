"""`oryx log` and `oryx bisect`, as text or Markdown."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from oryxeval import escape
from oryxeval.history.types import Bisection, Point, Series
from oryxeval.render.tables import markdown_table, text_table
from oryxeval.verdict import numbers
from oryxeval.verdict.numbers import best_estimate, count, some
from oryxeval.verdict.types import Estimate, Unit

_CHART_WIDTH = 20
_SUBJECT_WIDTH = 40


def log_page(log: Sequence[Series], markdown: bool) -> str:
    if not log:
        return (
            "None of these commits has results. Run `oryx sweep`, which pays only for what the "
            "store lacks, then commit."
        )
    return "\n\n".join("\n".join(_series(series, markdown)) for series in log)


def bisection_text(found: Bisection) -> str:
    unit = found["unit"]
    rows = [
        (
            probe["commit"][:7],
            *(
                _level(best_estimate(probe["score"]), unit)
                if probe["score"]
                else ("n/a", "cannot run")
            ),
            numbers.gap_with_interval(gap, unit) if (gap := probe["against_good"]) else "",
            gap["state"] if gap else "",
            _short(probe["subject"]),
        )
        for probe in found["probes"]
    ]
    tried = f"{count(len(rows), 'version')} tried, {count(found['calls'], 'call')} made"
    title = (
        f"{heading(found['eval'], found['arm'])} · {count(found['commits'], 'commit')} · {tried}"
    )
    header = ("commit", found["metric"], "95% CI", "Δ from good", "", "subject")
    conclusion = "\n".join(map(escape.terminal, _conclusion(found)))
    return "\n\n".join([escape.terminal(title), text_table(header, rows), conclusion])


def heading(eval: str, arm: str | None) -> str:
    return eval if arm in (None, "default") else f"{eval} · {arm}"


def _series(series: Series, markdown: bool) -> Iterator[str]:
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
        return (
            point["commit"][:7],
            f"{datetime.fromtimestamp(point['time']):%Y-%m-%d}",
            value,
            " ".join(
                filter(
                    None, [interval, "corrected" * point["corrected"], marks[point["yardstick"]]]
                )
            ),
            _chart(score, *scale) if score else "",
            _short(point["subject"]),
            some(point["changed"]),
        )

    low, high = (numbers.amount(end, unit) for end in scale)
    axis = low + high.rjust(_CHART_WIDTH - len(low))
    header = ("commit", "date", series["metric"], "95% CI", axis, "subject", "changed")
    direction = "higher" if series["higher_is_better"] else "lower"
    title = f"{heading(series['eval'], series['arm'])} ({direction} is better)"
    yield f"### {escape.markdown(title)}\n" if markdown else escape.terminal(title)
    yield (markdown_table if markdown else text_table)(header, map(row, points))
    if len(marks) > 2:
        differences = "cases, scorers, labels or environment"
        yield f"\nCompare only rows marked alike: others differ in {differences}."
    for gap in series["gaps"]:
        yield f"\n{(escape.markdown if markdown else escape.terminal)(gap)}"


def _level(score: Estimate, unit: Unit) -> tuple[str, str]:
    return numbers.value_of(score, unit), numbers.interval(score, unit)


def _chart(score: Estimate, lowest: float, highest: float) -> str:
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


def _short(subject: str) -> str:
    return subject if len(subject) <= _SUBJECT_WIDTH else subject[: _SUBJECT_WIDTH - 1] + "…"


def _conclusion(found: Bisection) -> Iterator[str]:
    drop, candidates = found["drop"], found["suspects"]
    gap = f"{found['metric']} {numbers.gap_with_interval(drop, found['unit'])}"
    if found["outcome"] == "not worse":
        yield f"NO DROP SHOWN  From the good commit to the bad one: {gap}, {drop['state']}."
        return
    if found["outcome"] == "commit":
        yield f"FIRST BAD COMMIT  {gap} against the version before it, outside noise:"
    else:
        yield f"NO SINGLE COMMIT  {gap} across these {len(candidates)}, outside noise:"
    for each in candidates:
        yield f"  {each['commit'][:12]}  {each['subject']}  ({some(each['changed'])})"
    if found["outcome"] == "range":
        skipped = any(probe["score"] is None for probe in found["probes"])
        cure = "Some versions cannot run." if skipped else "More cases may tell them apart."
        yield f"The evidence does not pin the drop on one of them. {cure}"
