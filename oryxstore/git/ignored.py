"""Giving a checkout the files that git ignores, such as `.env` or a local index.

No commit holds them, so the commit's code gets today's. It gets copies, since nothing can stop a
native library or another program from writing through a link. Installed packages and tools' caches
are too large for that and hold nothing of the user's, so they are linked.
"""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from oryxstore.git.repository import Repository
from oryxstore.project import FOLDER

MOST_BYTES = 2 << 30
_BYTES_PER_FILE = 32 << 10  # what making a file costs, in bytes copied in the same time
_LEFT_OUT = {".git", FOLDER, "__pycache__"}
_MARKS_OF_INSTALLED = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


def ignored_paths(
    git: Repository, root: Path, committed: Mapping[str, Collection[str]], folder: str = ""
) -> Iterator[str]:
    """The working tree's ignored files and folders that the checkout at `root` lacks.

    `committed` has the names of the checkout's files, by folder.
    """
    today = os.path.join(git.root, folder)
    for child in set(os.listdir(today)).difference(committed.get(folder, ()), _LEFT_OUT):
        name, path = folder + child, today + child
        if str(root).startswith(path + os.sep):  # the store, if it lies in the project
            continue
        is_folder = os.path.isdir(path) and not os.path.islink(path)
        there = os.path.join(root, name)
        if is_folder and f"{name}/" in committed:
            yield from ignored_paths(git, root, committed, f"{name}/")
        elif not os.path.lexists(there) and not git.versions(name):
            yield name
        elif not is_folder or os.path.islink(there) or os.path.isfile(there):
            continue
        # A folder that is newer than the commit must not appear just for an ignored file in it.
        elif os.path.isdir(there) or not git.tracks(name):
            yield from ignored_paths(git, root, committed, f"{name}/")


def copy_ignored(today: Path, root: Path, names: Collection[str]) -> dict[str, str]:
    """Copy ignored files into a checkout, smallest first. Gives those left out, and why."""
    sizes = {name: _size(today / name) for name in names}
    room, gaps = MOST_BYTES, {}
    for name in sorted(names, key=sizes.__getitem__):
        target = root / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if (room := room - sizes[name]) >= 0:
            _copy(today, root, name)
            continue
        gaps[name] = (
            f"A commit's code gets copies of the files that git ignores, up to {MOST_BYTES >> 30} "
            f"GB, and {name} does not fit. Move it out of the project and leave a link in its "
            "place: the code then reads it where it is."
        )
        # A folder for a file and a file for a folder, so that no reader takes it for empty data.
        (target.touch if (today / name).is_dir() else target.mkdir)()
    return gaps


def _is_plain_folder(path: Path) -> bool:
    if path.is_symlink() or not os.path.isdir(path) or path.name == "node_modules":
        return False
    return os.access(path, os.R_OK | os.X_OK) and not any(
        (path / mark).exists() for mark in _MARKS_OF_INSTALLED
    )


def _children(folder: Path) -> list[str]:
    return [name for name in os.listdir(folder) if name not in _LEFT_OUT]


def _size(path: Path) -> int:
    """Counted no further than the limit."""
    size, waiting = 0, [path]
    while waiting and size <= MOST_BYTES:
        path = waiting.pop()
        with suppress(FileNotFoundError):  # another program's temporary file
            size += _BYTES_PER_FILE + path.lstat().st_size
            if _is_plain_folder(path):
                waiting += [path / name for name in _children(path)]
    return size


def _copy(today: Path, root: Path, name: str) -> None:
    source, target = today / name, root / name
    if _is_plain_folder(source):
        target.mkdir()
        for child in _children(source):
            _copy(today, root, f"{name}/{child}")
    elif source.is_file() and not source.is_symlink():
        with suppress(FileNotFoundError, PermissionError):  # the code could not read it either
            shutil.copy2(source, target)
    else:
        place = Path(os.path.realpath(source))
        if source.is_symlink() and place.is_relative_to(today):
            place = root / place.relative_to(today)
        with suppress(OSError):  # Windows gives few users the right to make links
            target.symlink_to(place)
