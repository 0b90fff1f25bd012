"""Hard caps on paid calls, and the pace that a service asks for."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable

from oryxeval.engine.attempt import Attempt
from oryxeval.engine.definition import Options
from oryxeval.engine.errors import CapReachedError
from oryxstore.errors import InputError

# Being told to wait says nothing about a case, so it has an allowance of its own.
_THROTTLED_RETRIES = 8
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 30.0


class Budget:
    """Every try at a model or a judge passes through here.

    A call's cost is known only afterwards, so the dearest call of its kind so far is set aside for
    each one in flight. Under `max_cost`, a kind with no known price runs alone to learn it.
    """

    def __init__(self, options: Options) -> None:
        self._options = options
        self.calls = 0
        self.spent = 0.0
        self._set_aside = 0.0
        self._in_flight = 0
        self._dearest: dict[object, float] = {}
        self._landed = asyncio.Event()
        self._resume_at = 0.0

    async def pay(self, kind: object, once: Callable[[], Awaitable[Attempt]]) -> Attempt:
        """Make one call, with retries. Raises `CapReachedError` rather than pass a cap."""
        first = await self._once(kind, once)
        if first.failure is None or not first.failure.retryable or not self._options.retries:
            return first
        # Most calls work at once, and are spared the cost of the retry machinery.
        import tenacity

        tries: list[Attempt] = []

        async def again() -> Attempt:
            tries.append(await self._once(kind, once) if tries else first)
            return tries[-1]

        def exhausted(_: object) -> bool:
            throttled = sum(bool(t.failure and t.failure.throttled) for t in tries)
            return len(tries) - min(throttled, _THROTTLED_RETRIES) > self._options.retries

        backoff = tenacity.wait_random_exponential(_FIRST_WAIT, _LONGEST_WAIT)
        last: Attempt = await tenacity.AsyncRetrying(
            retry=tenacity.retry_if_result(lambda t: bool(t.failure and t.failure.retryable)),
            stop=exhausted,
            wait=lambda state: self._wait(tries[-1], backoff(state)),
            retry_error_callback=lambda _: tries[-1],
        )(again)
        for earlier in tries[:-1]:  # failed tries were billed too
            if cost := earlier.metrics.get("cost"):
                last.metrics["cost"] = last.metrics.get("cost", 0) + cost
        return last

    def _wait(self, attempt: Attempt, backoff: float) -> float:
        assert attempt.failure is not None
        wait = attempt.failure.retry_after + backoff
        if attempt.failure.throttled:  # the limit is the account's, so every call waits
            pause = attempt.failure.retry_after or backoff
            self._resume_at = max(self._resume_at, time.monotonic() + pause)
        return wait

    async def _once(self, kind: object, once: Callable[[], Awaitable[Attempt]]) -> Attempt:
        while (pause := self._resume_at - time.monotonic()) > 0:
            await asyncio.sleep(pause + random.uniform(0, _FIRST_WAIT))
        price = await self._admit(kind)
        self.calls += 1
        self._in_flight += 1
        self._set_aside += price
        try:
            attempt = await once()
        finally:
            self._in_flight -= 1
            self._set_aside -= price
            self._landed.set()
        cost = attempt.metrics.get("cost", self._options.cost_per_call)
        self.spent += price if attempt.lost else cost or 0.0
        if cost is not None:
            self._dearest[kind] = max(cost, self._dearest.get(kind, 0.0))
        elif attempt.failure is None:
            self._dearest.setdefault(kind, -1.0)
        return attempt

    async def _admit(self, kind: object) -> float:
        most_calls, most_cost = self._options.max_calls, self._options.max_cost
        while True:
            if most_calls is not None and self.calls >= most_calls:
                raise CapReachedError(f"Stopped at max_calls={most_calls:,}.")
            if most_cost is None:
                return 0.0
            price = self._dearest.get(kind, self._options.cost_per_call)
            if price is not None and price < 0:
                raise InputError(
                    "max_cost cannot be kept, because a call recorded no cost. Pass "
                    "cost_per_call=, or record it with current_case().record_usage(cost=...)."
                )
            if price is None and not self._in_flight and self.spent < most_cost:
                return most_cost - self.spent
            if price is not None and self.spent + self._set_aside + price <= most_cost + 1e-9:
                return price
            if not self._in_flight:
                raise CapReachedError(f"Stopped at max_cost={most_cost:g}: {self.spent:g} spent.")
            self._landed.clear()
            await self._landed.wait()
