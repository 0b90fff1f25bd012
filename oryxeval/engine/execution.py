"""Making the calls and scores that a plan lacks. Each is journalled the moment it finishes."""

import asyncio
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial
from typing import Protocol

from oryxeval.engine.attempt import Attempt, runtime
from oryxeval.engine.events import listener, tell
from oryxeval.engine.failure_rate import FailureRate
from oryxeval.engine.items import Item
from oryxeval.engine.locking import arms_locked
from oryxeval.engine.options import USUAL_CONCURRENCY
from oryxeval.engine.outputs import as_output
from oryxeval.engine.plan import ArmPlan, Plan, Slot, failed_before
from oryxeval.engine.preflight import preflight
from oryxeval.engine.progress import Progress
from oryxeval.engine.scorer import Scorer, Shown
from oryxeval.engine.scoring import Scoring
from oryxeval.engine.stopping import Stopping
from oryxeval.engine.task_pool import TaskPool
from oryxeval.engine.threads import MOST_CALLS_AT_ONCE
from oryxeval.engine.tries import Tries
from oryxeval.requests.claims import Sender
from oryxeval.requests.ledger import Ledger
from oryxeval.requests.replies import Replies
from oryxeval.verdict.numbers import count
from oryxstore.errors import IncompleteError, OryxError
from oryxstore.journal import Journal
from oryxstore.keys import Key
from oryxstore.records import Output, Read


class Cluster(Protocol):
    """Makes single tries on other machines."""

    async def call(self, arm: ArmPlan, item: Item, sender: Sender) -> Attempt: ...

    async def score(self, scorer: Scorer, slot: Slot, shown: Shown, sender: Sender) -> Attempt: ...


async def execute(plan: Plan, stopping: Stopping | None) -> None:
    """Fill the plan's empty slots. However it ends, what was finished is stored."""
    async with arms_locked(plan):
        with ExitStack() as stack:
            execution = Execution(plan, stopping, stack.enter_context(plan.store.journal()), stack)
            try:
                await execution.run()
            except IncompleteError as error:
                error.args = (f"{error}\n{execution.kept()}",)
                raise
            except (asyncio.CancelledError, KeyboardInterrupt):
                stack.close()
                tell(f"Interrupted. {execution.kept()}")
                raise


class Execution:
    """One sweep's calls and scores: what runs next, how many run at once, and when to stop."""

    def __init__(
        self, plan: Plan, stopping: Stopping | None, journal: Journal, stack: ExitStack
    ) -> None:
        self._plan = plan
        self._options = options = plan.options
        self._journal = journal
        self._cluster: Cluster | None = None
        self._stopping = stopping
        self._failures = FailureRate(plan)
        self._reads: dict[int, list[Read]] = {0: []}
        scopes = Counter(arm.scope for arm in plan.arms)
        self._shared_scopes = {scope for scope, arms in scopes.items() if arms > 1}
        self._equal_slots: dict[Key, tuple[asyncio.Lock, list[Slot]]] = {}
        self._pending = plan.pending()
        if not stopping:  # which needs the plan's own order
            self._pending.sort(key=failed_before)

        self._batch: list[Slot] = []
        # An early stop needs each score before the next call, and a cluster scores elsewhere.
        self._in_batches = not (stopping or options.executor) and all(
            scorer.is_quick_check for scorer in plan.scorers
        )

        self._ledger = ledger = Ledger(
            Replies(plan.store, (slot.item.record.key for slot in self._pending)),
            journal.append,
            plan.budget,
            options.concurrency,
            options.requests.per_minute,
        )
        stack.callback(ledger.close)
        plan.spent = ledger.spent
        self._tries = Tries(ledger, options.retries)
        self._scoring = Scoring(plan, self._pending, journal, self._tries)
        self._progress = Progress(len(self._pending), ledger, listener().advanced)
        stack.callback(listener().stopped, self._progress)
        # Judges that wait on a model have a pool of their own, so as not to hold the arms back.
        self._slow_judges = set() if options.concurrency or stopping else self._scoring.asking
        size = options.concurrency or USUAL_CONCURRENCY
        self._calls = TaskPool(self._work_on, size, self._most_at_once, self._ended)
        self._judges = TaskPool(self._judge, size, self._most_at_once, self._ended)
        if options.concurrency is None:
            ledger.on_wait = partial(self._grow_soon, asyncio.get_running_loop())

        project, sweep = plan.eval.project, asyncio.current_task()
        self._runtime = stack.enter_context(runtime(project, self._note_read, ledger, options))
        self._runtime.ending = lambda: bool(sweep and sweep.cancelling())
        for arm in plan.arms:
            arm.caller.open(self._runtime, plan.earlier_reads(arm), plan.traced)
            stack.callback(arm.caller.close)
        for scorer in plan.scorers:
            scorer.open(self._runtime, plan.earlier_reads(scorer))

    async def run(self) -> None:
        connect = self._plan.eval.connect
        if not (connect and self._options.executor and self._pending):
            return await self._run()
        async with connect(self._plan, self._runtime) as self._cluster:
            self._scoring.attempt = self._cluster.score
            return await self._run()

    async def _run(self) -> None:
        if self._options.preflight:
            await preflight(self._plan, self._runtime, self._ledger, self._failures, self._work)
        await self._work([slot for slot in self._pending if not slot.done])
        if not (self._stopping and self._stopping.advance()) and self._ledger.stop:
            raise self._ledger.stop
        self._failures.check()

    def kept(self) -> str:
        stored = self._failures.worked.total()
        left = sum(not slot.output or bool(slot.output.error) for slot in self._plan.slots())
        return f"Kept {count(stored, 'new output')}; the next run makes the other {left:,}."

    async def _work(self, slots: list[Slot]) -> None:
        # By a baseline's slot, those that cannot be scored until it has an output.
        self._awaiting: dict[Slot, list[Slot]] = {}
        try:
            async with asyncio.TaskGroup() as self._group:
                self._calls.start(self._group, slots)
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from None

    def _ended(self) -> object:
        return self._ledger.stop or (self._stopping and self._stopping.advance())

    def _most_at_once(self) -> int:
        if self._options.concurrency:
            return self._options.concurrency
        if self._stopping:  # whatever is in flight when the verdict settles was not needed
            return max(USUAL_CONCURRENCY, self._progress.done // 8)
        return MOST_CALLS_AT_ONCE

    def _grow_soon(self, loop: asyncio.AbstractEventLoop) -> None:
        def grow() -> None:
            with suppress(RuntimeError):  # the pools are being cancelled
                self._calls.grow()
                self._judges.grow()

        loop.call_soon_threadsafe(grow)

    async def _work_on(self, slot: Slot) -> None:
        if slot.dropped:
            return self._progress.skip()
        try:
            if slot.arm.scope in self._shared_scopes:
                await self._fill_shared(slot)
            else:
                slot.output = slot.output or await self._call(slot)
        except OryxError as error:
            return self._ledger.halt(error)
        if slot.baseline and not slot.baseline.output and not slot.done:
            return self._awaiting.setdefault(slot.baseline, []).append(slot)
        for ready in (slot, *self._awaiting.pop(slot, ())):
            if self._in_batches:
                self._add_to_batch(ready)
            elif self._slow_judges and not self._slow_judges.isdisjoint(ready.scorers):
                self._judges.start(self._group, [ready])
            else:
                await self._judge(ready, self._calls)
        return None

    def _add_to_batch(self, slot: Slot) -> None:
        """The batch is scored as soon as the calls give the event loop a turn."""
        if not self._batch:
            self._group.create_task(self._judge_batch())
        self._batch.append(slot)

    async def _judge_batch(self) -> None:
        batch, self._batch = self._batch, []
        try:
            await self._scoring.fill_together(batch)
        except OryxError as error:
            return self._ledger.halt(error)
        for slot in batch:
            await self._judge(slot)
        return None

    async def _judge(self, slot: Slot, pool: TaskPool[Slot] | None = None) -> None:
        try:
            await self._scoring.fill(slot, (pool or self._judges).waiting)
        except OryxError as error:
            return self._ledger.halt(error)
        self._progress.advance(bool(slot.output and slot.output.error))
        if self._ledger.spent["requests"] and all(each.done for each in self._plan.across(slot)):
            self._ledger.forget(slot.item.record.key, slot.rep)
        return None

    async def _fill_shared(self, slot: Slot) -> None:
        """Arms with the same code and parameters share a call, unless they read other files."""
        lock, filled = self._equal_slots.setdefault(slot.key, (asyncio.Lock(), []))
        async with lock:
            for equal in filled if slot.output is None else ():
                made = equal.output
                assert made is not None
                reads = self._reads.get(made.reads) or self._plan.reads_of([made])
                if made.error is None and not slot.arm.caller.stale(reads):
                    slot.output = made
            for equal in filled:
                if slot.output and equal.done and _shown_ids(equal) == _shown_ids(slot):
                    slot.scores = list(equal.scores)
            slot.output = slot.output or await self._call(slot)
            if slot.baseline_output or not slot.baseline:
                await self._scoring.fill(slot, self._calls.waiting)
            filled.append(slot)

    async def _call(self, slot: Slot) -> Output:
        arm, plan = slot.arm, self._plan
        call = partial(self._cluster.call, arm) if self._cluster else arm.caller.attempt
        attempt = await self._tries.until_done(
            arm, plan.sender(slot), partial(call, slot.item), self._calls.waiting
        )
        if attempt.requests and self._options.requests.replay and not plan.traced:
            attempt.trace = None  # it repeats the requests, and replay can make it again for free
        output = as_output(slot, attempt)
        self._journal.append(output)
        if outage := self._failures.note(arm, attempt.failure):
            self._ledger.halt(outage)
        self._scoring.expect(output, attempt)
        if output.trace and not plan.traced:
            output = output._replace(trace="")
        return plan.store.spool.lightened(output)

    def _note_read(self, read: Read) -> None:
        self._reads.setdefault(read.group, []).append(read)
        self._journal.append(read)


def _shown_ids(slot: Slot) -> list[int | None]:
    return [output and output.id for output in (slot.output, slot.baseline_output)]
