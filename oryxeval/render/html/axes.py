"""Scales for the page's plots. Positions are percentages, so that a plot fits any width."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from oryxeval.verdict.numbers import exact
from oryxeval.verdict.types import Reading, Slice, StoredEstimate, Unit

_MOST_STEPS = 5


class Tick(NamedTuple):
    at: float
    label: str


class Axis:
    """A scale with round ends that holds all the values. `label` writes a tick's value."""

    def __init__(self, values: list[float], label: Callable[[float], str]) -> None:
        marks = _round_marks(values)
        self._low, self._high = marks[0], marks[-1]
        self.ticks = [Tick(self.at(mark), label(mark)) for mark in marks]

    def at(self, value: float) -> float:
        return round(100 * (value - self._low) / (self._high - self._low), 2)


def value_axis(estimates: Iterable[StoredEstimate], unit: Unit, also: Iterable[float] = ()) -> Axis:
    """An axis that holds every interval, and the values in `also`."""
    return Axis([*_ends(estimates), *also] or [0.0], lambda mark: exact(mark, unit))


def gap_axis(estimates: Iterable[StoredEstimate], unit: Unit) -> Axis:
    """An axis for differences. It always holds zero, with room on both sides."""

    def label(mark: float) -> str:
        return "+" * (mark > 0) + exact(mark, unit).replace("%", "pp") if mark else "0"

    values = _ends(estimates)
    room = max(map(abs, values), default=0) / 20 or 0.1
    return Axis([*values, -room, room], label)


def reading_axis(reading: Reading) -> Axis:
    shown: list[StoredEstimate | None] = []
    for score in reading["arms"]:
        shown += [score, score["synthetic"], score["judge"] and score["judge"]["corrected"]]
    return value_axis(filter(None, shown), reading["unit"], _budget_and_beyond(reading))


def slice_axis(slices: Iterable[Slice], unit: Unit) -> Axis:
    return value_axis((score for item in slices for score in item["arms"].values()), unit)


def _budget_and_beyond(reading: Reading) -> list[float]:
    """The budget and a value just past it, so that the plot shows which side breaks it."""
    budget, rate = reading["budget"], reading["unit"] == "rate"
    if budget is None:
        return []
    if reading["higher_is_better"]:
        return [budget, budget - abs(budget) / 50]
    return [budget, min(budget + abs(budget) / 50, 1 if rate else math.inf)]


def _ends(estimates: Iterable[StoredEstimate]) -> list[float]:
    ends = (end for each in estimates for end in (each["low"], each["value"], each["high"]))
    return [end for end in ends if end is not None]


def _round_marks(values: list[float]) -> list[float]:
    low, high = min(values), max(values)
    # The floor keeps marks apart when the values agree to many digits.
    span = max(high - low, abs(high) / 1000) if high > low else abs(high)
    span = span if span > 1e-300 else 1
    power = 10.0 ** math.floor(math.log10(span / _MOST_STEPS))
    for step in (power * factor for factor in (1, 2, 5, 10, 20)):
        first, last = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
        if last - first <= _MOST_STEPS:
            break
    if first == last:
        first, last = (first - 1, last) if first > 0 else (first, last + 1)
    return [count * step for count in range(first, last + 1)]
