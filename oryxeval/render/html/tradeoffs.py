"""The primary metric against what each arm costs, and against how long it takes."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from oryxeval.render import phrases
from oryxeval.render.html.axes import Axis, value_axis
from oryxeval.verdict import numbers
from oryxeval.verdict.columns import Columns
from oryxeval.verdict.types import Reading, StoredEstimate

_PLOTS = {"Mean cost of a call": "${}", "Median latency of a call": "{} s"}
_DOT = 9
"""A dot's width and height, as a percentage of the smallest plot."""


class ArmTradeoff(NamedTuple):
    arm: str
    score: StoredEstimate
    amounts: tuple[float, float]
    """The mean cost of a call, and its median time."""
    written: tuple[str, str]


class Plot(NamedTuple):
    title: str
    axis: Axis
    places: list[tuple[float, float]]
    """For each arm, where on the axis its amount is, and where its numbered dot is drawn."""


class Tradeoffs(NamedTuple):
    reading: Reading
    axis: Axis
    plots: list[Plot]
    arms: list[ArmTradeoff]

    @property
    def has_moved_dots(self) -> bool:
        return any(true != drawn for plot in self.plots for true, drawn in plot.places)


def tradeoffs(reading: Reading | None, table: Mapping[str, list[Any]]) -> Tradeoffs | None:
    """Lay out the plots. None unless two arms or more record a cost and a time."""
    columns = Columns(table)
    if not (reading and all(n in columns and columns.is_numeric(n) for n in ("cost", "duration"))):
        return None
    arm_of_row = np.array(table["arm"], object)
    costs, durations = columns.numbers("cost"), columns.numbers("duration")
    arms = []
    for score in reading["arms"]:
        priced = (arm_of_row == score["arm"]) & np.isfinite(costs) & np.isfinite(durations)
        if priced.any() and (estimate := numbers.best_estimate(score))["value"] is not None:
            cost, seconds = float(costs[priced].mean()), float(np.median(durations[priced]))
            written = phrases.used("cost", cost), f"{numbers.amount(seconds, 'number')} s"
            arms.append(ArmTradeoff(score["arm"], estimate, (cost, seconds), written))
    if len(arms) < 2:
        return None
    axis = value_axis((arm.score for arm in arms), reading["unit"])
    heights = [axis.at(arm.score["value"] or 0) for arm in arms]
    plots = []
    for at, (title, form) in enumerate(_PLOTS.items()):
        across = _from_zero([arm.amounts[at] for arm in arms], form)
        true = [across.at(arm.amounts[at]) for arm in arms]
        plots.append(Plot(title, across, list(zip(true, _apart(true, heights), strict=True))))
    return Tradeoffs(reading, axis, plots, arms)


def _apart(across: list[float], heights: list[float]) -> list[float]:
    """Move each dot sideways to the nearest place, if any, where it hides no earlier one."""
    placed: list[float] = []
    for x, y in zip(across, heights, strict=True):
        taken = [  # the middle and half the width of each stretch at this height
            (at, round(math.sqrt(_DOT**2 - (height - y) ** 2), 2))
            for at, height in zip(placed, heights, strict=False)
            if abs(height - y) < _DOT
        ]
        tries = [x, *(at + side * reach for at, reach in taken for side in (1, -1))]
        free = [to for to in tries if all(round(abs(to - at), 2) >= reach for at, reach in taken)]
        inside = (round(to, 2) for to in free if 0 <= to <= 100)
        placed.append(min(inside, key=lambda to: abs(to - x), default=x))
    return placed


def _from_zero(amounts: list[float], form: str) -> Axis:
    def label(mark: float) -> str:
        return form.format(np.format_float_positional(mark, 3, fractional=False, trim="-"))

    return Axis([0, *amounts], label)
