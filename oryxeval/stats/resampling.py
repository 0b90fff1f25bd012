"""Intervals for any statistic of a set of cases.

The jackknife gives a variance, which the padded interval turns into bounds that stay wide on a
small or constant sample. A percentile bootstrap covers what the jackknife misses, such as
medians. The interval is the envelope of the two. Where a few cases carry most of a ratio, they
count as few cases. Draws depend on the number of cases alone, so a verdict never changes between
runs, and two arms' replicates subtract into those of their gap.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oryxeval.stats.intervals import Bounds, Estimate, Flags, Floats, Ints, moment_ends, tidy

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
    worth: float
    """How many cases of equal weight would say as much."""

    @classmethod
    def of(cls, statistic: Callable[[Ints], float], cases: int, alpha: float) -> "Replicates":
        """`statistic` takes positions among the cases, and returns NaN where it is undefined.

        `alpha` is the smallest that an interval will be asked for.
        """
        draws = _draws(cases, alpha)
        random = np.random.default_rng(cases)
        everyone = np.arange(cases)
        groups = np.array_split(random.permutation(cases), min(cases, _MOST_GROUPS))
        value = statistic(everyone)
        left_out = np.array([statistic(np.delete(everyone, group)) for group in groups])
        drawn = np.array([statistic(random.integers(cases, size=cases)) for _ in range(draws)])
        alone = np.array([statistic(group[:1]) for group in groups])
        whole = alone if len(groups) == cases else np.array(list(map(statistic, groups)))
        even = np.array(list(map(len, groups))) / cases
        unevenness = float(((_shares(value, left_out, whole, even) - even) ** 2).sum())
        # Some statistics, such as a correlation, are undefined on every single case.
        telling = cases * (len(_defined(alone)) / len(alone) or 1)
        worth = min(telling, 1 / (1 / cases + unevenness))
        return cls(value, left_out, drawn, alone, cases, worth)

    def minus(self, other: "Replicates") -> "Replicates":
        return Replicates(
            self.value - other.value,
            self.left_out - other.left_out,
            self.drawn - other.drawn,
            self.alone - other.alone,
            self.cases,
            min(self.worth, other.worth),
        )

    @property
    def squared_error(self) -> float:
        defined = _defined(self.left_out)
        return float(defined.var()) * (len(self.left_out) - 1) if len(defined) else 0.0

    def interval(self, bounds: Bounds, alpha: float) -> Estimate:
        floor, span = bounds[0], bounds[1] - bounds[0]
        mean = min(1.0, max(0.0, (self.value - floor) / span))
        n = self.worth
        variance = min(max(0, n - 1) * self.squared_error / span**2, mean * (1 - mean))
        value = tidy(self.value, span)
        ends = [value, *(floor + span * end for end in moment_ends(mean, variance, n, alpha))]
        if len(drawn := _defined(self.drawn)):
            # Weibull's positions keep the tails' shares true however few the draws are.
            tails = np.quantile(drawn, [alpha / 2, 1 - alpha / 2], method="weibull")
            ends += np.clip(tails, *bounds).tolist()
        return Estimate(value, min(ends), max(ends))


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


def _shares(value: float, left_out: Floats, alone: Floats, even: Floats) -> Floats:
    """Each group's weight in a statistic that is a weighted mean, as any pooled ratio is.

    A group moves such a mean toward its own value by its share. Other statistics get `even`.
    """
    apart = alone - left_out
    hidden = np.isclose(alone, left_out, rtol=1e-9, atol=0)
    shares = np.divide(
        value - left_out, apart, out=np.zeros_like(even), where=np.isfinite(apart) & ~hidden
    )
    rest = 1 - shares.sum()
    # Groups right at the mean show no weight, and share what is left. In a median, that is all.
    if hidden.any() and 0 < rest < 0.5:
        shares[hidden] = rest * even[hidden] / even[hidden].sum()
    return shares if np.isclose(shares.sum(), 1) and shares.min() > -1e-9 else even


def _draws(cases: int, alpha: float) -> int:
    """Five for each tail. On many cases a draw is dear, and the jackknife needs little help."""
    wanted = round(10 / alpha) - 1 if cases <= _MANY_CASES else 0
    return min(max(wanted, _FEWEST_DRAWS), _MOST_DRAWS)


def _defined(values: Floats) -> Floats:
    return values[np.isfinite(values)]
