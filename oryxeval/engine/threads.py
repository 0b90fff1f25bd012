"""Running plain functions beside the event loop, and the event loop beside plain code."""

import asyncio
import atexit
import contextlib
import contextvars
import queue
import threading
import types
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from oryxeval.requests.claims import Refused

MOST_CALLS_AT_ONCE = 1024

T = TypeVar("T")
_Outcome = tuple[Any, BaseException | None]


class Threads:
    """A pool that grows on demand.

    The standard pools join their threads at exit, so one hung call would outlive both its timeout
    and Ctrl-C. These threads are daemons.
    """

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._started = 0
        self._busy = 0

    async def run(self, function: Callable[[], T]) -> T:
        loop = asyncio.get_running_loop()
        context = contextvars.copy_context()
        future: asyncio.Future[_Outcome] = loop.create_future()

        def task() -> None:
            try:
                outcome: _Outcome = (context.run(function), None)
            except BaseException as error:
                outcome = (None, error)
            with contextlib.suppress(RuntimeError):  # an abandoned call may outlive the loop
                loop.call_soon_threadsafe(self._deliver, future, outcome)

        self._busy += 1
        if self._busy > self._started:
            self._started += 1
            threading.Thread(target=self._serve, name="oryx-call", daemon=True).start()
        self._tasks.put(task)
        value: T
        value, error = await future
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        for _ in range(self._started):
            self._tasks.put(None)

    def _serve(self) -> None:
        while task := self._tasks.get():
            task()

    def _deliver(self, future: "asyncio.Future[_Outcome]", outcome: _Outcome) -> None:
        self._busy -= 1
        if not future.done():
            future.set_result(outcome)


@types.coroutine
def run_isolated(function: Callable[[], Any]) -> Generator[Any, Any, Any]:
    """Call a function and await its result, with context variables of its own.

    What one case sets must not reach the next. A task for each would do too, at ten times the cost.
    """
    context = contextvars.copy_context()
    result = context.run(function)
    if not hasattr(type(result), "__await__"):
        return result
    steps = result.__await__()
    resume, given = steps.send, None
    while True:
        try:
            awaited = context.run(resume, given)
        except StopIteration as end:
            return end.value
        try:
            resume, given = steps.send, (yield awaited)
        except BaseException as error:
            resume, given = steps.throw, error


def run_sync(work: Awaitable[T]) -> T:
    """Run a coroutine to its end from plain code, also where a loop is already running."""
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    if threading.current_thread() is threading.main_thread() and not _loop_is_running():
        return _main_runner().run(watched(), context=contextvars.copy_context())
    future = asyncio.run_coroutine_threadsafe(watched(), _side_loop())
    try:
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        ended.wait(30)
        raise


def _loop_is_running() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False


def _new_loop() -> asyncio.AbstractEventLoop:
    """By default `asyncio.to_thread` gets a few threads, which would set the pace of a sweep."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(MOST_CALLS_AT_ONCE, "oryx-to-thread"))
    loop.set_exception_handler(_report_unless_refused)
    return loop


def _report_unless_refused(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A cap may end tasks that nobody awaits. Their tracebacks would bury the sweep's message."""
    if not isinstance(context.get("exception"), Refused):
        loop.default_exception_handler(context)


# Both loops last as long as the process: an HTTP client kept between sweeps is bound to its loop.
@cache
def _main_runner() -> asyncio.Runner:
    runner = asyncio.Runner(loop_factory=_new_loop)
    atexit.register(runner.get_loop().close)
    return runner


@cache
def _side_loop() -> asyncio.AbstractEventLoop:
    loop = _new_loop()
    threading.Thread(target=loop.run_forever, name="oryx-loop", daemon=True).start()
    return loop
