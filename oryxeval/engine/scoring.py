"""Making the scores that slots lack, one at a time or in batches."""

from collections.abc import Sequence
from functools import partial

from oryxeval.engine.attempt import Attempt
from oryxeval.engine.conversations import ForScorers
from oryxeval.engine.outputs import as_score
from oryxeval.engine.plan import Plan, Slot
from oryxeval.engine.scorer import Scorer, Shown
from oryxeval.engine.tries import Tries
from oryxeval.requests.claims import Sender
from oryxstore.journal import Journal
from oryxstore.records import Output


class Scoring:
    """`pending` are the slots that will come, in their order."""

    def __init__(self, plan: Plan, pending: Sequence[Slot], journal: Journal, tries: Tries) -> None:
        self._plan, self._journal, self._tries = plan, journal, tries
        self.attempt = _attempt_here
        """Makes one try. A cluster puts its own in its place."""
        self.asking: set[Scorer] = set()
        """The scorers that have been seen to ask a model."""
        self._conversations = None
        if plan.shows_conversations:
            stored = [slot.output for slot in pending if slot.output]
            self._conversations = ForScorers(plan.store, stored)

    def expect(self, output: Output, call: Attempt) -> None:
        """Keep the conversation of a call that has just ended, if a scorer will want it."""
        if self._conversations and call.failure is None:
            self._conversations.add(output, call.requests.requests if call.requests else ())

    async def fill(self, slot: Slot, waiting: set[int]) -> None:
        """Run each scorer that the slot lacks. `waiting` is as in `Tries.until_done`."""
        if not slot.output or slot.done:
            return
        shown = slot.shown(self._conversations and self._conversations.take(slot.output))
        for at, scorer in enumerate(slot.scorers):
            if slot.scores[at] is None:
                kind = scorer.key if slot.pays_for(scorer) else None
                once = partial(self.attempt, scorer, slot, shown)
                sender = self._plan.sender(slot, scorer)
                attempt = await self._tries.until_done(kind, sender, once, waiting)
                if attempt.requests:
                    self.asking.add(scorer)
                score = as_score(scorer, attempt, slot, attempt.value)
                self._journal.append(score)
                slot.scores[at] = score

    async def fill_together(self, slots: Sequence[Slot]) -> None:
        """Score many slots in one try a scorer. A try with a failure in it fills none.

        It is for the built-in checks, which take a fraction of the time that it takes to watch a
        try and journal it. They are free, so nothing is lost if a batch is cut short.
        """
        missing: dict[tuple[Scorer, int], list[Slot]] = {}
        for slot in slots:
            for at, scorer in enumerate(() if slot.done else slot.scorers):
                if slot.scores[at] is None:
                    missing.setdefault((scorer, at), []).append(slot)
        for (scorer, at), batch in missing.items():
            calls = ((slot.item, slot.shown(), slot.arm.classes) for slot in batch)
            attempt = await scorer.attempt_all(calls, self._plan.sender(batch[0], scorer))
            if attempt.failure or attempt.requests or attempt.named:
                continue
            attempt.duration = round(attempt.duration / len(batch), 6)
            scores = list(map(partial(as_score, scorer, attempt), batch, attempt.value))
            self._journal.extend(scores)
            for slot, score in zip(batch, scores, strict=True):
                slot.scores[at] = score


async def _attempt_here(scorer: Scorer, slot: Slot, shown: Shown, sender: Sender) -> Attempt:
    return await scorer.attempt(slot.item, shown, slot.arm.classes, sender)
