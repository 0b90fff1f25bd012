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
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from itertools import takewhile
from queue import LifoQueue
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from oryxeval.requests import leftovers
from oryxeval.requests.claims import Refused
from oryxeval.requests.traffic import CALL, SENDING

Method = Callable[..., Any]
Patch = tuple[type, str, Callable[[Method], Method]]
"""A class, the name of a method, and a function that wraps the method."""

CARRIED: list[ContextVar[Any]] = [SENDING]
"""Other variables that go with the call. Where there is no call, they are None."""

_Values = list[tuple[ContextVar[Any], Any]]

_SEVERAL = object()
_SENDERS: WeakKeyDictionary[object, object] = WeakKeyDictionary()
"""For each queue, the call that has put work in it, or `_SEVERAL`."""
_SERVED: ContextVar[tuple[object, frozenset[object]] | None]
_SERVED = ContextVar("oryx_served", default=None)
"""A call, and the queues that this thread or task has taken from while it was that call's."""
_WITHHELD: ContextVar[_Values | None] = ContextVar("oryx_withheld", default=None)
"""In a thread that loops: the values of the call that started it."""


def leave_if_serving_others() -> None:
    """Untie this thread or task from its call, if it may be doing another call's work."""
    call = CALL.get()
    if call and any(_SENDERS.get(queue, call) is not call for queue in _served(call)):
        for variable in (CALL, *CARRIED):
            variable.set(None)


def _served(call: object) -> frozenset[object]:
    """One task runs many calls in turn, and what it took for an earlier one says nothing."""
    served = _SERVED.get()
    return served[1] if served and served[0] is call else frozenset()


def _values() -> _Values | None:
    """What to hand on from here: the call first. None outside a call."""
    leave_if_serving_others()
    if (call := CALL.get()) is None:
        return None
    return [(CALL, call), *((variable, variable.get(None)) for variable in CARRIED)]


def _run(values: _Values, function: Method, /, *args: Any, **kwargs: Any) -> Any:
    tokens = [_SERVED.set(None), *(variable.set(value) for variable, value in values)]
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

    return [(threading.Thread, "start", wrap), (threading.Thread, "__init__", _creating)]


def _creating(init: Method) -> Method:
    def create_in_call(thread: Any, /, *args: Any, **kwargs: Any) -> None:
        init(thread, *args, **kwargs)
        # A thread is a daemon if its maker is one, which without oryx it would not be.
        if kwargs.get("daemon") is None and CALL.get() and leftovers.in_our_daemon():
            thread.daemon = False

    return create_in_call


def _run_thread(thread: Any, values: _Values, run: Method) -> None:
    vars(thread).pop("run", None)  # or the thread would refer to itself
    with suppress(Refused):  # the sweep says why it stops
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
    return [(queue.Queue, "put", _putting), (queue.Queue, "get", _taking)]


def async_queue_patches(asyncio: Any) -> list[Patch]:
    # `get` is noted when it is called, since `wait_for` may await it in another task.
    methods = {"put_nowait": _putting, "get_nowait": _taking, "get": _taking}
    return [(asyncio.Queue, name, wrap) for name, wrap in methods.items()]


def _putting(put: Method) -> Method:
    def put_in_call(queue: Any, *args: Any, **kwargs: Any) -> Any:
        leave_if_serving_others()
        # A stack holds connections, not work. And one who took from the queue before is giving
        # something back, such as a pooled client.
        call = CALL.get()
        is_work = call and not isinstance(queue, LifoQueue) and queue not in _served(call)
        if is_work and _SENDERS.setdefault(queue, call) is not call:
            _SENDERS[queue] = _SEVERAL
        return put(queue, *args, **kwargs)

    return put_in_call


def _taking(get: Method) -> Method:
    def take(queue: Any, *args: Any, **kwargs: Any) -> Any:
        withheld = _WITHHELD.get()
        if not (call := withheld[0][1] if withheld else CALL.get()):
            return get(queue, *args, **kwargs)
        _SERVED.set((call, _served(call) | {queue}))
        item = get(queue, *args, **kwargs)
        if withheld and _SENDERS.get(queue) is call:
            for variable, value in withheld:
                variable.set(value)
            _WITHHELD.set(None)
        leave_if_serving_others()
        return item

    return take
