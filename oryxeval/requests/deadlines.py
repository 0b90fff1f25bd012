"""Keeping the time that a request waits for its turn out of the deadlines that a call sets itself.

`asyncio.wait_for(ask(), 5)` gives the model five seconds. If oryx's queue used some of them, the
call would time out where the application would not, and most often in the arm with most requests.
So a timer that a call sets stands still while a request that it waits for is held back.

That covers all of asyncio's timers, and so anyio's, and the timeouts of futures, events and queues.
"""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from oryxeval.requests.threads import Method, Patch
from oryxeval.requests.traffic import CALL, SENDING, Passing, Traffic, covered

_NEGLIGIBLE = 0.01


class _Timer:
    def __init__(self, traffic: Traffic, seconds: float) -> None:
        self.requests: list[Passing] = []
        """Those made under it. With none, it may be waiting for any that the call began before."""
        self.is_over: Callable[[], bool] = lambda: False
        self._traffic, self.seconds, self._set_at = traffic, seconds, time.time()

    def left(self) -> float:
        """The seconds that it is still owed, now that it is due."""
        traffic, now = self._traffic, time.time()
        requests = self.requests or (list(traffic.waits) if traffic.used else [])
        # One that took all the time by itself may be what the others are held behind.
        if any(request.in_flight_for(now) >= self.seconds for request in requests):
            return 0.0
        holds = (request.held for request in requests)
        held = covered((max(start, self._set_at), min(end, now)) for start, end in holds)
        left = self._set_at + self.seconds + held - now
        return left if left > _NEGLIGIBLE else 0.0


_TIMERS: ContextVar[tuple[_Timer, ...]] = ContextVar("oryx_timers", default=())
"""Those that this task, or the tasks that started it, had set."""


def note(request: Passing) -> None:
    """Tell the timers that are running here of a new request."""
    for timer in _TIMERS.get():
        timer.requests.append(request)


def would_be_missed(seconds: float) -> bool:
    """Whether a reply that takes this long would come too late for a timer that is running here."""
    return any(timer.seconds < seconds and not timer.is_over() for timer in _TIMERS.get())


def loop_patches(base_events: Any) -> list[Patch]:
    return [(base_events.BaseEventLoop, "call_at", _calling_later)]


def lock_patches(threading: Any) -> list[Patch]:
    return [(threading.Condition, "wait", _waiting_longer)]


def _timer(seconds: float) -> _Timer | None:
    traffic = CALL.get()
    applies = traffic and not (traffic.closed or SENDING.get()) and seconds > _NEGLIGIBLE
    return _Timer(traffic, seconds) if traffic and applies else None


def _calling_later(call_at: Method) -> Method:
    def call_when_due(loop: Any, when: float, callback: Method, *args: Any, **options: Any) -> Any:
        if (timer := _timer(when - loop.time())) is None:
            return call_at(loop, when, callback, *args, **options)

        def due() -> None:
            if handle.cancelled():  # which the user may do while it is put off
                return
            if left := timer.left():
                call_at(loop, loop.time() + left, due, **options)
            else:
                timer.is_over = lambda: True
                callback(*args)

        handle = call_at(loop, when, due, **options)
        timer.is_over = handle.cancelled
        _TIMERS.set((*(each for each in _TIMERS.get() if not each.is_over()), timer))
        return handle

    return call_when_due


def _waiting_longer(wait: Method) -> Method:
    def wait_until_due(condition: Any, timeout: float | None = None) -> Any:
        timer = _timer(timeout) if timeout else None
        while not (woken := wait(condition, timeout)) and timer and (timeout := timer.left()):
            pass
        return woken

    return wait_until_due
