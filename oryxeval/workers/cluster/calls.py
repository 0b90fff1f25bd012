"""The sweep's side of a Dask cluster.

Each try that the ledger has admitted waits here, and has a task waiting in Dask. Dask decides where
and when a task starts. It then makes the oldest waiting try, and more if they are quick, since a
task costs far more than a scorer does. See `task` for the worker's side.
"""

import asyncio
import logging
import pickle
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple
from uuid import uuid4

from distributed import Client, KilledWorker
from distributed.comm.core import CommClosedError

from oryxeval.engine.attempt import Attempt, Runtime
from oryxeval.engine.events import tell
from oryxeval.engine.failures import Failure
from oryxeval.engine.items import Item
from oryxeval.engine.plan import ArmPlan, Plan, Slot
from oryxeval.engine.scorer import Scorer, Shown
from oryxeval.requests.claims import Claim, Sender
from oryxeval.workers.client import ProcessClient
from oryxeval.workers.cluster.checks import WorkerCheck
from oryxeval.workers.cluster.queues import SILENCE, Outbox, inbox
from oryxeval.workers.cluster.task import FreeThread, ProcessName, TaskStarted
from oryxeval.workers.messages import Waiting, case_values
from oryxstore.errors import IncompleteError, InputError, OryxError
from oryxstore.records import Read

_LOOK_EVERY = 1.0
_TASK_SECONDS = 1.0
"""After this long a task takes no further try, and Dask may give its thread to other work."""
_SCORER_TRIES = 3
"""For a scorer that costs nothing and whose worker is lost. A judge has the sweep's retries."""


class WorkerLostError(IncompleteError):
    """A worker or its process is gone, so nobody knows what became of the calls there."""


class ProcessExitedError(WorkerLostError):
    """The worker is still there."""


class _Try(NamedTuple):
    sender: Sender
    ask: tuple[Any, ...]
    result: "asyncio.Future[Attempt]"


@asynccontextmanager
async def on_dask(plan: Plan, check: WorkerCheck, runtime: Runtime) -> AsyncIterator["DaskCalls"]:
    """The cluster, once the workers that it has now have shown that they have the same code."""
    with ExitStack() as stack:
        for log in map(logging.getLogger, ("distributed.client", "distributed.batched")):
            log.addFilter(_worth_logging)
            stack.callback(log.removeFilter, _worth_logging)
        client = await runtime.threads.run(partial(_own_client, plan.options.executor))
        stack.callback(client.close)
        cluster = stack.enter_context(closing(DaskCalls(plan.eval.name, check, runtime, client)))
        await cluster.check_workers()
        yield cluster
        await cluster.finish()


def _worth_logging(record: logging.LogRecord) -> bool:
    """Dask logs tracebacks when the scheduler is lost, which the sweep says in one line."""
    error = record.exc_info and record.exc_info[1]
    return not isinstance(error, CommClosedError | asyncio.CancelledError)


def _own_client(executor: Any) -> Any:
    """Closing it takes back the sweep's tasks, and leaves the user's client alone."""
    if isinstance(executor, str):
        address, security = executor, None
    elif executor.scheduler is None:
        raise InputError("The Dask client in executor= is closed.")
    else:
        address, security = executor.scheduler.address, executor.security
    try:
        return Client(address, security=security, set_as_default=False, name="oryx")  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None


class _WorkerProcess(ProcessClient):
    """The process that makes this sweep's calls on one worker."""

    def __init__(self, name: ProcessName, client: Any, check: WorkerCheck, runtime: Runtime):
        super().__init__()
        self.worker, self.outbox = name.worker, Outbox(client, name.queue)
        self.ledger, self._sink, self._check = runtime.ledger, runtime.sink, check
        self.heard_at = time.monotonic()
        self.tasks: dict[int, str] = {}
        """For each call here that holds a worker's thread, its task."""
        self.loaded = asyncio.create_task(self._load())

    def send(self, message: bytes) -> None:
        self.outbox.put(message)

    def receive(self, message: object) -> None:
        if isinstance(message, Claim | Waiting) and message.sender.call in self.tasks:
            self.outbox.put(FreeThread(self.tasks.pop(message.sender.call), done=False))
        super().receive(message)

    def note_read(self, read: Read) -> None:
        self._sink(read)  # a paid output is stored whatever it read, and so is never misused
        self._check.note_read(self.worker, read)

    def error(self, problem: str) -> OryxError:
        return IncompleteError(f"Worker {self.worker} cannot run the eval. {problem}")

    def ended(self, reason: OryxError) -> None:
        self.outbox.put(None)
        super().ended(reason)

    async def _load(self) -> bool:
        """Whether the process has the eval's code, as it is here."""
        setup = self._check.setup()
        try:
            differences = await asyncio.wrap_future(self.ask("load", setup))
            if self._check.accepts(self.worker, setup, differences):
                return True
        except OryxError as error:
            if type(error) is not WorkerLostError:  # which says nothing about the code
                self._check.refuse(InputError(f"{error}{setup.cure}"))
        self.ended(WorkerLostError("its process is of no use"))
        return False


class DaskCalls:
    """Makes a sweep's tries on the cluster. Its state is touched only on the sweep's event loop."""

    def __init__(self, name: str, check: WorkerCheck, runtime: Runtime, client: Any) -> None:
        self._name, self._check, self._runtime, self._client = name, check, runtime, client
        self._sweep, self._loop = f"oryx-{uuid4().hex}", asyncio.get_running_loop()
        self._processes: dict[ProcessName, _WorkerProcess] = {}
        self._tries: deque[_Try] = deque()
        self._unused: dict[str, Any] = {}
        """The futures of the tasks that have not yet taken a try, by key."""
        self._settled = asyncio.Event()
        """Is set when there is no such task, or the sweep has to stop."""
        self._closed = self._lost = False
        self._jobs = {asyncio.create_task(self._watch_workers())}
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    async def check_workers(self) -> None:
        """Load the eval on each worker, and again if it then turns out to need pickling."""
        checked = None
        while checked is not self._check.setup():
            checked = self._check.setup()
            if workers := await self._workers():
                for worker in workers:
                    self._submit(workers=[worker], allow_other_workers=True)
                await self._settled.wait()
            self._check.raise_refusal()

    async def call(self, arm: ArmPlan, item: Item, sender: Sender) -> Attempt:
        if arm.definition.caller:  # a commit's code, which has its own process on this machine
            return await arm.caller.attempt(item, sender)
        return await self._attempt(sender, ("attempt", arm.name, sender, *case_values(item, 1)))

    async def score(self, scorer: Scorer, slot: Slot, shown: Shown, sender: Sender) -> Attempt:
        modules = slot.arm.caller.fingerprint.modules
        ask = ("score", scorer.key, shown, modules, sender, *case_values(slot.item, 3))
        return await self._attempt(sender, ask, 1 if scorer.is_judge else _SCORER_TRIES)

    async def finish(self) -> None:
        """Hear the last of what each process read. Raises if any worker proved to differ."""
        alive = [each for each in self._processes.values() if each.loaded.done() and not each.end]
        endings = [asyncio.wrap_future(each.ask("end")) for each in alive]
        await asyncio.gather(*endings, return_exceptions=True)
        self._check.conclude()

    def close(self) -> None:
        self._closed = True
        for job in self._jobs:
            job.cancel()
        if self._client.status == "running" and not self._lost:  # or Dask would wait to connect
            for process in self._processes.values():
                process.loaded.cancel()
                process.outbox.close()
            Outbox(self._client, self._sweep).close()  # wakes the listener
            self._listener.join(SILENCE)

    async def _attempt(self, sender: Sender, ask: tuple[Any, ...], tries: int = 1) -> Attempt:
        for _ in range(tries):
            result: asyncio.Future[Attempt] = self._loop.create_future()
            self._tries.append(_Try(sender, ask, result))
            self._keep_up()
            try:
                return await result
            except WorkerLostError as error:
                message = f"WorkerLost: {error}"
        return Attempt(failure=Failure(message, message, True, False, 0.0))

    def _keep_up(self) -> None:
        """Have a task for each waiting try, or fail them all if the sweep has to stop."""
        refusal = self._check.refusal
        while refusal and self._tries:
            if not (result := self._tries.popleft().result).done():
                result.set_exception(refusal)
        while len(self._unused) < len(self._tries):
            self._submit()
        if refusal or not self._unused:
            self._settled.set()

    def _submit(self, **where: Any) -> None:
        def run(*arguments: str) -> None:  # pickled whole, so the scheduler does not need oryx
            import_module("oryxeval.workers.cluster.task").run_task(*arguments)

        key = f"{self._name}-{uuid4().hex}"
        future = self._unused[key] = self._client.submit(run, self._sweep, key, key=key, **where)
        future.add_done_callback(lambda done: self._soon(self._task_over, key, _failure(done)))
        self._settled.clear()

    async def _use_task(self, key: str, process: _WorkerProcess) -> None:
        """A task has started. It may be one that Dask runs again, which makes no difference."""
        loaded = await asyncio.shield(process.loaded)
        self._unused.pop(key, None)
        until, holds_thread = time.monotonic() + _TASK_SECONDS, True
        while loaded and holds_thread and self._tries and time.monotonic() < until:
            if process.end or self._check.refusal:
                break
            sender, ask, result = self._tries.popleft()
            self._check.calls_began = True
            process.tasks[sender.call] = key
            with suppress(asyncio.InvalidStateError):  # the sweep no longer waits for it
                try:
                    result.set_result(await asyncio.wrap_future(process.ask(*ask)))
                except Exception as error:
                    result.set_exception(error)
            holds_thread = bool(process.tasks.pop(sender.call, None))
        process.outbox.put(FreeThread(key, done=True))
        self._keep_up()

    def _task_over(self, key: str, error: BaseException | None) -> None:
        if self._client.status != "running":
            self._lose_scheduler()
        elif isinstance(error, KilledWorker):
            self._unused.pop(key, None)
        elif isinstance(error, ImportError):
            self._check.refuse(InputError(f"Install this release of oryx on each worker: {error}."))
        elif error:
            self._check.refuse(IncompleteError(f"Dask did not run a task: {error}."))
        self._keep_up()

    def _stop(self, reason: OryxError) -> None:
        """Give up the calls in flight too, since their results can no longer be had."""
        self._check.refuse(reason)
        for process in self._processes.values():
            process.ended(reason)
        self._keep_up()

    def _lose_scheduler(self) -> None:
        self._lost = True
        self._stop(IncompleteError("The Dask scheduler was lost."))

    async def _workers(self) -> Any:
        """Their addresses, or None if the scheduler is lost."""
        try:
            return await self._runtime.threads.run(self._client.nthreads)
        except Exception:  # Dask tells of it in many ways
            return self._lose_scheduler()

    def _listen(self) -> None:
        for name, batch in inbox(self._client, self._sweep, timeout=None):
            if name is None:
                return
            self._soon(self._receive, name, batch)
        self._soon(self._lose_scheduler)

    def _soon(self, function: Callable[..., None], *arguments: Any) -> None:
        """Run it on the sweep's event loop, unless the sweep is over by then."""

        def run() -> None:
            try:
                if not self._closed:
                    function(*arguments)
            except OryxError as error:  # such as a full disk
                self._stop(error)

        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(run)

    def _receive(self, name: ProcessName, batch: list[TaskStarted | bytes | None]) -> None:
        if name not in self._processes:
            self._processes[name] = _WorkerProcess(name, self._client, self._check, self._runtime)
        process = self._processes[name]
        process.heard_at = time.monotonic()
        for message in batch:
            if message is None:
                process.ended(ProcessExitedError(f"the process on worker {name.worker} ended"))
            elif isinstance(message, bytes):
                process.receive(pickle.loads(message))
            else:
                self._jobs.add(job := asyncio.create_task(self._use_task(message.key, process)))
                job.add_done_callback(self._jobs.discard)

    async def _watch_workers(self) -> None:
        had_workers = True
        while True:
            alive = [each for each in self._processes.values() if not each.end]
            if (workers := await self._workers()) is None:
                return
            for process in alive:
                if process.worker not in workers or time.monotonic() > process.heard_at + SILENCE:
                    tell(f"  worker {process.worker} has left")
                    process.ended(WorkerLostError(f"worker {process.worker} was lost"))
            if had_workers and not workers:
                tell("  waiting for a Dask worker")
            had_workers = bool(workers)
            await asyncio.sleep(_LOOK_EVERY)


def _failure(future: Any) -> BaseException | None:
    if future.cancelled():
        return RuntimeError("it was cancelled")
    return future.exception() if future.status == "error" else None
