"""Why a sweep ended without a measurement."""

from oryxstore.errors import IncompleteError


class EvalFailureRateError(IncompleteError):
    """Too many calls failed for the rest to count as a measurement. The successes are kept."""


class PreflightError(EvalFailureRateError):
    """An arm's first call failed, so no more were made."""
