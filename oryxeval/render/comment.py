"""A suite's gates as one pull-request comment, in GitHub's Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, takewhile

from oryxeval.escape import markdown
from oryxeval.gating.types import GatedRun, Suite
from oryxeval.history.types import WorseCase
from oryxeval.render.bill import spent_text
from oryxeval.render.gates import outcome, warnings_of, what_changed
from oryxeval.render.markdown import rules_table
from oryxeval.render.phrases import gap_state
from oryxeval.render.tables import markdown_table
from oryxeval.requests.claims import Spent
from oryxeval.verdict import numbers
from oryxeval.verdict.gate import Gate
from oryxeval.verdict.numbers import best_estimate, count
from oryxstore.errors import OryxError

LARGEST = 60_000
"""Bytes. GitHub refuses a comment of over 65,536 characters, so a last line still fits."""
_CASES_SHOWN = (10, 3, 0)
_CASE_TEXT = 240
_LINE = 1_000
_CUT = "Cut short to fit in a comment. `oryx gate` prints every rule."
# GitHub would notify the @user, and link back from the #issue, that a case happens to name.
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=\w)|\\#(?=\d)")


def suite_comment(suite: Suite) -> str:
    """If it is too long, fewer cases are shown, and then it is cut, evals that passed first."""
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
        *_heading(suite.exit_code, suite.spent),
        markdown_table(["eval", "gate", "metric", "baseline", "now", "change"], summary),
        *(block for gate in suite.removed for block in _rules(gate, [])),
    ]
    for cases in _CASES_SHOWN:
        sections = (block for each in runs for block in _section(each, cases))
        text, whole = _fitted(chain(opening, sections))
        if whole:
            break
    return text


def refusal_comment(error: OryxError, spent: Spent | None) -> str:
    """So that an earlier comment that said "passed" is replaced."""
    return _fitted([*_heading(error.exit_code, spent), _line(str(error))])[0]


def _heading(exit_code: int, spent: Spent | None) -> Iterator[str]:
    yield f"## oryx gate {outcome(exit_code)}"
    if spent is not None:
        yield markdown(f"This run {spent_text(spent) or 'recorded no cost'}.")


def _summary_rows(each: GatedRun) -> Iterator[list[str]]:
    name, state, reading = each.gate.name, outcome(each.gate.exit_code), each.primary
    state += f" · {count(len(warnings), 'alarm')}" if (warnings := warnings_of(each)) else ""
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
        title = name if len(levels) == 1 or arm == "default" else f"{name} · {arm}"
        yield [title, state, label, before, levels[arm], gap]


def _rules(gate: Gate, warnings: Sequence[str]) -> Iterator[str]:
    yield f"### {markdown(gate.name)} {outcome(gate.exit_code)}"
    yield from (f"> **!!** {_line(text)}" for text in warnings)
    yield rules_table(gate)


def _section(each: GatedRun, cases: int) -> Iterator[str]:
    yield from _rules(each.gate, warnings_of(each))
    for since in each.since:
        ref = markdown(since["ref"])
        if changes := [f"- {heading}: {_line(text)}" for heading, text in what_changed(since)]:
            yield f"**Changed since {ref}**"
            yield "\n".join(changes)
        if worse := since["worse"]:
            shown = f", of which the {cases} that fell furthest" * (0 < cases < len(worse))
            yield f"**Worse than at {ref}:** {count(len(worse), 'case')}{shown}"
        if worse and cases:
            yield _worse_table(worse[:cases], with_arms=len({case["arm"] for case in worse}) > 1)
    yield f"Run `{each.run[:8]}`, rules from {markdown(each.policy)}"


def _worse_table(cases: Sequence[WorseCase], with_arms: bool) -> str:
    rows = []
    for case in cases:
        name = f"{case['case']} · {case['arm']}" if with_arms else case["case"]
        score = f"{case['before']:.3g} → {case['after']:.3g}"
        outputs = _contrast(case["output_before"], case["output_after"])
        rows.append([_short(text) for text in (name, score, case["input"], *outputs)])
    return markdown_table(["case", "score", "input", "output before", "output now"], rows)


def _contrast(before: str, after: str) -> tuple[str, str]:
    """Two long outputs from just before they part, since a shared opening shows nothing."""
    shared = sum(takewhile(bool, map(str.__eq__, before, after)))
    start = shared - _CASE_TEXT // 4
    if start <= 0 or before == after or max(len(before), len(after)) <= _CASE_TEXT:
        return before, after
    return f"…{before[start:]}", f"…{after[start:]}"


def _short(text: str, most: int = _CASE_TEXT) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _line(text: str) -> str:
    return markdown(_short(text, _LINE))


def _fitted(blocks: Iterable[str]) -> tuple[str, bool]:
    """As many whole lines as fit, which leaves tables well formed, and whether that is all."""
    lines: list[str] = []
    room = LARGEST
    for block in blocks:
        for line in _MENTION.sub(r"\g<0>&NoBreak;", f"{block}\n\n").splitlines(keepends=True):
            room -= len(line.encode())
            if room < 0:
                return "".join([*lines, f"\n{_CUT}\n"]), False
            lines.append(line)
    return "".join(lines)[:-1], True
