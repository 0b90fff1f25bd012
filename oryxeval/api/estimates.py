"""These now live in `oryxeval.verdict.estimates`."""

from oryxeval.verdict.estimates import delta_ci, judge_alignment, rate_ci

__all__ = ["delta_ci", "judge_alignment", "rate_ci"]
