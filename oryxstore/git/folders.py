"""Writing some of a commit's files to a folder that stays, for `git_tree`.

They are built under a temporary name, so nobody ever sees half of them. The folder is compared byte
for byte before it is reused, and a record of what was written there tells our files, which may be
replaced, from the user's, which never are.
"""

import json
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from filelock import FileLock

from oryxstore.files import ignored_folder, write_text, writing_to
from oryxstore.git.repository import GitError
from oryxstore.git.snapshot import File
from oryxstore.keys import digest
from oryxstore.leases import lease
from oryxstore.project import Project


def local_folder(project: Project, name: str) -> Path:
    """A folder under `.oryx/local` that `oryx gc` spares while this process lives."""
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


def _swap_in(files: Mapping[str, File], targets: list[str], dest: Path) -> None:
    dest.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".oryx-", dir=dest.parent) as temporary:
        staged = Path(temporary, "new")
        for name, file in files.items():
            write_file(staged, name, file)
        for number, path in enumerate(targets if dest.exists() else ["."]):
            if os.path.lexists(dest / path):
                (dest / path).rename(Path(temporary, str(number)))
            if (staged / path).exists():
                (dest / path).parent.mkdir(parents=True, exist_ok=True)
                (staged / path).rename(dest / path)


def write_file(root: Path, name: str, file: File) -> None:
    path = new_path(root, name)
    path.write_bytes(file.content)
    if file.executable:
        path.chmod(0o755)


def new_path(root: Path, name: str) -> Path:
    """A place for a tree's entry, with its folders made. Git itself refuses these names too."""
    from dulwich.index import validate_path

    path = root / name
    if not validate_path(os.fsencode(name)) or os.path.lexists(path):
        raise GitError(f"The commit holds a path that cannot be written: {name!r}. See `git fsck`.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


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
