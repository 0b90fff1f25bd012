"""Which call a request belongs to, when it is made in one of the user's threads or tasks.

Python hands context variables to new tasks, but not to threads. During a sweep the call also goes
with each item given to a thread pool, and to each thread that it starts.

A worker that one call starts may go on to serve others. Its requests belong to no call, and go out
live. Two signs give it away:

- It takes from a `queue.Queue` or `asyncio.Queue` that another call has put work in.
- Its thread's function has a `while` loop, which may wait for work in ways that cannot be seen.
  Such a thread gets the call only once it takes from a queue that this call alone has filled.
"""

import dis
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache, partial
from itertools import takewhile
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from oryxeval.requests import leftovers
from oryxeval.requests.traffic import CALL, SENDING

Method = Callable[..., Any]
Patch = tuple[type, str, Callable[[Method], Method]]
"""A class, the name of a method, and a function that wraps the method."""

CARRIED: list[ContextVar[Any]] = [SENDING]
"""Other variables that go with the call. Where there is no call, they are None."""

_Values = list[tuple[ContextVar[Any], Any]]


class _Senders:
    """Which calls have put work in one queue."""

    def __init__(self) -> None:
        self.calls: list[object] = []  # two different ones are enough to tell

    def add(self, call: object) -> None:
        if all(sender is self.calls[0] is not call for sender in self.calls):
            self.calls.append(call)

    def are_only(self, call: object) -> bool:
        return bool(self.calls) and not self.other_than(call)

    def other_than(self, call: object) -> bool:
        return any(sender is not call for sender in self.calls)


_SENDERS: WeakKeyDictionary[object, _Senders] = WeakKeyDictionary()
_SERVED: ContextVar[frozenset[_Senders]] = ContextVar("oryx_served", default=frozenset())
"""The queues that this thread or task has taken from."""
_WITHHELD: ContextVar[_Values | None] = ContextVar("oryx_withheld", default=None)
"""In a thread that loops: the values of the call that started it."""


def leave_if_serving_others() -> None:
    """Untie this thread or task from its call, if it may be doing another call's work."""
    served = _SERVED.get()
    if served and (call := CALL.get()) and any(queue.other_than(call) for queue in served):
        for variable in (CALL, *CARRIED):
            variable.set(None)


def _values() -> _Values | None:
    """What to hand on from here: the call first. None outside a call."""
    leave_if_serving_others()
    if (call := CALL.get()) is None:
        return None
    return [(CALL, call), *((variable, variable.get(None)) for variable in CARRIED)]


def _run(values: _Values, function: Method, /, *args: Any, **kwargs: Any) -> Any:
    tokens = [_SERVED.set(frozenset()), *(variable.set(value) for variable, value in values)]
    try:
        return function(*args, **kwargs)
    finally:
        for token in tokens:
            token.var.reset(token)


def _run_item(values: _Values, function: Method, /, *args: Any, **kwargs: Any) -> Any:
    with values[0][1].working():
        return _run(values, function, *args, **kwargs)


def _carrying(submit: Method) -> Method:
    """Wrap a pool's method whose first argument is the function to run."""

    def carry(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if values := _values():
            if args:
                args = (partial(_run_item, values, args[0]), *args[1:])
            elif "func" in kwargs:
                kwargs["func"] = partial(_run_item, values, kwargs["func"])
        return submit(pool, *args, **kwargs)

    return carry


def executor_patches(module: Any) -> list[Patch]:
    return [(module.ThreadPoolExecutor, "submit", _carrying)]


def pool_patches(module: Any) -> list[Patch]:
    names = "apply_async map map_async starmap starmap_async imap imap_unordered"
    return [(module.ThreadPool, name, _carrying) for name in names.split()]


def thread_patches(threading: Any) -> list[Patch]:
    def wrap(start: Method) -> Method:
        def start_in_call(thread: Any) -> Any:
            if thread.ident is None and (values := _values()):
                leftovers.before_start(thread)
                plain = type(thread).run is threading.Thread.run
                if _may_serve(getattr(thread, "_target", None) if plain else type(thread).run):
                    values = [(_WITHHELD, values), (CALL, None)]
                thread.run = partial(_run_thread, thread, values, thread.run)
            return start(thread)

        return start_in_call

    return [(threading.Thread, "start", wrap)]


def _run_thread(thread: Any, values: _Values, run: Method) -> None:
    vars(thread).pop("run", None)  # or the thread would refer to itself
    _run(values, run)


def _may_serve(function: Any) -> bool:
    while isinstance(function, partial):
        function = function.func
    code = getattr(function, "__code__", None)
    return code is None or _has_open_loop(code)


@lru_cache(maxsize=256)
def _has_open_loop(code: CodeType) -> bool:
    """Whether a function has a `while` loop, or loops over `iter(get, sentinel)`."""
    steps = list(dis.get_instructions(code))
    if sys.version_info >= (3, 12):  # handlers come last, and jump back without being loops
        steps = list(takewhile(lambda step: step.opname != "PUSH_EXC_INFO", steps))
    loops = {step.argval for step in steps if "JUMP_BACKWARD" in step.opname}
    return "iter" in code.co_names or len(loops) > sum(s.opname == "FOR_ITER" for s in steps)


def queue_patches(queue: Any) -> list[Patch]:
    def wrap_put(put: Method) -> Method:
        def put_in_call(self: Any, *args: Any, **kwargs: Any) -> Any:
            if not isinstance(self, queue.LifoQueue):  # a stack holds connections, not work
                _putting(self)
            return put(self, *args, **kwargs)

        return put_in_call

    return [(queue.Queue, "put", wrap_put), (queue.Queue, "get", _taking)]


def async_queue_patches(asyncio: Any) -> list[Patch]:
    def wrap_put(put: Method) -> Method:
        def put_in_call(self: Any, item: Any) -> Any:
            _putting(self)
            return put(self, item)

        return put_in_call

    # `get` is noted when it is called, since `wait_for` may await it in another task.
    methods = {"put_nowait": wrap_put, "get_nowait": _taking, "get": _taking}
    return [(asyncio.Queue, name, wrap) for name, wrap in methods.items()]


def _senders(queue: Any) -> _Senders:
    return _SENDERS.setdefault(queue, _Senders())


def _putting(queue: Any) -> None:
    leave_if_serving_others()
    # One who took from the queue before is giving something back, such as a pooled client.
    if (call := CALL.get()) and (senders := _senders(queue)) not in _SERVED.get():
        senders.add(call)


def _taking(get: Method) -> Method:
    def take(queue: Any, *args: Any, **kwargs: Any) -> Any:
        withheld = _WITHHELD.get()
        if not (withheld or CALL.get()):
            return get(queue, *args, **kwargs)
        senders = _senders(queue)
        _SERVED.set(_SERVED.get() | {senders})
        item = get(queue, *args, **kwargs)
        if withheld and senders.are_only(withheld[0][1]):
            for variable, value in withheld:
                variable.set(value)
            _WITHHELD.set(None)
        leave_if_serving_others()
        return item

    return take
