"""Single cases as documents: what was asked, what was said, and how it was scored."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from oryxeval.history.case_reports import CallReport, CaseReport, ScoreReport
from oryxeval.render.document import Block, Facts, Paragraph, Section
from oryxeval.render.phrases import call_usage
from oryxeval.verdict.numbers import count, some
from oryxstore.lists import grouped

Fact = tuple[str, str]

_ONE_LINE = 80
_BRIEF_CHARS = 400
_BRIEF_LINES = 6
_TOOLS_SHOWN = 8
_SPEAKERS = {"tool_call": "tool call", "tool_result": "tool result", "other": "request"}
_LIBRARY_FRAME = r'^  File ".*(?:site|dist)-packages.*\n(?:(?:    |  \[Previous line).*\n)*'


def cases_document(reports: Sequence[CaseReport], total: int) -> Iterator[Block]:
    for report in reports:
        yield from case_document(report)
    if total > len(reports):
        yield Paragraph(f"{count(total - len(reports), 'more case')} matched. -n shows more.")


def case_document(report: CaseReport) -> list[Block]:
    """A case with all its calls, in full. A long text that recurs is shown only once."""
    metadata = [("metadata", shown(report["metadata"]))] if report["metadata"] else []
    blocks: list[Block] = [Section(report["case"], [Facts([*question(report), *metadata])])]
    seen: set[str] = set()
    for alike in grouped(report["calls"], _course).values():
        call, reps = alike[0], [str(each["rep"] + 1) for each in alike]
        extras = [*call["attributes"].items(), *call["artifacts"].items()]
        facts = []
        for name, text in [*_numbered(call), *outcome(call), *((x, shown(y)) for x, y in extras)]:
            facts.append((name, "(as above)" if text in seen and brief(text) != text else text))
            seen.add(text)
        which = f" · repeat{'s' * (len(reps) > 1)} {some(reps, 10)}" * (report["repeats"] > 1)
        title = f"{call['arm']}{which}: {state(call)}"
        models = (turn["model"] for turn in call["conversation"])
        if usage := call_usage(models, call["usage"], call["seconds"]):
            facts.append(("usage", usage))
        blocks.append(Section(title, [Facts(facts)]))
    return blocks


def failures_document(
    reports: Sequence[CaseReport], total: int, arms: int, file: str | None
) -> Iterator[Block]:
    """Each case in brief, with the first failing call of each arm. `file` defines the eval."""
    if not reports:
        yield Paragraph("No case fails.")
        return
    for report in reports:
        facts = list(question(report))
        for arm, (call, *others) in grouped(report["calls"], lambda call: call["arm"]).items():
            repeats = report["repeats"]
            often = f", in {len(others) + 1} of {repeats} repeats" * (repeats > 1)
            facts.append((arm if arms > 1 else "result", state(call) + often))
            tools = [turn["tool"] for turn in call["conversation"] if turn["kind"] == "tool_call"]
            own = [("tools", some(tools, _TOOLS_SHOWN))] if tools else []
            own += outcome({**call, "frames": None, "scores": list(filter(_tells, call["scores"]))})
            facts += [(f"  {name}" if arms > 1 else name, text) for name, text in own]
        yield Section(report["case"], [Facts([(name, brief(text)) for name, text in facts])])
    title = count(total, "failing case")
    if total > len(reports):
        title += f", of which these are the first {len(reports):,}. -n shows more."
    case, run = shlex.quote(reports[0]["case"]), reports[0]["calls"][0]["run"][:8]
    steps = [("read one:", f"oryx show {run} --case {case}")]
    if file:
        steps.append(("after an edit:", f"oryx sweep {shlex.quote(file)} --case {case}"))
    yield Section(title, [Facts(steps)])


def question(report: CaseReport) -> Iterator[Fact]:
    yield "input", shown(report["inputs"])
    if report["expected"] is not None:
        yield "expected", shown(report["expected"])


def state(call: CallReport) -> str:
    if call["error"] is not None:
        return "RAISED"
    if call["fails"]:
        return f"FAILS {', '.join(call['fails'])}"
    return "A SCORER RAISED" if call["failing"] else "OK"


def _numbered(call: CallReport) -> list[Fact]:
    return [(f"{n} {name}", text) for n, (name, text) in enumerate(turns(call), 1)]


def turns(call: CallReport) -> list[Fact]:
    """Who spoke and what was said, without what differs on every try: ids, times and costs."""
    found = []
    for turn in call["conversation"]:
        text, tool = turn["text"], turn["tool"] or ""
        if turn["kind"] == "tool_call":
            text = f"{tool}({_arguments(turn['arguments'])})"
        elif turn["kind"] == "tool_result" and tool:
            text = f"{tool} → {text}"
        lines = filter(None, [text, *(f"[attached: {each}]" for each in turn["attachments"])])
        found.append((_SPEAKERS.get(turn["kind"], turn["kind"]), "\n".join(lines) or '""'))
    return found


def outcome(call: CallReport) -> Iterator[Fact]:
    if call["error"] is None:
        yield "output", shown(call["output"])
    else:
        yield "error", (folded(call["frames"] or "") or call["error"]).rstrip()
    for score in call["scores"]:
        value = "not measured" if score["value"] is None else str(score["value"])
        text = f"raised {score['error']}" if score["error"] else value
        yield score["name"], f"{text}: {score['reason']}" if score["reason"] else text
    for name, value, author in call["labels"]:
        yield name, f"{shown(value)} (labelled{f' by {author}' if author else ''})"


def folded(traceback: str) -> str:
    """Shorten each run of three or more library frames in a traceback to its last frame."""

    def fold(run: re.Match[str]) -> str:
        *earlier, last = re.findall(_LIBRARY_FRAME, run[0], re.MULTILINE)
        return f"  … {count(len(earlier), 'frame')} in installed libraries\n{last}"

    return re.sub(f"(?:{_LIBRARY_FRAME}){{3,}}", fold, traceback, flags=re.MULTILINE)


def shown(value: Any) -> str:
    """A value as text. A string gets quotes if it is empty or has spaces at either end."""
    if isinstance(value, str) and value and value == value.strip():
        return value
    if isinstance(value, str) and "\n" in value.strip():
        return f'"{value}"'
    text = json.dumps(value, ensure_ascii=False)
    if len(text) <= _ONE_LINE or not isinstance(value, dict):
        return text
    return "\n".join(f"{key}: {shown(item)}".replace("\n", "\n  ") for key, item in value.items())


def brief(text: str) -> str:
    kept = "\n".join(text[:_BRIEF_CHARS].split("\n")[:_BRIEF_LINES])
    return text if kept == text else f"{kept}… ({count(len(text) - len(kept), 'more character')})"


def _tells(score: ScoreReport) -> bool:
    """Whether a score may explain a failure: it did not simply pass, or it gives a reason."""
    return score["value"] is not True or bool(score["reason"])


def _arguments(arguments: Any) -> str:
    if not isinstance(arguments, dict):
        return "" if arguments is None else shown(arguments)
    return ", ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in arguments.items())


def _course(call: CallReport) -> str:
    """Equal for the repeats of an arm that went alike, which are shown once."""
    return repr([call["arm"], turns(call), *outcome(call), call["attributes"], call["artifacts"]])
