"""`@step`: upstream work, such as building an index, that is done once and kept in the store.

A step runs when it is first called, so a bill or a cached sweep never runs it. It is keyed as an
arm is, and its value is stored as an output. Whoever calls it reaches its code, and is told of
what it read even when it did not run, so a change to either re-runs them too.
"""

import inspect
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, Generic, TypeVar, cast, overload
from weakref import WeakKeyDictionary

from oryxeval.api.running import calling_script
from oryxeval.engine.current import OWNER
from oryxeval.engine.plan import standing_reads
from oryxeval.identity import hook, probes
from oryxeval.identity.fingerprint import Fingerprinter
from oryxeval.identity.reads import Owner, Tracker, note
from oryxstore.errors import IncompleteError, InputError
from oryxstore.keys import digest
from oryxstore.records import Output, Read, new_id, now
from oryxstore.secrets import Scrubber
from oryxstore.store import Store
from oryxstore.values import Classes, decode, encode

R = TypeVar("R")

_values: "WeakKeyDictionary[Owner, dict[object, Any]]" = WeakKeyDictionary()
"""What each arm or scorer has been handed, for as long as its sweep lasts."""


class Step(Generic[R]):
    def __init__(self, function: Callable[..., R], version: str | None) -> None:
        self.function = function
        self.version = version

    def __get__(self, task: object, owner: type) -> "Step[R]":
        return self if task is None else Step(self.function.__get__(task), self.version)

    def __call__(self, *args: Any, **kwargs: Any) -> R:
        job = _Job(self, args, kwargs)
        if inspect.iscoroutinefunction(self.function):
            return cast(R, self._later(job))
        if not job.recall():
            with job.lock():
                if not job.recall():
                    with job.recording() as made:
                        made.append(self.function(*args, **kwargs))
        return cast(R, job.value())

    async def _later(self, job: "_Job") -> Any:
        import asyncio

        from filelock import Timeout

        while not job.recall():
            try:
                held = job.lock().acquire(blocking=False)
            except Timeout:
                await asyncio.sleep(0.2)
                continue
            with held:
                if not job.recall():
                    with job.recording() as made:
                        made.append(await self.function(*job.call.args, **job.call.kwargs))  # type: ignore[misc]
            break
        return job.value()


class _Job:
    """One call of a step."""

    def __init__(self, step: Step[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._name = step.function.__name__
        self.call = inspect.signature(step.function).bind(*args, **kwargs)
        self.call.apply_defaults()
        self._asked = step.function, encode(self.call.arguments, f"{self._name}'s arguments")
        owner = OWNER.get()
        self._known = _values.setdefault(owner, {}) if owner else {}
        if self._asked in self._known:
            return
        project = owner.tracker.project if owner else hook.unobserved(calling_script)[0]
        self._store, self._scrubber = Store(project), Scrubber()
        # A copy, since a fingerprint does not see what calls do to a value that it knows.
        arguments = deepcopy(self.call.arguments)
        self._fingerprint = Fingerprinter(project, self._scrubber).of(
            step.function, arguments, version=step.version
        )
        self._key = digest("step", self._fingerprint.key)

    def lock(self) -> Any:
        return self._store.lock(self._key)

    def recall(self) -> bool:
        """Take the stored value, if there is one that still holds."""
        if self._asked not in self._known and (found := hook.unobserved(self._stored)):
            output, reads = found
            for kind, name in {(read.kind, read.name) for read in reads}:
                if kind in (probes.ENV, probes.REF):
                    note(kind, name)
                elif kind not in probes.BOOKKEEPING:
                    note(kind, os.path.join(self._store.project.root, name))
            value = decode(output.value, output.shape, Classes(self._fingerprint.modules))
            self._known.setdefault(self._asked, value)
        return self._asked in self._known

    def value(self) -> Any:
        if not self.recall():
            raise IncompleteError(f"What the step {self._name} reads changed as it ran. Run again.")
        return self._known[self._asked]

    def _stored(self) -> tuple[Output, list[Read]] | None:
        outputs = self._store.outputs([self._key])
        groups = standing_reads(self._store, outputs)
        for output in reversed(outputs):
            if output.reads in groups:
                return output, groups[output.reads]
        return None

    @contextmanager
    def recording(self) -> Iterator[list[Any]]:
        """Watch the block, and store the value that it appends."""
        made: list[Any] = []
        project, clean = self._store.project, self._scrubber.text
        with (
            self._store.journal() as journal,
            Tracker(project, journal.append, self._scrubber) as tracker,
        ):
            owner, started = tracker.owner(self._fingerprint), time.perf_counter()
            token = OWNER.set(owner)
            try:
                with owner.call() as call:
                    yield made
            finally:
                OWNER.reset(token)
            took = time.perf_counter() - started
            value, shape = encode(made[0], f"{self._name}'s result")
            stored = clean(value), shape and clean(shape)
            journal.append(Output(new_id(), self._key, self._key, call.group, now(), took, *stored))


@overload
def step(function: Callable[..., R], /) -> Step[R]: ...
@overload
def step(*, version: str | None = None) -> Callable[[Callable[..., R]], Step[R]]: ...
def step(function: Callable[..., R] | None = None, /, *, version: str | None = None) -> Any:
    """Keep a function's result in the store, until its code, arguments or files change.

    It may be async, or a method of a `TaskEval`. Change `version` to run it again regardless.
    """

    def declare(function: Callable[..., R]) -> Step[R]:
        if not inspect.isfunction(function) or not isinstance(version, str | None):
            raise InputError('Write @step or @step(version="2") above a function.')
        return Step(function, version)

    return declare if function is None else declare(function)
