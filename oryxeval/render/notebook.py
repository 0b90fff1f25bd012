"""A verdict as plain HTML tables, which a notebook styles itself."""

import html
from collections.abc import Iterable, Sequence

from oryxeval.escape import terminal
from oryxeval.render import phrases
from oryxeval.verdict.types import Verdict


def verdict_tables(verdict: Verdict) -> str:
    parts = [
        _paragraph(verdict["name"], phrases.size(verdict)),
        *(_paragraph("", note) for note in verdict["notes"]),
        *(_paragraph("!!", alarm["text"]) for alarm in verdict["alarms"]),
    ]
    for reading, kind, with_gaps in phrases.sections(verdict):
        parts += [_paragraph(reading["label"], f"({kind})"), _table(*phrases.arm_table(reading))]
        if with_gaps and reading["comparisons"]:
            parts.append(_table(*phrases.gap_table(reading)))
        parts += [_paragraph("", x) for x in (*phrases.judge_lines(reading), *reading["notes"])]
    parts.append(_paragraph("VERDICT", " ".join(phrases.conclusion(verdict))))
    if slices := list(phrases.weakest_slices(verdict)):
        parts.append(_table([f"weakest for {verdict['sliced_arm']}", "value", "rows"], slices))
    return "\n".join(parts)


def _paragraph(lead: str, text: str) -> str:
    return f"<p>{_tag('b', lead) if lead else ''} {html.escape(terminal(text))}</p>"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = (
        "<tr>" + "".join(_tag("th" if row is header else "td", cell) for cell in row) + "</tr>"
        for row in (header, *rows)
    )
    return f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"


def _tag(name: str, text: str) -> str:
    return f"<{name}>{html.escape(terminal(text))}</{name}>"
