"""Trying a call or a judge until it works or its retries are used up.

A new try replays the replies of the last one, so it pays only for what is missing. If those replies
may be why the call failed, it rejects the last of them, and after that all of them.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Hashable

import tenacity

from oryxeval.engine.attempt import Attempt
from oryxeval.requests.claims import Sender
from oryxeval.requests.ledger import Ledger
from oryxstore import secrets
from oryxstore.records import new_id

Once = Callable[[Sender], Awaitable[Attempt]]

# Being told to wait says nothing about a case, so it has an allowance of its own.
_THROTTLED_RETRIES = 8
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 30.0


class Tries:
    def __init__(self, ledger: Ledger, retries: int) -> None:
        self._ledger, self._retries = ledger, retries
        self._resume_at = 0.0

    async def until_done(
        self, kind: Hashable | None, sender: Sender, once: Once, waiting: set[int]
    ) -> Attempt:
        """Run one call or scorer. Raises the ledger's reason if the sweep has to stop.

        Args:
            kind: What it shares a price with, or None for a scorer that costs nothing by itself.
            waiting: Holds the id of each try while it waits for a provider.
        """
        first = await self._once(kind, sender, once, waiting)
        is_final = first.failure is None and not _gave_up(first)
        if is_final or (kind is None and first.requests is None):
            waiting.discard(sender.call)
            return first
        # Most calls work at once, and are spared the cost of the retry machinery.
        history = _Retries(sender, self._retries)

        async def again() -> Attempt:
            if not history.attempts:
                return first
            waiting.discard(history.sender.call)
            history.sender = history.sender._replace(call=new_id())
            return await self._once(kind, history.sender, once, waiting)

        backoff = tenacity.wait_random_exponential(_FIRST_WAIT, _LONGEST_WAIT)
        last: Attempt = await tenacity.AsyncRetrying(
            retry=tenacity.retry_if_result(history.wants_another),
            wait=lambda state: 0 if history.on_replay else self._wait(history, backoff(state)),
        )(again)
        waiting.discard(history.sender.call)
        if wasted := history.wasted():
            last.metrics["cost"] = last.metrics.get("cost", 0) + wasted
        return last

    def _wait(self, history: "_Retries", backoff: float) -> float:
        attempt = history.attempts[-1]
        if attempt.failure is None:
            return backoff
        wait = attempt.failure.retry_after
        # The limit is the account's, so every call waits. The pace sees to that for requests.
        if attempt.failure.throttled and not (attempt.requests and attempt.requests.trouble):
            self._resume_at = max(self._resume_at, time.monotonic() + (wait or backoff))
        return wait + backoff

    async def _once(
        self, kind: Hashable | None, sender: Sender, once: Once, waiting: set[int]
    ) -> Attempt:
        ledger, call = self._ledger, sender.call
        if kind is not None:
            while self._resume_at and (pause := self._resume_at - time.monotonic()) > 0:
                await asyncio.sleep(pause + random.uniform(0, _FIRST_WAIT))
            allowed = ledger.start_call(call, kind)
            if not (await asyncio.wrap_future(allowed) if allowed else not ledger.stop):
                raise ledger.reason()
        ledger.waiting[call] = waiting
        attempt = None
        try:
            attempt = await once(sender)
        finally:
            cost = attempt.other_cost if attempt else None
            failed = attempt is None or attempt.failure is not None
            ledger.end_call(call, kind is not None, cost, failed)
        for credential in attempt.credentials:
            secrets.remember(credential)
        report = attempt.requests
        if attempt.refused or (report and report.trouble and report.trouble.out_of_credit):
            raise ledger.reason()
        return attempt


def _gave_up(attempt: Attempt) -> bool:
    """Its fallback for a 429 may be due to the sweep's pace, and says nothing about the case."""
    return bool(attempt.requests and attempt.requests.gave_up)


class _Retries:
    """The tries of one call so far, and how the next should differ."""

    def __init__(self, sender: Sender, retries: int) -> None:
        self.sender = sender
        self.attempts: list[Attempt] = []
        self.on_replay = False
        """The last try failed on an earlier sweep's replies, so it does not count as one."""
        self._retries, self._waits = retries, _THROTTLED_RETRIES

    def wants_another(self, attempt: Attempt) -> bool:
        self.attempts.append(attempt)
        if (failure := attempt.failure) is None:
            return _gave_up(attempt) and self._take_retry()
        self.on_replay = not failure.passing and self._reject_replies(attempt)
        if self.on_replay or not failure.retryable:
            return self.on_replay
        if failure.throttled and self._waits and self._retries:
            self._waits -= 1
            return True
        return self._take_retry()

    def _take_retry(self) -> bool:
        self._retries -= 1
        return self._retries >= 0

    def wasted(self) -> float:
        """The cost of failed tries that is not in the last one's already."""
        *earlier, last = self.attempts
        kept = {request.id for request in last.requests.requests} if last.requests else set()
        return sum(attempt.other_cost or 0.0 for attempt in earlier if not attempt.requests) + sum(
            request.cost or 0.0
            for attempt in earlier
            if (report := attempt.requests)
            for request in report.requests
            if request.id in report.paid and request.id not in kept
        )

    def _reject_replies(self, attempt: Attempt) -> bool:
        """Gives whether any that are rejected came from an earlier sweep."""
        report, sender = attempt.requests, self.sender
        if not report or not (ids := [request.id for request in report.answered]):
            return False
        every = bool(sender.rejected or report.trouble)
        rejected = frozenset(ids if every else ids[-1:])
        self.sender = sender._replace(
            rejected=sender.rejected | rejected, fresh=sender.fresh or every
        )
        return bool(rejected & report.earlier)
