"""Which of the user's files has called into oryx, and the project that it belongs to."""

import sys
from pathlib import Path

from oryxeval import hook
from oryxeval.engine.script import current_host
from oryxstore.project import Project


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
