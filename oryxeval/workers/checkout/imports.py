"""Make a process import the project from a checkout, however today's copy is installed."""

import json
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.metadata import distributions
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from urllib.parse import urlsplit

from oryxeval import hook


def import_from(checkout: Path, today: Path, borrowed: Sequence[str]) -> None:
    finder = _Redirect(checkout, today, borrowed)
    sys.path[:] = [
        *_installed_copies(finder),
        *(finder.moved(entry) or entry for entry in sys.path),
    ]
    sys.meta_path.insert(0, finder)


class _Redirect:
    """Editable installs may add a finder of their own, which `sys.path` does not show."""

    def __init__(self, checkout: Path, today: Path, borrowed: Sequence[str]) -> None:
        self.checkout, self._today = checkout, today
        self._left_alone = [checkout, *(today / name for name in borrowed)]

    def moved(self, place: str) -> str | None:
        """The checkout's counterpart of a place in the working tree."""
        path = Path(place).resolve()
        if not path.is_relative_to(self._today) or hook.origin(str(path)) != hook.PROJECT:
            return None
        if any(map(path.is_relative_to, self._left_alone)):
            return None
        return str(self.checkout / path.relative_to(self._today))

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if (
            not (spec and spec.origin and spec.has_location)
            or hook.origin(spec.origin) != hook.PROJECT
        ):
            return spec
        if not (moved := hook.unobserved(self.moved, spec.origin)):
            return spec
        if not hook.unobserved(Path(moved).exists):
            raise ModuleNotFoundError(f"No module named {name!r} at this commit", name=name)
        return spec_from_file_location(name, moved)


def _installed_copies(finder: _Redirect) -> list[str]:
    """`pip install .` put today's code in site-packages; the commit's must come before it."""
    folders = []
    for distribution in distributions():
        link = json.loads(distribution.read_text("direct_url.json") or "{}")
        url = urlsplit(link.get("url", ""))
        if url.scheme != "file" or link.get("dir_info", {}).get("editable"):
            continue
        from urllib.request import url2pathname

        source = Path(url2pathname(url.path))
        if "archive_info" in link:  # a wheel, by custom in dist/ under its project
            source = source.parent.parent
        if project := finder.moved(str(source / link.get("subdirectory", ""))):
            folders.append(str(Path(project, "src")) if Path(project, "src").is_dir() else project)
    return folders
