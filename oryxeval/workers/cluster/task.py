"""What runs inside a Dask worker: the task, and the passing of messages to a child process.

User code never runs in the worker itself. Each sweep gets a new process there, which imports the
project as it is now, sees every read from its first line on, and can crash without harm.

A task does not carry a call. It tells the sweep where it has started, and holds a thread while the
sweep sends calls to that worker's process. So a task that Dask runs a second time, after losing a
worker, cannot repeat one.
"""

import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple
from uuid import uuid4

from distributed import get_client, get_worker, secede

from oryxeval.workers.cluster.queues import SILENCE, Outbox, inbox
from oryxeval.workers.pipes import Child


class ProcessName(NamedTuple):
    worker: str
    queue: str
    """Where the process gets its messages."""


class TaskStarted(NamedTuple):
    key: str


class FreeThread(NamedTuple):
    """The task's call is waiting, so the worker may start another. With `done`, the task ends."""

    key: str
    done: bool


_LOOK_EVERY = 0.5
_lock = threading.Lock()
_processes: dict[tuple[str, str], "_SweepProcess"] = {}


def run_task(sweep: str, key: str) -> None:
    """`sweep` names the queue that the sweep reads."""
    worker = get_worker()
    place = sweep, worker.address
    with _lock:
        if place not in _processes:
            _processes[place] = _SweepProcess(*place)
        process = _processes[place]
        done = process.announce(key)
    # However a sweep ends, Dask cancels its tasks. But it leaves a running one to notice that.
    while worker.state.tasks[key].state != "cancelled":
        with suppress(Empty):
            if done.get(timeout=_LOOK_EVERY):
                return
            secede()  # type: ignore[no-untyped-call]
    process.child.close()


class _SweepProcess:
    """One sweep's child process on this worker. Bytes are its messages, and None is its end."""

    def __init__(self, sweep: str, worker: str) -> None:
        self._place, self._client = (sweep, worker), get_client()
        self._tasks: dict[str, SimpleQueue[bool]] = {}
        name = ProcessName(worker, f"{sweep}-{uuid4().hex}")
        self._outbox = Outbox(self._client, sweep, name)
        self.child = Child("oryxeval.workers.cluster.child", self._from_child)
        threading.Thread(target=self._from_sweep, args=[name.queue], daemon=True).start()

    def announce(self, key: str) -> SimpleQueue[bool]:
        done = self._tasks[key] = SimpleQueue()
        self._outbox.put(TaskStarted(key))
        return done

    def _from_child(self, message: bytes | int) -> None:
        if isinstance(message, bytes):
            return self._outbox.put(message)
        with _lock:
            del _processes[self._place]
            while self._tasks:
                self._tasks.popitem()[1].put(True)
        return self._outbox.close()

    def _from_sweep(self, queue: str) -> None:
        for message in (each for _, batch in inbox(self._client, queue, SILENCE) for each in batch):
            if message is None:
                break
            if isinstance(message, bytes):
                self.child.send(message)
            elif done := (self._tasks.pop if message.done else self._tasks.get)(message.key, None):
                done.put(message.done)
        self.child.close()
