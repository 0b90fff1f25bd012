"""Intervals for the mean of bounded per-case values.

Cases are the sample; repeats only sharpen a case's value. Two methods, both free of any
assumption about the values' distribution:

- The *padded* interval adds one imaginary case at the far end of the range and reads the bound
  from a beta distribution with the padded mean and variance. On 0/1 values it is exactly
  Clopper-Pearson. The pad stands for the rare collapse that a small sample has not met yet.
- The *anytime* interval holds however often it is looked at. It keeps each mean against which
  a spread of constant bets has not grown rich.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypeVar

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]
Bounds = tuple[float, float]

ALPHA = 0.05
BARELY = 1e-12
"""The end of an interval that stops just short of zero."""
_TINY = 1e-7
_STAKES = np.arange(1, 10) / 10

Figure = TypeVar("Figure", bound=float | None, default=float, covariant=True)


@dataclass(frozen=True)
class Estimate(Generic[Figure]):
    """A value with its interval. It unpacks and indexes as a tuple of its fields does.

    Those that users are given are `Estimate[float | None]`, since there may be nothing to measure.
    """

    value: Figure
    low: Figure
    high: Figure

    def __iter__(self) -> Iterator[Any]:
        return iter(vars(self).values())

    def __len__(self) -> int:
        return len(vars(self))

    def __getitem__(self, at: int | slice) -> Any:
        return tuple(self)[at]

    @property
    def side(self: "Estimate") -> int:
        """1 if wholly above zero, -1 if wholly below, else 0."""
        return (self.low > 0) - (self.high < 0)

    def plus(self: "Estimate", amount: float) -> "Estimate":
        return Estimate(self.value + amount, self.low + amount, self.high + amount)

    def times(self: "Estimate", factor: float) -> "Estimate":
        return Estimate(self.value * factor, *sorted([self.low * factor, self.high * factor]))

    def excluding_zero(self: "Estimate") -> "Estimate":
        """Cut off just short of zero, for a gap that another test has shown to be real."""
        if self.value > 0:
            return Estimate(self.value, max(self.low, min(BARELY, self.value)), self.high)
        return Estimate(self.value, self.low, min(self.high, max(-BARELY, self.value)))

    def including_zero(self: "Estimate") -> "Estimate":
        """Extended to zero, for a gap that another test has left in doubt."""
        return Estimate(self.value, min(self.low, 0.0), max(self.high, 0.0))


class Confidence(NamedTuple):
    """An interval's error rate, and whether it must hold however often it is looked at."""

    alpha: float = ALPHA
    anytime: bool = False

    def shared_by(self, claims: int) -> "Confidence":
        return self._replace(alpha=self.alpha / max(1, claims))


def mean_interval(
    values: Floats, bounds: Bounds, confidence: Confidence, weights: Floats | None = None
) -> Estimate:
    """The mean of at least one value, each weighted by its rows if `weights` is given."""
    floor, span = bounds[0], bounds[1] - bounds[0]
    value = tidy(float(np.average(values, weights=weights)), span)
    scaled = np.clip((values - floor) / span, 0, 1)
    if confidence.anytime:
        low, high = _anytime(scaled, confidence.alpha)
    else:
        low, high = _padded(scaled, weights, confidence.alpha)
    return Estimate(value, min(value, floor + span * low), max(value, floor + span * high))


def tidy(value: float, span: float) -> float:
    """Zero, for what rounding leaves of terms that cancel."""
    return 0.0 if abs(value) < span * 1e-14 else value


def _padded(values: Floats, weights: Floats | None, alpha: float) -> Bounds:
    n = len(values)
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    mean = float(np.average(values, weights=weights))
    pulls = shares * (values - mean)
    moments = (mean, float((pulls**2).sum()), float((pulls * shares).sum()))
    pad = float((shares**2).sum())
    return _end(0, *moments, pad, n, alpha / 2), _end(1, *moments, pad, n, 1 - alpha / 2)


def moment_ends(mean: float, variance: float, n: float, alpha: float) -> Bounds:
    """The padded interval of n values in [0, 1], from their mean and plain variance."""
    moments = (mean, variance / n, 0.0, 1 / n, n)
    return _end(0, *moments, alpha / 2), _end(1, *moments, 1 - alpha / 2)


def padded_p_values(gaps: Floats, counts: Floats) -> Floats:
    """The error rate at which the padded interval of gaps from −1 to 1 just reaches zero.

    Each row of `counts` is one sample: how many of its cases have each of the gaps.
    """
    from scipy.special import betainc

    n, total = counts.sum(axis=1), np.abs(counts @ gaps)
    centre = (n + total) / 2 / (n + 1)
    variance = ((n + 2 * total + counts @ gaps**2) / 4 / (n + 1) - centre**2) / (n + 2)
    size = centre * (1 - centre) / variance - 1
    return np.asarray(2 * betainc(centre * size, (1 - centre) * size, 0.5))


def _end(
    edge: float, mean: float, squares: float, skew: float, pad: float, n: float, quantile: float
) -> float:
    """With shares s that sum to 1: squares = Σ(s(x − mean))², skew = Σs²(x − mean), pad = Σs²."""
    from scipy.special import betaincinv

    centre = (mean + pad * edge) / (1 + pad)
    shift = mean - centre
    about_centre = squares + 2 * shift * skew + shift**2 * pad + (pad * (edge - centre)) ** 2
    variance = about_centre / (1 + pad) ** 2 * (n + 1) / (n + 2)
    if variance <= 0 or abs(mean - edge) < 1e-14:
        return edge
    size = centre * (1 - centre) / variance - 1
    if size <= 0:
        return edge
    # Rounding gives back the whole numbers of Clopper-Pearson, and so its every digit.
    shape = (float(f"{share * size:.12g}") for share in (centre, 1 - centre))
    return float(betaincinv(*shape, quantile))


def _anytime(values: Floats, alpha: float) -> Bounds:
    distinct, counts = np.unique(values, return_counts=True)
    return _anytime_low(distinct, counts, alpha), 1 - _anytime_low(1 - distinct, counts, alpha)


def _anytime_low(values: Floats, counts: Ints, alpha: float) -> float:
    """The highest mean that betting has ruled out.

    Log wealth falls as the log of the mean rises, and is convex, so Newton's steps from below
    never pass the answer.
    """
    target = math.log(len(_STAKES) * 2 / alpha)
    staked, mean = _STAKES[:, None] * values, _TINY
    while True:
        winnings = staked / mean
        returns = winnings + (1 - _STAKES[:, None])
        wealth = np.log(returns) @ counts
        total = np.logaddexp.reduce(wealth)
        if mean == _TINY and total < target:
            return 0.0
        step = (total - target) / (np.exp(wealth - total) @ (winnings / returns) @ counts)
        if step < 1e-6:
            return mean
        mean *= math.exp(step)
