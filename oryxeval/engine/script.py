"""Eval files are ordinary scripts. This runs one, and lets a command stand behind its evals."""

import glob
import os
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from oryxeval import hook
from oryxeval.engine.definition import Eval
from oryxeval.engine.failures import user_traceback
from oryxstore import secrets
from oryxstore.errors import InputError, OryxError
from oryxstore.project import Project


class ScriptError(InputError):
    """An eval file raised. The message holds the user's own frames."""


class NotRun(BaseException):
    """A script used a result that was only planned, so it can go no further."""


@dataclass
class Host:
    """The command that is running a script. It decides what becomes of each eval."""

    handle: Callable[[Eval], Any]
    """Gives the eval's `Sweep` to have it run, or None to pass it over."""
    finished: Callable[[Any], None] = lambda result: None
    """Is shown each result before the script is."""
    project: Project | None = None
    """Stands in for the project that the script would find for itself."""
    deferred: list[Callable[[], Any]] = field(default_factory=list)
    """Evals that the script defines without running; they run when it ends."""
    folder: Path = field(default_factory=Path)
    environment: dict[str, str] = field(default_factory=dict)
    """The working directory and the variables before the script changed them."""
    cut_short: bool = False
    """The script used the result of an eval that was passed over, and so did not reach its end."""


_hosts: list[Host] = []
_started: list[tuple[Project, Path | None, str]] = []
_to_undo = ExitStack()
"""What the last script changed in this process. It stays until the next one runs."""


def current_host() -> Host | None:
    return _hosts[-1] if _hosts else None


def calling_script() -> tuple[Project, Path | None]:
    """The user's file that called into oryx, and its project. A notebook has no file."""
    frame = sys._getframe()
    inside = ("oryxeval.", "asyncio.", "click.")
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(inside):
        frame = frame.f_back
    return located(frame.f_globals.get("__file__"))


def located(file: str | None) -> tuple[Project, Path | None]:
    """The project and the full path for a module's `__file__`. A library's file gives no path."""
    path = Path(file).resolve() if file and Path(file).is_file() else None
    if path and hook.origin(str(path)) != hook.PROJECT:
        path = None
    host = current_host()
    return (host and host.project) or Project.find(path or "."), path


def numbered(definition: Eval) -> Eval:
    """The eval with its place in the running script, by which a worker finds it again."""
    which = (definition.project, definition.file, definition.name)
    namesakes = _started.count(which) if definition.file else 0
    _started.append(which)
    return replace(definition, position=len(_started), namesakes=namesakes)


def eval_files(given: Sequence[Path] = ()) -> list[Path]:
    """The given files, or else those that the project's configuration lists."""
    if given:
        return [path.resolve() for path in given]
    project = Project.find()
    files: list[Path] = []
    for pattern in project.config().evals:
        if not (matches := sorted(glob.glob(pattern, root_dir=project.root, recursive=True))):
            raise InputError(f"{project.config_path}: no file matches {pattern!r} in evals.")
        files += [(project.root / match).resolve() for match in matches]
    if not files:
        raise InputError(
            "No eval file was given, and .oryx/config.toml lists none. "
            "Name one, or start one with `oryx init NAME`."
        )
    return list(dict.fromkeys(files))


def run_script(path: Path, host: Host, arguments: Sequence[str] = ()) -> None:
    """Run a file as `python FILE` would, but able to import from the project's root too.

    It stays `__main__`, where stored classes are sought.
    """
    _to_undo.close()
    variables = os.environ.copy()
    original = variables | hook.set_by_libraries
    host.folder, host.environment = Path.cwd(), {k: v for k, v in original.items() if v is not None}
    _to_undo.callback(_leave, path.parent, host.folder, set(sys.modules))
    module = types.ModuleType("__main__")
    module.__file__ = str(path)
    sys.modules["__main__"] = module
    sys.argv[:] = [str(path), *arguments]
    _started.clear()
    sys.path.insert(0, str(path.parent))
    # Last, so that a project folder named like an installed package does not hide it.
    if (root := str((host.project or Project.find(path)).root)) not in sys.path[1:]:
        sys.path.append(root)
    _hosts.append(host)
    try:
        with _user_errors(path):
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        while host.deferred:
            with _user_errors(path):
                host.deferred.pop(0)()
    finally:
        _hosts.pop()
        _to_undo.callback(_restore_variables, variables, os.environ.copy())


def _leave(folder: Path, working_directory: Path, loaded: set[str]) -> None:
    """Two eval folders may each have a `helpers.py`; the second must not get the first one's."""
    os.chdir(working_directory)
    if str(folder) in sys.path:
        sys.path.remove(str(folder))
    for name in set(sys.modules) - loaded:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
        if file and hook.origin(file) == hook.PROJECT:
            del sys.modules[name]


def _restore_variables(before: dict[str, str], after: dict[str, str]) -> None:
    """Those that a library set on import are kept, since it will not be imported again."""
    for name in {name for name, _ in before.items() ^ after.items()} - hook.set_by_libraries.keys():
        if name in before:
            os.environ[name] = before[name]
        else:
            os.environ.pop(name, None)


@contextmanager
def _user_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except NotRun:
        _hosts[-1].cut_short = True
    except SystemExit as ending:
        if ending.code:
            raise
    except OryxError:
        raise
    except Exception as error:
        secrets.learn_environment()
        frames = secrets.message(user_traceback(error))
        raise ScriptError(f"{path.name} raised:\n{frames}") from None
