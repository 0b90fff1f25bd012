"""`@step`: upstream work, such as building an index, that is done once and kept in the store.

A step runs when it is first called, so a bill or a cached sweep never runs it. It is keyed as an
arm is, and its value is stored as an output. Whoever calls it reaches its code, and is told of
what it read even when it did not run, so a change to either re-runs them too.
"""

import asyncio
import inspect
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from copy import deepcopy
from functools import partial
from typing import Any, Generic, TypeVar, cast, overload
from weakref import WeakKeyDictionary

from filelock import BaseFileLock, Timeout

from oryxeval import hook
from oryxeval.engine.current import READER
from oryxeval.engine.failures import Failure
from oryxeval.engine.script import calling_script
from oryxeval.engine.tracked import tracked
from oryxeval.identity import Fingerprinter, Freshness, Reader, note_again
from oryxeval.requests import adapters
from oryxeval.requests.budget import Budget
from oryxeval.requests.claims import Recording, Refused, Sender
from oryxeval.requests.ledger import Ledger
from oryxeval.requests.replies import Replies
from oryxeval.requests.settings import Requests
from oryxeval.requests.traffic import CALL, Traffic
from oryxstore import secrets
from oryxstore.errors import InputError
from oryxstore.journal import Journal
from oryxstore.keys import digest
from oryxstore.records import Output, Read, new_id, now
from oryxstore.store import Store
from oryxstore.values import Classes, decode, encode

R = TypeVar("R")

_values: "WeakKeyDictionary[Reader, dict[object, Any]]" = WeakKeyDictionary()
"""What each arm or scorer has been handed, for as long as its sweep lasts."""


class Step(Generic[R]):
    """A function under `@step`."""

    def __init__(self, function: Callable[..., R], version: str | None) -> None:
        self.function = function
        self.version = version

    def __get__(self, task: object, owner: type) -> "Step[R]":
        return self if task is None else Step(self.function.__get__(task), self.version)

    def __call__(self, *args: Any, **kwargs: Any) -> R:
        call, run = _StepCall(self, args, kwargs), partial(self.function, *args, **kwargs)
        if inspect.iscoroutinefunction(self.function):
            return cast(R, _awaited(call, run))
        if not call.has_value():
            with call.lock():
                while not call.has_value():
                    with call.recording() as made:
                        made.append(run())
        return cast(R, call.value)


async def _awaited(call: "_StepCall", run: Callable[[], Any]) -> Any:
    while not call.has_value():
        try:
            held = call.lock().acquire(blocking=False)
        except Timeout:
            await asyncio.sleep(0.2)
            continue
        with held:
            while not call.has_value():
                with call.recording() as made:
                    made.append(await run())
    return call.value


class _StepCall:
    """One call of a step: its key, and the value that is found or made for it."""

    def __init__(self, step: Step[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._name, self._version = step.function.__name__, step.version
        given = inspect.signature(step.function).bind(*args, **kwargs)
        given.apply_defaults()
        self._asked = step.function, encode(given.arguments, f"{self._name}'s arguments")
        self._rejected: frozenset[int] = frozenset()
        reader = READER.get()
        self._known = _values.setdefault(reader, {}) if reader else {}
        if self._asked in self._known:
            return
        project = reader.tracker.project if reader else hook.unobserved(calling_script)[0]
        self._store = Store(project)
        # A copy, since a fingerprint does not see what calls do to a value that it knows.
        arguments = deepcopy(given.arguments)
        self._code = Fingerprinter(project).of(step.function, arguments, version=step.version)
        self._key = digest("step", self._code.key)

    def lock(self) -> BaseFileLock:
        return self._store.lock(self._key)

    @property
    def value(self) -> Any:
        return self._known[self._asked]

    def has_value(self) -> bool:
        """Whether there is one from this sweep, or a stored one that still holds."""
        if self._asked not in self._known and (found := hook.unobserved(self._stored)):
            self._take(*found)
        return self._asked in self._known

    @contextmanager
    def recording(self) -> Iterator[list[Any]]:
        """Track the block, and store the value that it appends.

        If it fails on replayed replies the error is swallowed, and the next try draws new ones.
        """
        made: list[Any] = []
        started, project, output = time.perf_counter(), self._store.project, None
        with self._store.journal() as journal, self._requests(journal) as traffic:
            with tracked(project, self._code, journal.append, traffic=traffic) as used:
                yield made
            if traffic.refused:  # and the step caught that
                raise Refused
            took = time.perf_counter() - started
            encoded = encode(made[0], f"{self._name}'s result")
            output = Output(new_id(), self._key, self._key, used.group, now(), took, services=False)
            value, shape = secrets.hide_value(*encoded)
            journal.append(output._replace(value=value, shape=shape))
        if output:
            self._take(output._replace(value=encoded[0], shape=encoded[1]), used.reads)

    def _take(self, output: Output, reads: list[Read]) -> None:
        assert output.value is not None
        note_again(self._store.project, reads)
        value = decode(output.value, output.shape, Classes(self._code.modules))
        self._known.setdefault(self._asked, value)

    def _stored(self) -> tuple[Output, list[Read]] | None:
        outputs = self._store.outputs([self._key])
        freshness = Freshness(self._store, outputs)
        for output in reversed(outputs):
            if freshness.holds(output) and (original := secrets.revealed(output)):
                return original, freshness.reads[output.reads]
        return None

    @contextmanager
    def _requests(self, journal: Journal) -> Iterator[Traffic]:
        """A step's requests are filed under its arguments, since all cases share its value."""
        own = Sender(new_id(), "", None, None, self._name, digest("step", self._asked[1]), 0)
        own = own._replace(rejected=self._rejected, fresh=bool(self._rejected))
        if outer := CALL.get():
            in_recheck = None if outer.sender.recorded is None else Recording()
            own = own._replace(call=outer.sender.call, eval=outer.sender.eval, recorded=in_recheck)
            traffic = Traffic(own, outer.ledger, outer.settings, self._version)
            traffic.on_refusal = lambda _: outer.refuse()
        else:
            ledger = Ledger(Replies(self._store, ()), journal.append, Budget())
            traffic = Traffic(own, ledger, Requests(), self._version)
        with adapters.installed(), closing(traffic):
            try:
                yield traffic
            except Exception as error:
                if self._rejected or not (report := traffic.close()):
                    raise
                self._rejected = frozenset(each.id for each in report.answered)
                if self._rejected <= report.paid or Failure.of(error, report.trouble).passing:
                    raise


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
