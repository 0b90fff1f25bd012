"""A verdict or a gate as Markdown, for a report or a pull request."""

from collections.abc import Iterable, Iterator

from oryxeval.escape import markdown
from oryxeval.render import phrases
from oryxeval.render.gates import outcome, state_of
from oryxeval.render.tables import markdown_table
from oryxeval.verdict.gate import Gate
from oryxeval.verdict.types import Reading, Verdict


def verdict_markdown(verdict: Verdict) -> str:
    conclusion, *rest = map(markdown, phrases.conclusion(verdict))
    blocks = [
        f"# {markdown(verdict['name'])}",
        phrases.size(verdict),
        _bullets(verdict["notes"]),
        *(f"> **!!** {markdown(alarm['text'])}" for alarm in verdict["alarms"]),
        f"**VERDICT** {conclusion}",
        *rest,
        *(block for section in phrases.sections(verdict) for block in _reading(*section)),
        *_details(verdict),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def gate_markdown(gate: Gate) -> str:
    return f"## {markdown(gate.name)}: gate {outcome(gate.exit_code)}\n\n{rules_table(gate)}\n"


def rules_table(gate: Gate) -> str:
    rows = [
        [item.rule_id, item.arm, state_of(item), " ".join(item.reasons)] for item in gate.decisions
    ]
    return markdown_table(["rule", "arm", "state", "why"], rows)


def _reading(reading: Reading, kind: str, with_gaps: bool) -> Iterator[str]:
    yield f"## {markdown(reading['label'])} ({markdown(kind)})"
    if any(score["n"] or score["synthetic"] for score in reading["arms"]):
        yield markdown_table(*phrases.arm_table(reading))
    if with_gaps and reading["comparisons"]:
        yield markdown_table(*phrases.gap_table(reading))
    yield _bullets([*phrases.judge_lines(reading), *reading["notes"]])


def _details(verdict: Verdict) -> Iterator[str]:
    if slices := list(phrases.weakest_slices(verdict)):
        yield f"## Weakest slices for {markdown(verdict['sliced_arm'])}"
        yield markdown_table(["slice", "value", "rows"], slices)
    for analysis in verdict["analyses"]:
        yield f"## {markdown(analysis['title'])} for {markdown(analysis['arm'])}"
        if analysis["header"]:
            yield markdown_table(analysis["header"], analysis["rows"])
        else:
            yield markdown(" ".join(map(str, analysis["rows"][0])))
    if verdict["usage"]:
        yield "## Measured usage"
        yield markdown_table(*phrases.usage_table(verdict))


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {markdown(line)}" for line in lines)
