"""A commit's whole tree on disk, to run its code in.

Each use has a folder to itself, since the code may write there. Writing a large tree takes seconds,
so its files stay for the next use, which keeps those that are still right and untouched.
"""

import itertools
import json
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from oryxstore.git.folders import exported_files, local_folder, new_path, write_file
from oryxstore.git.ignored import copy_ignored, ignored_paths
from oryxstore.git.repository import SUBMODULE, GitError, Repository
from oryxstore.git.snapshot import File, Place, Snapshot, UnavailableError
from oryxstore.keys import digest
from oryxstore.project import Project

WORTH_KEEPING = 500  # files
_IS_FOLDER = 0  # in place of a stamp

Listings = dict[str, dict[str, int]]
"""By folder, the stamp of each thing in it."""
Lister = Callable[[list[str]], Callable[[], Listings]]
"""Starts `listings` in another process, and gives a function that waits for the result."""


class Checkout(NamedTuple):
    """A folder that holds a commit's files."""

    root: Path
    gaps: dict[str, str]
    """Paths that could not be restored, and why. Something unreadable holds the place."""
    borrowed: list[str]
    """Ignored paths. No commit has them, so they come from the working tree."""

    def is_borrowed(self, name: str) -> bool:
        return any(map(Path(name).is_relative_to, self.borrowed))


class _Folder(NamedTuple):
    """What was written to one folder of a checkout."""

    tree: str
    subtrees: dict[str, str]
    stamps: dict[str, int | None]
    """Of each file. None for a link, a submodule or a gap, which are made again every time."""
    todays: dict[str, int | None]
    """Of today's file, where that decided how the commit's was written."""


@contextmanager
def checkout(project: Project, git: Repository, sha: str, lister: Lister) -> Iterator[Checkout]:
    """Give a folder with a commit's files in it.

    To git it looks like a linked worktree at the commit, which the repository is not told.
    """
    snapshot = Snapshot(git, sha)
    files: dict[str, dict[str, int | None]] = {}
    with _free_folder(project) as home:
        tree = Checkout(home / "tree" / project.root.name, {}, [])
        try:
            files = _restore(snapshot, tree, home / "folders.json", lister)
            # The commit's code writes its own exports.
            exports = {
                folder.as_posix()
                for name in exported_files(project)
                for folder in Path(name, "_").parents
            }
            lacking = ignored_paths(git, tree.root, files)
            tree.borrowed.extend(name for name in lacking if name not in exports)
            tree.gaps.update(copy_ignored(git.root, tree.root, tree.borrowed))
            _pose_as_worktree(snapshot, tree.root, home / "control")
            yield tree
        finally:
            copies = [tree.root / name for name in tree.borrowed]  # they may hold credentials
            for path in copies if sum(map(len, files.values())) >= WORTH_KEEPING else [home]:
                with suppress(OSError):
                    _remove(path)


@contextmanager
def _free_folder(project: Project) -> Iterator[Path]:
    parent, locks = local_folder(project, "checkouts"), local_folder(project, "locks")
    for number in itertools.count():
        name = f"{digest(str(project.root)).hex()[:8]}-{number}"  # worktrees share a store
        try:
            held = FileLock(locks / f"checkout-{name}", thread_local=False).acquire(blocking=False)
        except Timeout:
            continue
        with held:
            yield parent / name
        return


def _restore(
    snapshot: Snapshot, tree: Checkout, record: Path, lister: Lister
) -> dict[str, dict[str, int | None]]:
    """Make the checkout hold the commit's files and nothing else. Gives them, folder by folder.

    Every file on disk is looked at, but git is asked only about the folders in which one differs.
    Looking takes most of the time, so `lister` is given half of the folders.
    """
    git = snapshot.git
    rules = repr((git.line_endings, _stamp_at(Path(git.repo.controldir(), "info", "attributes"))))
    earlier: dict[str, _Folder] = {}
    with suppress(OSError, ValueError):
        written = json.loads(record.read_bytes()).get(rules, {})
        earlier = {prefix: _Folder(*fields) for prefix, fields in written.items()}
    shared = {f"{tree.root}/{prefix}" for prefix in list(earlier)[len(earlier) // 2 + 1 :]}
    listed = lister(list(shared))
    folders: dict[str, _Folder] = {}
    tree.root.mkdir(parents=True, exist_ok=True)
    missing: list[tuple[str, str]] = []
    waiting = [("", snapshot.tree.decode(), True, True)]
    for prefix, tree_id, exists, same_attributes in waiting:  # grows meanwhile
        path, found = f"{tree.root}/{prefix}", {}
        if exists:
            found = (listed().get(path) if path in shared else None) or _listing(path)
        if folder := earlier.get(prefix) if same_attributes else None:
            for name, stamp in folder.todays.items():
                if stamp != _stamp_at(f"{git.root}/{prefix}{name}"):
                    folder.stamps[name] = None
        expected = folder and folder.stamps | dict.fromkeys(folder.subtrees, _IS_FOLDER)
        if not folder or folder.tree != tree_id or found != expected:
            folder, same_attributes = _still_right(git, tree_id, folder, found)
            for name, stamp in found.items():
                if stamp != (_IS_FOLDER if name in folder.subtrees else folder.stamps.get(name)):
                    _remove(tree.root / prefix / name)
            missing += [(prefix, name) for name, stamp in folder.stamps.items() if stamp is None]
        folders[prefix] = folder
        waiting += [
            (f"{prefix}{name}/", subtree, found.get(name) == _IS_FOLDER, same_attributes)
            for name, subtree in folder.subtrees.items()
        ]
    for prefix, name in missing:
        folder, path = folders[prefix], prefix + name
        place = Place(snapshot, path, git.folder(folder.tree.encode())[name])
        if not place.is_verbatim:
            folder.todays[name] = _stamp_at(git.root / path)
        _write(place, tree, path)
        if stat.S_ISREG(place.entry.mode) and path not in tree.gaps:
            folder.stamps[name] = _stamp_at(tree.root / path)
    if folders != earlier:
        record.write_text(json.dumps({rules: folders}))
    return {prefix: folder.stamps for prefix, folder in folders.items()}


def _still_right(
    git: Repository, tree_id: str, earlier: _Folder | None, found: dict[str, int]
) -> tuple[_Folder, bool]:
    """A git tree's record, with stamps for the files on disk that need no writing.

    Also whether its `.gitattributes` is as before. If not, no file in or below it can stay.
    """
    entries, before = git.folder(tree_id.encode()), None
    with suppress(GitError):  # git has since dropped that tree
        before = git.folder(earlier.tree.encode()) if earlier else None
    if before is None or before.get(".gitattributes") != entries.get(".gitattributes"):
        earlier, before = None, {}
    folder = _Folder(tree_id, {}, {}, {})
    for name, entry in entries.items():
        if stat.S_ISDIR(entry.mode):
            folder.subtrees[name] = entry.id.decode()
        elif earlier and before.get(name) == entry and found.get(name) == earlier.stamps[name]:
            folder.stamps[name] = earlier.stamps[name]
            if name in earlier.todays:
                folder.todays[name] = earlier.todays[name]
        else:
            folder.stamps[name] = None
    return folder, earlier is not None


def listings(folders: list[str]) -> Listings:
    """Those of the folders that can be listed."""
    found = {}
    for folder in folders:
        with suppress(OSError):
            found[folder] = _listing(folder)
    return found


def _listing(folder: str) -> dict[str, int]:
    return {
        entry.name: _IS_FOLDER
        if entry.is_dir(follow_symlinks=False)
        else _stamp(entry.stat(follow_symlinks=False))
        for entry in os.scandir(folder)
    }


def _stamp(status: os.stat_result) -> int:
    """Changes whenever the file does: a program can set mtime back, but not ctime."""
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _stamp_at(path: str | Path) -> int | None:
    try:
        return _stamp(os.lstat(path))
    except OSError:
        return None


def _write(place: Place, tree: Checkout, name: str) -> None:
    """`name` is the path in the checkout, which for a submodule's file is longer than its own."""
    snapshot, inner_name, entry = place
    try:
        if entry.mode == SUBMODULE:
            inner = snapshot.submodule(inner_name, entry)
            new_path(tree.root, name).mkdir()
            for child, found in inner.git.walk(inner.tree):
                _write(Place(inner, child, found), tree, f"{name}/{child}")
        elif stat.S_ISLNK(entry.mode):
            _write_link(place, tree.root / name.removesuffix(inner_name))
        else:
            write_file(tree.root, name, _file_at(place))
    except UnavailableError as error:
        tree.gaps[name] = str(error)
        if not (tree.root / name).is_dir():
            new_path(tree.root, name).mkdir()


def _write_link(place: Place, root: Path) -> None:
    snapshot, name, entry = place
    target, path = root / snapshot.link_target(name, entry), new_path(root, name)
    try:
        path.symlink_to(os.path.relpath(target, path.parent))
    except OSError:  # Windows gives few users the right to make links
        for inner, found in snapshot.files(name):
            write_file(root, inner, _file_at(found))


def _file_at(place: Place) -> File:
    return File(place.checked_out(), bool(place.entry.mode & stat.S_IXUSR))


def _pose_as_worktree(snapshot: Snapshot, root: Path, control: Path) -> None:
    _remove(control)
    control.mkdir()
    common = Path(snapshot.git.repo.commondir()).resolve()
    (control / "HEAD").write_bytes(f"{snapshot.sha}\n".encode())
    (control / "commondir").write_bytes(bytes(common) + b"\n")
    (root / ".git").write_bytes(b"gitdir: " + bytes(control) + b"\n")


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
