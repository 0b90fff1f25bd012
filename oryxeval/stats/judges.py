"""A judge against human labels: how well they agree, and the value that people would have given.

The correction is prediction-powered inference (PPI++): the judge's mean over all cases, plus
its mean error over the labelled ones. It assumes nothing about how the judge errs, only that
the labelled cases were picked at random and that the labels describe these very outputs.
"""

import math
from typing import NamedTuple

import numpy as np

from oryxeval.stats.intervals import Bounds, Confidence, Estimate, Floats, mean_interval, tidy

ENOUGH_LABELS = 50
_SIGNAL_Z = 1.96


class Alignment(NamedTuple):
    """How a judge's answers agree with people's. A figure is None if the labels leave it open."""

    tpr: float | None
    tnr: float | None
    kappa: float | None
    agreement: float | None
    n: int
    informative: bool
    """Whether the judge agrees more often than chance explains."""


def alignment(judge: Floats, human: Floats) -> Alignment:
    """From paired answers: 1 for yes, 0 for no and, between two outputs, 0.5 for a tie."""
    n = len(human)
    if not n:
        return Alignment(None, None, None, None, 0, False)
    same = judge == human
    tpr, tnr = (float(same[human == x].mean()) if (human == x).any() else None for x in (1, 0))
    agreement = float(same.mean())
    chance = float(sum((judge == x).mean() * (human == x).mean() for x in (0, 0.5, 1)))
    kappa = (agreement - chance) / (1 - chance) if chance < 1 else None
    noise = math.sqrt(judge.var() * human.var() / n)
    covariance = float((judge * human).mean() - judge.mean() * human.mean())
    return Alignment(tpr, tnr, kappa, agreement, n, noise > 0 and covariance > _SIGNAL_Z * noise)


def corrected(
    everywhere: Estimate, judge: Floats, human: Floats, bounds: Bounds, confidence: Confidence
) -> Estimate:
    """From the judge's interval over all cases, and both answers on each labelled case.

    `bounds` is (0, 1) for a rate and (-1, 1) for a gap.
    """
    floor, ceiling = bounds
    trust = 0.0
    # A gap's weight is too noisy to learn from few labels.
    if judge.var() > 0 and (floor == 0 or len(human) >= ENOUGH_LABELS):
        trust = float(np.clip(np.cov(judge, human, ddof=0)[0, 1] / judge.var(), 0, 1))
    reach = (floor - trust * ceiling, ceiling - trust * floor)
    error = mean_interval(human - trust * judge, reach, confidence)
    value = tidy(trust * everywhere.value + error.value, ceiling - floor)
    below = math.hypot(trust * (everywhere.value - everywhere.low), error.value - error.low)
    above = math.hypot(trust * (everywhere.high - everywhere.value), error.high - error.value)
    return Estimate(*np.clip([value, value - below, value + above], *bounds).tolist())


def assuming_errors(rate: float, tpr: float, tnr: float) -> float:
    """The true rate, if the judge errs here as it did elsewhere (Rogan-Gladen)."""
    return min(1.0, max(0.0, (rate + tnr - 1) / (tpr + tnr - 1)))
