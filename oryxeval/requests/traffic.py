"""The requests of one try of a call, a scorer or a step, and what they add up to."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Protocol

from oryxeval.requests.claims import AnyLedger, Mismatch, Sender, was_answered, was_refused
from oryxeval.requests.keys import Period
from oryxeval.requests.playback import Playback
from oryxeval.requests.settings import Requests
from oryxeval.requests.trouble import Trouble
from oryxstore.keys import Key
from oryxstore.records import Request

STALL_SECONDS = 1.0
_DETAILS = ("cached_tokens", "reasoning_tokens")


class Report(NamedTuple):
    """What a try's requests came to. It can be pickled."""

    requests: tuple[Request, ...]
    """In the order that they were made, failed ones too."""
    paid: frozenset[int]
    """The ids of those that this try sent."""
    earlier: frozenset[int]
    """The ids of those that were replayed from an earlier sweep."""
    trouble: Trouble | None
    """What was wrong with the last one to end."""
    seconds: float
    """How much longer the try would have taken with no replay and no queue."""
    refused: bool
    """A request was held back, so whatever the try gave is void."""
    mismatches: tuple[Mismatch, ...]
    mistimed: bool
    """Its code reads a clock, and was given a stored stream all at once."""

    @property
    def answered(self) -> list[Request]:
        return [each for each in self.requests if was_answered(each)]

    @property
    def gave_up(self) -> bool:
        """Whether the code went on without a reply that a rate limit had denied it."""
        denied = {each.key for each in self.requests if each.status == 429}
        return bool(denied and denied - {each.key for each in self.answered})


class Passing(Protocol):
    """A request on its way."""

    queued: Period
    flown: Period
    """When it waited for its turn, and when it was with the provider. An end may be infinite."""
    skipped: float
    """The provider's time that replay has spared it."""
    strand: object
    """The task or thread that made it."""
    unread_since: float
    """Since when its reply has waited for the call to read on. Infinite while it does not."""

    def end(self, error: BaseException | None = None) -> None: ...


class Traffic:
    """Collects from every task and thread of the try. `version` is the user's own label, if any."""

    services = False
    """The try reached something other than a model."""
    closed = abandoned = used = refused = mistimed = False
    workers = 0
    """How many tasks and threads are running its code, which may outlast the try."""
    on_refusal: "Callable[[Traffic], object] | None" = None
    _held: ExitStack | None = None

    def __init__(
        self,
        sender: Sender,
        ledger: AnyLedger,
        settings: Requests,
        version: object = None,
        timed: bool = False,
    ) -> None:
        self.sender, self.ledger, self.settings, self.version = sender, ledger, settings, version
        self.timed = timed
        """The code measures time, so a replayed reply must take as long as it first did."""
        self.began = time.time()
        self.lock = threading.RLock()  # the garbage collector may end an exchange

    def prepare(self) -> None:
        """Before the first request. Most of the state is made here, since many calls make none."""
        with self.lock:
            if self.used:
                return
            self.requests: dict[int, Request] = {}
            self.paid: set[int] = set()
            self.earlier: set[int] = set()
            self.trouble: Trouble | None = None
            recording = self.sender.recorded
            self.playback = recording and Playback(recording, self.settings, self.periods)
            self.occurrences: dict[Key, set[int]] = {}
            self.in_flight: set[Passing] = set()
            self.streams: set[Passing] = set()
            self.waits: dict[Passing, Period] = {}
            self.replayed: list[Period] = []
            self.quoted: list[Period] = []
            self.used = True

    @contextmanager
    def working(self) -> Iterator[None]:
        with self.lock:
            self.workers += 1
        try:
            yield
        finally:
            with self.lock:
                self.workers -= 1
                if not self.workers and self._held:
                    self._held.close()

    def abandon(self, guard: AbstractContextManager[None]) -> None:
        """The try is over. `guard` is held for as long as its code runs on."""
        with self.lock:
            self.abandoned = True
            if self.workers:
                self._held = ExitStack()
                self._held.enter_context(guard)

    def refuse(self) -> None:
        """A request may not be sent, which makes the try void."""
        self.prepare()
        is_known, self.refused = self.refused, True
        if self.on_refusal and not is_known:
            self.on_refusal(self)

    def stalled(self) -> list[Passing]:
        """The open streams that the call has stopped reading. These will not land by themselves."""
        since = time.time() - STALL_SECONDS
        return [each for each in list(self.streams) if each.unread_since < since]

    def periods(self) -> list[Period]:
        """The present: this try, and the time of any replayed reply that quotes its date."""
        return [(self.began, time.time()), *self.quoted]

    def note(self, place: int, request: Request) -> None:
        """`place` gives the order in which requests were made."""
        keeps = self.sender.keeps_texts
        self.requests[place] = request if keeps else request._replace(body="", reply=None)

    def waited(self) -> float:
        """The seconds so far in which a request was held back."""
        if not self.used:
            return 0.0
        now = time.time()
        return covered((start, min(end, now)) for start, end in list(self.waits.values()))

    def close(self) -> Report | None:
        self.closed = True
        if not self.used:
            return None
        for exchange in list(self.in_flight):
            exchange.end(ConnectionAbortedError("the call ended before the reply did"))
        return Report(
            tuple(request for _, request in sorted(self.requests.items())),
            frozenset(self.paid),
            frozenset(self.earlier),
            self.trouble,
            covered(self.replayed) - self.waited(),
            self.refused,
            tuple(self.playback.mismatches if self.playback else ()),
            self.mistimed,
        )


CALL: ContextVar[Traffic | None] = ContextVar("oryx_traffic", default=None)
SENDING: ContextVar[bool | None] = ContextVar("oryx_sending", default=None)
"""A request is on its way, so any traffic is part of it."""

if hasattr(os, "register_at_fork"):  # a forked child has no working ledger, so it sends live
    os.register_at_fork(after_in_child=lambda: CALL.set(None))


def row_usage(
    report: Report | None, observed: dict[str, float], stated: dict[str, float]
) -> tuple[dict[str, float], float | None]:
    """A try's figures for its row, and what it spent beyond requests with a known price.

    One request may be reported three ways, so each figure comes from one: what the user `stated`,
    or else the replies, or else what was `observed` through pydantic-evals.
    """
    if report is None:
        figures = observed | stated if observed else stated
        return figures, figures.get("cost")
    answered = report.answered
    if any(request.cost is not None for request in answered):
        observed.pop("cost", None)  # it would be a part passed off as the whole
    figures = observed | _totals(answered) | stated
    paid = [each for each in report.requests if each.id in report.paid and not was_refused(each)]
    if not paid:
        return figures, 0.0
    if "cost" not in figures:
        return figures, None if any(request.cost is None for request in paid) else 0.0
    beyond = figures["cost"] - sum(request.cost or 0.0 for request in answered)
    return figures, beyond if beyond > 1e-12 else 0.0


def _totals(requests: list[Request]) -> dict[str, float]:
    """A figure that any reply lacks is unknown, and so left out."""
    totals: dict[str, float] = {"requests": len(requests)}
    for name in ("input_tokens", "output_tokens", "cost", *_DETAILS) if requests else ():
        figures = [getattr(request, name) for request in requests]
        if None not in figures and (any(figures) or name not in _DETAILS):
            totals[name] = sum(figures)
    for request in requests:
        for name, amount in json.loads(request.usage).items() if request.usage else ():
            totals[name] = totals.get(name, 0) + amount
    return totals


def covered(periods: Iterable[Period]) -> float:
    """The length of time in at least one of the periods."""
    total, reached = 0.0, 0.0
    for start, end in sorted(periods):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total
