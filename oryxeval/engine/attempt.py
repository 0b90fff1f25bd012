"""One try at running user code, be it a model call or a scorer."""

import asyncio
import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from oryxeval.engine.current import OWNER, RUNNING, CurrentCase
from oryxeval.engine.failures import Failure
from oryxeval.engine.threads import Threads
from oryxeval.identity.reads import Owner, Tracker
from oryxstore.records import Read
from oryxstore.secrets import Scrubber
from oryxstore.values import encode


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
    lost: bool = False
    """Its worker vanished, so it may have been billed."""


@dataclass(frozen=True)
class Manner:
    """How one function or scorer is run."""

    owner: Owner
    where: Literal["loop", "thread"]
    observed: bool
    """Collect its spans, and what it records through pydantic-evals."""
    finish: Callable[[Any], Any]
    """Turns what it returned into plain data."""


@dataclass(frozen=True)
class Bench:
    """What the calls and scorers of one sweep share."""

    tracker: Tracker
    sink: Callable[[Read], None]
    scrubber: Scrubber
    timeout: float | None
    threads: Threads = field(default_factory=Threads)

    async def attempt(self, work: Callable[[], Any], case_name: str, manner: Manner) -> Attempt:
        case = CurrentCase(case_name)
        attempt = Attempt(metrics=case.metrics)
        attributes = None
        token, owned = RUNNING.set(case), OWNER.set(manner.owner)
        try:
            with manner.owner.call() as call:
                if manner.observed:
                    from oryxeval.engine.tracing import observe

                    metrics, attributes, trace = await observe(self._run(work, manner, attempt))
                    attempt.metrics = metrics | case.metrics
                    attempt.trace = trace and self.scrubber.text(trace)
                else:
                    await self._run(work, manner, attempt)
        finally:
            RUNNING.reset(token)
            OWNER.reset(owned)
        attempt.reads, attempt.named = call.group, case.named
        attempt.attributes = self._json(attributes)
        attempt.artifacts = self._json(case.artifacts)
        return attempt

    async def _run(self, work: Callable[[], Any], manner: Manner, attempt: Attempt) -> None:
        started = time.perf_counter()
        try:
            try:
                running = self._invoke(work, manner)
                value = await (running if self.timeout is None else self._bounded(running))
            finally:
                attempt.duration = int((time.perf_counter() - started) * 1e6) / 1e6
            attempt.value = manner.finish(value)
        except (Exception, SystemExit) as error:
            attempt.failure = Failure.of(error, self.scrubber)

    async def _invoke(self, work: Callable[[], Any], manner: Manner) -> Any:
        value = await self.threads.run(work) if manner.where == "thread" else work()
        return await value if hasattr(type(value), "__await__") else value

    async def _bounded(self, running: Any) -> Any:
        try:
            async with asyncio.timeout(self.timeout) as deadline:
                return await running
        except TimeoutError:
            if deadline.expired():
                raise TimeoutError(f"no answer within the timeout of {self.timeout:g} s") from None
            raise

    def _json(self, named_values: dict[str, Any] | None) -> str | None:
        if not named_values:
            return None
        return self.scrubber.text(encode({k: _storable(v) for k, v in named_values.items()})[0])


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
