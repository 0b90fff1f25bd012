"""Writing a commit's files to disk: chosen paths that stay, or a whole tree to run code in.

Both are built under a temporary name, so nobody ever sees half of one. A folder that stays is
compared byte for byte before it is reused, and a record of what was written there tells our files,
which may be replaced, from the user's, which never are.
"""

import json
import os
import stat
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from oryxstore.files import ignored_folder, write_text, writing_to
from oryxstore.git.ignored import copy_ignored, ignored_paths
from oryxstore.git.repository import SUBMODULE, GitError, Repository
from oryxstore.git.snapshot import File, Place, Snapshot, UnavailableError
from oryxstore.keys import digest
from oryxstore.leases import lease
from oryxstore.project import Project


class Checkout(NamedTuple):
    root: Path
    gaps: dict[str, str]
    """Paths that could not be restored, and why. Something unreadable holds the place."""
    borrowed: list[str]
    """Ignored paths. No commit has them, so they come from the working tree."""

    def is_borrowed(self, name: str) -> bool:
        return any(map(Path(name).is_relative_to, self.borrowed))


def local_folder(project: Project, name: str) -> Path:
    with writing_to(project.store_dir):
        folder = ignored_folder(project.store_dir / "local") / name
        lease(folder.parent)  # keeps `oryx gc` away for as long as this process lives
        folder.mkdir(exist_ok=True)
    return folder


def exported_files(project: Project) -> set[str]:
    """The files that `export` has written on this machine. They are no part of any commit."""
    records = (project.store_dir / "local" / "trees").glob("*.json")
    exports = (json.loads(record.read_text()) for record in records)
    return {project.name_of(Path(e["dest"], name)) for e in exports for name in e["files"]}


def export(
    project: Project, sha: str, paths: Collection[str], files: Mapping[str, File], dest: Path
) -> None:
    """Make `paths` under `dest` hold exactly `files`, and remove what another commit left there."""
    record = local_folder(project, "trees") / f"{digest(str(dest)).hex()}.json"
    with FileLock(record.with_suffix(".lock")):
        before = json.loads(record.read_text()) if record.exists() else {"paths": {}, "files": []}
        outdated = [path for path, commit in before["paths"].items() if commit != sha]
        targets = _outermost({*paths, *outdated})
        found = {name for path in targets for name in _files_on_disk(dest, path)}
        wanted = {name for name in files if name in found and _holds(dest / name, files[name])}
        ours = set(before["files"])
        if not found == wanted == files.keys():
            if foreign := sorted(found - wanted - ours):
                raise GitError(
                    f"{dest / foreign[0]} is not from commit {sha[:7]}, and oryx did not write it. "
                    "Move it away, or give another dest."
                )
            ours |= files.keys()
            # Recorded first, so that a crash leaves nothing that looks like the user's.
            _save(record, dest, before["paths"] | dict.fromkeys(paths, ""), ours)
            _swap_in(files, targets, dest)
        now = dict.fromkeys([*(before["paths"].keys() - outdated), *paths], sha)
        _save(record, dest, now, ours - (found - files.keys()))


@contextmanager
def checkout(project: Project, git: Repository, sha: str) -> Iterator[Checkout]:
    """A commit's whole tree, for as long as the block lasts.

    Each use gets its own, since the code that runs there may write to it. To git it looks like a
    linked worktree detached at the commit, but the repository is never told of it.
    """
    parent = local_folder(project, "checkouts")
    with tempfile.TemporaryDirectory(prefix=f"{sha[:7]}-", dir=parent) as temporary:
        root, control = Path(temporary, project.root.name), Path(temporary, ".control")
        gaps: dict[str, str] = {}
        _write_tree(Snapshot(git, sha), root, "", gaps)
        # The commit's code writes its own exports.
        exports = {
            folder.as_posix()
            for name in exported_files(project)
            for folder in Path(name, "_").parents
        }
        borrowed = [name for name in ignored_paths(git, root) if name not in exports]
        gaps |= copy_ignored(git.root, root, borrowed)
        control.mkdir()
        (control / "HEAD").write_bytes(f"{sha}\n".encode())
        (control / "commondir").write_bytes(bytes(Path(git.repo.commondir()).resolve()) + b"\n")
        (root / ".git").write_bytes(b"gitdir: " + bytes(control) + b"\n")
        yield Checkout(root, gaps, borrowed)


def _write_tree(snapshot: Snapshot, root: Path, prefix: str, gaps: dict[str, str]) -> None:
    (root / prefix).mkdir(parents=True, exist_ok=True)
    for name, entry in snapshot.git.walk(snapshot.tree):
        path = _inside(root, prefix + name)
        try:
            if entry.mode == SUBMODULE:
                _write_tree(snapshot.submodule(name, entry), root, f"{prefix}{name}/", gaps)
            elif stat.S_ISLNK(entry.mode):
                _write_link(snapshot, name, root / prefix / snapshot.link_target(name, entry), path)
            else:
                _write(path, _file_at(Place(snapshot, name, entry)))
        except UnavailableError as error:
            gaps[prefix + name] = str(error)
            path.mkdir(exist_ok=True)


def _write_link(snapshot: Snapshot, name: str, target: Path, path: Path) -> None:
    try:
        path.symlink_to(os.path.relpath(target, path.parent))
    except OSError:  # Windows gives few users the right to make links
        for inner, place in snapshot.files(name):
            copy = path / os.path.relpath(inner, name)
            _write(_inside(path.parent, copy.relative_to(path.parent).as_posix()), _file_at(place))


def _file_at(place: Place) -> File:
    return File(place.checked_out(), bool(place.entry.mode & stat.S_IXUSR))


def _swap_in(files: Mapping[str, File], targets: list[str], dest: Path) -> None:
    dest.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".oryx-", dir=dest.parent) as temporary:
        staged = Path(temporary, "new")
        for name, file in files.items():
            _write(_inside(staged, name), file)
        for number, path in enumerate(targets if dest.exists() else ["."]):
            if os.path.lexists(dest / path):
                (dest / path).rename(Path(temporary, str(number)))
            if (staged / path).exists():
                (dest / path).parent.mkdir(parents=True, exist_ok=True)
                (staged / path).rename(dest / path)


def _inside(root: Path, name: str) -> Path:
    """A place for a tree's entry, with its folders made. Git itself refuses these names too."""
    from dulwich.index import validate_path

    path = root / name
    if not validate_path(os.fsencode(name)) or os.path.lexists(path):
        raise GitError(f"The commit holds a path that cannot be written: {name!r}. See `git fsck`.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write(path: Path, file: File) -> None:
    path.write_bytes(file.content)
    if file.executable:
        path.chmod(0o755)


def _holds(path: Path, file: File) -> bool:
    return not path.is_symlink() and path.read_bytes() == file.content


def _files_on_disk(dest: Path, name: str) -> Iterator[str]:
    path = dest / name
    if path.is_dir() and not path.is_symlink():
        for child in os.listdir(path):
            if child != "__pycache__":
                yield from _files_on_disk(dest, Path(name, child).as_posix())
    elif os.path.lexists(path):
        yield name


def _outermost(paths: set[str]) -> list[str]:
    return sorted(
        path
        for path in paths
        if not any(parent.as_posix() in paths for parent in Path(path).parents)
    )


def _save(record: Path, dest: Path, paths: dict[str, str], files: set[str]) -> None:
    text = json.dumps({"dest": str(dest), "paths": paths, "files": sorted(files)})
    write_text(record, text, durable=False)
