"""Running stored calls again on their recorded replies, to see what the code key cannot.

A remote prompt, an index or a library's settings can change with no trace in the project. They
show in the requests that a call makes or in what it returns, so those are compared with the
stored ones. No request is sent, and nothing is stored.
"""

import asyncio
import random
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from operator import attrgetter
from pathlib import Path

from oryxeval.engine.attempt import Attempt, runtime
from oryxeval.engine.options import USUAL_CONCURRENCY
from oryxeval.engine.plan import ArmPlan, Plan, Slot
from oryxeval.requests.claims import NoLedger, Recording, was_refused
from oryxeval.requests.keys import undated
from oryxeval.requests.noise import change
from oryxeval.requests.settings import Requests
from oryxstore.files import ignored_folder, write_text
from oryxstore.records import Output, Request, now

_SECONDS = 5.0
_AT_LEAST = 3
_SLOW_SECONDS = 2.0
_LARGEST_BATCH = 256


async def recheck(plan: Plan, standing_in: Collection[ArmPlan]) -> bool:
    """Void the outputs of each arm whose calls have changed, and say whether there was one.

    Every call of the arms that are `standing_in` has to pass. Of the others, as many are checked as
    there is time for, or with `--recheck`, all.
    """
    options, sweep = plan.options, asyncio.current_task()
    stored = (_stored(slot) for arm in plan.arms for slot in arm.recheckable())
    first = min(stored, key=attrgetter("created"))
    warm_up = tuple(plan.store.requests(first.requests or ()))
    every = (_ArmCheck(plan, arm, warm_up, arm in standing_in) for arm in plan.arms)
    checks = [each for each in every if each.slots]
    with ExitStack() as stack:
        shared = stack.enter_context(
            runtime(plan.eval.project, lambda _: None, NoLedger(), options)
        )
        shared.ending = lambda: bool(sweep and sweep.cancelling())
        for each in checks:
            each.arm.caller.open(shared, plan.earlier_reads(each.arm), plan.traced)
            stack.callback(each.arm.caller.close)
        # The first call also warms up imports and clients, so the clock starts after it.
        for each in checks:
            await each.check(1, deadline=None)
        until = time.monotonic() + _SECONDS
        deadlines = {each: None if each.must_pass or options.recheck else until for each in checks}
        for each in checks:
            if not each.is_slow:
                await each.check(_AT_LEAST - 1, deadline=None)
        size = USUAL_CONCURRENCY
        while going := [each for each in checks if each.wants_more(deadlines[each])]:
            for each in going:
                await each.check(size, deadlines[each])
            size = min(size * 2, _LARGEST_BATCH)
    for each in checks:
        each.conclude()
    return any(each.change for each in checks)


class _ArmCheck:
    """One arm's stored calls, starting where the last sweep's re-check ended."""

    def __init__(
        self, plan: Plan, arm: ArmPlan, warm_up: tuple[Request, ...], must_pass: bool
    ) -> None:
        self._plan, self.arm, self._warm_up, self.must_pass = plan, arm, warm_up, must_pass
        self.change: str | None = None
        self._checked = 0
        self._took = 0.0
        slots = arm.recheckable()
        self._mark = plan.store.objects.local / "rechecked" / arm.scope.hex()
        self._start = _place_in(self._mark) % len(slots) if slots else 0
        self.slots = slots[self._start :] + slots[: self._start]
        self._reach_services = any(slot.output and slot.output.services for slot in slots)

    @property
    def is_slow(self) -> bool:
        return self._took > _SLOW_SECONDS

    def wants_more(self, deadline: float | None) -> bool:
        if self.change or self._checked == len(self.slots):
            return False
        return deadline is None or not (
            self._reach_services or time.monotonic() + self._took * self.is_slow > deadline
        )

    async def check(self, number: int, deadline: float | None) -> None:
        if self.change or (deadline and time.monotonic() > deadline):
            return
        batch = self.slots[self._checked : self._checked + number]
        ids = [id for slot in batch for id in _stored(slot).requests or ()]
        recorded = {request.id: request for request in self._plan.store.requests(ids)}
        queue = iter(batch)
        width = self._plan.options.concurrency or USUAL_CONCURRENCY
        await asyncio.gather(*(self._work(queue, recorded, deadline) for _ in batch[:width]))

    def conclude(self) -> None:
        if self.change:
            self.arm.voided, self.arm.change = now(), self.change
            return
        self.arm.rechecked = self._checked
        if self._checked < len(self.slots):
            with suppress(OSError):  # a cached sweep works on a read-only store
                ignored_folder(self._mark.parents[1])
                self._mark.parent.mkdir(exist_ok=True)
                write_text(self._mark, str(self._start + self._checked), durable=False)

    async def _work(
        self, queue: Iterator[Slot], recorded: dict[int, Request], deadline: float | None
    ) -> None:
        while not self.change and not (deadline and time.monotonic() > deadline):
            if not (taken := list(islice(queue, 1))):
                return
            self._checked += 1
            output = _stored(taken[0])
            if not recorded.keys() >= set(output.requests or ()):
                self.change = "its recorded requests are missing"
                return
            requests = tuple(recorded[id] for id in output.requests or ())
            if all(map(_can_be_played_back, requests)):
                found = await self._change_in(taken[0], requests)
                self.change = self.change or found
            elif self.must_pass:
                self.change = "a call cannot be re-checked"

    async def _change_in(self, slot: Slot, requests: tuple[Request, ...]) -> str | None:
        """Each try gets at least one noisy request further than the last."""
        began, recording = time.time(), Recording(requests, self._warm_up)
        while (new := await self._replay(slot, recording)).refused:
            mismatches = new.requests.mismatches if new.requests else ()
            if found := next((each.change for each in mismatches if each.change), None):
                return found
            if any(each.reordered for each in mismatches):  # a race, which hides what follows
                return None
            sent = {each.recorded: each for each in mismatches}
            if sent.keys() <= recording.sent_before.keys():
                return "a step or a function that it calls has to run again"
            recording = recording._replace(sent_before={**sent, **recording.sent_before})
        if new.requests and new.requests.mistimed and not (new.failure or self.must_pass):
            return None  # its requests are the same, and its output may hold a time to first word
        comparison = _Outputs(_stored(slot), requests, began, self._plan.options.requests)
        # What the call measured of its own time differs only between a quick try and a timed one.
        found = comparison.change(new, new)
        for timed in (False, True):
            found = found and comparison.change(
                new, await self._replay(slot, recording._replace(timed=timed))
            )
        return found

    async def _replay(self, slot: Slot, recording: Recording) -> Attempt:
        began, sender = time.monotonic(), self._plan.sender(slot)._replace(recorded=recording)
        attempt = await self.arm.caller.attempt(slot.item, sender)
        self._took = time.monotonic() - began
        self._reach_services |= attempt.services
        return attempt


class _Outputs:
    """A stored output beside those of two new tries. What differs between those two is noise.

    A try may make fewer requests than the stored call did, as when a cache answers.
    """

    def __init__(
        self, output: Output, requests: tuple[Request, ...], began: float, settings: Requests
    ) -> None:
        self._output, self._began, self._settings = output, began, settings
        made = output.created / 1000
        first = min(made - output.duration, *(each.created / 1000 for each in requests))
        self._then = [(first - 1, first + output.duration + 1), (made - output.duration - 1, made)]

    def change(self, new: Attempt, again: Attempt) -> str | None:
        if failure := new.failure or again.failure:
            return f"the call now fails with {failure.message}"
        output = self._output
        parts = {
            "output": (output.value, new.value[0], again.value[0]),
            "output's type": (output.shape, new.value[1], again.value[1]),
            "artifacts": (output.artifacts, new.artifacts, again.artifacts),
            "attributes": (output.attributes, new.attributes, again.attributes),
        }
        for name, texts in parts.items():
            if texts[0] != texts[1] and (found := change(*map(self._timeless, texts))):
                return f"in the {name}, {found}"
        return None

    def _timeless(self, text: str | None) -> str:
        return undated(self._settings.masked(text or ""), [*self._then, (self._began, time.time())])


def _can_be_played_back(request: Request) -> bool:
    """Not if it timed out or was cancelled: without the wait, the call goes another way."""
    return request.reply is not None and (request.error is None or was_refused(request))


def _stored(slot: Slot) -> Output:
    assert slot.output is not None
    return slot.output


def _place_in(mark: Path) -> int:
    """With no mark, as on every CI job, the start is random so that all calls get their turn."""
    try:
        return int(mark.read_text("ascii"))
    except (OSError, ValueError):
        return random.SystemRandom().getrandbits(32)
