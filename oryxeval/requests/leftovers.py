"""Letting the process exit, though a call left a thread or a child behind.

Python waits at exit for every thread, pool and child process. It cannot be told to give up on one,
so the threads that calls start are made daemons, and oryx does the waiting in its place, for a
few seconds.
"""

import atexit
import logging
import os
import sys
import threading
import time
from collections.abc import Collection
from functools import cache, partial
from typing import Any
from weakref import WeakSet

from oryxstore.exiting import Last, save_open_files

_GRACE_SECONDS = 3.0

_awaited: WeakSet[threading.Thread] = WeakSet()


def before_start(thread: threading.Thread) -> None:
    """For a thread that a call is about to start."""
    if not thread.daemon:
        thread.daemon = True
        _awaited.add(thread)
        _wait_at_exit()


def in_our_daemon() -> bool:
    """Whether the running thread is a daemon only because oryx made it one."""
    thread = threading.current_thread()
    return thread in _awaited or thread.name.startswith("oryx-")


def children() -> set[Any]:
    """The processes that `multiprocessing` would wait for."""
    module = sys.modules.get("multiprocessing")
    return set(module.active_children()) if module else set()


def give_up_at_exit(started: Collection[Any]) -> None:
    """Threads, and the child processes that were `started`, get a few seconds to finish."""
    # Pools are joined before `atexit` has its turn. This hook is the one that they use.
    threading._register_atexit(_give_up, os.getpid(), started)  # type: ignore[attr-defined]


def end_if_forked(pid: int) -> None:
    """Where a call ends. A child that it forked must not go on with the sweep of process `pid`."""
    if os.getpid() != pid:
        error = sys.exception()
        code = error.code if isinstance(error, SystemExit) else error
        sys.stdout.flush()
        os._exit(code if isinstance(code, int) else code is not None)


@cache
def _wait_at_exit() -> None:
    @atexit.register
    def wait() -> None:
        _set_deadline(threads := [thread for thread in list(_awaited) if thread.is_alive()])
        for thread in threads:
            thread.join()


def _save_files() -> None:
    """Python never frees what a running thread refers to, so it would not close the user's log."""
    if threading.active_count() > 1:
        save_open_files()


def _give_up(pid: int, started: Collection[Any]) -> None:
    if os.getpid() == pid:
        _set_deadline((*threading.enumerate(), *started))


def _set_deadline(workers: Collection[Any]) -> None:
    until = time.monotonic() + _GRACE_SECONDS
    for each in workers:
        vars(each).setdefault("join", partial(_join_until, until, each))


def _join_until(until: float, worker: Any, timeout: float | None = None) -> None:
    type(worker).join(worker, max(0.0, until - time.monotonic()))
    if worker.is_alive():
        _say_so()
        if hasattr(worker, "kill"):
            worker.kill()


@cache
def _say_so() -> None:
    logging.getLogger("oryx").warning("Exiting, though work that a call started has not ended.")


atexit.register(Last(_save_files))
