"""A verdict for the terminal."""

import re
from collections.abc import Iterable, Iterator
from textwrap import indent

from oryxeval.escape import terminal
from oryxeval.render import phrases
from oryxeval.render.tables import text_table, width
from oryxeval.verdict.types import Reading, Verdict

_WIDTH = 100
# The space after an arm keeps a name such as 0.7 flush left.
_ARM_CELLS = {"arm": "{} ", "95% CI": " 95% CI {}", "budget": " {}", "synthetic": " synthetic {}"}


def verdict_text(verdict: Verdict) -> str:
    heading = terminal(f"{verdict['name']} · {phrases.size(verdict)}")
    blocks = [
        "\n".join([heading, *(_flow("  ", [note]) for note in verdict["notes"])]),
        "\n".join(_flow("!! ", [alarm["text"]]) for alarm in verdict["alarms"]),
        *("\n".join(_reading(*section)) for section in phrases.sections(verdict)),
        _flow("VERDICT  ", phrases.conclusion(verdict)),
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


def _arm_rows(reading: Reading) -> Iterator[list[str]]:
    header, rows = phrases.arm_table(reading)
    for row in rows:
        yield [
            cell and _ARM_CELLS.get(x, "{}").format(cell)
            for x, cell in zip(header, row, strict=True)
        ]


def _gap_rows(reading: Reading) -> Iterator[list[str]]:
    for pair, gap, interval, state in phrases.gap_table(reading)[1]:
        yield [f"Δ  {pair}", f"= {gap}", interval, f" {state}"]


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
