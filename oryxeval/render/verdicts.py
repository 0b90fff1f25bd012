"""A verdict as a document."""

import shlex
from collections.abc import Iterator

from oryxeval.render import phrases
from oryxeval.render.document import (
    Alarms,
    Block,
    Conclusion,
    Facts,
    Folded,
    Notes,
    Paragraph,
    Section,
    Table,
    Title,
)
from oryxeval.verdict import numbers
from oryxeval.verdict.types import Reading, Verdict

_SLICES_SHOWN = 5
_WHY_WIDTH = 90
# The space after an arm keeps a name such as 0.7 flush left.
_ARM_CELLS = {
    "arm": "{} ",
    "value": "{}",
    "rows": "{}",
    "95% CI": " 95% CI {}",
    "budget": " {}",
    "synthetic": " synthetic {}",
}
_GAP_CELLS = {"Δ": "Δ  {}", "gap": "= {}", "interval": "{}", "reading": " {}"}


def verdict_document(verdict: Verdict, run: str | None = None) -> list[Block]:
    """A verdict's blocks. Given its `run`, they end on the commands that show failing cases."""
    name, size = verdict["name"], phrases.size(verdict)
    return [
        Title(name, [Folded([], [Paragraph(size)]), Notes(verdict["notes"])], f"{name} · {size}"),
        Alarms([alarm["text"] for alarm in verdict["alarms"]]),
        *(_reading(*section) for section in phrases.sections(verdict)),
        Conclusion(phrases.conclusion(verdict)),
        *_slices(verdict),
        *_analyses(verdict),
        *_usage(verdict),
        *_failures(verdict, run),
    ]


def _reading(reading: Reading, kind: str, with_gaps: bool) -> Section:
    body: list[Block] = []
    if phrases.is_measured(reading):
        body.append(_arms(reading))
    if with_gaps:
        body.append(_gaps(reading))
    body.append(Notes(phrases.notes(reading)))
    return Section(f"{reading['label']} ({kind})", body, f"{reading['label'].upper()} ({kind})")


def _arms(reading: Reading) -> Table:
    """Each arm's value on one metric, without the columns that no arm fills."""
    unit, arms = reading["unit"], reading["arms"]
    made = [score["synthetic"] for score in arms]
    columns = {
        "arm": [score["arm"] for score in arms],
        "value": [numbers.value_of(score, unit) for score in arms],
        "rows": list(map(numbers.tally, arms)),
        "95% CI": [numbers.interval(x, unit) if phrases.has_interval(x) else "" for x in arms],
        "budget": list(map(phrases.budget_state, arms)),
        "synthetic": [f"{numbers.value_of(x, unit)} {numbers.tally(x)}" if x else "" for x in made],
    }
    filled = {title: cells for title, cells in columns.items() if title == "arm" or any(cells)}
    return Table(list(filled), list(zip(*filled.values(), strict=True)), _ARM_CELLS)


def _gaps(reading: Reading) -> Table:
    rows = [
        [
            f"{item['arm']} − {item['against']}",
            numbers.gap_of(item, reading["unit"]),
            "" if item["value"] is None else numbers.gap_interval(item, reading["unit"]),
            phrases.gap_state(item, reading),
        ]
        for item in reading["comparisons"]
    ]
    return Table(list(_GAP_CELLS), rows, _GAP_CELLS)


def _slices(verdict: Verdict) -> Iterator[Block]:
    arm, primary = verdict["sliced_arm"], verdict["primary"]
    if arm is None or not primary:
        return
    rows = []
    for item in verdict["slices"][:_SLICES_SHOWN]:
        score = item["arms"][arm]
        value = numbers.value_of(score, primary["unit"])
        rows.append([f"{item['column']}={item['value']}", value, numbers.tally(score)])
    header, title = ("slice", "value", "rows"), f"Weakest slices for {arm}"
    yield Section(title, [Table(header, rows, dict.fromkeys(header, "{}"))], f"{title}:")


def _analyses(verdict: Verdict) -> Iterator[Block]:
    for analysis in verdict["analyses"]:
        title = f"{analysis['title']} for {analysis['arm']}"
        if analysis["header"]:
            yield Section(title, [Table(analysis["header"], analysis["rows"])], f"{title}:")
        else:
            figure = "  ".join(str(cell) for cell in analysis["rows"][0] if cell is not None)
            yield Folded([f"{title}: {figure}"], [Section(title, [Paragraph(figure)])])


def _usage(verdict: Verdict) -> Iterator[Block]:
    if verdict["usage"]:
        section = Section("Measured usage", [usage_table(verdict)])
        yield Folded([f"measured usage: {phrases.usage(verdict)}"], [section])


def usage_table(verdict: Verdict) -> Table:
    totals = verdict["usage"]
    rows = [
        [arm, *(phrases.used(column, by_arm[arm]) for column, by_arm in totals.items())]
        for arm in verdict["arms"]
    ]
    return Table(["arm", *(column.replace("_", " ") for column in totals)], rows)


def _failures(verdict: Verdict, run: str | None) -> Iterator[Block]:
    if not (failures := verdict.get("failures")) or not (first := failures["first"]):
        return
    rows = [
        [each["case"], numbers.some(each["arms"], 2), phrases.clipped(each["why"], _WHY_WIDTH)]
        for each in first
    ]
    cells = {"case": "{} ", "arm": "{}", "why": "{}"}
    if len(verdict["arms"]) == 1:
        del cells["arm"]
    body: list[Block] = [Table(("case", "arm", "why"), rows, cells)]
    if run:
        show = f"oryx show {run[:8]}"
        one = f"{show} --case {shlex.quote(first[0]['case'])}"
        body.append(Facts([("list them:", f"{show} --failed"), ("read one:", one)]))
    title = f"{failures['cases']:,} of {numbers.count(verdict['cases'], 'case')}"
    yield Section(f"Failing: {title}", body, f"FAILING  {title}")
