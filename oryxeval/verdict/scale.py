"""The range that a metric's values lie in, which every interval needs.

Without a range no method can keep its error rate: one unseen outlier moves a mean anywhere. So
where none is declared a cautious one is assumed, and the intervals are marked approximate.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from oryxeval.stats.intervals import Bounds, Floats
from oryxeval.verdict.metric import AMOUNTS, Metric
from oryxeval.verdict.types import Unit
from oryxstore.errors import InputError

UNIT = (0.0, 1.0)
_LEAST_FRACTION = 0.1
"""Values that all lie under this are more likely prices than shares of something."""


class Scale(NamedTuple):
    bounds: Bounds
    """The lowest and highest that an arm's value can be."""
    extent: Bounds
    """A single case's worst and best. Its width is how far one case can swing between arms."""
    approximate: bool = False
    binary: bool = False

    @property
    def span(self) -> float:
        return self.extent[1] - self.extent[0]

    @property
    def unit(self) -> Unit:
        return "rate" if self.bounds == UNIT and not self.approximate else "number"


def scale_of(
    metric: Metric, values: Floats, declared: Bounds | None, by_case: Iterable[Floats]
) -> Scale:
    """The declared range, checked against the values, or else one that is assumed from them."""
    low, high = (float(values.min()), float(values.max())) if len(values) else declared or UNIT
    amount = metric.column in AMOUNTS
    whole = not metric.is_function and bool(np.all((values == 0) | (values == 1)))
    if declared:
        slack = (declared[1] - declared[0]) * 1e-9
        if low < declared[0] - slack or high > declared[1] + slack:
            stray = low if low < declared[0] - slack else high
            raise InputError(
                f"Metric {metric.label!r} has the value {stray:g}, outside its range of "
                f"{declared[0]:g} to {declared[1]:g}. Correct the range or the scorer."
            )
        return Scale(declared, declared, binary=whole and declared == UNIT)
    budget = metric.budget or 0.0
    if not amount and min(low, budget) >= 0 and max(high, budget) <= 1:
        if whole:
            return Scale(UNIT, UNIT, binary=True)
        if high == 0 or high > _LEAST_FRACTION:
            return Scale(UNIT, UNIT, approximate=True)
    # Any case may collapse to zero. A few cases under a budget must not prove it is kept, so
    # the bounds reach past the budget as well as past everything seen.
    seen = np.concatenate([[0.0], *by_case])
    extent = (float(seen.min()), float(seen.max())) if seen.any() else (0.0, abs(budget) or 1.0)
    bounds = (min(2 * extent[0], 2 * budget, low), max(2 * extent[1], 2 * budget, high))
    return Scale(bounds, extent, approximate=True)
