"""Notices the files, folders, variables and commands that this process uses.

`import oryxeval` installs it, so it imports little. What a call uses goes to that call. What is
used in a thread of the user's own goes to the running sweeps. What project code reads at any other
time is kept in `outside`. Audit hooks cannot be removed, so an event of no interest costs one
dictionary lookup.
"""

import atexit
import genericpath
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import lru_cache
from stat import S_ISREG
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeVar

from oryxstore.exiting import Last

T = TypeVar("T")
Signature = tuple[int, ...] | None

PROJECT, LIBRARY, STDLIB, OWN = "project", "library", "stdlib", "own"
IMPORTS = "importlib"
"""Stands among the libraries for `sys.modules`, which keeps whatever a module read."""

_HOME = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_OWN = tuple(os.path.join(_HOME, name, "") for name in ("oryxeval", "oryxstore"))
_STDLIB = os.path.join(os.path.dirname(os.__file__), "")
_SCRIPTS = os.path.join(sys.prefix, "Scripts" if os.name == "nt" else "bin", "")
_GLOBBERS = frozenset(
    {"_iterdir", "_select_from", "_iterate_directories", "_scandir", "glob", "rglob", "_glob0"}
    | {"select_wildcard", "select_recursive_step", "select_exists"}
)
# These only wrap the user's threads and clients, so what is read beneath them is not oryx's.
_WRAPPERS = ("oryxeval.requests.threads", "oryxeval.requests.adapters")
_KEPT_OUTSIDE = frozenset({"file", "folder", "glob", "env", "append"})
_SETTING_UP = ("file", "env", "setenv")
_MOST_KEPT, _MOST_COPIED, _LARGEST_COPIED = 200_000, 2_000, 1 << 18
_MOST_ASKED = 50


class Stack(NamedTuple):
    functions: tuple[CodeType, ...]
    """The project's functions that were running, innermost first."""
    statements: tuple[tuple[str, int], ...]
    """The file and line of each top-level statement that was running."""
    libraries: frozenset[str]
    """Libraries between the event and the project's code: any of them may keep what it read."""


class Event(NamedTuple):
    action: str
    """A kind of read from `probes`, or write, append, mkdir, setenv, copyenv or spawn."""
    target: str
    """An absolute path or a variable's name; for setenv `name=value`; for spawn the folder and
    the words, joined by NUL."""
    stack: Stack
    relative: str | None = None
    """The path as it was asked for, if that rested on the working directory."""


class ReadListener:
    """Is told of events. The dicts hold answers already heard, so that asking again is quick."""

    __slots__ = ("heard", "settled")

    def __init__(self, settled: dict[Any, object]) -> None:
        self.heard: dict[Any, object] = {}
        self.settled = settled

    def notice(self, event: Event) -> bool:
        """True if later listeners with the same `settled` need not hear of it."""
        raise NotImplementedError


class _OwnThreads(ReadListener):
    """Listens in threads that the user started, where no call's context reaches."""

    def notice(self, event: Event) -> bool:
        for sweep in list(_sweeps):
            sweep(event)
        return False


class _Thread(threading.local):
    busy = False
    copying: list[str] | None = None


CALL: ContextVar[ReadListener | None] = ContextVar("oryx_call", default=None)
thread = _Thread()
own_threads = _OwnThreads({})
loaded: dict[str, bytes] = {}
"""The source of each project module when it was run, which later edits do not change."""
outside: dict[Event, bytes | Signature] = {}
"""Each read made outside calls, with the file's content then, or else its signature."""
case_files: set[str] = set()
set_by_libraries: dict[str, str | None] = {}
"""The variables that libraries have set while they were imported, and what each was before."""
stat = os.stat
"""The real one: `os.stat` is replaced while calls run."""

_sweeps: list[Callable[[Event], None]] = []
_replaced: list[tuple[object, str, object]] = []
_asked: dict[str, int] = {}
_moved = False
"""The working directory has changed during a sweep, so a relative path may be another file."""


@lru_cache(maxsize=16_384)
def origin(filename: str) -> str:
    """Whose code a file holds. An editable install is outside site-packages: the project's."""
    if filename.startswith(_OWN):
        return OWN
    if "site-packages" in filename or "dist-packages" in filename or filename.startswith(_SCRIPTS):
        return LIBRARY
    return STDLIB if filename.startswith((_STDLIB, "<frozen ")) else PROJECT


def install() -> None:
    if isinstance(os.environ, _Environ):
        return
    for module in list(sys.modules.values()):
        names = vars(module) if type(module) is type(os) else {}  # Lazy modules stay unloaded.
        if isinstance(file := names.get("__file__"), str) and origin(file) == PROJECT:
            keep_source(file)
    os.environ.__class__ = _Environ
    sys.addaudithook(_audit)
    if os.name == "posix":
        os.environb.__class__ = _Environ
        os.register_at_fork(after_in_child=_forked)
    atexit.register(Last(_retire))


def _retire() -> None:
    """Python is about to empty this module, and finalizers may still use files and variables."""
    _EVENTS.clear()
    os.environ.__class__ = getattr(os, "environb", os.environ).__class__ = os._Environ


def listen(sweep: Callable[[Event], None]) -> None:
    """Start a sweep. `exists()` raises no audit event, so `os.stat` is wrapped meanwhile."""
    global _moved
    _sweeps.append(sweep)
    if os.stat is not stat:
        return
    _moved = False
    _replace(os, "stat", _stat)
    _replace(os, "access", _access)
    _replace(os.path, "lexists", _lexists)
    for name in ("exists", "isfile", "isdir"):
        # From Python 3.12, Windows has native ones that do not go through `os.stat`.
        if getattr(getattr(os.path, name), "__module__", None) == "nt":
            _replace(os.path, name, getattr(genericpath, name))


def _replace(module: object, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(module, name)
    _replaced.append((module, name, original))
    setattr(module, name, wrapper)
    # The standard library looks a function up in these before it passes such an option.
    for option in ("dir_fd", "fd", "follow_symlinks", "effective_ids"):
        if original in (able := getattr(os, f"supports_{option}")):
            able.add(wrapper)


def stop_listening(sweep: Callable[[Event], None]) -> None:
    _sweeps.remove(sweep)
    while _replaced and not _sweeps:
        setattr(*_replaced.pop())


def unobserved(work: Callable[..., T], *args: Any) -> T:
    """Run oryx's own look at files without it counting as the user's."""
    was, thread.busy = thread.busy, True
    try:
        return work(*args)
    finally:
        thread.busy = was


def note(kind: str, name: str) -> None:
    """Count something that no hook sees as read, by whoever is running."""
    stack, _ = _trace(kind, name, sys._getframe(1)) or (Stack((), (), frozenset()), "")
    unobserved(_deliver, Event(kind, name, stack), _listener())


def signature(path: str) -> Signature:
    """Changes whenever a regular file does: a program can set mtime back, but not ctime."""
    try:
        found = stat(path)
    except (OSError, ValueError):
        return None
    regular = S_ISREG(found.st_mode)
    return (found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino) if regular else None


def keep_source(file: str) -> None:
    try:
        with open(file, "rb") as source:
            loaded[os.path.abspath(file)] = source.read()
    except (OSError, ValueError):
        pass  # A notebook cell, or a module in a zip file.


def _listener() -> ReadListener | None:
    if listener := CALL.get():
        return listener
    in_own_thread = _sweeps and threading.get_ident() != threading.main_thread().ident
    return own_threads if in_own_thread else None


def _report(action: str, target: Any, frame: FrameType | None, answer: object = None) -> None:
    """`answer` is what `stat` or `os.environ` gave, which a listener need hear only once."""
    listener = _listener()
    if thread.busy or not (listener or action in _KEPT_OUTSIDE):
        return
    thread.busy = True
    try:
        event = _event(action, os.fsdecode(target), frame)
        settles = _deliver(event, listener) if event else False
        if listener and answer is not None and event and not (_moved and event.relative):
            listener.settled.pop(target, None)
            (listener.settled if settles else listener.heard)[target] = answer
    except (OSError, ValueError, TypeError):
        pass  # No such working directory, a NUL in the name, or a file descriptor.
    finally:
        thread.busy = False


def _event(action: str, target: str, frame: FrameType | None) -> Event | None:
    is_path = action not in ("env", "setenv", "copyenv", "spawn")
    installed = is_path and os.path.isabs(target) and origin(target) != PROJECT
    if (installed and action != "exists") or not (traced := _trace(action, target, frame)):
        return None
    stack, asker = traced
    if asker.startswith("oryxeval.cases.") and action == "file":
        case_files.add(os.path.abspath(target))
    if asker.startswith("oryx") and not (is_path and CALL.get()):
        return None
    if not is_path:
        return Event(action, target, stack)
    return Event(action, os.path.abspath(target), stack, None if os.path.isabs(target) else target)


def _deliver(event: Event, listener: ReadListener | None) -> bool:
    if listener:
        return listener.notice(event)
    by_project = event.stack.functions or event.stack.statements
    if by_project and event.action in _KEPT_OUTSIDE and len(outside) < _MOST_KEPT:
        seen: bytes | Signature = signature(event.target) if event.action == "file" else None
        if seen and seen[0] < _LARGEST_COPIED and len(outside) < _MOST_COPIED:
            with open(event.target, "rb") as file:
                seen = file.read()
        outside.pop(event, None)  # The newest comes last.
        outside[event] = seen
    return False


def _trace(action: str, target: str, frame: FrameType | None) -> tuple[Stack, str] | None:
    """The stack, and who asked: the project or a module of oryx. None for Python's own work."""
    functions, statements, libraries = [], [], set()
    asker = None
    quoting = False
    while frame:
        code = frame.f_code
        whose = origin(code.co_filename)
        if whose == PROJECT:
            asker = asker or PROJECT
            if code.co_name == "<module>":
                statements.append((code.co_filename, frame.f_lineno))
            else:
                functions.append(code)
        elif whose == OWN:
            module = str(frame.f_globals.get("__name__"))
            if not module.startswith(_WRAPPERS):
                asker = asker or module
                if functions or statements:
                    break
        elif asker is None:
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if whose == LIBRARY:
                libraries.add(package)
            elif _is_housekeeping(action, package, code):
                # A library that a call imports may take its settings then, or load a .env file.
                importing = code.co_filename.startswith("<frozen importlib")
                if not (importing and libraries and action in _SETTING_UP and CALL.get()):
                    return None
            if package in ("linecache", "inspect") and target.endswith(".py"):
                quoting = code.co_name != "getsource"
        frame = frame.f_back
    if quoting:  # a traceback or a warning, showing a line of source
        return None
    if action == "code" or (statements and CALL.get()):
        libraries.add(IMPORTS)
    return Stack(tuple(functions), tuple(statements), frozenset(libraries)), asker or ""


def _is_housekeeping(action: str, package: str, code: CodeType) -> bool:
    """Importing a module, looking for a proxy, or a step of a glob that is reported whole."""
    if code.co_filename.startswith("<frozen importlib") or package == "zipimport":
        return action != "code" and code.co_name != "get_data"  # which `pkgutil` calls too
    if package == "importlib" and "metadata" in code.co_filename:
        return True
    globbing = package in ("glob", "pathlib") and code.co_name in _GLOBBERS
    return code.co_name == "getproxies_environment" or (globbing and action in ("folder", "exists"))


def _opened(path: Any, mode: Any, flags: int) -> list[tuple[str, Any]]:
    if flags & (os.O_TRUNC | os.O_EXCL):
        return [("write", path)]
    return [("append" if flags & os.O_WRONLY else "file", path)]


def _ran(code: Any) -> list[tuple[str, Any]]:
    if not isinstance(code, CodeType) or origin(file := code.co_filename) != PROJECT:
        return []
    if file.startswith("<") or code.co_name != "<module>":
        return []
    unobserved(keep_source, file)
    return [("code", file)] if os.path.abspath(file) in loaded else []


def _connected(database: Any) -> list[tuple[str, Any]]:
    path = os.fsdecode(database).removeprefix("file:").partition("?")[0]
    return [] if path in ("", ":memory:") else [("file", path)]


def _spawned(words: Any, folder: Any = None) -> list[tuple[str, Any]]:
    words = [words] if isinstance(words, str | bytes | os.PathLike) else words
    return [("spawn", "\0".join(map(os.fsdecode, [folder or "", *words])))]


def _set_variable(name: Any, value: Any) -> list[tuple[str, Any]]:
    name = os.fsdecode(name)
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        importing = (
            frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__"
        )
        if importing and origin(frame.f_code.co_filename) == LIBRARY:
            set_by_libraries.setdefault(name, unobserved(os.environ.get, name))
    return [("setenv", f"{name}={os.fsdecode(value)}")]


def _changed_folder(path: Any) -> list[tuple[str, Any]]:
    global _moved
    _moved = True
    if listener := _listener():
        listener.heard.clear()
        listener.settled.clear()
    return []


_EVENTS: dict[str, Callable[..., list[tuple[str, Any]]]] = {
    "open": _opened,
    "exec": _ran,
    "sqlite3.connect": _connected,
    "os.chdir": _changed_folder,
    "os.listdir": lambda path: [("folder", "." if path is None else path)],
    "os.scandir": lambda path: [("folder", "." if path is None else path)],
    "subprocess.Popen": lambda program, words, folder, env: _spawned(words, folder),
    "os.system": _spawned,
    "os.mkdir": lambda path, *_: [("mkdir", path)],
    "os.remove": lambda path, folder: [("write", path)] if folder == -1 else [],
    "os.rename": lambda old, new, *_: [("write", old), ("write", new)],
    "os.putenv": _set_variable,
    "glob.glob/2": lambda pattern, deep, root, _: [
        ("glob", os.path.join(os.fsdecode(root or ""), os.fsdecode(pattern)))
    ],
    "pathlib.Path.glob": lambda folder, pattern: [("glob", os.path.join(folder, pattern))],
    "pathlib.Path.rglob": lambda folder, pattern: [("glob", os.path.join(folder, "**", pattern))],
}


def _audit(event: str, args: tuple[Any, ...], events: dict[str, Any] = _EVENTS) -> None:
    """It outlives this module's globals, so it holds `events` itself."""
    if event in events and not thread.busy:
        caller = sys._getframe().f_back
        for action, target in events[event](*args):
            _report(action, target, caller)


def _stat(path: Any, *args: Any, **options: Any) -> os.stat_result:
    mode = 0
    try:
        found = stat(path, *args, **options)
        mode = found.st_mode
        return found
    finally:
        if (listener := _listener()) and options.get("dir_fd") is None:
            name = os.fspath(path) if isinstance(path, str | os.PathLike) else path
            if listener.heard.get(name) != mode != listener.settled.get(name):
                _report("exists", name, sys._getframe(1), mode)


def _reporting(ask: Callable[..., bool]) -> Callable[..., bool]:
    """Wraps a question about a path that does not go through `os.stat`."""

    def wrapper(path: Any, *args: Any, **options: Any) -> bool:
        if options.get("dir_fd") is None:
            _report("exists", path, sys._getframe(1))
        return ask(path, *args, **options)

    return wrapper


_access, _lexists = _reporting(os.access), _reporting(os.path.lexists)
_variable = os._Environ.__getitem__


class _Environ(os._Environ):  # type: ignore[type-arg]
    """`os.environ`, reporting each variable that is asked for, and each copy."""

    def __iter__(self) -> Iterator[str]:
        _report("copyenv", "", sys._getframe(1))
        names = list(super().__iter__())
        thread.copying = names[::-1]
        return iter(names)

    def __getitem__(self, name: str) -> Any:
        if thread.copying and thread.copying[-1] == name:  # A copy asks for each in turn.
            return _variable(self, thread.copying.pop())
        thread.copying = None
        value = self.get(name)
        return _variable(self, name) if value is None else value

    def get(self, name: str, default: Any = None) -> Any:
        try:
            value = answer = _variable(self, name)
        except KeyError:
            value, answer = default, False
        if listener := _listener():
            if listener.heard.get(name) != answer != listener.settled.get(name):
                _report("env", name, _asking_frame(), answer)
        elif (times := _asked.get(name, 0)) < _MOST_ASKED and not thread.busy:
            _asked[name] = times + 1
            _report("env", name, _asking_frame())
        return value


def _asking_frame() -> FrameType | None:
    frame = sys._getframe(2)
    return frame.f_back if frame.f_globals is globals() else frame


def _forked() -> None:
    """A child must not report to its parent's sweep, whose locks it may have inherited shut."""
    CALL.set(None)
    _sweeps.clear()
