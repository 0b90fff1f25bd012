"""The primary metric against what each arm costs, and against how long it takes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from oryxeval.render import phrases
from oryxeval.render.html.axes import Axis, Tick, value_axis
from oryxeval.verdict import numbers
from oryxeval.verdict.columns import Columns
from oryxeval.verdict.types import Reading, StoredEstimate


class ArmTradeoff(NamedTuple):
    arm: str
    score: StoredEstimate
    amounts: tuple[float, float]
    """The mean cost of a call, and its median time."""
    written: tuple[str, str]


class Tradeoffs(NamedTuple):
    reading: Reading
    axis: Axis
    plots: dict[str, Axis]
    """By title, the scale of each amount."""
    arms: list[ArmTradeoff]


def tradeoffs(reading: Reading | None, table: Mapping[str, list[Any]]) -> Tradeoffs | None:
    """None unless two arms or more record a cost and a time."""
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
    plots = {
        "Mean cost of a call": _from_zero([arm.amounts[0] for arm in arms], "${}"),
        "Median latency of a call": _from_zero([arm.amounts[1] for arm in arms], "{} s"),
    }
    return Tradeoffs(reading, value_axis((arm.score for arm in arms), reading["unit"]), plots, arms)


def _from_zero(amounts: list[float], form: str) -> Axis:
    axis = value_axis([], "number", [0, *amounts])

    def label(tick: Tick) -> str:
        value = axis.low + (axis.high - axis.low) * tick.at / 100
        return form.format(np.format_float_positional(value, 3, fractional=False, trim="-"))

    return axis._replace(ticks=[Tick(tick.at, label(tick)) for tick in axis.ticks])
