"""The one place that a sweep's requests pass through, whichever thread or process makes them.

A claim is answered with a stored reply if there is one. If an equal request is on its way, the
claim waits for that one's reply. Otherwise it queues for its endpoint until the pace and the caps
let it leave, and its outcome is journalled at once.
"""

import math
import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field

from oryxeval.requests.budget import Budget
from oryxeval.requests.claims import Answer, Claim, Outcome, nothing_spent, was_refused
from oryxeval.requests.pace import FIRST_WINDOW, Pace
from oryxeval.requests.replies import Replies
from oryxstore.errors import IncompleteError, OryxError
from oryxstore.keys import Key
from oryxstore.records import Request

_MOST_IN_FLIGHT = 768
_MOST_TIMED_REPLAYS = 64


@dataclass(slots=True, eq=False)
class _Entry:
    """A claim that is not settled yet."""

    claim: Claim
    answer: "Future[Answer]"
    sent_at: float | None = None
    replayed: bool = False
    early: bool = False
    """It left before there was room, so its call still counts as queueing."""
    leader: "_Entry | None" = None
    """The equal request whose reply it waits for."""
    followers: "list[_Entry]" = field(default_factory=list)


class Ledger:
    """`in_flight` fixes how many requests an endpoint gets at once; by default that is found."""

    def __init__(
        self,
        replies: Replies,
        record: Callable[[Request], None],
        budget: Budget,
        in_flight: int | None = None,
        per_minute: float | None = None,
    ) -> None:
        self.spent = nothing_spent()
        self.stop: OryxError | None = None
        """Why nothing more may be sent."""
        self.waiting: dict[int, set[int]] = {}
        """For each running call, a set that is to hold its id while it waits for a provider."""
        self.on_wait: Callable[[], object] = lambda: None
        """Is called, from any thread, when a call starts to wait."""
        self.needs_prices = budget.max_cost is not None
        self._replies, self._record, self._budget = replies, record, budget
        self._window = in_flight
        self._gap, self._next_at = 60 / per_minute if per_minute else 0.0, 0.0
        self._lock = threading.RLock()
        self._alarm = threading.Condition(self._lock)
        self._alarm_at: float | None = None
        self._entries: dict[int, _Entry] = {}
        self._leaders: dict[Key, _Entry] = {}
        self._queues: dict[Hashable, tuple[Pace, deque[_Entry]]] = {}
        self._starting: deque[tuple[int, Hashable, Future[bool]]] = deque()
        self._at_provider: Counter[int] = Counter()
        self._claimants: set[int] = set()
        """The running calls that have made a claim."""
        self._unanswered: Counter[int] = Counter()
        """For each call, how many of its claims wait for the ledger's answer."""

    @property
    def in_flight(self) -> int:
        return sum(pace.in_flight for pace, _ in list(self._queues.values()))

    def start_call(self, call: int, kind: Hashable) -> "Future[bool] | None":
        """Whether a call or a judge may run; if not, see `stop`. Without a cap it gives None."""
        if not self._budget.is_capped:
            return None
        allowed: Future[bool] = Future()
        allowed.set_running_or_notify_cancel()
        with self._lock:
            self._starting.append((call, kind, allowed))
            self._advance()
        return allowed

    def end_call(self, call: int, billed: bool, cost: float | None, failed: bool) -> None:
        """`billed` if it was started here. `cost` is what it spent beyond its priced requests."""
        del self.waiting[call]
        capped = self._budget.is_capped
        if call in self._claimants:
            self._claimants.remove(call)
        elif billed and not capped:  # under a cap it was counted when it started
            self._budget.calls += 1
        if cost or failed or capped:
            with self._lock:
                self.spent["cost"] += cost or 0.0
                if failed:  # its process may have died with requests in flight
                    for entry in [e for e in self._entries.values() if e.claim.sender.call == call]:
                        self._close(entry, None, lost=True)
                if billed and capped:
                    self._budget.settle_call(call, cost, failed)
                self._advance()

    def reason(self) -> OryxError:
        """Why a request or a call was held back."""
        return self.stop or IncompleteError("A request was held back.")

    def forget(self, case: Key, rep: int) -> None:
        self._replies.forget(case, rep)

    def halt(self, reason: OryxError) -> None:
        """Let what is in flight land, and send no more."""
        with self._lock:
            self.stop = self.stop or reason
            self._advance()

    def close(self) -> None:
        """End the timer's thread. It would keep the user's globals, and open files, past exit."""
        with self._lock:
            if self._alarm_at is not None:
                self._alarm_at = math.inf
                self._alarm.notify()

    def claim(self, claim: Claim) -> "Future[Answer]":
        entry = _Entry(claim, Future())
        entry.answer.set_running_or_notify_cancel()
        with self._lock:
            self._budget.makes_requests(claim.sender.call)
            self._claimants.add(claim.sender.call)
            self._unanswered[claim.sender.call] += 1
            self._place(entry)
            self._advance()
        return entry.answer

    def hurry(self, id: int) -> None:
        with self._lock:
            entry = self._entries.get(id)
            if entry and not (entry.sent_at or entry.leader or entry.replayed):
                entry.claim = entry.claim._replace(patient=False)
                queue = self._queues[entry.claim.endpoint][1]
                queue.remove(entry)
                queue.appendleft(entry)
                self._advance()

    def settle(self, id: int, outcome: Outcome | None) -> None:
        with self._lock:
            if outcome:
                self._note_outcome(outcome)
            if entry := self._entries.get(id):
                self._close(entry, outcome)
            self._advance()

    def _place(self, entry: _Entry) -> None:
        """Answer with a stored reply, or else wait for an equal request, or else queue."""
        claim = entry.claim
        try:
            found = self._replies.find(claim)
        except OryxError as error:
            self.stop, found = self.stop or error, None
        if found and found.request:
            self.spent["replayed"] += 1
            self.spent["saved"] += found.request.cost or 0.0
            self._entries.pop(claim.id, None)
            if claim.timed and len(self._entries) < _MOST_TIMED_REPLAYS:
                entry.replayed, self._entries[claim.id] = True, entry
                self._count_wait(claim, 1)
            return self._answer(entry, found)
        self._entries[claim.id] = entry
        leader = next(filter(None, map(self._leaders.get, claim.keys)), None)
        if leader and claim.patient:
            entry.leader = leader
            leader.followers.append(entry)
            return self._count_wait(claim, 1)
        self._leaders |= dict.fromkeys(claim.keys, entry)
        if claim.endpoint not in self._queues:
            # A function has no host, and may use this machine's own memory and processors.
            window = self._window or (None if claim.endpoint[0] else FIRST_WINDOW)
            self._queues[claim.endpoint] = Pace(window, _most_in_flight()), deque()
        queue = self._queues[claim.endpoint][1]
        return queue.append(entry) if claim.patient else queue.appendleft(entry)

    def _answer(self, entry: _Entry, answer: Answer) -> None:
        self._unanswered[entry.claim.sender.call] -= 1
        if not self._unanswered[entry.claim.sender.call]:
            del self._unanswered[entry.claim.sender.call]
        entry.answer.set_result(answer)

    def _note_outcome(self, outcome: Outcome) -> None:
        request = outcome.request
        try:
            self._record(request)
        except OryxError as error:
            self.stop = self.stop or error
        if request.reusable:
            self._replies.add(request)
        if not was_refused(request):
            self.spent["requests"] += 1
            self.spent["unpriced"] += request.cost is None
            self.spent["cost"] += request.cost or 0.0
        if outcome.trouble and outcome.trouble.out_of_credit:
            problem = f"The provider of {request.model} has no credit left: {request.error}"
            self.stop = self.stop or IncompleteError(problem)

    def _close(self, entry: _Entry, outcome: Outcome | None, lost: bool = False) -> None:
        claim = entry.claim
        del self._entries[claim.id]
        if entry.leader:
            entry.leader.followers.remove(entry)
        if entry.leader or entry.replayed:
            self._count_wait(claim, -1)
        elif entry.sent_at is None:
            self._queues[claim.endpoint][1].remove(entry)
        else:
            self._land(entry, entry.sent_at, outcome, lost)
        if not entry.answer.done():
            self._answer(entry, Answer(refused=True))
        for key in claim.keys:
            if self._leaders.get(key) is entry:
                del self._leaders[key]
        for follower in entry.followers:  # they find the reply, or one of them is sent instead
            follower.leader = None
            self._count_wait(follower.claim, -1)
            self._place(follower)

    def _land(self, entry: _Entry, sent_at: float, outcome: Outcome | None, lost: bool) -> None:
        request, trouble, low, rough = outcome or (None, None, False, None)
        answered = bool(request and request.status)
        self._queues[entry.claim.endpoint][0].landed(
            sent_at, time.monotonic(), trouble, answered, low
        )
        refused = was_refused(request) if request else not lost
        if lost:
            self.spent["requests"] += 1
            self.spent["unpriced"] += 1
        self._budget.settle_request(entry.claim, request.cost if request else None, rough, refused)
        if not entry.early:
            self._count_wait(entry.claim, -1, still=bool(trouble and trouble.throttled))

    def _count_wait(self, claim: Claim, change: int, still: bool = False) -> None:
        """Keep `waiting` up to date. A throttled call is `still` waiting, inside its client."""
        call = claim.sender.call
        self._at_provider[call] += change
        waiting = self.waiting.get(call, set())
        if change > 0:
            waiting.add(call)
            self.on_wait()
        elif not self._at_provider[call]:
            del self._at_provider[call]
            if not still:
                waiting.discard(call)

    def _advance(self) -> None:
        """Let through whatever may go now, and set the alarm for what may go later."""
        soonest = math.inf
        try:
            for pace, queue in list(self._queues.values()):
                soonest = min(soonest, self._send_from(pace, queue))
            self._start_calls()
        except OryxError as error:
            self.stop = self.stop or error
        if self.stop:
            self._refuse_all()
        elif soonest < math.inf:
            self._set_alarm(time.monotonic() + soonest)

    def _send_from(self, pace: Pace, queue: deque[_Entry]) -> float:
        """Gives the seconds until the queue's next request may leave."""
        while queue and not self.stop:
            entry, now = queue[0], time.monotonic()
            claim = entry.claim
            entry.early = claim.timed and pace.squeeze_in()  # or it would time our queue
            needs_room = claim.patient and not entry.early
            if (delay := max(pace.delay(now, needs_room), self._next_at - now)) > 0:
                return delay
            can_wait = self._budget.is_capped and claim.patient and self._others_will_finish()
            if not self._budget.reserve_request(claim, can_wait):
                break
            queue.popleft()
            pace.sent(now)
            entry.sent_at, self._next_at = now, now + self._gap
            if not entry.early:
                self._count_wait(claim, 1)
            self._answer(entry, Answer())
        return math.inf

    def _others_will_finish(self) -> bool:
        """Whether something that holds a reservation will end though no more is sent."""
        holders = self._budget.calls_with_reservations()
        return bool(self.in_flight) or any(call not in self._unanswered for call in holders)

    def _start_calls(self) -> None:
        while self._starting and not self.stop:
            call, kind, allowed = self._starting[0]
            if not self._budget.reserve_call(call, kind):
                return
            self._starting.popleft()
            allowed.set_result(True)

    def _refuse_all(self) -> None:
        while self._starting:
            self._starting.popleft()[2].set_result(False)
        # A refusal ends the call, and would take with it the replies that are on their way.
        awaited = {each.claim.sender.call for each in self._entries.values() if each.sent_at}
        for _, queue in list(self._queues.values()):
            while entry := next((e for e in queue if not _waits_for(e.claim, awaited)), None):
                self._close(entry, None)

    def _set_alarm(self, moment: float) -> None:
        if self._alarm_at is None:
            threading.Thread(target=self._keep_time, name="oryx-pace", daemon=True).start()
        if self._alarm_at is None or moment < self._alarm_at - 1e-4:
            self._alarm_at = moment
            self._alarm.notify()

    def _keep_time(self) -> None:
        with self._lock:
            while self._alarm_at is not None and self._alarm_at < math.inf:
                if (delay := self._alarm_at - time.monotonic()) > 0:
                    self._alarm.wait(delay)
                else:
                    self._alarm_at = math.inf
                    self._advance()
            self._alarm_at = None


def _waits_for(claim: Claim, calls: set[int]) -> bool:
    return claim.patient and claim.sender.call in calls


def _most_in_flight() -> int:
    """Each request takes a socket, and the user's code needs files of its own."""
    files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return min(_MOST_IN_FLIGHT, files * 3 // 4) if files > 0 else _MOST_IN_FLIGHT
