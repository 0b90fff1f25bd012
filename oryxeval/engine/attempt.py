"""One try at running user code, be it a call or a scorer."""

import asyncio
import inspect
import os
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import Context
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from oryxeval.engine.current import READER, RUNNING, CurrentCase
from oryxeval.engine.failures import Failure
from oryxeval.engine.options import USUAL_CONCURRENCY, Options
from oryxeval.engine.threads import Threads, run_isolated
from oryxeval.engine.tracked import Calling
from oryxeval.identity import Reader, Tracker
from oryxeval.requests import adapters, leftovers, threads
from oryxeval.requests.claims import AnyLedger, Refused, Sender
from oryxeval.requests.traffic import Report, Traffic, row_usage
from oryxstore import secrets
from oryxstore.errors import IncompleteError
from oryxstore.project import Project
from oryxstore.records import Read
from oryxstore.values import encode

threads.CARRIED += [RUNNING, READER]

_GLANCE = 0.02
_TIMEOUTS_TO_HANG = 10
_SECONDS_TO_UNWIND = 1.0


@dataclass(slots=True)
class Attempt:
    """What one try gave. It holds only plain data, so it can cross a process boundary."""

    value: Any = None
    failure: Failure | None = None
    reads: int = 0
    duration: float = 0.0
    metrics: dict[str, float] = field(default_factory=dict)
    attributes: str | None = None
    artifacts: str | None = None
    trace: str | None = None
    named: str | None = None
    requests: Report | None = None
    refused: bool = False
    """A request was held back, so whatever the try gave is void."""
    services: bool = False
    other_cost: float | None = None
    """What it spent beyond requests with a known price, if that is known."""
    credentials: tuple[str, ...] = ()
    """From another process: those behind its placeholders, so that scorers can see the truth."""


@dataclass(frozen=True)
class Job:
    """How one function or scorer is run."""

    reader: Reader
    where: Literal["loop", "thread"]
    observed: bool
    """Collect its spans, and what it records through pydantic-evals."""
    finish: Callable[[Any], Any]
    """Turns what it returned into plain data."""
    version: object = None
    """The user's label for it. A new one takes no stored replies."""
    timed: bool = False
    """Its code reads a clock, and may put what it measures in the output."""


@contextmanager
def runtime(
    project: Project, sink: Callable[[Read], None], ledger: AnyLedger, options: Options
) -> Iterator["Runtime"]:
    """Watch what user code reads and requests, for as long as the block lasts."""
    with (
        Tracker(project, sink) as tracker,
        adapters.installed(),
        closing(Threads()) as pool,
    ):
        shared, earlier = Runtime(tracker, sink, ledger, options, pool), leftovers.children()
        try:
            yield shared
        finally:
            if (started := leftovers.children() - earlier) or shared.left_work_behind:
                leftovers.give_up_at_exit(started)


@dataclass
class Runtime:
    """What the calls and scorers of one sweep share."""

    tracker: Tracker
    sink: Callable[[Read], None]
    ledger: AnyLedger
    options: Options
    threads: Threads
    ending: Callable[[], bool] = lambda: False
    """Whether the sweep is being cancelled. Any other cancellation is a case's own error."""
    left_work_behind: bool = False
    """A try was cut short, or ended while a pool's thread still worked for it."""
    _running: set[Traffic] = field(default_factory=set)
    _abandoned: list[Traffic] = field(default_factory=list)
    _pid: int = field(default_factory=os.getpid)

    async def attempt(self, work: Callable[[], Any], sender: Sender, job: Job) -> Attempt:
        if self._abandoned:
            await self._wait_for_room()
        case = CurrentCase(sender.case_name or "", sender.rep)
        traffic = Traffic(sender, self.ledger, self.options.requests, job.version, job.timed)
        traffic.on_refusal = partial(_cancel_if_stuck, asyncio.current_task())
        attempt = Attempt()
        self._running.add(traffic)
        try:
            with Calling(job.reader, case, traffic) as call:
                running = self._run(work, job, attempt, traffic)
                await (_observed(running, attempt) if job.observed else running)
        finally:
            self._running.remove(traffic)
            if traffic.abandoned or traffic.workers:
                self._leave_behind(traffic)
        attempt.reads, attempt.named, attempt.services = call.group, case.named, traffic.services
        attempt.metrics, attempt.other_cost = row_usage(
            attempt.requests, attempt.metrics, case.metrics
        )
        attempt.artifacts = _stored(case.artifacts)
        return attempt

    def _leave_behind(self, traffic: Traffic) -> None:
        """The try is over, but its code may be running on."""
        self.left_work_behind = True
        if traffic.abandoned or self.ending():
            traffic.abandon(adapters.installed())  # so it sends nothing after the sweep either
            if not traffic.refused:
                self._abandoned.append(traffic)
            elif traffic.workers:  # it is stuck for good, and may hold a lock that the others need
                for other in self._running:
                    other.refuse()

    async def _run(
        self, work: Callable[[], Any], job: Job, attempt: Attempt, traffic: Traffic
    ) -> None:
        started, timeout = time.perf_counter(), self.options.timeout
        try:
            try:
                running = self._invoke(work, job, traffic)
                value = await (running if timeout is None else _bounded(running, timeout, traffic))
            finally:
                took = time.perf_counter() - started
                attempt.requests = report = traffic.close()
                attempt.refused = bool(report and report.refused)
                took += report.seconds if report else 0.0
                attempt.duration = max(0, int(took * 1e6)) / 1e6
            attempt.value = job.finish(value)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()):
                if self.ending():
                    raise
                while task.cancelling():
                    task.uncancel()
            attempt.refused |= isinstance(error, Refused)
            attempt.failure = Failure.of(error, attempt.requests and attempt.requests.trouble)

    async def _invoke(self, work: Callable[[], Any], job: Job, traffic: Traffic) -> Any:
        try:
            if job.where == "loop":
                return await run_isolated(work)
            value = await self.threads.run(partial(self._in_thread, work, traffic))
            return await run_isolated(lambda: value)  # a plain function may return a coroutine
        finally:
            leftovers.end_if_forked(self._pid)

    def _in_thread(self, work: Callable[[], Any], traffic: Traffic) -> Any:
        try:
            with traffic.working():
                return work()
        finally:
            leftovers.end_if_forked(self._pid)

    async def _wait_for_room(self) -> None:
        """Python cannot stop a thread, so calls that passed their timeout still take up room."""
        timeout, most = self.options.timeout or 0.0, self.options.concurrency
        give_up_at = time.monotonic() + _TIMEOUTS_TO_HANG * timeout
        while True:
            self._abandoned = [traffic for traffic in self._abandoned if traffic.workers]
            if not (hung := len(self._abandoned)):
                return
            if hung + len(self._running) < most if most else hung < USUAL_CONCURRENCY:
                return
            if not self._running and time.monotonic() > give_up_at:
                raise IncompleteError(
                    f"Every place is taken by a call that passed its timeout and has not returned "
                    f"({hung:,} of them). Give its client a timeout too, or raise concurrency=."
                )
            await asyncio.sleep(_GLANCE)


def _cancel_if_stuck(task: "asyncio.Task[Any] | None", traffic: Traffic) -> None:
    """A refusal may end only a helper of the call, which then waits for that helper for ever."""
    assert task
    loop = task.get_loop()

    def look() -> None:
        if traffic.closed:
            return
        if len(traffic.in_flight) > len(traffic.stalled()):  # these are paid for
            loop.call_later(_SECONDS_TO_UNWIND, look)
        else:
            traffic.abandoned = True
            task.cancel()

    loop.call_soon_threadsafe(loop.call_later, _SECONDS_TO_UNWIND, look, context=Context())


async def _observed(running: Awaitable[None], attempt: Attempt) -> None:
    """Add the spans of a try, and what it records through pydantic-evals."""
    from oryxeval.engine.tracing import observe

    attempt.metrics, attributes, trace = await observe(running)
    attempt.attributes, attempt.trace = _stored(attributes), secrets.hide(trace)


async def _bounded(running: Awaitable[Any], timeout: float, traffic: Traffic) -> Any:
    """Time spent queueing for a provider does not count.

    A call that is out of time sends no more. A request in flight is paid for already, so it gets as
    long again to land, and its reply is there for the next try.
    """

    async def caught() -> tuple[Any, BaseException | None]:
        try:
            with traffic.working():
                return await running, None
        except SystemExit as error:  # from a task, it would end the event loop
            return None, error

    task, started = asyncio.ensure_future(caught()), time.monotonic()
    try:
        while (left := started + timeout + traffic.waited() - time.monotonic()) > 0:
            await asyncio.wait([task], timeout=max(left, _GLANCE))
            if task.done():
                value, error = task.result()
                if error:
                    raise error
                return value
        traffic.abandoned = True
        until = time.monotonic() + timeout
        while traffic.used and traffic.in_flight and not task.done() and time.monotonic() < until:
            await asyncio.wait([task], timeout=_GLANCE)
        raise TimeoutError(f"no answer within the timeout of {timeout:g} s")
    finally:
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        if task.cancel():
            await asyncio.wait([task], timeout=timeout)


def _stored(named_values: dict[str, Any] | None) -> str | None:
    if not named_values:
        return None
    storable = {name: _storable(value) for name, value in named_values.items()}
    return secrets.hide_value(*encode(storable))[0]


def _storable(value: Any) -> Any:
    """A side note that cannot be stored must not cost the paid output beside it."""
    try:
        encode(value)
    except ValueError:
        return repr(value)
    return value


def where_to_run(function: Any) -> Literal["loop", "thread"]:
    forms = (function, type(function).__call__)
    return "loop" if any(map(inspect.iscoroutinefunction, forms)) else "thread"
