"""Finding the project modules that code imports while it runs."""

import os
import re
import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from oryxeval import hook
from oryxeval.identity.graph import Namespace
from oryxeval.identity.libraries import home_of
from oryxeval.identity.probes import files_under
from oryxstore.project import Project

_FILE_NAME = re.compile(r"[\w./-]*\w\.[a-z]{2,8}")


def absolute(name: str, level: int, namespace: Namespace) -> str:
    if not level:
        return name
    package = str(namespace.get("__package__") or "").rsplit(".", level - 1)[0]
    return ".".join(filter(None, (package, name)))


def load(name: str) -> ModuleType | None:
    """Import now what a call would import, so that its values can be read like any others."""
    if name in sys.modules:
        return sys.modules[name]
    was, hook.thread.busy = hook.thread.busy, False
    try:
        return import_module(name) if find_spec(name) else None
    except (Exception, SystemExit):  # The call will meet the same error, and report it.
        return None
    finally:
        hook.thread.busy = was


def candidates(project: Project, start: str, importer: Namespace) -> list[str]:
    """The project files that a module name with this start could be."""
    name = absolute(start.lstrip("."), len(start) - len(start.lstrip(".")), importer)
    package = name.rstrip(".") if start.startswith(".") else name.rpartition(".")[0]
    if package and home_of(package) not in (hook.PROJECT, None):
        return []
    folders = getattr(package and load(package), "__path__", None) or [str(project.root)]
    # The eval file holds scorers and the list of arms, and nothing imports it.
    left_out = {importer.get("__file__"), getattr(sys.modules.get("__main__"), "__file__", None)}
    skipped = {os.path.abspath(file) for file in left_out if file}
    return [
        file for folder in folders for file in files_under(folder, ".py") if file not in skipped
    ]


def looks_like_file(text: str) -> bool:
    return len(text) < 200 and bool(_FILE_NAME.fullmatch(text))
