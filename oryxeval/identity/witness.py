"""Who touched what: turns the hook's events into touches, and hands them to whoever listens.

Inside a call a touch goes to that call. In a thread that no call's context reached, it goes to
the running sweeps. Anything else that project code does is kept in `outside`, with the statements
that were running, for fingerprints to pick from.
"""

import os
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any, NamedTuple

from oryxeval.identity import hook, probes, state
from oryxeval.identity.hook import LIBRARY, OWN, PROJECT, origin


class Stack(NamedTuple):
    functions: tuple[CodeType, ...]
    """The project's functions that were running, innermost first."""
    statements: tuple[tuple[str, int], ...]
    """The file and line of each top-level statement that was running."""
    libraries: frozenset[str]
    """Libraries between the touch and the project's code: any of them may keep what it read."""


class Touch(NamedTuple):
    kind: str
    target: str
    """An absolute path, or a variable's name."""
    stack: Stack
    relative: str | None = None
    """The path as it was asked for, if that rested on the working directory."""


Listener = Callable[[str, Touch], None]
"""Takes the action and the touch."""

CALL: ContextVar[Listener | None] = ContextVar("oryx_call", default=None)
sweeps: list[Listener] = []
outside: dict[Touch, str] = {}
"""Each read made outside calls, with the digest of what it found."""
cases: set[str] = set()
"""Files that cases were loaded from. Each case's own inputs are in its key."""

IMPORTS = "importlib"
"""Stands among the libraries for `sys.modules`, which keeps whatever a module read."""

_KINDS = {"list": probes.FOLDER, "glob": probes.GLOB, "stat": probes.EXISTS, "run": probes.CODE}
_GLOBBERS = frozenset(
    {"_iterdir", "_select_from", "_iterate_directories", "_scandir", "glob", "rglob", "_glob0"}
    | {"select_wildcard", "select_recursive_step", "select_exists"}
)
_KEPT_OUTSIDE = frozenset({"read", "update", "list", "glob", "connect", "getenv"})
_MOST_KEPT = 200_000


def notice(action: str, target: str, frame: FrameType | None) -> None:
    listener = CALL.get()
    if action not in _KEPT_OUTSIDE and not (listener or sweeps):
        return
    traced = _trace(action, target, frame)
    if traced is None:
        return
    stack, asker = traced
    by_oryx, by_project = asker.startswith("oryx"), asker == PROJECT and not stack.libraries
    if asker.startswith("oryxeval.cases.") and action == "read":
        cases.add(os.path.abspath(target))
    if not listener and (by_oryx or not (_is_stray() or stack.functions or stack.statements)):
        return
    if touch := _touch(action, target, stack, by_project):
        _deliver(action, touch)


def _is_stray() -> bool:
    return bool(sweeps) and threading.current_thread() is not threading.main_thread()


def _deliver(action: str, touch: Touch) -> None:
    if listener := CALL.get():
        listener(action, touch)
    elif _is_stray():
        for sweep in list(sweeps):
            sweep(action, touch)
    elif action in _KEPT_OUTSIDE and len(outside) < _MOST_KEPT and touch.kind != probes.REF:
        outside.pop(touch, None)  # The newest comes last.
        outside[touch] = probes.first_look(touch.kind, touch.target)


def site_of(touch: Touch) -> str:
    """The function that did the reading. When it reads again, it has let go of the old text."""
    functions = touch.stack.functions
    return functions[0].co_qualname if functions else ""


def note(kind: str, name: str) -> None:
    """Count something that no hook sees as read, by whoever is running."""
    stack, _ = _trace("note", name, sys._getframe(1)) or (Stack((), (), frozenset()), "")
    hook.unobserved(_deliver, "read", Touch(kind, name, stack))


def _touch(action: str, target: str, stack: Stack, by_project: bool) -> Touch | None:
    if action in ("getenv", "setenv"):
        wanted = action == "setenv" or probes.is_setting(target, by_project)
        return Touch(probes.ENV, target, stack) if wanted else None
    if action == "connect":
        target = target.removeprefix("file:").partition("?")[0]
        if target in ("", ":memory:"):
            return None
    path = os.path.abspath(target)
    if probes.is_machinery(path) or (action in ("pass", "run") and not os.path.isfile(path)):
        return None
    kind = _KINDS.get(action) or probes.kind_of_file(path)
    relative = target if kind == probes.FILE and not os.path.isabs(target) else None
    return Touch(kind, path, stack, relative if action == "read" else None)


def _trace(action: str, target: str, frame: FrameType | None) -> tuple[Stack, str] | None:
    """The stack, and who asked: the project or a module of oryx. None for Python's own work."""
    functions, statements, libraries = [], [], set()
    nearest = None
    quoting = False
    while frame:
        code = frame.f_code
        whose = origin(code.co_filename)
        if whose == PROJECT:
            nearest = nearest or PROJECT
            if code.co_name == "<module>":
                statements.append((code.co_filename, frame.f_lineno))
            else:
                functions.append(code)
        elif whose == OWN:
            nearest = nearest or str(frame.f_globals.get("__name__"))
            if functions or statements:
                break
        elif nearest is None:
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if whose == LIBRARY:
                libraries.add(package)
            elif _is_housekeeping(action, package, code):
                return None
            if package in ("linecache", "inspect") and target.endswith(".py"):
                quoting = code.co_name != "getsource"
        frame = frame.f_back
    if quoting:  # a traceback or a warning, showing a line of source
        return None
    if action == "run" or (statements and CALL.get()):
        libraries.add(IMPORTS)
    stack = Stack(tuple(functions), tuple(statements), frozenset(libraries))
    return stack, nearest or ""


def _is_housekeeping(action: str, package: str, code: CodeType) -> bool:
    """Importing a module, or a step of a glob that is recorded as a whole."""
    if code.co_filename.startswith("<frozen importlib") or package == "zipimport":
        return action != "run" and code.co_name != "get_data"  # which `pkgutil` calls too
    if package == "importlib" and "metadata" in code.co_filename:
        return True
    globbing = package in ("glob", "pathlib") and code.co_name in _GLOBBERS
    return globbing and action in ("list", "stat")


def _stat(path: Any, *args: Any, **options: Any) -> os.stat_result:
    if options.get("dir_fd") is None:
        hook.touch("stat", path, sys._getframe(1))
    return hook.stat(path, *args, **options)


def listen(sweep: Listener) -> None:
    """Start a sweep. `exists()` raises no audit event, so `os.stat` is wrapped meanwhile."""
    sweeps.append(sweep)
    if os.stat is hook.stat:
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if hook.stat in able:
                able.add(_stat)
        os.stat = _stat


def stop_listening(sweep: Listener) -> None:
    sweeps.remove(sweep)
    if not sweeps and os.stat is _stat:
        os.stat = hook.stat


def _forked() -> None:
    """A child must not report to its parent's sweep, whose locks it may have inherited shut."""
    CALL.set(None)
    sweeps.clear()
    state.forked()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forked)
