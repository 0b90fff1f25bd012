"""A verdict for the terminal."""

import re
from collections.abc import Iterable, Iterator
from textwrap import indent

from oryxeval.render import phrases
from oryxeval.render.escape import terminal
from oryxeval.render.tables import text_table, width
from oryxeval.verdict import numbers
from oryxeval.verdict.types import Reading, Verdict

_WIDTH = 100


def verdict_text(verdict: Verdict) -> str:
    heading = terminal(f"{verdict['name']} · {phrases.size(verdict)}")
    conclusion = verdict["summary"].split("\n")
    if advice := verdict["advice"]:
        conclusion.append(advice["text"])
    blocks = [
        "\n".join([heading, *(_flow("  ", [note]) for note in verdict["notes"])]),
        "\n".join(_flow("!! ", [alarm["text"]]) for alarm in verdict["alarms"]),
        *("\n".join(_reading(*section)) for section in phrases.sections(verdict)),
        _flow("VERDICT  ", conclusion),
        *_details(verdict),
    ]
    return "\n\n".join(filter(None, blocks))


def _reading(reading: Reading, kind: str, with_gaps: bool) -> Iterator[str]:
    yield terminal(f"{reading['label'].upper()} ({kind})")
    if any(score["n"] or score["synthetic"] for score in reading["arms"]):
        yield _table([], _arm_rows(reading))
    if with_gaps and reading["comparisons"]:
        yield _table([], _gap_rows(reading))
    for line in (*phrases.judge_lines(reading), *reading["notes"]):
        yield _flow("  ", [line])


def _arm_rows(reading: Reading) -> list[list[str]]:
    unit = reading["unit"]
    rows = [
        [
            f"{score['arm']} ",  # the space keeps a name such as 0.7 flush left
            numbers.value_of(score, unit),
            numbers.tally(score),
            "" if score["value"] is None else f" 95% CI {numbers.interval(score, unit)}",
            f" {phrases.budget_state(score)}".rstrip(),
            f" synthetic {made}" if (made := phrases.synthetic(score, reading)) else "",
        ]
        for score in reading["arms"]
    ]
    filled = [index for index, column in enumerate(zip(*rows, strict=True)) if any(column)]
    return [[row[index] for index in filled] for row in rows]


def _gap_rows(reading: Reading) -> Iterator[list[str]]:
    for item in reading["comparisons"]:
        yield [
            f"Δ  {item['arm']} − {item['against']}",
            f"= {numbers.gap_of(item, reading['unit'])}",
            "" if item["value"] is None else numbers.gap_interval(item, reading["unit"]),
            f" {phrases.gap_state(item, reading)}",
        ]


def _details(verdict: Verdict) -> Iterator[str]:
    if slices := list(phrases.weakest_slices(verdict)):
        yield f"Weakest slices for {terminal(verdict['sliced_arm'])}:\n{_table([], slices)}"
    for analysis in verdict["analyses"]:
        title = terminal(f"{analysis['title']} for {analysis['arm']}:")
        table = _table(analysis["header"], analysis["rows"])
        yield f"{title}\n{table}" if analysis["header"] else f"{title} {table.strip()}"
    if usage := phrases.usage(verdict):
        yield f"measured usage: {usage}"


def _table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    return indent(text_table(header, [list(row) for row in rows]), "  ")


def _flow(lead: str, paragraphs: Iterable[str]) -> str:
    """Lines break only between sentences, so that a search for a phrase finds it."""
    lines: list[str] = []
    for paragraph in paragraphs:
        first, *rest = re.split(r"(?<=[^ ]\.) (?=[^ ])", terminal(paragraph))
        lines.append(first)
        for sentence in rest:
            if len(lead) + width(lines[-1]) + width(sentence) < _WIDTH:
                lines[-1] += f" {sentence}"
            else:
                lines.append(sentence)
    return lead + f"\n{' ' * len(lead)}".join(lines)
