"""The tasks that work through a queue of calls or of judgements."""

import asyncio
import contextvars
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")

_TIME_SLICE = 0.02


class TaskPool(Generic[T]):
    """Keeps `size` tasks at work.

    A task whose call is in `waiting` for a provider does not count, so another starts in its place,
    up to `most()` in all. One whose request is queueing does count. The pool thus grows exactly as
    fast as requests are let out, and never if none are made.
    """

    def __init__(
        self,
        work: Callable[[T], Awaitable[None]],
        size: int,
        most: Callable[[], int],
        ended: Callable[[], object],
    ) -> None:
        self.waiting: set[int] = set()
        self._work, self._size, self._most, self._ended = work, size, most, ended
        self._queue: deque[T] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._group: asyncio.TaskGroup | None = None
        self._context = contextvars.copy_context()

    def start(self, group: asyncio.TaskGroup, items: Iterable[T]) -> None:
        self._group = group
        self._queue.extend(items)
        self.grow()

    def grow(self) -> None:
        for _ in range(min(len(self._queue), self._room())):
            if self._group and not self._ended():
                self._tasks.add(
                    self._group.create_task(self._serve(), context=self._context.copy())
                )

    def _room(self) -> int:
        return min(self._size + len(self.waiting), self._most()) - len(self._tasks)

    async def _serve(self) -> None:
        """What is in flight is paid for, so an end lets it land."""
        turn_ends = time.monotonic() + _TIME_SLICE
        try:
            while self._queue and not self._ended():
                await self._work(self._queue.popleft())
                if len(self._tasks) > self._size + len(self.waiting):
                    return
                if time.monotonic() > turn_ends:  # calls that never wait would shut out Ctrl-C
                    await asyncio.sleep(0)
                    turn_ends = time.monotonic() + _TIME_SLICE
        finally:
            self._tasks.discard(asyncio.current_task())
