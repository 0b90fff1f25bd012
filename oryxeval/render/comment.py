"""A suite's gates as one pull-request comment, in GitHub's Markdown."""

import re
from collections.abc import Iterator, Sequence

from oryxeval.gating.types import GatedRun, Suite
from oryxeval.render.bill import spent_text
from oryxeval.render.document import Block, Paragraph, Table, Title
from oryxeval.render.gates import gate_section, left_out, outcome, run_section
from oryxeval.render.history import heading
from oryxeval.render.phrases import clipped, gap_state
from oryxeval.render.writers import as_markdown
from oryxeval.requests.claims import Spent
from oryxeval.verdict import numbers
from oryxeval.verdict.numbers import best_estimate, count
from oryxstore.errors import OryxError

LARGEST = 60_000
"""Bytes. GitHub refuses a comment of over 65,536 characters, so a last line still fits."""
_CASES_SHOWN = (10, 3, 0)
_CUT = "Cut short to fit in a comment. `oryx gate` prints every rule."
# GitHub would notify the @user, and link back from the #issue, that a case happens to name.
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=\w)|\\#(?=\d)")


def suite_comment(suite: Suite) -> str:
    """The comment on a suite. To fit, it shows fewer cases, then loses the evals that passed."""
    runs = sorted(suite.runs, key=lambda each: each.gate.passed)
    blocked = [each for each in runs if not each.gate.passed]
    summary = [
        *(row for each in blocked for row in _summary_rows(each)),
        *(
            [gate.name, outcome(gate.exit_code), "eval removed", "", "", ""]
            for gate in suite.removed
        ),
        *(row for each in runs[len(blocked) :] for row in _summary_rows(each)),
    ]
    opening = [
        _heading(suite.exit_code, suite.spent, suite.paid_nothing),
        *left_out(suite),
        Table(["eval", "gate", "metric", "baseline", "now", "change"], summary),
        *map(gate_section, suite.removed),
    ]
    for cases in _CASES_SHOWN:
        blocks, size = list(opening), 0
        for each in runs:
            blocks.append(run_section(each, cases))
            if (size := size + len(as_markdown(blocks[-1:]))) > LARGEST:
                break  # the rest would only be cut
        text, whole = _fitted(blocks)
        if whole:
            break
    return text


def refusal_comment(error: OryxError, spent: Spent | None) -> str:
    """The comment when the gate cannot decide. It replaces an earlier one that said "passed"."""
    return _fitted([_heading(error.exit_code, spent), Paragraph(clipped(str(error), 1_000))])[0]


def _heading(exit_code: int, spent: Spent | None, paid_nothing: bool = False) -> Block:
    no_cost = "paid nothing" if paid_nothing else "recorded no cost"
    cost = [Paragraph(f"This run {spent_text(spent) or no_cost}.")] if spent else []
    return Title(f"oryx gate {outcome(exit_code)}", cost)


def _summary_rows(each: GatedRun) -> Iterator[list[str]]:
    name, state, reading = each.gate.name, outcome(each.gate.exit_code), each.primary
    if alarms := len(each.gate.outages) + len(each.alarms):
        state += f" · {count(alarms, 'alarm')}"
    if reading is None:
        yield [name, state, "", "", "", ""]
        return
    unit, label = reading["unit"], reading["label"]
    levels = {x["arm"]: numbers.value_of(best_estimate(x), unit) for x in reading["arms"]}
    gaps = {
        item["arm"]: (
            levels[item["against"]],
            "unchanged"
            if (item["arm"], item["against"]) in each.untouched
            else f"{numbers.gap_with_interval(item, unit)} {gap_state(item, reading)}",
        )
        for item in reading["comparisons"]
    }
    no_gap = "", "new eval" if any(since["is_new"] for since in each.since) else ""
    arms = list(gaps or levels)
    for arm in arms:
        before, gap = gaps.get(arm, no_gap)
        title = name if len(levels) == 1 else heading(name, arm)
        yield [title, state, label, before, levels[arm], gap]


def _fitted(blocks: Sequence[Block]) -> tuple[str, bool]:
    """As much Markdown as fits in a comment, in whole lines, and whether that is all of it."""
    text = _MENTION.sub(r"\g<0>&NoBreak;", f"{as_markdown(blocks, level=3)}\n")
    if len(encoded := text.encode()) <= LARGEST:
        return text, True
    lines = encoded[: encoded.rindex(b"\n", 0, LARGEST)].decode()
    return f"{lines}\n\n{_CUT}\n", False
