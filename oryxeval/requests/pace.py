"""How fast to send to one model at one address, found as the sweep goes.

Two things limit a provider. It serves only so many requests at once, which shows as replies that
take longer: the *window*, the most requests in flight, grows for as long as that raises throughput.
And it accepts only so many a second, which shows as refusals: the *rate* drops at each one and
creeps back up, slowly at first, so that it stays near the limit and seldom passes it.
"""

import math
from collections import deque
from contextlib import suppress
from statistics import median

from oryxeval.requests.trouble import Trouble

FIRST_WINDOW = 4
_FIRST_REST = 4  # rounds to wait before trying a wider window again
_SLOWEST_RATE = 0.9  # a provider that wants less says how long to wait
_RECENT_SECONDS, _FEWEST_RECENT = 1.0, 30
_FEWEST_TO_TELL = 10
_SHORTEST_STALL = 2.0
_CATCH_UP_SECONDS = 0.02  # timers fire late


class Window:
    """The most requests in flight. It is judged in rounds, each of as many replies as its size."""

    def __init__(self, size: int, most: int) -> None:
        self.size, self._least, self._most = size, size, most
        self.latency = 0.0
        self.filled = False
        """Whether a request had to wait for room in this round."""
        self.extra = 0
        """How many more are let in, for code that would time its wait."""
        self._since = 0.0
        self._latencies: list[float] = []
        self._narrower: int | None = None
        self._rest, self._next_rest = 0, _FIRST_REST

    @property
    def has_met_limit(self) -> bool:
        """Whether the last try at a wider window gained nothing."""
        return self._next_rest > _FIRST_REST

    def replied(self, sent_at: float, now: float) -> None:
        self.latency = self.latency or now - sent_at
        if sent_at >= self._since:
            self._latencies.append(now - sent_at)
            if len(self._latencies) >= self.size + self.extra:
                self._resize(self._next_size(), now)

    def unanswered(self, sent_at: float, now: float) -> None:
        if sent_at >= self._since:
            self._narrower, self._rest = None, _FIRST_REST
            self._resize(self.size // 2, now)

    def _next_size(self) -> int:
        """Try a wider window now and then, and keep it only if it gave more replies a second."""
        before, latency = self.latency, median(self._latencies)
        narrower, self._narrower = self._narrower, None
        if narrower:
            growth = (self.size + self.extra) / (narrower + self.extra)
            gained = (growth * before / latency - 1) / (growth - 1)  # 1 if nothing queued
            if gained < 0.25:
                self._rest, self._next_rest = self._next_rest, self._next_rest * 2
                return narrower
            roomy, self._next_rest = gained > 0.7, _FIRST_REST
        else:
            first_try = not (self.has_met_limit or self.extra)
            roomy = first_try and max(self._latencies) < 2 * min(self._latencies)
        self.latency = latency
        if not narrower and latency > 2 * before and self.size > self._least:
            return self.size // 2
        self._rest -= 1
        if self._rest >= 0 or not self.filled or self.size == self._most:
            return self.size
        self._narrower = self.size
        return self.size * (4 if roomy else 2)

    def _resize(self, size: int, now: float) -> None:
        size = max(self._least, min(size, self._most))
        if size != self.size:
            self.size, self._since = size, now
        self._latencies, self.filled = [], False


class RateLimit:
    """Requests a second. There is no limit until the provider first objects."""

    def __init__(self) -> None:
        self._after_cut = math.inf
        self._patience = math.inf
        """After this many requests with no refusal, the rate has nearly trebled."""
        self._cut_at = 0.0
        self._sent_since = 0
        self._streak = 0
        self._accepted: deque[float] = deque()

    @property
    def gap(self) -> float:
        """The seconds between two requests."""
        return math.exp(-((self._sent_since / self._patience) ** 2)) / self._after_cut

    def sent(self, now: float) -> None:
        self._sent_since += 1
        self._accepted.append(now)
        while len(self._accepted) > _FEWEST_RECENT and self._accepted[0] < now - _RECENT_SECONDS:
            self._accepted.popleft()

    def cut(self, sent_at: float, now: float) -> bool:
        """Slow down, once for all that was sent at the old rate. True if all should pause too."""
        with suppress(ValueError):
            self._accepted.remove(sent_at)
        if sent_at < self._cut_at:
            return False
        first = self._after_cut == math.inf
        self._streak = self._streak + 1 if self._sent_since < 3 else 0
        rate = 1 / self.gap if self.gap else math.inf
        seen = len(self._accepted) / max(now - self._accepted[0], 0.1) if self._accepted else 0.0
        # A pause makes what was accepted understate the limit, so that can only halve the rate.
        rate = min(rate, max(seen, min(rate, self._after_cut) / 2 if not first else 0.0))
        self._after_cut = max(_SLOWEST_RATE, rate * (0.6 if self._streak > 2 else 0.95))
        # A refusal among the first few requests says little of the limit, so it soon wears off.
        is_guess = len(self._accepted) < _FEWEST_TO_TELL
        self._patience = 2 if is_guess else max(80, 8 * self._after_cut)
        self._cut_at, self._sent_since = now, 0
        return first or self._streak > 1


class Pace:
    """Says when the next request may leave. `size` fixes the window; `most` bounds its growth."""

    def __init__(self, size: int | None, most: int) -> None:
        self.in_flight = 0
        self._window = Window(size or FIRST_WINDOW, size or most)
        self._rate = RateLimit()
        self._next_at = self._moved_at = 0.0
        self._fixed, self._stalls = size is not None, 0

    def delay(self, now: float, needs_room: bool) -> float:
        """The seconds until a request may leave."""
        if needs_room and self.in_flight >= self._window.size:
            self._window.filled = True
            # Open streams can fill the window while their readers wait for this very request.
            stall = max(_SHORTEST_STALL, 4 * self._window.latency) * 2.0 ** min(self._stalls, 10)
            if self._fixed or now < self._moved_at + stall:
                return math.inf if self._fixed else self._moved_at + stall - now
        return self._next_at - now

    def squeeze_in(self) -> bool:
        """Take one of a few places beyond a full window. False if there is none, or no need."""
        window = self._window
        if self._fixed or window.has_met_limit:  # then the provider's own queue would delay it
            window.extra = 0
        elif window.size <= self.in_flight < window.size + FIRST_WINDOW:
            window.filled, window.extra = True, FIRST_WINDOW
            return True
        return False

    def sent(self, now: float) -> None:
        self._stalls += self.in_flight >= self._window.size
        self.in_flight += 1
        self._moved_at = now
        self._rate.sent(now)
        window = self._window
        # A wide window is filled gradually, so that the first refusal stops the rest.
        spread = window.latency / (2 * window.size) if window.size > 4 * FIRST_WINDOW else 0.0
        self._next_at = max(self._next_at, now - _CATCH_UP_SECONDS) + max(spread, self._rate.gap)

    def landed(
        self, sent_at: float, now: float, trouble: Trouble | None, answered: bool, low: bool
    ) -> None:
        """`low` says that the reply's headers warn of a rate limit."""
        self.in_flight -= 1
        self._moved_at, self._stalls = now, 0
        if trouble and (trouble.throttled or trouble.overloaded):
            if self._rate.cut(sent_at, now) or trouble.wait > _RECENT_SECONDS:
                self._next_at = max(self._next_at, now + trouble.wait)
            self._next_at = max(self._next_at, now + self._rate.gap)
        elif not answered:
            self._window.unanswered(sent_at, now)
        elif not trouble:
            self._window.replied(sent_at, now)
            if low:
                self._rate.cut(sent_at, now)
