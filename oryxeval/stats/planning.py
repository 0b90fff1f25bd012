"""How much data a question needs.

A gap counts as found when it comes out outside noise four times in five, by either of the two
statistics in `gaps.py`. The textbook formula ignores the pad, and so promises that power with too
few cases. Gaps and variances are on a scale of 0 to 1: divide a score by the width of its range.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oryxeval.stats.gaps import MOST_CASES, MOST_STEPS, least_ratio
from oryxeval.stats.intervals import ALPHA, Floats, moment_ends

DEFAULT_GAP = 0.10
FEWEST_CASES = 6
"""With fewer, even a clean sweep is inside noise."""
_MOST_CASES = 10**12
_MOST_REPEATS = 30
_POWER_Z = 0.8416


class Spread(NamedTuple):
    """The variance of one case's gap between two arms, in two parts."""

    between: float
    """What no number of repeats removes."""
    within: float | None = None
    """What repeats divide. None if there were no repeats to tell it from `between`."""
    binary: bool = True

    @classmethod
    def assumed(cls, rate: float = 0.7, correlation: float = 0.3) -> "Spread":
        """Before any run: two independent arms near a pass rate, whose repeats are correlated."""
        total = 2 * rate * (1 - rate)
        return cls(total * correlation, total * (1 - correlation))

    @classmethod
    def measured(cls, total: float, noise: Floats, repeats: Floats, binary: bool) -> "Spread":
        """From the variance of the per-case gaps and, with a row for each of the two arms, each
        case's sample variance (NaN without repeats) and number of repeats."""
        if np.isnan(noise).all(axis=1).any():
            return cls(total, None, binary)
        noise = np.where(np.isnan(noise), np.nanmean(noise, axis=1, keepdims=True), noise)
        between = total - float((noise / repeats).mean(axis=1).sum())
        return cls(max(0.0, between), float(noise.mean(axis=1).sum()), binary)

    def times(self, factor: float) -> "Spread":
        """If every gap were this many times as large."""
        within = self.within and self.within * factor**2
        return self._replace(between=self.between * factor**2, within=within)

    def steps(self, repeats: int) -> int:
        """Into how many steps repeats divide a case's pass rate, as far as the run has shown."""
        return 1 if self.within is None else repeats

    def variance(self, gap: float, repeats: int) -> float:
        seen = self.between + (self.within or 0) / repeats
        # Passes come whole, so a real gap brings variance that a quiet pilot did not show.
        return max(seen, gap / self.steps(repeats) - gap**2) if self.binary else seen


def finds(gap: float, spread: Spread, cases: int, repeats: int = 1, alpha: float = ALPHA) -> bool:
    from scipy.special import ndtri

    if cases < FEWEST_CASES:
        return False
    variance = spread.variance(gap, repeats)
    bad_luck = _POWER_Z * math.sqrt(variance / cases)
    centre = (cases * gap - 1) / (cases + 1)
    padded = ((cases * (variance + gap**2) + 1) / (cases + 1) - centre**2) / (cases + 2)
    if centre - bad_luck >= float(ndtri(1 - alpha / 2)) * math.sqrt(max(0, padded)):
        return True
    steps = spread.steps(repeats)
    if not spread.binary or cases > MOST_CASES or steps > MOST_STEPS or gap <= bad_luck:
        return False
    return cases * _ratio_a_case(gap - bad_luck, variance, steps) > _usual_threshold(steps, alpha)


def _ratio_a_case(gap: float, variance: float, steps: int) -> float:
    """What a case adds to K, if cases move by one typical amount either way, or not at all."""
    square = variance + gap**2
    move = min(1.0, max(1 / steps, math.sqrt(3 * square)))
    ups, downs = ((square / move + sign * gap) / (2 * move) for sign in (1, -1))
    bet = min(move, gap * move / square, 1 - 1e-9)
    return ups * math.log1p(bet) + max(0, downs) * math.log1p(-bet)


def _usual_threshold(steps: int, alpha: float) -> float:
    """Near the exact one, which varies with the cases and is too dear to compute for each size."""
    if steps > 1 and alpha < 0.025:  # the padded interval then spends all of the error rate
        return math.inf
    return least_ratio(alpha) + (0.6 if steps <= 3 else 0.9)


def cases_for_gap(gap: float, spread: Spread, repeats: int = 1, alpha: float = ALPHA) -> int:
    """The fewest cases that find a gap above zero."""
    return _first(lambda n: finds(gap, spread, n, repeats, alpha), _MOST_CASES) or _MOST_CASES


def repeats_for_gap(gap: float, spread: Spread, cases: int, alpha: float = ALPHA) -> int | None:
    """The fewest repeats that find a gap on these cases. None if no sensible number does."""
    return _first(lambda repeats: finds(gap, spread, cases, repeats, alpha), _MOST_REPEATS)


def smallest_gap(
    spread: Spread, cases: int, repeats: int = 1, alpha: float = ALPHA
) -> float | None:
    """The smallest gap that an eval of this size finds. None if it is too small to find any."""
    steps = 10_000
    found = _first(lambda step: finds(step / steps, spread, cases, repeats, alpha), steps)
    return found and found / steps


def cases_for_budget(budget: float, rate: float = 0.0, alpha: float = ALPHA) -> int | None:
    """The fewest cases on which failing at `rate` is shown to be within a budget for failures."""
    if rate >= budget:
        return None
    return _first(lambda n: moment_ends(rate, rate * (1 - rate), n, alpha)[1] <= budget, 10**9)


def _first(holds: Callable[[int], bool], most: int) -> int | None:
    found = bisect_left(range(1, most + 1), True, key=holds) + 1
    return found if found <= most else None
