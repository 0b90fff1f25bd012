"""Gates as documents, and as JSON."""

import json
from collections.abc import Iterator, Sequence
from itertools import takewhile

from oryxeval.gating.types import GatedRun, Suite
from oryxeval.history.case_changes import case_changes
from oryxeval.history.types import SinceRef, WorseCase
from oryxeval.render.document import (
    Alarms,
    Block,
    Checklist,
    Facts,
    Folded,
    Paragraph,
    Section,
    Table,
)
from oryxeval.render.phrases import clipped
from oryxeval.requests.claims import Spent
from oryxeval.verdict.gate import Decision, Gate
from oryxeval.verdict.numbers import count, some
from oryxstore.errors import Exit, OryxError

_FILES_SHOWN = 10
_CASE_TEXT = 240
_LINE = 1_000
_OUTCOMES = {
    Exit.OK: "passed",
    Exit.FAILED: "failed",
    Exit.BAD_INPUT: "could not be decided",
    Exit.NOT_ENOUGH_EVIDENCE: "blocked: not enough evidence",
    Exit.MANUAL_REVIEW: "blocked: needs manual review",
    Exit.INCOMPLETE: "blocked: results are missing",
}


def suite_document(suite: Suite) -> list[Block]:
    blocks: list[Block] = [*map(run_section, suite.runs), *map(gate_section, suite.removed)]
    if len(blocks) > 1:
        code = suite.exit_code
        total = f"SUITE  {count(len(blocks), 'eval')}, {outcome(code)} (exit {code})"
        blocks.append(Paragraph(total))
    return [*blocks, *left_out(suite)]


def left_out(suite: Suite) -> list[Block]:
    files = some(suite.left_out, _FILES_SHOWN)
    text = f"Not gated, because the last sweep left them out: {files}. `oryx sweep` runs them all."
    return [Alarms([text])] if suite.left_out else []


def gate_section(gate: Gate, alarms: Sequence[str] = (), more: Sequence[Block] = ()) -> Section:
    rows = [(item.rule_id, item.arm, _standing(item), item.reasons) for item in gate.decisions]
    cells = dict.fromkeys(["state", "rule", *["arm"] * has_several_arms(gate), "why"], "{}")
    rules = Checklist(gate, Table(("rule", "arm", "state", "why"), rows, cells))
    warnings = Alarms([clipped(text, _LINE) for text in (*gate.outages, *alarms)])
    title = f"{gate.name} {outcome(gate.exit_code)}"
    return Section(title, [warnings, rules, *more], f"GATE  {title} (exit {gate.exit_code})")


def has_several_arms(gate: Gate) -> bool:
    return len({item.arm for item in gate.decisions}) > 1


def _standing(item: Decision) -> str:
    if item.state in ("PASS", "SKIPPED") or item.effect == "blocks":
        return item.state
    return f"{item.state} ({'warning' if item.effect == 'warns' else 'not blocking'})"


def run_section(each: GatedRun, cases_shown: int = 0) -> Section:
    """A gate with its run's alarms, and what differs from each ref."""
    source = Paragraph(f"run {each.run[:8]}, rules from {each.policy}")
    more: list[Block] = [*(_since(since, cases_shown) for since in each.since), source]
    return gate_section(each.gate, [alarm["text"] for alarm in each.alarms], more)


def outcome(exit_code: int) -> str:
    return _OUTCOMES[Exit(exit_code)]


def suite_json(suite: Suite) -> str:
    return json.dumps(_suite_data(suite), indent=2)


def refusal_json(error: OryxError, spent: Spent | None) -> str:
    """The report when the gate cannot decide: the usual keys with no runs, and `error`."""
    refusal = {"exit_code": error.exit_code, "passed": False, "error": str(error)}
    return json.dumps(_suite_data(Suite([], spent=spent)) | refusal, indent=2)


def _suite_data(suite: Suite) -> dict[str, object]:
    runs = [*(each.run for each in suite.runs), *(None for _ in suite.removed)]
    return {
        "exit_code": suite.exit_code,
        "passed": not suite.exit_code,
        "runs": [
            {
                "eval": each.gate.name,
                "run": each.run,
                "exit_code": each.gate.exit_code,
                "policy": each.policy,
                "outages": each.gate.outages,
                "alarms": each.alarms,
                "since": each.since,
            }
            for each in suite.runs
        ],
        "decisions": [
            {"eval": gate.name, "run": run, **decision}
            for run, gate in zip(runs, suite.gates, strict=True)
            for decision in gate.to_dict()["decisions"]
        ],
        "spent": suite.spent,
        "left_out": suite.left_out,
    }


def _since(since: SinceRef, cases_shown: int) -> Folded:
    ref, worse = since["ref"], since["worse"]
    changes = [(heading, clipped(text, _LINE)) for heading, text in _what_changed(since)]
    lines = [f"since {ref}, {heading}: {text}" for heading, text in changes]
    body: list[Block] = [Section(f"Changed since {ref}", [Facts(changes)])] if changes else []
    if names := list(dict.fromkeys(case["case"] for case in worse)):
        lines.append(f"since {ref}, got worse: {count(len(names), 'case')}: {some(names)}")
        title = f"Worse than at {ref}: {count(len(worse), 'case')}"
        if 0 < cases_shown < len(worse):
            title += f", of which the {cases_shown} that fell furthest"
        with_arms = len({case["arm"] for case in worse}) > 1
        body.append(Section(title, [_worse_table(worse[:cases_shown], with_arms)]))
    return Folded(lines, body)


def _what_changed(since: SinceRef) -> Iterator[tuple[str, str]]:
    if since["is_new"]:
        yield "new eval", f"{since['ref']} does not have it"
    if since["renamed_from"]:
        yield "renamed from", since["renamed_from"]
    if since["changed"]:
        yield "code and prompts", some(since["changed"], _FILES_SHOWN)
    if since["scorers"]:
        yield "scorers", some(since["scorers"], _FILES_SHOWN)
    for kind, cases in case_changes(since):
        yield f"cases {kind}", cases


def _worse_table(cases: Sequence[WorseCase], with_arms: bool) -> Table:
    rows = []
    for case in cases:
        name = f"{case['case']} · {case['arm']}" if with_arms else case["case"]
        score = f"{case['before']:.3g} → {case['after']:.3g}"
        outputs = _contrast(case["output_before"], case["output_after"])
        rows.append([clipped(x, _CASE_TEXT) for x in (name, score, case["input"], *outputs)])
    return Table(["case", "score", "input", "output before", "output now"], rows)


def _contrast(before: str, after: str) -> tuple[str, str]:
    """Cut two long outputs to start just before their first difference."""
    shared = sum(takewhile(bool, map(str.__eq__, before, after)))
    start = shared - _CASE_TEXT // 4
    if start <= 0 or before == after or max(len(before), len(after)) <= _CASE_TEXT:
        return before, after
    return f"…{before[start:]}", f"…{after[start:]}"
