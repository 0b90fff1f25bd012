"""A judge against human labels: how well they agree, and the value that people would have given.

The correction is prediction-powered inference (PPI++): the judge's mean over all cases, plus
its mean error over the labelled ones. It assumes nothing about how the judge errs, only that
the labelled cases were picked at random and that the labels describe these very outputs.
"""

import math
from typing import NamedTuple

import numpy as np

from oryxeval.stats.intervals import Bounds, Confidence, Floats, Interval, mean_interval, tidy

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
    """From paired 0/1 answers."""
    n = len(human)
    if not n:
        return Alignment(None, None, None, None, 0, False)
    said, truth, both = float(judge.mean()), float(human.mean()), float((judge * human).mean())
    agreement = float((judge == human).mean())
    chance = said * truth + (1 - said) * (1 - truth)
    noise = math.sqrt(said * (1 - said) * truth * (1 - truth) / n)
    return Alignment(
        float(judge[human == 1].mean()) if truth > 0 else None,
        float(1 - judge[human == 0].mean()) if truth < 1 else None,
        (agreement - chance) / (1 - chance) if chance < 1 else None,
        agreement,
        n,
        noise > 0 and both - said * truth > _SIGNAL_Z * noise,
    )


def corrected(
    everywhere: Interval, judge: Floats, human: Floats, bounds: Bounds, confidence: Confidence
) -> Interval:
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
    return Interval(*np.clip([value, value - below, value + above], *bounds).tolist())


def assuming_errors(rate: float, tpr: float, tnr: float) -> float:
    """The true rate, if the judge errs here as it did elsewhere (Rogan-Gladen)."""
    return min(1.0, max(0.0, (rate + tnr - 1) / (tpr + tnr - 1)))
