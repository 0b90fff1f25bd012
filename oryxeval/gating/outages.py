"""Runs that cannot be shipped on: they measured nothing, or are not of the whole eval."""

from collections.abc import Iterator

from oryxeval.engine.stored import StoredRun, left_out_by
from oryxeval.verdict.numbers import count
from oryxstore.records import Run

_ERROR_SHOWN = 200


def outages(stored: StoredRun) -> Iterator[str]:
    """A sentence for each arm whose every call failed, and each scorer that always failed."""
    errors: dict[str, list[str | None]] = {}
    for arm, rows in stored.rows.items():
        errors[f"Every call of {arm}"] = [row.output.error for row in rows]
        for score in (score for row in rows for score in row.scores):
            errors.setdefault(f"Every score by {score.label}", []).append(score.error)
    for subject, found in errors.items():
        if found and None not in found:
            first = str(found[0]).partition("\n")[0][:_ERROR_SHOWN]
            yield f"{subject} failed ({count(len(found), 'row')}), first with: {first}"


def why_not_gated(run: Run) -> str | None:
    if run.imported:
        return f"Run {run.id[:8]} was imported from {run.imported}, and not measured by oryx."
    if flags := left_out_by(run):
        return f"Run {run.id[:8]} has only some of the cases of {run.title} ({flags})."
    return None
