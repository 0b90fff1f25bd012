"""`@request`: any function as a request, for a model that is not reached over HTTP."""

import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from oryxeval import hook
from oryxeval.engine.current import READER, CurrentCase, current_case
from oryxeval.engine.tracked import tracked
from oryxeval.identity import Checker, Fingerprint, Fingerprinter, Reader, Tracker, note_again
from oryxeval.requests.exchange import Exchange, Reply, in_call
from oryxeval.requests.formats import Asked, Usage
from oryxeval.requests.state import State
from oryxeval.requests.traffic import CALL, Traffic
from oryxstore.errors import InputError
from oryxstore.keys import Key
from oryxstore.records import Read
from oryxstore.secrets import hide_value
from oryxstore.values import Classes, UnstorableError, decode, encode, to_json

F = TypeVar("F", bound=Callable[..., Any])

_fingerprints: "WeakKeyDictionary[Tracker, dict[object, tuple[Fingerprint, State]]]" = (
    WeakKeyDictionary()
)
"""Each function as it was when its sweep first asked, before it had loaded anything."""


def request(function: F) -> F:
    """Record each call of a function as a request, and replay it in later sweeps.

    It is keyed by its code and its arguments, and runs again if a file that it read has changed.
    Its result must be storable. Outside a sweep it is just the function.
    """
    if not inspect.isfunction(function) or _is_generator(function):
        raise InputError("Write @request above a function that returns its result.")

    @wraps(function)
    def plain(*args: Any, **kwargs: Any) -> Any:
        if (made := _begin(function, args, kwargs)) is None:
            return function(*args, **kwargs)
        if reply := made.stored():
            return made.replayed(reply)
        with made.recording() as returned:
            returned.append(function(*args, **kwargs))
        return returned[0]

    @wraps(function)
    async def awaited(*args: Any, **kwargs: Any) -> Any:
        if (made := _begin(function, args, kwargs)) is None:
            return await function(*args, **kwargs)
        if reply := await made.astored():
            return made.replayed(reply)
        with made.recording() as returned:
            returned.append(await function(*args, **kwargs))
        return returned[0]

    return cast(F, awaited if inspect.iscoroutinefunction(function) else plain)


def _is_generator(function: Any) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def _begin(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> "_FunctionRequest | None":
    """The request that this call of the function is, or None outside a running call."""
    traffic, reader = CALL.get(), READER.get()
    if not (in_call() and traffic and reader) or (traffic.closed and not traffic.abandoned):
        return None
    given = inspect.signature(function).bind(*args, **kwargs)
    given.apply_defaults()
    # Data is the request's body. An object, such as `self` or a client, is keyed as code is.
    objects = {name: value for name, value in given.arguments.items() if not _is_data(value)}
    data = {name: value for name, value in given.arguments.items() if name not in objects}
    known = _fingerprints.setdefault(reader.tracker, {})
    if objects or function not in known:  # an object may have changed since the last request
        code = Fingerprinter(reader.tracker.project).of(function, objects)
        found = code, State(function, code)
    else:
        found = known[function]
    code, state = found if objects else known.setdefault(function, found)
    return _FunctionRequest(traffic, reader, function.__qualname__, code, state.key(), data)


def _is_data(value: Any) -> bool:
    try:
        encode(value)
    except UnstorableError:
        return False
    return True


class _FunctionRequest(Exchange):
    """A call of a `@request` function. Its reply holds the result, the artifacts and the reads."""

    def __init__(
        self,
        traffic: Traffic,
        reader: Reader,
        name: str,
        code: Fingerprint,
        state: Key,
        data: dict[str, Any],
    ) -> None:
        body, shape = encode(data, modules=False)
        super().__init__(
            traffic, Asked("function", name), "function:", (code.key, state, shape), body
        )
        self._project, self._code, self._name = reader.tracker.project, code, name

    def accepts(self, reply: str) -> bool:
        reads = _reads(json.loads(reply)) if reply else []
        return not hook.unobserved(Checker(self._project).stale, reads)

    def replayed(self, reply: Reply) -> Any:
        stored = json.loads(reply.body)
        note_again(self._project, _reads(stored))
        kept = decode(to_json(stored["kept"]), stored["shape"], Classes(self._code.modules))
        current_case().artifacts |= kept["artifacts"]
        return kept["result"]

    @contextmanager
    def recording(self) -> Iterator[list[Any]]:
        """Run the block as the request, whose result is the value that it appends."""
        returned: list[Any] = []
        outer = current_case()
        inner = CurrentCase(self._traffic.sender.case_name or "", outer.repeat)
        try:
            with self.sending(), tracked(self._project, self._code, case=inner) as used:
                yield returned
            kept = {"result": returned[0], "artifacts": inner.artifacts}
            text, shape = hide_value(*encode(kept, f"{self._name}()"))
        except BaseException as error:
            self.end(error)
            self._traffic.trouble = None  # the exception itself says whether to try again
            raise
        outer.artifacts |= inner.artifacts
        outer.named = outer.named or inner.named
        note_again(self._project, used.reads)
        reply = {"kept": json.loads(text), "shape": shape, "reads": [r[1:4] for r in used.reads]}
        self.answered(200, {"content-type": "application/json"})
        self.add(to_json(reply).encode())
        self.end(usage=Usage(complete=True, figures=inner.metrics))


def _reads(reply: dict[str, Any]) -> list[Read]:
    return [Read(0, *read) for read in reply["reads"]]
