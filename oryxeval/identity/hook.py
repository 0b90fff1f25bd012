"""What the process touches, as it happens: files, folders, the environment, and modules run.

`import oryxeval` installs this, so it imports only what Python has already loaded. It notices and
passes on; `witness` decides what a touch means. Audit hooks cannot be removed, so the path for
events of no interest is one dictionary lookup.
"""

import os
import sys
from _thread import _local
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

PROJECT, LIBRARY, STDLIB, OWN = "project", "library", "stdlib", "own"

_HOME = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_OWN = tuple(os.path.join(_HOME, name, "") for name in ("oryxeval", "oryxstore"))
_STDLIB = os.path.join(os.path.dirname(os.__file__), "")
_SCRIPTS = os.path.join(sys.prefix, "Scripts" if os.name == "nt" else "bin", "")
_WITNESS = "oryxeval.identity.witness"
_WRITING = os.O_WRONLY | os.O_APPEND | os.O_TRUNC | os.O_CREAT

loaded: dict[str, bytes] = {}
"""The source of each project module when it was run, which later edits do not change."""
filled_early: dict[int, object] = {}
"""The project's `functools` caches that were filled before the hook, from reads nobody saw."""
stat = os.stat
"""The real one: `os.stat` is replaced while calls run."""


class _Thread(_local):
    busy = False
    scan: list[str] | None = None


thread = _Thread()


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
        file = names.get("__file__")
        if isinstance(file, str) and origin(file) == PROJECT:
            _keep_source(file)
            caches = [value for value in names.values() if type(value) is type(origin)]
            filled_early.update({id(c): c for c in caches if c.cache_info().currsize})
    os.environ.__class__ = _Environ
    sys.addaudithook(_audit)


def unobserved(work: Callable[..., Any], *args: Any) -> Any:
    """Run our own look at files without it counting as the user's."""
    was, thread.busy = thread.busy, True
    try:
        return work(*args)
    finally:
        thread.busy = was


def touch(action: str, target: Any, frame: FrameType | None) -> None:
    if thread.busy:
        return
    if isinstance(target, bytes | os.PathLike):
        target = os.fsdecode(target)
    if not isinstance(target, str) or (os.path.isabs(target) and origin(target) != PROJECT):
        return
    # The import system scanning a folder is no read, and may be loading `witness`'s own imports.
    if _WITNESS not in sys.modules and not _is_the_projects(frame):
        return
    thread.busy = True
    try:
        from oryxeval.identity.witness import notice

        notice(action, target, frame)
    except (OSError, ValueError, ImportError):
        pass  # No such working directory, a NUL in the name, or Python is shutting down.
    finally:
        thread.busy = False


def _is_the_projects(frame: FrameType | None) -> bool:
    """Spares imports and `oryx --help` the loading of `witness`, which would drop their touches."""
    while frame:
        code = frame.f_code
        if code.co_filename.startswith("<frozen importlib") and code.co_name != "get_data":
            return False
        if origin(code.co_filename) == PROJECT:
            return True
        frame = frame.f_back
    return False


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event in _EVENTS and not thread.busy:
        caller = sys._getframe().f_back
        for action, target in _EVENTS[event](*args):
            touch(action, target, caller)


def _opened(path: Any, mode: Any, flags: int) -> list[tuple[str, Any]]:
    if flags & _WRITING:
        return [("write", path)]
    return [("update" if flags & os.O_RDWR else "read", path)]


def _ran(code: Any) -> list[tuple[str, Any]]:
    if not isinstance(code, CodeType) or origin(file := code.co_filename) != PROJECT:
        return []
    if file.startswith("<") or code.co_name != "<module>":
        return []
    unobserved(_keep_source, file)
    return [("run", file)]


def _spawned(program: Any, words: Any, folder: Any, env: Any) -> list[tuple[str, Any]]:
    words = [words] if isinstance(words, str | bytes | os.PathLike) else words
    return [
        ("pass", os.path.join(os.fsdecode(folder or ""), token.strip("'\"").rpartition("=")[2]))
        for word in map(os.fsdecode, words)
        for token in dict.fromkeys([word, *word.split()[:50]])
        if len(token) < 256
    ]


def _keep_source(file: str) -> None:
    try:
        with open(file, "rb") as source:
            loaded[os.path.abspath(file)] = source.read()
    except (OSError, ValueError):
        pass  # A notebook cell, or a module in a zip file.


_EVENTS: dict[str, Callable[..., list[tuple[str, Any]]]] = {
    "open": _opened,
    "exec": _ran,
    "os.listdir": lambda path: [("list", "." if path is None else path)],
    "os.scandir": lambda path: [("list", "." if path is None else path)],
    "sqlite3.connect": lambda path: [("connect", path)],
    "subprocess.Popen": _spawned,
    "os.system": lambda command: _spawned(None, command, None, None),
    "os.mkdir": lambda path, *_: [("mkdir", path)],
    "os.remove": lambda path, folder: [("write", path)] if folder == -1 else [],
    "os.rename": lambda old, new, *_: [("write", old), ("write", new)],
    "os.putenv": lambda name, _: [("setenv", name)],
    "glob.glob/2": lambda pattern, deep, root, _: [
        ("glob", os.path.join(os.fsdecode(root or ""), os.fsdecode(pattern)))
    ],
    "pathlib.Path.glob": lambda folder, pattern: [("glob", os.path.join(folder, pattern))],
    "pathlib.Path.rglob": lambda folder, pattern: [("glob", os.path.join(folder, "**", pattern))],
}


class _Environ(os._Environ):  # type: ignore[type-arg]
    """`os.environ`, telling of each variable asked for by name."""

    def __iter__(self) -> Iterator[str]:
        names = list(super().__iter__())
        thread.scan = names[::-1]
        return iter(names)

    def __getitem__(self, name: str) -> str:
        # A copy asks for every variable in order, and says nothing about which ones matter.
        if thread.scan and thread.scan[-1] == name:
            thread.scan.pop()
        else:
            thread.scan = None
            touch("getenv", name, sys._getframe(1))
        return super().__getitem__(name)  # type: ignore[no-any-return]
