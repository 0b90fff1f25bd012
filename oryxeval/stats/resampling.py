"""Intervals for any statistic of a set of cases.

The jackknife gives a variance, which the padded interval turns into bounds that stay wide on a
small or constant sample. A percentile bootstrap covers what the jackknife misses, such as
medians. The interval is the envelope of the two. Draws depend on the number of cases alone, so
a verdict never changes between runs, and two arms' replicates subtract into those of their gap.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oryxeval.stats.intervals import Bounds, Flags, Floats, Interval, Ints, moment_ends, tidy

_MOST_GROUPS = 200
_MANY_CASES = 2000
_FEWEST_DRAWS, _MOST_DRAWS = 199, 999
_NEGLIGIBLE = 1e-3


class Replicates(NamedTuple):
    value: float
    left_out: Floats
    """The statistic without each case, or without each group of cases in a large set."""
    drawn: Floats
    alone: Floats
    """The statistic on single cases. NaN marks a case that says nothing, as 0/0 does."""
    cases: int

    @classmethod
    def of(cls, statistic: Callable[[Ints], float], cases: int, alpha: float) -> "Replicates":
        """`statistic` takes positions among the cases, and returns NaN where it is undefined.

        `alpha` is the smallest that an interval will be asked for.
        """
        draws = _draws(cases, alpha)
        random = np.random.default_rng(cases)
        order = random.permutation(cases)
        groups = min(cases, _MOST_GROUPS)
        group = order % groups
        return cls(
            statistic(np.arange(cases)),
            np.array([statistic(np.flatnonzero(group != index)) for index in range(groups)]),
            np.array([statistic(random.integers(cases, size=cases)) for _ in range(draws)]),
            np.array([statistic(order[index : index + 1]) for index in range(groups)]),
            cases,
        )

    def minus(self, other: "Replicates") -> "Replicates":
        return Replicates(
            self.value - other.value,
            self.left_out - other.left_out,
            self.drawn - other.drawn,
            self.alone - other.alone,
            self.cases,
        )

    @property
    def squared_error(self) -> float:
        defined = _defined(self.left_out)
        return float(defined.var()) * (len(self.left_out) - 1) if len(defined) else 0.0

    def interval(self, bounds: Bounds, alpha: float) -> Interval:
        floor, span = bounds[0], bounds[1] - bounds[0]
        mean = min(1.0, max(0.0, (self.value - floor) / span))
        # Some statistics, such as a correlation, are undefined on every single case.
        n = self.cases * (len(_defined(self.alone)) / len(self.alone) or 1)
        variance = min(max(0, n - 1) * self.squared_error / span**2, mean * (1 - mean))
        value = tidy(self.value, span)
        ends = [value, *(floor + span * end for end in moment_ends(mean, variance, n, alpha))]
        if len(drawn := _defined(self.drawn)):
            # Weibull's positions keep the tails' shares true however few the draws are.
            tails = np.quantile(drawn, [alpha / 2, 1 - alpha / 2], method="weibull")
            ends += np.clip(tails, *bounds).tolist()
        return Interval(value, min(ends), max(ends))


def survives_swaps(gap: Callable[[Flags], float], cases: int, alpha: float) -> bool:
    """Whether a gap is rare when the arms are swapped at random within each case."""
    random = np.random.default_rng(cases)
    seen = abs(gap(np.zeros(cases, bool))) * (1 - 1e-9)
    draws = max(_MOST_DRAWS if cases <= _MANY_CASES else _FEWEST_DRAWS, int(2 / alpha))
    as_large = 1
    for drawn in range(1, draws + 1):
        as_large += not abs(gap(random.random(cases) < 0.5)) < seen
        if as_large > alpha * (draws + 1):
            return False
        # Were its p-value over alpha, so long a run without a match would hardly ever happen.
        if as_large == 1 and (1 - alpha) ** drawn < _NEGLIGIBLE:
            break
    return True


def _draws(cases: int, alpha: float) -> int:
    """Five for each tail. On many cases a draw is dear, and the jackknife needs little help."""
    wanted = round(10 / alpha) - 1 if cases <= _MANY_CASES else 0
    return min(max(wanted, _FEWEST_DRAWS), _MOST_DRAWS)


def _defined(values: Floats) -> Floats:
    return values[np.isfinite(values)]
