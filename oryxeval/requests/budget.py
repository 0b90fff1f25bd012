"""The caps on what a sweep may send and spend. Money is reserved before anything leaves.

A request to a model with a known price reserves the most that it should cost while it is in flight,
and may leave only if its likely cost fits beside those reservations. So the cap is passed, if at
all, by one request's excess over its estimate.

Where no request is seen or the price is unknown, the call as a whole reserves the dearest call of
its kind so far. With nothing to go by, one goes alone to learn the price.
"""

from collections.abc import Hashable

from oryxeval.requests.claims import Claim
from oryxstore.errors import IncompleteError, InputError

_ROUNDING = 1e-9


class CapReachedError(IncompleteError):
    """`max_calls` or `max_cost` ended the sweep. The next run goes on from there."""


class Budget:
    """The `reserve_` methods give False for "not yet" and raise for "never". It has no lock."""

    def __init__(
        self, max_calls: int | None, max_cost: float | None, cost_per_call: float | None
    ) -> None:
        self.max_cost, self._max_calls, self._assumed = max_cost, max_calls, cost_per_call
        self.is_capped = max_calls is not None or max_cost is not None
        self.reserved: dict[int, float] = {}
        """Money set aside, by the id of a call or a request."""
        self.calls = 0
        self.spent = 0.0
        """With `calls`, what counts against the caps."""
        self._dearest: dict[Hashable, float] = {}
        self._unpriced: set[Hashable] = set()
        self._kinds: dict[int, Hashable] = {}
        self._requesting: set[Hashable] = set()
        self._without_requests: set[int] = set()
        self._estimates: dict[int, tuple[float, float]] = {}
        """The likely and the highest cost of each priced request in flight."""

    def reserve_call(self, call: int, kind: Hashable) -> bool:
        if kind not in self._requesting:
            price = self._price_of_call(kind)
            if not self._admits(price or 0.0, bool(self.reserved), alone=price is None):
                return False
            self._without_requests.add(call)
            self.reserved[call] = self._rest() if price is None else price
        self._kinds[call] = kind
        return True

    def makes_requests(self, call: int) -> None:
        """From here on the call is counted by its requests."""
        if call in self._without_requests:
            self._without_requests.remove(call)
            self._requesting.add(self._kinds[call])
            self.calls -= 1
            del self.reserved[call]

    def reserve_request(self, claim: Claim, can_wait: bool) -> bool:
        call = claim.sender.call
        if claim.prices is None:  # what it cost is known when the call ends, if ever
            price = 0.0 if call in self.reserved else self._price_of_call(self._kinds.get(call))
            if not self._admits(price or 0.0, can_wait, alone=price is None):
                return False
            if call in self._kinds:
                self.reserved.setdefault(call, self._rest() if price is None else price)
            return True
        known = self._known_price(claim.endpoint)
        likely = max(claim.prices[0], known or 0.0)
        if not self._admits(likely, can_wait, alone=known is None):
            return False
        most = max(likely, claim.prices[1])
        self._estimates[claim.id] = likely, most
        self.reserved[claim.id] = self._rest() if known is None else most
        return True

    def settle_request(self, claim: Claim, cost: float | None, refused: bool) -> None:
        """One that neither tells its cost nor was refused may have cost all that it reserved."""
        self.reserved.pop(claim.id, None)
        _, assumed = self._estimates.pop(claim.id, (0.0, 0.0))
        self.spent += (0.0 if refused else assumed) if cost is None else cost
        if cost is not None:
            self._note_price(claim.endpoint, cost)

    def settle_call(self, call: int, cost: float | None, failed: bool) -> None:
        """`cost` is what the call spent beyond its priced requests, if that is known."""
        kind, reserved = self._kinds.pop(call), self.reserved.pop(call, None)
        self._without_requests.discard(call)
        if cost:
            self._requesting.discard(kind)  # its requests are not all that it pays for
        if cost or (cost is not None and reserved is not None):
            self.spent += cost
            self._note_price(kind, cost)
        elif reserved is not None:
            self.spent += self._known_price(kind) or 0.0
            if self._assumed is None and not failed and kind not in self._dearest:
                self._unpriced.add(kind)

    def _admits(self, price: float, can_wait: bool, alone: bool) -> bool:
        if self._max_calls is not None and self.calls >= self._max_calls:
            if can_wait and self._without_requests:  # it may yet turn out to be replayed
                return False
            raise CapReachedError(f"Stopped at max_calls={self._max_calls:,}.")
        if self.max_cost is not None:
            # What cannot wait for the others to land must at least fit beside their likely cost.
            likely = (estimate for estimate, _ in self._estimates.values())
            left = self._rest() - sum(self.reserved.values() if can_wait else likely)
            if price > left + _ROUNDING or (alone and (can_wait or left <= 0)):
                if can_wait:
                    return False
                raise CapReachedError(f"Stopped at max_cost={self.max_cost:g}.")
        self.calls += 1
        return True

    def _price_of_call(self, kind: Hashable) -> float | None:
        if self.max_cost is None:
            return 0.0
        if kind in self._unpriced:
            raise InputError(
                "max_cost cannot be kept, because the cost of a call is unknown. Pass "
                "cost_per_call=, or record it with current_case().record_usage(cost=...)."
            )
        return self._known_price(kind)

    def _known_price(self, kind: Hashable) -> float | None:
        prices = (self._dearest.get(kind), self._assumed)
        return max((price for price in prices if price is not None), default=None)

    def _note_price(self, kind: Hashable, cost: float) -> None:
        self._dearest[kind] = max(cost, self._dearest.get(kind, 0.0))

    def _rest(self) -> float:
        return 0.0 if self.max_cost is None else self.max_cost - self.spent
