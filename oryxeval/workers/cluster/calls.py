"""The sweep's side of a Dask cluster: one task for each try of a call or a scorer.

The ledger admits a try before it gets here, and Dask chooses its worker. See `task` for the rest.
"""

import asyncio
import pickle
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from importlib import import_module
from typing import Any
from uuid import uuid4
from weakref import WeakSet

from distributed import Client, KilledWorker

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
_FREE_TRIES = 3
"""For what has cost nothing when its worker is lost: a task not yet begun, or a plain scorer."""


class WorkerLostError(IncompleteError):
    """A worker or its process is gone, so nobody knows what became of the calls there."""


@asynccontextmanager
async def on_dask(plan: Plan, check: WorkerCheck, runtime: Runtime) -> AsyncIterator["DaskCalls"]:
    """The cluster, once the workers that it has now have shown that they have the same code."""
    client = await runtime.threads.run(partial(_own_client, plan.options.executor))
    with closing(client), closing(DaskCalls(plan.eval.name, check, runtime, client)) as cluster:
        await cluster.check_workers()
        yield cluster
        await cluster.finish()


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
        self.clerk, self._sink, self._check = runtime.clerk, runtime.sink, check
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
            await asyncio.wrap_future(self.ask("end"))  # if it is exiting, let it make way first
        except WorkerLostError:
            pass
        except OryxError as error:
            self._check.could_not_load(setup, error)
        return False


class DaskCalls:
    """Makes a sweep's tries on the cluster. Its state is touched only on the sweep's event loop."""

    def __init__(self, name: str, check: WorkerCheck, runtime: Runtime, client: Any) -> None:
        self._name, self._check, self._runtime, self._client = name, check, runtime, client
        self._queue, self._loop = f"oryx-{uuid4().hex}", asyncio.get_running_loop()
        self._processes: dict[ProcessName, _WorkerProcess] = {}
        self._submitted: dict[str, asyncio.Future[_WorkerProcess | None]] = {}
        self._futures: WeakSet[Any] = WeakSet()
        self._closed = False
        self._watcher = asyncio.create_task(self._watch_workers())
        threading.Thread(target=self._listen, daemon=True).start()

    async def check_workers(self) -> None:
        async def check(worker: str) -> None:
            async with self._task("load", workers=[worker], allow_other_workers=True):
                pass

        await asyncio.gather(*map(check, await self._runtime.threads.run(self._client.nthreads)))

    async def call(self, arm: ArmPlan, item: Item, sender: Sender) -> Attempt:
        if arm.definition.caller:  # a commit's code, which has its own process on this machine
            return await arm.caller.attempt(item, sender)
        ask = ("attempt", arm.name, sender, *case_values(item, 1))
        return await self._attempt(self._name, sender, ask, tries=1)

    async def score(self, scorer: Scorer, slot: Slot, shown: Shown, sender: Sender) -> Attempt:
        modules = slot.arm.caller.fingerprint.modules
        ask = ("score", scorer.key, shown, modules, sender, *case_values(slot.item, 3))
        return await self._attempt(scorer.label, sender, ask, 1 if scorer.is_judge else _FREE_TRIES)

    async def finish(self) -> None:
        """Hear the last of what each process read. Raises if any worker proved to differ."""
        alive = [each for each in self._processes.values() if not each.end]
        endings = [asyncio.wrap_future(each.ask("end")) for each in alive if each.loaded.done()]
        await asyncio.gather(*endings, return_exceptions=True)
        self._check.conclude()

    def close(self) -> None:
        self._closed = True
        self._watcher.cancel()
        for future in list(self._futures):
            future.release()
        for process in self._processes.values():
            process.ended(WorkerLostError("the sweep has ended"))
            process.outbox.close()

    async def _attempt(
        self, name: str, sender: Sender, ask: tuple[Any, ...], tries: int
    ) -> Attempt:
        for _ in range(tries):
            async with self._task(name) as (process, task):
                self._check.calls_began = True
                process.tasks[sender.call] = task
                try:
                    attempt: Attempt = await asyncio.wrap_future(process.ask(*ask))
                    return attempt
                except WorkerLostError as error:
                    message = f"WorkerLost: {error}"
                finally:
                    process.tasks.pop(sender.call, None)
        return Attempt(failure=Failure(message, message, True, False, 0.0))

    @asynccontextmanager
    async def _task(self, name: str, **where: Any) -> AsyncIterator[tuple[_WorkerProcess, str]]:
        """A task that lasts as long as the block, and the checked process on its worker."""
        for _ in range(1 + _FREE_TRIES):
            self._check.raise_refusal()
            task = f"{name}-{uuid4().hex}"
            if process := await self._submit(task, where):
                try:
                    loaded = await asyncio.shield(process.loaded)
                    self._check.raise_refusal()
                    if loaded and not process.end:
                        yield process, task
                        return
                finally:
                    process.outbox.put(FreeThread(task, done=True))
        raise IncompleteError(f"The workers keep ending before they have loaded {self._name}.")

    def _submit(self, task: str, where: dict[str, Any]) -> "asyncio.Future[_WorkerProcess | None]":
        def run(*arguments: str) -> None:  # pickled whole, so the scheduler does not need oryx
            import_module("oryxeval.workers.cluster.task").run_task(*arguments)

        future = self._client.submit(run, self._queue, task, key=task, **where)
        future.add_done_callback(lambda done: self._soon(self._task_over, task, _failure(done)))
        self._futures.add(future)
        started = self._submitted[task] = self._loop.create_future()
        return started

    def _task_over(self, task: str, error: BaseException | None) -> None:
        if error and (started := self._submitted.pop(task, None)) and not started.done():
            if isinstance(error, KilledWorker):
                started.set_result(None)
            elif isinstance(error, ImportError):
                started.set_exception(InputError(f"Install this oryx on each worker: {error}."))
            else:
                started.set_exception(IncompleteError(f"Dask did not run a task: {error}"))

    def _listen(self) -> None:
        for name, batch in inbox(self._client, self._queue, timeout=None):
            self._soon(self._receive, name, batch)
        self._soon(self._scheduler_lost)

    def _soon(self, function: Callable[..., None], *arguments: Any) -> None:
        """Run it on the sweep's event loop, unless the sweep is over by then."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(lambda: None if self._closed else function(*arguments))

    def _receive(self, name: ProcessName, batch: list[TaskStarted | bytes | None]) -> None:
        if name not in self._processes:
            self._processes[name] = _WorkerProcess(name, self._client, self._check, self._runtime)
        process = self._processes[name]
        process.heard_at = time.monotonic()
        for message in batch:
            if message is None:
                process.ended(WorkerLostError(f"the process on worker {name.worker} ended"))
            elif isinstance(message, bytes):
                process.receive(pickle.loads(message))
            elif (started := self._submitted.pop(message.task, None)) and not started.done():
                started.set_result(process)
            else:  # Dask runs a lost worker's task again. Its call was made, and counts as lost.
                process.outbox.put(FreeThread(message.task, done=True))

    async def _watch_workers(self) -> None:
        had_workers = True
        while True:
            alive = [each for each in self._processes.values() if not each.end]
            workers = await self._runtime.threads.run(self._client.nthreads)
            for process in alive:
                if process.worker not in workers or time.monotonic() > process.heard_at + SILENCE:
                    tell(f"  worker {process.worker} has left")
                    process.ended(WorkerLostError(f"worker {process.worker} was lost"))
            if had_workers and not workers:
                tell("  waiting for a Dask worker")
            had_workers = bool(workers)
            await asyncio.sleep(_LOOK_EVERY)

    def _scheduler_lost(self) -> None:
        self._check.refusal = error = IncompleteError("The Dask scheduler was lost.")
        for process in self._processes.values():
            process.ended(error)
        for task in list(self._submitted):
            self._task_over(task, error)


def _failure(future: Any) -> BaseException | None:
    if future.cancelled():
        return RuntimeError("it was cancelled")
    return future.exception() if future.status == "error" else None
