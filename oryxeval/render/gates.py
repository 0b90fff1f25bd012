"""Gates for the terminal and as JSON, and the wording that all forms of a gate share."""

import json
from collections.abc import Iterator
from textwrap import indent

from oryxeval.escape import terminal
from oryxeval.gating.types import GatedRun, Suite
from oryxeval.history.case_changes import case_changes
from oryxeval.history.types import SinceRef
from oryxeval.render.tables import text_table
from oryxeval.verdict.gate import Decision, Gate
from oryxeval.verdict.numbers import count, some
from oryxstore.errors import Exit

_FILES_SHOWN = 10
_OUTCOMES = {
    Exit.OK: "passed",
    Exit.FAILED: "failed",
    Exit.BAD_INPUT: "could not be decided",
    Exit.NOT_ENOUGH_EVIDENCE: "blocked: not enough evidence",
    Exit.MANUAL_REVIEW: "blocked: needs manual review",
    Exit.INCOMPLETE: "blocked: results are missing",
}


def suite_text(suite: Suite) -> str:
    blocks = [*map(_run_text, suite.runs), *map(gate_text, suite.removed)]
    if len(blocks) > 1:
        code = suite.exit_code
        blocks.append(f"SUITE  {count(len(blocks), 'eval')}, {outcome(code)} (exit {code})")
    return "\n\n".join(blocks)


def suite_json(suite: Suite) -> str:
    runs = [*(each.run for each in suite.runs), *(None for _ in suite.removed)]
    page = {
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
    }
    return json.dumps(page, indent=2)


def gate_text(gate: Gate) -> str:
    several_arms = len({item.arm for item in gate.decisions}) > 1
    rows = []
    for item in gate.decisions:
        lead = [state_of(item), item.rule_id, *[item.arm] * several_arms]
        for index, reason in enumerate(item.reasons):
            rows.append([*([""] * len(lead) if index else lead), reason])
    heading = f"GATE  {terminal(gate.name)} {outcome(gate.exit_code)} (exit {gate.exit_code})"
    return f"{heading}\n{indent(text_table([], rows), '  ')}"


def outcome(exit_code: int) -> str:
    return _OUTCOMES[Exit(exit_code)]


def state_of(item: Decision) -> str:
    if item.state in ("PASS", "SKIPPED") or item.effect == "blocks":
        return item.state
    return f"{item.state} ({'warning' if item.effect == 'warns' else 'not blocking'})"


def warnings_of(each: GatedRun) -> list[str]:
    return [*each.gate.outages, *(alarm["text"] for alarm in each.alarms)]


def what_changed(since: SinceRef) -> Iterator[tuple[str, str]]:
    """Pairs of a heading and its text."""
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


def _run_text(each: GatedRun) -> str:
    lines = [f"!! {text}" for text in warnings_of(each)]
    for since in each.since:
        changes = [f"{heading}: {text}" for heading, text in what_changed(since)]
        if worse := list(dict.fromkeys(case["case"] for case in since["worse"])):
            changes.append(f"got worse: {count(len(worse), 'case')}: {some(worse)}")
        lines += [f"since {since['ref']}, {change}" for change in changes]
    lines.append(f"run {each.run[:8]}, rules from {each.policy}")
    return "\n  ".join([gate_text(each.gate), *map(terminal, lines)])
