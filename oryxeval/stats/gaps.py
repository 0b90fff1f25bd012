"""Whether a gap between two arms is outside noise, and an interval that says the same.

The padded interval allows for a tie in which one arm gains a sliver on nearly every case. Pass
rates cannot do that: with r repeats, a case's gap is a multiple of 1/r. On such a grid a second
statistic is used as well, the log likelihood ratio against the most likely tie:

    K = the maximum, over stakes from 0 to 1, of Σ log(1 + stake × gap)

Outcomes are ranked: first those whose padded interval excludes zero, then the others, each by K.
A gap is outside noise if it ranks above a threshold, which is set as low as the hardest known
ties allow. It is computed when needed, by exact sums, for these cases, this grid and this error
rate. `tests/benchmarks/search_ties.py` looks for ties that beat it.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import combinations, product

import numpy as np

from oryxeval.stats.intervals import (
    ALPHA,
    Confidence,
    Estimate,
    Flags,
    Floats,
    mean_interval,
    padded_p_values,
)

MOST_CASES = 100
"""With more, the padded interval is nearly as powerful, and the sums grow dear."""
MOST_STEPS = 12
_PADDED_FIRST = 1000.0
"""Added to K to rank an outcome above all those whose padded interval includes zero."""
_ONE_SIDE = 0.7
"""The share of the error rate that one direction may use. A lopsided tie errs mostly one way."""
_SPENT, _SPENT_AT_OTHER_RATES = 0.98, 0.85
"""The share of the error rate that the known ties may use. The rest is for slightly harder ones,
of which the search has ruled out most at 5%."""
_MOST_FLIPS = 24
_FEW_CASES = 30


def gap_interval(
    gaps: Floats, span: float, confidence: Confidence, steps: int | None = None
) -> Estimate:
    """The mean of per-case gaps, each from −span to span. It excludes zero if outside noise.

    `steps` says that a case's value moves in multiples of span / steps, as a pass rate does.
    """
    padded = mean_interval(gaps, (-span, span), confidence)
    if confidence.anytime or not padded.value:
        return padded
    values, counts = np.unique(np.clip(gaps / span, -1, 1), return_counts=True)
    if steps and not np.allclose(values * steps, np.round(values * steps), rtol=0, atol=1e-9):
        steps = None
    found = outside_noise(values, counts[None].astype(float), steps, confidence.alpha)[0]
    return padded.excluding_zero() if found else padded.including_zero()


def outside_noise(values: Floats, counts: Floats, steps: int | None, alpha: float) -> Flags:
    """For each outcome, a row of `counts` that says how many cases have each gap in `values`."""
    cases = round(counts[0].sum())
    padded = padded_p_values(values, counts) < alpha
    if steps is None or steps > MOST_STEPS or cases > MOST_CASES:
        padded[padded] = _skewed_tail(values, counts[padded]) < alpha * _ONE_SIDE
        return padded
    ratio = _likelihood_ratio(values, counts)
    # No threshold lies outside these limits, so most gaps are decided without computing it.
    plain = padded & (ratio > math.log(4 * math.sqrt(cases + 1) / alpha))
    doubtful = ~plain & (padded | (ratio > least_ratio(alpha)))
    if not doubtful.any():
        return plain
    return plain | doubtful & (ratio + _PADDED_FIRST * padded > threshold(cases, steps, alpha))


def least_ratio(alpha: float) -> float:
    """The K that a gap needs in a very large sample, where 2K has a chi-squared distribution."""
    from scipy.special import chdtri

    return float(chdtri(1, alpha)) / 2


@cache
def threshold(cases: int, steps: int, alpha: float) -> float:
    """The lowest rank above which none of the hard ties lands too often."""
    from scipy.special import gammaln

    # With one step the hard ties are all the ties that there are.
    well_known = steps == 1 or alpha == ALPHA
    allowed = alpha * (_SPENT if well_known else _SPENT_AT_OTHER_RATES)
    highest = padded_rate = 0.0
    for values, counts, ties in _hard_ties(cases, steps):
        padded = padded_p_values(values, counts) < alpha
        rank = _likelihood_ratio(values, counts) + _PADDED_FIRST * padded
        order = np.argsort(-rank)[: np.count_nonzero(rank > least_ratio(alpha))]
        ways = gammaln(cases + 1) - gammaln(counts[order] + 1).sum(axis=1)
        chances = np.exp(ways + np.log(np.maximum(ties, 1e-300)) @ counts[order].T)
        too_often = chances.cumsum(axis=1).max(axis=0) > allowed
        highest = rank[order][too_often].max(initial=highest)
        padded_rate = max(padded_rate, (chances @ padded[order]).max())
    # What the padded interval may rightly claim is never taken away.
    if well_known and padded_rate <= alpha:
        highest = min(highest, _PADDED_FIRST)
    return float(highest) + 1e-4  # so that rounding cannot lift an equal outcome over it


def _hard_ties(cases: int, steps: int) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Families of ties: their gaps, their outcomes, and each tie's chance of each gap."""
    # One arm gains one of two amounts on most cases, and loses on the rest. The hardest such ties
    # have a full collapse and a narrow or a full gain, unless the cases are few and sums lumpy.
    shares = np.linspace(0, 1, 65)[:, None] ** 2
    for loss, (low, high) in product(range(1, steps + 1), combinations(range(steps + 1), 2)):
        usual = loss == steps and high in (low + 1, steps)
        if usual or (cases <= _FEW_CASES and steps in (loss, high)):
            values = np.array([-loss, low, high]) / steps
            yield values, outcomes(cases, 3), _balanced(values, np.hstack([1 - shares, shares]))
    # The arms agree on most cases. A few flip, and a few move a little, one way or both.
    rates = np.unique(np.minimum([*range(2, 13), _MOST_FLIPS - 8], cases)) / cases
    small, down, moved = map(np.ravel, np.meshgrid([0.1, 0.2, 0.3, 0.45, 0.6], [0, 0.5], rates))
    parts = [small * down, small * (1 - down), (1 - small) / 2]
    shares = np.column_stack([*(moved * parts), 1 - moved])
    for move in np.unique([1, steps // 3, steps // 2, steps - 1]) / steps:
        if 0 < move < 1:
            values = np.array([-1, -move, move, 1, 0])
            yield values, outcomes(cases, 5, _MOST_FLIPS), _balanced(values, shares)


def _balanced(values: Floats, shares: Floats) -> Floats:
    """Ties on `values`: the first is a loss, just frequent enough to offset the others' shares."""
    weights = np.column_stack([shares @ values[1:] / -values[0], shares])
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def outcomes(cases: int, kinds: int, most: int | None = None) -> Floats:
    """Every way to split the cases among some kinds, with at most `most` outside the last."""
    taken = np.zeros((1, 0))
    for _ in range(kinds - 1):
        choices = min(cases, most or cases) - taken.sum(axis=1).astype(int) + 1
        chosen = np.arange(choices.sum()) - np.repeat(choices.cumsum() - choices, choices)
        taken = np.column_stack([np.repeat(taken, choices, axis=0), chosen])
    return np.column_stack([taken, cases - taken.sum(axis=1)])


def _likelihood_ratio(values: Floats, counts: Floats) -> Floats:
    """K for each outcome, in the direction of its mean."""
    return _best_bet(_toward_the_mean(values, counts), counts)[0]


def _skewed_tail(values: Floats, counts: Floats) -> Floats:
    """The one-sided p-value that the padded interval approximates, by a saddlepoint.

    The padded interval knows only a mean and a variance. Far out in the tail of a skewed sample,
    where many comparisons share the error rate, that makes it several times too bold.
    """
    from scipy.special import ndtr

    pad = np.ones((len(counts), 1))
    gaps, counts = np.hstack([_toward_the_mean(values, counts), -pad]), np.hstack([counts, pad])
    ratio, stake = _best_bet(gaps, counts)
    root = np.sqrt(2 * ratio)
    slope = stake * np.sqrt((counts * (gaps / (1 + stake[:, None] * gaps)) ** 2).sum(axis=1))
    return np.asarray(ndtr(-root - np.log(slope / root) / root))


def _toward_the_mean(values: Floats, counts: Floats) -> Floats:
    """A row of gaps for each outcome, with the sign that makes its mean positive."""
    return np.asarray(np.where(counts @ values < 0, -1, 1)[:, None] * values)


def _best_bet(gaps: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """The maximum of Σ log(1 + stake × gap) in each row, and the stake that reaches it."""
    stake = np.zeros(len(counts))
    for step in 0.5 ** np.arange(1, 21):
        rising = np.einsum("ij,ij->i", counts, gaps / (1 + (stake + step)[:, None] * gaps)) > 0
        stake += step * rising
    return (counts * np.log1p(stake[:, None] * gaps)).sum(axis=1), stake
