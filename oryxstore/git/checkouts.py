"""A commit's whole tree on disk, to run its code in.

Each use has a folder to itself, since the code may write there. Writing a large tree takes seconds,
so its files stay for the next use, which keeps those that are still right and untouched.
"""

import itertools
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from filelock import FileLock, Timeout

from oryxstore.git.folders import exported_files, local_folder, new_path, write_file
from oryxstore.git.ignored import copy_ignored, ignored_paths
from oryxstore.git.repository import SUBMODULE, Repository, TreeEntry
from oryxstore.git.snapshot import File, Place, Snapshot, UnavailableError
from oryxstore.keys import digest
from oryxstore.project import Project

WORTH_KEEPING = 500  # files

Stamps = dict[str, list[str]]
"""For each file: its `_identity`, its `_stamp`, and that of today's file if it matters."""


class Checkout(NamedTuple):
    """A folder that holds a commit's files."""

    root: Path
    gaps: dict[str, str]
    """Paths that could not be restored, and why. Something unreadable holds the place."""
    borrowed: list[str]
    """Ignored paths. No commit has them, so they come from the working tree."""

    def is_borrowed(self, name: str) -> bool:
        return any(map(Path(name).is_relative_to, self.borrowed))


@contextmanager
def checkout(project: Project, git: Repository, sha: str) -> Iterator[Checkout]:
    """Give a folder with a commit's files in it.

    To git it looks like a linked worktree at the commit, which the repository is not told.
    """
    snapshot = Snapshot(git, sha)
    entries = dict(git.walk(snapshot.tree))
    with _free_folder(project) as home:
        tree = Checkout(home / "tree" / project.root.name, {}, [])
        try:
            _restore(snapshot, entries, tree, home / "stamps.json")
            # The commit's code writes its own exports.
            exports = {
                folder.as_posix()
                for name in exported_files(project)
                for folder in Path(name, "_").parents
            }
            lacking = ignored_paths(git, tree.root, entries)
            tree.borrowed.extend(name for name in lacking if name not in exports)
            tree.gaps.update(copy_ignored(git.root, tree.root, tree.borrowed))
            _pose_as_worktree(snapshot, tree.root, home / "control")
            yield tree
        finally:
            copies = [tree.root / name for name in tree.borrowed]  # they may hold credentials
            for path in copies if len(entries) >= WORTH_KEEPING else [home]:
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
    snapshot: Snapshot, entries: Mapping[str, TreeEntry], tree: Checkout, record: Path
) -> None:
    """Make the folder hold the commit's files and nothing else."""
    git, rules = snapshot.git, _conversion_rules(snapshot, entries)
    earlier: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        earlier = orjson.loads(record.read_bytes())
    stamps: Stamps = {
        name: stamp
        for name, stamp in (earlier["files"] if earlier.get("rules") == rules else {}).items()
        if name in entries
        and stamp[0] == _identity(entries[name])
        and (not stamp[2] or stamp[2] == _stamp(f"{git.root}/{name}"))
    }
    tree.root.mkdir(parents=True, exist_ok=True)
    kept = set(_prune(str(tree.root), "", stamps))
    stamps = {name: stamps[name] for name in kept}
    for name in (name for name in entries if name not in kept):
        place = Place(snapshot, name, entries[name])
        today = "" if place.is_verbatim else _stamp(f"{git.root}/{name}")
        _write(place, tree, name)
        if stat.S_ISREG(place.entry.mode) and name not in tree.gaps and name.isprintable():
            stamps[name] = [_identity(place.entry), _stamp(f"{tree.root}/{name}"), today]
    if len(entries) >= WORTH_KEEPING and len(stamps) > len(kept):
        record.write_bytes(orjson.dumps({"rules": rules, "files": stamps}))


def _conversion_rules(snapshot: Snapshot, entries: Mapping[str, TreeEntry]) -> str:
    """Changes whenever the same blob may have to be written differently."""
    local = Path(snapshot.git.repo.controldir(), "info", "attributes")
    committed = [(name, each.id) for name, each in entries.items() if name.endswith("attributes")]
    return digest(repr((snapshot.git.line_endings, _stamp(str(local)), committed))).hex()


def _identity(entry: TreeEntry) -> str:
    return f"{entry.mode:o} {entry.id.decode()}"


def _stamp(path: str) -> str:
    """Changes whenever the file does: a program can set mtime back, but not ctime."""
    try:
        status = os.lstat(path)
    except OSError:
        return "missing"
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _prune(folder: str, prefix: str, stamps: Stamps) -> list[str]:
    """Remove all but the files that are as their stamps say, and return the names of those."""
    kept = []
    for entry in list(os.scandir(folder)):
        name = prefix + entry.name
        if entry.is_dir(follow_symlinks=False):
            kept += (inside := _prune(entry.path, f"{name}/", stamps))
            if not inside:
                os.rmdir(entry.path)
        elif name in stamps and stamps[name][1] == _stamp(entry.path):
            kept.append(name)
        else:
            os.unlink(entry.path)
    return kept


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
