"""Keeping the time that a request waits for its turn out of the deadlines that a call sets itself.

`asyncio.wait_for(ask(), 5)` gives the model five seconds. If oryx's queue used some of them, the
call would time out where the application would not, and most often in the arm with most requests.
So a timer that a call sets stands still while a request that it waits for is queueing. Likewise,
a stored reply comes at once, but uses up as much of the timers around it as it first did.

That covers all of asyncio's timers, and so anyio's, and a timed wait for a future, an event or a
queue. A sleep cannot be told from a deadline, so it may last longer too.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import partial
from typing import Any

from oryxeval.requests.keys import Period
from oryxeval.requests.threads import Method, Patch
from oryxeval.requests.traffic import CALL, SENDING, Passing, Traffic, covered
from oryxstore.lists import grouped

_NEGLIGIBLE = 0.01


class _Timer:
    def __init__(self, traffic: Traffic, seconds: float) -> None:
        self.seconds = seconds
        self.requests: list[Passing] = []
        """Those made under it. With none, it may be waiting for any that the call began before."""
        self.handle: asyncio.TimerHandle | None = None
        """The event loop's timer, until it has rung."""
        self.look_soon: Callable[[], object] = lambda: None
        """Has the event loop ask `left` ahead of time."""
        self._traffic, self._set_at = traffic, time.time()

    @property
    def is_running(self) -> bool:
        return self.handle is not None and not self.handle.cancelled()

    def left(self) -> float:
        """The seconds that it is still owed; 0 if it should ring."""
        traffic, now = self._traffic, time.time()

        def length(periods: Iterable[Period]) -> float:
            return covered((max(start, self._set_at), min(end, now)) for start, end in periods)

        requests = self.requests or (list(traffic.waits) if traffic.used else [])
        used = [now - self._set_at - length(request.queued for request in requests)]
        # While one task queues, another may use up the whole time with the provider.
        for own in grouped(requests, lambda request: request.strand).values():
            used.append(length(each.flown for each in own) + sum(each.skipped for each in own))
        left = self.seconds - max(used)
        return left if left > _NEGLIGIBLE else 0.0


_TIMERS: ContextVar[tuple[_Timer, ...]] = ContextVar("oryx_timers", default=())
"""Those that this task, or the tasks that started it, had set."""


def note(request: Passing) -> None:
    """Tell the timers that are running here of a new request."""
    for timer in _TIMERS.get():
        timer.requests.append(request)


def is_missed() -> bool:
    """Whether a timer that is running here has no time left. If so, it rings at once."""
    missed = [timer for timer in _TIMERS.get() if timer.is_running and not timer.left()]
    for timer in missed:
        timer.look_soon()
    return bool(missed)


def bring_forward() -> None:
    """Before a live request: timers that stored replies have used must ring that much sooner."""
    for timer in _TIMERS.get():
        if timer.is_running and any(request.skipped for request in timer.requests):
            timer.look_soon()


def loop_patches(base_events: Any) -> list[Patch]:
    return [(base_events.BaseEventLoop, "call_at", _calling_later)]


def lock_patches(threading: Any) -> list[Patch]:
    return [(threading.Condition, "wait", _waiting_longer)]


def _timer(seconds: float) -> _Timer | None:
    traffic = CALL.get()
    if traffic is None or traffic.closed or SENDING.get() or seconds <= _NEGLIGIBLE:
        return None
    return _Timer(traffic, seconds)


def _calling_later(call_at: Method) -> Method:
    def call_when_due(loop: Any, when: float, callback: Method, *args: Any, **options: Any) -> Any:
        if (timer := _timer(when - loop.time())) is None:
            return call_at(loop, when, callback, *args, **options)

        def due() -> None:
            if not timer.is_running:  # the user cancelled it while it was put off
                return
            if left := timer.left():
                call_at(loop, loop.time() + left, due, **options)
            else:
                timer.handle = None
                callback(*args)

        timer.handle = call_at(loop, when, due, **options)
        timer.look_soon = partial(loop.call_soon_threadsafe, due)
        _TIMERS.set((*(each for each in _TIMERS.get() if each.is_running), timer))
        return timer.handle

    return call_when_due


def _waiting_longer(wait: Method) -> Method:
    def wait_until_due(condition: Any, timeout: float | None = None) -> Any:
        timer = _timer(timeout) if timeout else None
        woken = wait(condition, timeout)
        while timer and not woken and (left := timer.left()):
            woken = wait(condition, left)
        return woken

    return wait_until_due
