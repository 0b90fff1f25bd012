"""What follows the conclusion: advice, slices, usage and report evaluators' results."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from oryxeval.stats import planning
from oryxeval.stats.intervals import Ints
from oryxeval.verdict.compare import Contest
from oryxeval.verdict.metric import USAGE
from oryxeval.verdict.numbers import count, gap_size
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.types import Advice, Analysis, Cell, Slice

_SLICES_A_COLUMN = 20
_WIDEST_MATRIX = 10
_CONFUSIONS = 10


def advice(contest: Contest, spread: planning.Spread, cases: int) -> Advice:
    """What gap this many cases can show, and how many cases or repeats a usual gap needs."""
    rows, scale = contest.rows, contest.measure.scale
    swing = contest.measure.swing
    repeats, gap = rows.repeats, planning.DEFAULT_GAP * scale.span / swing
    spread = spread.times(scale.span / swing)
    alpha = contest.confidence.shared_by(len(rows.pairs)).alpha
    smallest = planning.smallest_gap(spread, cases, repeats, alpha)
    needed = planning.cases_for_gap(gap, spread, repeats, alpha)
    instead = planning.repeats_for_gap(gap, spread, cases, alpha) if needed > cases else None
    if smallest is None:
        reach = f"With {count(cases, 'case')} no gap can be resolved."
    else:
        reach = f"This eval resolves gaps of about {gap_size(smallest * swing, scale.unit)}."
    stated = f"A gap of {gap_size(gap * swing, scale.unit)}"
    cure = f"{stated} would most likely have shown."
    if needed > cases:
        cure = f"{stated} needs about {count(needed, 'case')} ({needed - cases:,} more)"
        if instead:
            cure += f", or {instead} repeats of these."
        else:
            cure += "." if spread.within is None else "; repeats alone would not do."
    return Advice(
        resolves=smallest and smallest * swing,
        gap=gap * swing,
        cases=needed,
        repeats=instead,
        text=f"{reach} {cure}",
    )


def slices(contest: Contest, arm: int) -> list[Slice]:
    """One arm's weakest values of each slice column, with every arm's score on them."""
    rows, measured = contest.rows, contest.measure
    found: list[tuple[float, Slice]] = []
    for column in rows.spec.slices:
        codes, names = rows.columns.codes(column)
        merits = sorted(_merits(contest, measured.used[arm], codes))[:_SLICES_A_COLUMN]
        by_arm = [(used, codes[used]) for used in measured.used]
        for merit, _, code in merits:
            scores = {
                name: contest.score(used[own == code], not contest.metric.is_function)
                for name, (used, own) in zip(rows.arms, by_arm, strict=True)
            }
            value = slice_name(names[code])
            found.append((merit, Slice(column=column, value=value, arms=scores)))
    return [item for _, item in sorted(found, key=lambda pair: pair[0])]


def slice_name(cell: object) -> str:
    return "(blank)" if cell is None or cell == "" else str(cell)


def _merits(contest: Contest, used: Ints, codes: Ints) -> Iterator[tuple[float, int, int]]:
    """For each slice, a key that sorts the worst and then the largest first, and its code."""
    ordered = used[np.argsort(codes[used], kind="stable")]
    for positions in np.split(ordered, np.flatnonzero(np.diff(codes[ordered])) + 1):
        if (value := contest.measure.value(positions)) is not None:
            yield value * contest.metric.direction, -len(positions), int(codes[positions[0]])


def usage(rows: Rows) -> dict[str, dict[str, float]]:
    totals = {}
    for column in USAGE:
        if column in rows.columns and rows.columns.is_numeric(column):
            amounts = rows.columns.numbers(column)
            known = rows.run & ~np.isnan(amounts)
            if known.any():
                sums = np.bincount(rows.arm[known], amounts[known], len(rows.arms))
                totals[column] = dict(zip(rows.arms, sums.tolist(), strict=True))
    return totals


def analyses(rows: Rows) -> Iterator[Analysis]:
    for arm, results in rows.spec.analyses.items():
        for result in results:
            header, body = _tabulate(result)
            cells = [list(map(_cell, line)) for line in body]
            yield Analysis(arm=arm, title=result["title"], header=header, rows=cells)


def _tabulate(result: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    match result["type"]:
        case "confusion_matrix":
            return _confusions(result["class_labels"], result["matrix"])
        case "scalar":
            return [], [[result["value"], *filter(None, [result.get("unit")])]]
        case "table":
            header = result["columns"]
            return header, [
                [*line, *[None] * len(header)][: len(header)] for line in result["rows"]
            ]
        case "precision_recall":
            return ["curve", "area"], [[line["name"], line["auc"]] for line in result["curves"]]
    curves = result.get("curves", [])
    return ["curve", "points"], [[curve["name"], len(curve["points"])] for curve in curves]


def _confusions(labels: list[str], matrix: list[list[int]]) -> tuple[list[str], list[list[Any]]]:
    if len(labels) <= _WIDEST_MATRIX:
        body = [[label, *line] for label, line in zip(labels, matrix, strict=True)]
        return ["expected ↓ predicted →", *labels], body
    mistakes: list[list[Any]] = [
        [expected, predicted, times]
        for expected, line in zip(labels, matrix, strict=True)
        for predicted, times in zip(labels, line, strict=True)
        if times and expected != predicted
    ]
    mistakes.sort(key=lambda mistake: -mistake[2])
    return ["expected", "most confused with", "rows"], mistakes[:_CONFUSIONS]


def _cell(value: Cell) -> Cell:
    if isinstance(value, float):
        return round(value, 6) if math.isfinite(value) else None
    return value
