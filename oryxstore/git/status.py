"""Where the working tree stands: its commit, whether it was edited since, and who works in it."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from dulwich.config import StackedConfig

from oryxstore.git.repository import SUBMODULE, GitError, Repository, TreeEntry
from oryxstore.records import Source

# Looking at every tracked file costs about 15 µs each, on every sweep.
_MAX_FILES_TO_SCAN = 3000


def user_name(root: Path) -> str | None:
    """The name that git would give the author of a commit made here."""
    if name := os.environ.get("GIT_AUTHOR_NAME"):
        return name
    try:
        if (root / ".git").exists():
            with Repository(root) as git:
                config = git.repo.get_config_stack()
        else:
            config = StackedConfig.default()
        return config.get(b"user", b"name").decode(errors="replace") or None
    except (KeyError, ValueError, GitError):  # no name, or a configuration that cannot be read
        return None


def head_state(root: Path, sources: Iterable[Source]) -> tuple[str | None, str | None, bool]:
    """The commit, the branch, and whether the working tree differs from the commit.

    A run's own sources are always compared, tracked or not. Other tracked files count too, unless
    there are so many that every sweep would wait for them.
    """
    if not (root / ".git").exists():
        return None, None, False
    try:
        with Repository(root) as git:
            sha, branch = git.head()
            if sha is None:
                return None, branch, True
            tree = git.commit(sha).tree
            names = {source.name for source in sources}
            dirty = any(_differs(git, tree, name) for name in names) or _tracked_changes(git, tree)
            return sha, branch, dirty
    except GitError:  # a sweep needs no git; the commands that do will say what is wrong
        return None, None, False


def _differs(git: Repository, tree: bytes, name: str) -> bool:
    path, entry = git.root / name, git.entry(tree, name)
    if entry is None:
        return os.path.lexists(path) and git.versions(name)
    if stat.S_ISDIR(entry.mode) and path.is_dir():
        strays = git.folder(entry.id).keys() ^ set(os.listdir(path))
        return any(git.versions(Path(name, stray).as_posix()) for stray in strays)
    return _edited(git, name, entry)


def _edited(git: Repository, name: str, entry: TreeEntry) -> bool:
    path = git.root / name
    if entry.mode == SUBMODULE:
        return False
    if stat.S_ISLNK(entry.mode):
        return path.is_symlink() and git.blob_id(os.fsencode(os.readlink(path))) != entry.id
    if not path.is_file():
        return True
    content = path.read_bytes()
    if git.blob_id(content) == entry.id:
        return False
    # Line endings, LFS and filters can explain a difference; the index knows when they do.
    converted = git.line_endings[1] != b"false" or (git.root / ".gitattributes").exists()
    return not converted or not (
        git.blob_id(content.replace(b"\r\n", b"\n")) == entry.id or git.holds_unedited(name, entry)
    )


def _tracked_changes(git: Repository, tree: bytes) -> bool:
    from dulwich.index import read_index_header

    if not os.path.exists(git.repo.index_path()):
        return False
    with open(git.repo.index_path(), "rb") as file:
        if read_index_header(file)[1] > _MAX_FILES_TO_SCAN:
            return False
    if any(entry.is_sparse_dir() or not entry.name for entry in git.index.values()):
        return False  # a sparse or split index does not list the files
    committed = dict(git.walk(tree))
    if committed != {name: (entry.mode, entry.sha) for name, entry in git.index.items()}:
        return True
    return any(
        not git.index[name].extended_flags  # left out of a sparse checkout
        and not git.holds_unedited(name, entry)
        and _edited(git, name, entry)
        for name, entry in committed.items()
    )
