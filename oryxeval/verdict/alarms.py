"""Signs that the eval itself is at fault. They are shown first, since they can void the figures."""

from collections.abc import Iterator
from itertools import combinations, islice
from numbers import Number
from typing import Any

import numpy as np

from oryxeval.verdict.compare import Contest, lopsided
from oryxeval.verdict.labels import shows_no_signal
from oryxeval.verdict.measure import Measure
from oryxeval.verdict.numbers import count, exact
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.types import Alarm, Reading

_STEADY_DENOMINATOR = 0.9
_ROWS_TO_DIAGNOSE = 200


def alarms(primary: Contest | None, readings: list[Reading], rows: Rows) -> list[Alarm]:
    """`readings` starts with the primary metric's."""
    stuck = [
        alarm
        for reading in readings
        if (alarm := _at_an_end(reading, rows, is_primary=reading is readings[0] and bool(primary)))
    ]
    return [
        *stuck,
        *_identical(rows, None if stuck else primary),
        *_lopsided_errors(rows),
        *(alarm for reading in readings for alarm in _moved_denominator(reading, rows)),
        *(alarm for reading in readings for alarm in _judge_without_signal(reading)),
    ]


def shrank(fewer: int, more: int) -> bool:
    """Whether one arm was measured on notably fewer rows than another."""
    return fewer < _STEADY_DENOMINATOR * more and more - fewer > 1


def _at_an_end(reading: Reading, rows: Rows, is_primary: bool) -> Alarm | None:
    """An alarm if every arm has the best value that there is, or the worst."""
    arms = [arm for arm in reading["arms"] if arm["value"] is not None]
    values = {arm["value"] for arm in arms}
    value = values.pop() if len(values) == 1 else None
    if value is None or value not in reading["range"]:
        return None
    perfect = value == reading["range"][reading["higher_is_better"]]
    if not is_primary and (perfect or arms[0]["budget"] in ("within", "unproven")):
        return None
    name = reading["label"].upper()
    # A row that raised may be the very case that the eval has room to gain on.
    saturated = perfect and not rows.raised.any()
    if perfect and len(arms) == 1:
        text = (
            f"{name} is perfect on all {count(arms[0]['cases'], 'case')}. "
            "This eval is saturated: it has no room to show a gain. Add harder cases."
        )
        return Alarm(kind="saturated", text=text) if saturated else None
    if saturated:
        cause = "Either the check cannot fail, or the eval is saturated and needs harder cases."
    elif perfect:
        cause = "That leaves out the rows that raised. Perhaps the check cannot fail."
    else:
        cause = _mismatch(rows) or "Look at what fills its column before reading on."
    level = exact(value, reading["unit"]) + (" in all arms" if len(arms) > 1 else " on every case")
    return Alarm(
        kind="dead", text=f"{name} is identically {level}, which points at the harness. {cause}"
    )


def _mismatch(rows: Rows) -> str | None:
    """Why outputs might never equal what was expected of them."""
    columns = rows.columns
    for expected in columns.names:
        root, _, field = str(expected).partition(".")
        output = field or "output"
        if root != "expected" or output not in columns:
            continue
        pairs = zip(columns.table[output], columns.table[expected], strict=True)
        for got, wanted in islice(pairs, _ROWS_TO_DIAGNOSE):
            if _kind(got) and _kind(wanted) and _kind(got) != _kind(wanted):
                return (
                    f"Likely cause: {output} is {_kind(got)} ({got!r:.40}) but {expected} is "
                    f"{_kind(wanted)} ({wanted!r:.40}). Give them one type."
                )
            texts = isinstance(got, str) and isinstance(wanted, str)
            if texts and got != wanted and got.strip().casefold() == wanted.strip().casefold():
                return (
                    f"Likely cause: {output} differs from {expected} only in letter case or "
                    f"spacing ({got!r:.40} against {wanted!r:.40})."
                )
    return None


def _kind(value: Any) -> str | None:
    if isinstance(value, str):
        return "text"
    if isinstance(value, bool | np.bool_):
        return "a boolean"
    if isinstance(value, Number):
        return "a number" if value == value else None
    return f"a {type(value).__name__}" if isinstance(value, list | dict | tuple) else None


def _identical(rows: Rows, primary: Contest | None) -> Iterator[Alarm]:
    for group in rows.spec.identical:
        yield Alarm(
            kind="identical",
            text=f"{' and '.join(group)} are identical: the same code, parameters and prompts.",
        )
    if primary is None:
        return
    told = {arm for group in rows.spec.identical for arm in group[1:]}
    for arm, other in combinations(range(len(rows.arms)), 2):
        names = rows.arms[arm], rows.arms[other]
        if told.isdisjoint(names) and (same := _sameness(primary.measure, arm, other)):
            told.add(names[1])
            yield Alarm(
                kind="identical",
                text=f"{' and '.join(names)} have identical {same} on every case. "
                "Check that what you varied reaches the model.",
            )


def _sameness(measured: Measure, arm: int, other: int) -> str | None:
    """What two arms have in common on every case: "outputs", "scores" or nothing."""
    if measured.is_baseline(arm) and measured.is_baseline(other):
        return None
    rows = measured.rows
    cases = measured.counts[arm] > 0
    if cases.sum() < 2 or not np.array_equal(measured.counts[arm], measured.counts[other]):
        return None
    ours, theirs = (measured.case_values(side, cases) for side in (arm, other))
    if ours is None or theirs is None or not np.array_equal(ours, theirs):
        return None
    if "output" not in rows.columns:
        return "scores"
    outputs = rows.columns.codes("output")[0]
    answered = rows.by_arm(rows.run & ~rows.errored)  # whether or not the metric counts them
    first, second = (
        np.sort(rows.case[own] * len(outputs) + outputs[own])
        for own in (answered[arm], answered[other])
    )
    return "outputs" if np.array_equal(first, second) else None


def _lopsided_errors(rows: Rows) -> Iterator[Alarm]:
    errors = [len(positions) for positions in rows.by_arm(rows.errored)]
    if len(errors) < 2:
        return
    most, total = max(errors), sum(errors)
    if most >= total * 2 / 3 and lopsided(most, (total - most) / (len(errors) - 1)):
        yield Alarm(
            kind="errors",
            text=f"Errors fall mostly on {rows.arms[errors.index(most)]} ({most:,} of {total:,}). "
            "Its rates leave those rows out, and they may not be typical ones.",
        )


def _moved_denominator(reading: Reading, rows: Rows) -> Iterator[Alarm]:
    kept = (score for arm, score in enumerate(reading["arms"]) if arm not in rows.dropped)
    arms = sorted(kept, key=lambda arm: arm["n"])
    if arms and shrank(arms[0]["n"], arms[-1]["n"]):
        most, fewest = arms[-1], arms[0]
        yield Alarm(
            kind="denominator",
            text=f"{reading['label'].upper()}: denominator moved (n={most['n']} vs n={fewest['n']})"
            f". {fewest['arm']} has fewer rows than {most['arm']}, which can flatter it.",
        )


def _judge_without_signal(reading: Reading) -> Iterator[Alarm]:
    for arm in reading["arms"]:
        check = arm["judge"]
        if check and shows_no_signal(check) and not check["assumed"]:
            kappa = "undefined" if check["kappa"] is None else f"{check['kappa']:.2f}"
            yield Alarm(
                kind="judge",
                text=f"{reading['label'].upper()}: the judge shows no signal on {arm['arm']} "
                f"(kappa {kappa} on {count(check['labels'], 'label')}). No correction is made.",
            )
