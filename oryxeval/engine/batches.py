"""Scoring many outputs in one try, for the built-in checks that take microseconds.

Watching a try and journalling its record cost several times as much as such a check does. The
checks are free, so nothing is lost if a batch is cut short.
"""

from collections.abc import Sequence

from oryxeval.engine.outputs import as_score
from oryxeval.engine.plan import Plan, Slot
from oryxeval.engine.scorer import Scorer
from oryxstore.journal import Journal


async def score_together(plan: Plan, slots: Sequence[Slot], journal: Journal) -> None:
    """Fill in the slots' missing scores. A batch with a failure in it is left unscored."""
    missing: dict[tuple[Scorer, int], list[Slot]] = {}
    for slot in slots:
        if slot.output and slot.output.error is None:
            for at, scorer in enumerate(slot.scorers):
                if slot.scores[at] is None:
                    missing.setdefault((scorer, at), []).append(slot)
    for (scorer, at), batch in missing.items():
        calls = ((slot.item, slot.shown(), slot.arm.classes) for slot in batch)
        attempt = await scorer.attempt_all(calls, plan.sender(batch[0], scorer))
        if attempt.failure or attempt.requests or attempt.named:
            continue
        attempt.duration = round(attempt.duration / len(batch), 6)
        scores = [
            as_score(slot, scorer, attempt, results)
            for slot, results in zip(batch, attempt.value, strict=True)
        ]
        journal.extend(scores)
        for slot, score in zip(batch, scores, strict=True):
            slot.scores[at] = score
