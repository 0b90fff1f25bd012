"""Making the calls and scores that a plan lacks. Each is journalled the moment it finishes."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, closing
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from oryxeval.engine.attempt import Attempt, Bench, Manner, where_to_run
from oryxeval.engine.budget import Budget
from oryxeval.engine.columns import check_sample
from oryxeval.engine.errors import EvalFailureRateError, PreflightError
from oryxeval.engine.failures import Failure
from oryxeval.engine.plan import Lane, Plan, Slot, score_key
from oryxeval.engine.progress import Progress, tell
from oryxeval.engine.scorer import Scorer
from oryxeval.engine.stopping import Stopping
from oryxeval.identity.reads import Tracker
from oryxeval.verdict.numbers import count
from oryxstore.errors import IncompleteError, InputError, OryxError
from oryxstore.journal import Journal
from oryxstore.keys import Key
from oryxstore.records import Output, Read, Score, new_id, now
from oryxstore.values import to_json

if TYPE_CHECKING:
    from oryxeval.engine.cluster.workers import Cluster

# This many failures in a row, in an arm that is over its failure rate, mean an outage.
_OUTAGE = 10
_TIME_SLICE = 0.02


async def execute(plan: Plan, stopping: Stopping | None) -> None:
    async with _sole_payer(plan):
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


@asynccontextmanager
async def _sole_payer(plan: Plan) -> AsyncIterator[None]:
    """Hold each arm's lock, so that two processes never both pay for it."""
    from filelock import Timeout

    waited = False
    with ExitStack() as held:
        for scope in sorted({slot.lane.scope for slot in plan.pending()}):  # one order: no deadlock
            lock = plan.store.lock(scope)
            while not lock.is_locked:
                try:
                    held.enter_context(lock.acquire(blocking=False))
                except Timeout:
                    if not waited:
                        tell("  waiting for another process that is running the same arm")
                    waited = True
                    await asyncio.sleep(0.1)
        if waited or plan.store.revision() != plan.revision:
            plan.look_up()
        yield


class Execution:
    def __init__(
        self, plan: Plan, stopping: Stopping | None, journal: Journal, stack: ExitStack
    ) -> None:
        self._plan = plan
        self._options = plan.options
        self._journal = journal
        self._budget = plan.budget = Budget(plan.options)
        self._cluster: Cluster | None = None
        self._stop: OryxError | None = None
        self._stopping = stopping
        self._tally: Counter[tuple[Lane, str]] = Counter()
        self._failures: dict[Lane, Failure] = {}
        self._reads: dict[int, list[Read]] = {0: []}
        scopes = Counter(lane.scope for lane in plan.lanes)
        self._twinned = {scope for scope, lanes in scopes.items() if lanes > 1}
        self._twins: dict[Key, tuple[asyncio.Lock, list[Slot]]] = {}

        self._pending = plan.pending()
        if not stopping:  # which needs the plan's own order
            self._pending.sort(key=_failed_before)
        tracker = stack.enter_context(Tracker(plan.eval.project, self._note_read, plan.scrubber))
        self._bench = Bench(tracker, self._note_read, plan.scrubber, plan.options.timeout)
        stack.callback(self._bench.threads.close)
        for lane in plan.lanes:
            self._tally[lane, "cached"] = sum(slot.output is not None for slot in lane.slots)
            lane.caller.open(self._bench, plan.earlier_reads(lane), plan.traced)
            stack.callback(lane.caller.close)
        for scorer in plan.scorers:
            scorer.open(self._bench, plan.earlier_reads(scorer))
        self._progress = stack.enter_context(closing(Progress(len(self._pending))))

    async def run(self) -> None:
        if self._options.executor is None or not self._pending:
            return await self._run()
        if find_spec("distributed") is None:
            raise InputError("Running on a cluster needs Dask: install oryx with its dask extra.")
        from oryxeval.engine.cluster.workers import cluster_for

        async with cluster_for(self._plan, self._note_read) as self._cluster:
            return await self._run()

    async def _run(self) -> None:
        if self._options.preflight:
            await self._preflight()
        await self._work([slot for slot in self._pending if not slot.done])
        if not (self._stopping and self._stopping.advance()) and self._stop:
            raise self._stop
        for lane in self._plan.lanes:
            failed = sum(bool(slot.output and slot.output.error) for slot in lane.slots)
            if self._too_many(failed, len(lane.slots)):
                raise self._failure_rate_error(lane, failed, len(lane.slots))

    def kept(self) -> str:
        stored = sum(self._tally[lane, "worked"] for lane in self._plan.lanes)
        left = sum(not slot.output or bool(slot.output.error) for slot in self._plan.slots())
        return f"Kept {count(stored, 'new output')}; the next run makes the other {left:,}."

    async def _preflight(self) -> None:
        """Try one case on each new arm. Its output counts like any other."""
        new = [lane for lane in self._plan.lanes if not self._tally[lane, "cached"]]
        for lane in new:
            if lane.arm.preflight:
                await self._own_preflight(lane)
        probes = {slot.lane: slot for slot in sorted(self._pending, key=_failed_before)[::-1]}
        slots = [probes[lane] for lane in new if not lane.arm.preflight]
        await self._work(slots)
        for slot in slots:
            if failure := self._failures.get(slot.lane):
                raise PreflightError(
                    f"Preflight failed on arm {slot.lane.arm.name!r}, "
                    f"case {slot.item.case.name!r}:\n{failure.frames}"
                )
        if self._stop:
            raise self._stop
        if slots:
            table = self._plan.table({slot.lane.arm.name: [slot.row()] for slot in slots})
            check_sample(self._plan, table, slots)

    async def _own_preflight(self, lane: Lane) -> None:
        probe = lane.arm.preflight
        assert probe is not None
        # Whatever it loads may be memoised, and used by the calls that follow.
        owner = self._bench.tracker.owner(lane.caller.fingerprint, ())
        manner = Manner(owner, where_to_run(probe), False, lambda _: None)
        if failure := (await self._bench.attempt(probe, "preflight", manner)).failure:
            raise PreflightError(f"Preflight failed on arm {lane.arm.name!r}:\n{failure.frames}")

    async def _work(self, slots: list[Slot]) -> None:
        queue = iter(slots)
        size = min(self._options.concurrency, len(slots))
        workers = [asyncio.create_task(self._worker(queue)) for _ in range(size)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    async def _worker(self, queue: Iterator[Slot]) -> None:
        """Calls in flight are paid for, so a stop lets them land."""
        turn_ends = time.monotonic() + _TIME_SLICE
        for slot in queue:
            if self._stop or (self._stopping and self._stopping.advance()):
                return
            try:
                await (self._fill_twin if slot.lane.scope in self._twinned else self._fill)(slot)
            except OryxError as error:
                self._stop = self._stop or error
                return
            self._progress.advance(bool(slot.output and slot.output.error))
            if time.monotonic() > turn_ends:  # calls that never wait would shut out Ctrl-C
                await asyncio.sleep(0)
                turn_ends = time.monotonic() + _TIME_SLICE

    async def _fill(self, slot: Slot) -> None:
        if slot.output is None:
            slot.output = await self._call(slot)
        if slot.output.error is None:
            for at, scorer in enumerate(slot.scorers):
                if slot.scores[at] is None:
                    slot.scores[at] = await self._score(slot, slot.output, scorer)

    async def _fill_twin(self, slot: Slot) -> None:
        """Arms with one scope ask the same question, unless they read different files."""
        lock, filled = self._twins.setdefault(slot.key, (asyncio.Lock(), []))
        async with lock:
            for twin in filled if slot.output is None else ():
                made = twin.output
                assert made is not None
                reads = self._reads.get(made.reads) or self._plan.reads_of([made])
                if made.error is None and not slot.lane.caller.stale(reads):
                    slot.output = made
            for twin in filled:
                if slot.output and twin.output and twin.output.id == slot.output.id:
                    slot.scores = list(twin.scores)
            await self._fill(slot)
            filled.append(slot)

    async def _call(self, slot: Slot) -> Output:
        lane = slot.lane
        call = partial(self._cluster.call, lane) if self._cluster else lane.caller.attempt
        attempt = await self._budget.pay(lane, partial(call, slot.item))
        value, shape = attempt.value or (None, None)
        output = Output(
            new_id(),
            lane.scope,
            slot.key,
            attempt.reads,
            now(),
            attempt.duration,
            value,
            shape,
            attempt.failure and attempt.failure.message,
            _metrics(attempt),
            attempt.attributes,
            attempt.artifacts,
            attempt.trace,
            attempt.named,
        )
        self._journal.append(output)
        self._count(lane, attempt.failure)
        return output if self._plan.traced or not output.trace else output._replace(trace="")

    async def _score(self, slot: Slot, output: Output, scorer: Scorer) -> Score:
        once = partial(scorer.attempt, slot.item, output, slot.lane.classes)
        if self._cluster:
            once = partial(self._cluster.score, scorer, slot, output)
        if scorer.is_judge:
            attempt = await self._budget.pay(scorer.key, once)
        else:
            attempt = await once()
        results, reasons = attempt.value or (None, None)
        score = Score(
            new_id(),
            output.scope,
            score_key(output, slot.item, scorer),
            attempt.reads,
            now(),
            attempt.duration,
            output.id,
            scorer.key,
            scorer.label,
            results,
            reasons,
            attempt.failure and attempt.failure.message,
            _metrics(attempt),
            attempt.named,
        )
        self._journal.append(score)
        return score

    def _note_read(self, read: Read) -> None:
        self._reads.setdefault(read.group, []).append(read)
        self._journal.append(read)

    def _count(self, lane: Lane, failure: Failure | None) -> None:
        tally = self._tally
        if failure is None:
            tally[lane, "worked"] += 1
            tally[lane, "streak"] = 0
            return
        self._failures[lane] = failure
        tally.update([(lane, "failed"), (lane, "streak")])
        failed = tally[lane, "failed"]
        tried = tally[lane, "cached"] + tally[lane, "worked"] + failed
        if tally[lane, "streak"] >= _OUTAGE and self._too_many(failed, tried):
            self._stop = self._stop or self._failure_rate_error(lane, failed, tried)

    def _too_many(self, failed: int, tried: int) -> bool:
        most = self._options.max_failure_rate
        return most is not None and failed > most * tried + 1e-9

    def _failure_rate_error(self, lane: Lane, failed: int, tried: int) -> EvalFailureRateError:
        return EvalFailureRateError(
            f"{failed:,} of {count(tried, 'call')} failed on arm {lane.arm.name!r}, which is over "
            f"max_failure_rate={self._options.max_failure_rate:g}, so nothing was measured. "
            f"The last failure:\n{self._failures[lane].frames}"
        )


def _failed_before(slot: Slot) -> bool:
    """Such a slot goes last, so that one bad case cannot block a sweep for good."""
    return bool(slot.passed_over and slot.passed_over.error)


def _metrics(attempt: Attempt) -> str | None:
    if not attempt.metrics:
        return None
    return to_json({name: n for name, n in attempt.metrics.items() if abs(n) < float("inf")})
