"""The caps on what a sweep may send and spend. Money is reserved before anything leaves.

A request to a model with a known price reserves the most that it should cost while it is in flight,
and may leave only if its likely cost fits beside those reservations. So the cap is passed, if at
all, by one request's excess over its estimate.

Where no request is seen or the price is unknown, the call as a whole reserves the dearest call of
its kind so far. With nothing to go by, one goes alone to learn the price.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from oryxeval.requests.claims import Claim
from oryxstore.errors import IncompleteError, InputError

_ROUNDING = 1e-9


class CapReachedError(IncompleteError):
    """`max_calls` or `max_cost` ended the sweep. The next run goes on from there."""


@dataclass(slots=True)
class _Kind:
    """What is known of one kind of call, or of the requests to one model."""

    price: float | None
    """The dearest so far, or the user's figure if that is higher."""
    unpriced: bool = False
    """One has ended well, and its price is still unknown."""
    makes_requests: bool = False
    """Its requests are all that it pays for, so a call need reserve nothing itself."""
    may_make_none: bool = False
    """Yet one has made no request, so each must fit under `max_calls` before it starts."""

    def note_cost(self, cost: float) -> None:
        self.price = max(cost, self.price or 0.0)


@dataclass(slots=True)
class _RunningCall:
    kind: _Kind
    reserved: float | None = None
    counted: bool = False
    """It counts as one against `max_calls`, until it makes a request."""
    requested: bool = False


class _SentRequest(NamedTuple):
    """What a request in flight should cost, and the money that is set aside for it."""

    likely: float
    most: float
    reserved: float


class Budget:
    """The `reserve_` methods give False for "not yet" and raise for "never". It has no lock."""

    def __init__(
        self,
        max_calls: int | None = None,
        max_cost: float | None = None,
        cost_per_call: float | None = None,
    ) -> None:
        self.max_cost, self._max_calls = max_cost, max_calls
        self.is_capped = max_calls is not None or max_cost is not None
        self.calls = 0
        """The requests sent, and the tries that made none. It means the same without a cap."""
        self.spent = 0.0
        self._caveat = ""
        self._kinds: dict[Hashable, _Kind] = defaultdict(lambda: _Kind(cost_per_call))
        self._running: dict[int, _RunningCall] = {}
        self._sent: dict[int, _SentRequest] = {}

    def calls_with_reservations(self) -> Iterator[int]:
        running = self._running.items()
        return (id for id, call in running if call.counted or call.reserved is not None)

    def reserve_call(self, id: int, kind: Hashable) -> bool:
        call = _RunningCall(self._kinds[kind])
        reserves = not call.kind.makes_requests
        if reserves or call.kind.may_make_none:
            price = self._price_of_call(call.kind) if reserves else 0.0
            can_wait = bool(self._sent or any(self.calls_with_reservations()))
            if not self._admits(price or 0.0, can_wait, alone=price is None):
                return False
            call.counted = True
            if reserves:
                call.reserved = self._rest() if price is None else price
        self._running[id] = call
        return True

    def makes_requests(self, id: int) -> None:
        """From here on the call is counted by its requests."""
        if (call := self._running.get(id)) is None:
            return
        call.requested = True
        if call.counted:
            call.reserved, call.counted = None, False
            call.kind.makes_requests = True
            self.calls -= 1

    def reserve_request(self, claim: Claim, can_wait: bool) -> bool:
        if claim.prices is None:
            return self._reserve_unpriced(self._running.get(claim.sender.call), can_wait)
        known = self._kinds[claim.endpoint].price
        likely = max(claim.prices[0], known or 0.0)
        if not self._admits(likely, can_wait, alone=known is None):
            return False
        most = max(likely, claim.prices[1])
        self._sent[claim.id] = _SentRequest(likely, most, self._rest() if known is None else most)
        return True

    def _reserve_unpriced(self, call: _RunningCall | None, can_wait: bool) -> bool:
        """What such a request cost is known when its call ends, if ever. So the call reserves."""
        if call and call.reserved is not None:
            return self._admits(0.0, can_wait, alone=False)
        price = self._price_of_call(call.kind if call else self._kinds[None])
        if not self._admits(price or 0.0, can_wait, alone=price is None):
            return False
        if call:
            call.reserved = self._rest() if price is None else price
        return True

    def settle_request(
        self, claim: Claim, told: float | None, rough: float | None, refused: bool
    ) -> None:
        """One that neither tells its cost nor was refused counts at the most that it could cost."""
        sent = self._sent.pop(claim.id, None)
        if (cost := rough if told is None else told) is not None:
            self.spent += cost
            self._kinds[claim.endpoint].note_cost(cost)
        elif sent and not refused:
            self.spent += sent.most
        if sent and told is None and not refused:
            self._caveat = " Requests that told no cost were counted at the most they could cost."

    def settle_call(self, id: int, cost: float | None, failed: bool) -> None:
        """`cost` is what the call spent beyond its priced requests, if that is known."""
        call = self._running.pop(id)
        if not (call.counted or call.requested):
            self.calls += 1
            call.kind.may_make_none = self._max_calls is not None
        if cost:
            call.kind.makes_requests = False
        elif call.reserved is None:
            return
        if cost is None:
            self.spent += call.kind.price or 0.0
            call.kind.unpriced |= call.kind.price is None and not failed
        else:
            self.spent += cost
            call.kind.note_cost(cost)

    def _admits(self, price: float, can_wait: bool, alone: bool) -> bool:
        """Count one more, if the caps allow. `alone`: its price is unknown, so none goes beside."""
        if self._max_calls is not None and self.calls >= self._max_calls:
            # A call that is counted may yet turn out to be replayed.
            if can_wait and any(call.counted for call in self._running.values()):
                return False
            raise CapReachedError(f"Stopped at max_calls={self._max_calls:,}.")
        if self.max_cost is not None:
            left = self._rest() - self._set_aside(can_wait)
            if price > left + _ROUNDING or (alone and (can_wait or left <= 0)):
                if can_wait:
                    return False
                raise CapReachedError(f"Stopped at max_cost={self.max_cost:g}.{self._caveat}")
        self.calls += 1
        return True

    def _set_aside(self, can_wait: bool) -> float:
        """What cannot wait for the others to land must at least fit beside their likely cost."""
        if not can_wait:
            return sum([sent.likely for sent in self._sent.values()])
        for_calls = sum([call.reserved or 0.0 for call in self._running.values()])
        return for_calls + sum([sent.reserved for sent in self._sent.values()])

    def _price_of_call(self, kind: _Kind) -> float | None:
        if self.max_cost is None:
            return 0.0
        if kind.unpriced:
            raise InputError(
                "max_cost cannot be kept, because the cost of a call is unknown. Pass "
                "cost_per_call=, or record it with current_case().record_usage(cost=...)."
            )
        return kind.price

    def _rest(self) -> float:
        return 0.0 if self.max_cost is None else self.max_cost - self.spent
