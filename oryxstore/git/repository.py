"""Read-only access to a git repository: names, commits and trees.

dulwich reads the objects. Nothing here writes to the repository, and nothing runs a hook or a
filter program. What dulwich would get wrong (reftable, missing history, missing objects) becomes
an error that names the cure.
"""

import heapq
import os
import re
import stat
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from dulwich.errors import NotGitRepository
from dulwich.objects import Blob, ObjectID, Tag, parse_tree
from dulwich.objects import Commit as GitCommit
from dulwich.refs import Ref, check_ref_format
from dulwich.repo import Repo, UnsupportedExtension, UnsupportedVersion

from oryxstore.errors import InputError
from oryxstore.project import FOLDER

if TYPE_CHECKING:
    from dulwich.ignore import IgnoreFilterManager
    from dulwich.index import SerializedIndexEntry

SUBMODULE = 0o160000
DEEPEN = (
    "This clone is shallow: run `git fetch --unshallow` (in GitHub Actions, set `fetch-depth: 0`)."
)

_REVISION = re.compile(r"([^~^]+)((?:\^\{(?:commit)?\}|[~^]\d{0,9})*)")
_STEP = re.compile(r"([~^])(?!\{)(\d*)")
_BRANCHES = (b"HEAD", b"refs/heads/", b"refs/remotes/")
_NAMESPACES = ("{}", "refs/{}", "refs/tags/{}", "refs/heads/{}", "refs/remotes/{}")


class GitError(InputError):
    """The repository cannot answer."""


class Commit(NamedTuple):
    """What oryx needs of a git commit. `time` is in seconds since the epoch."""

    sha: str
    tree: bytes
    parents: tuple[str, ...]
    time: int
    subject: str


class TreeEntry(NamedTuple):
    """A file or folder in a git tree."""

    mode: int
    id: bytes


class Repository:
    """A git repository, opened for reading."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._folders: dict[bytes, dict[str, TreeEntry]] = {}
        self._submodules: dict[str, Repository] = {}
        try:
            self.repo = Repo(root)
        except NotGitRepository:
            raise GitError(f"{root} is not in a git repository. Run `git init` there.") from None
        except (UnsupportedExtension, UnsupportedVersion) as error:
            raise GitError(
                f"The repository at {root} uses a git extension that oryx cannot read ({error}). "
                "Work in a plain `git clone` of it."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for submodule in self._submodules.values():
            submodule.__exit__()
        self.repo.close()

    def head(self) -> tuple[str | None, str | None]:
        """The commit and the branch. Either may be missing: no commit yet, or a detached HEAD."""
        self._require_plain_refs()
        names, sha = self.repo.refs.follow(Ref(b"HEAD"))
        branch = names[-1].removeprefix(b"refs/heads/") if len(names) > 1 else None
        return sha.decode() if sha else None, branch.decode(errors="replace") if branch else None

    def resolve(self, revision: str) -> Commit:
        """The commit that a branch, tag or sha names, with any `~n` and `^n` after it."""
        match = _REVISION.fullmatch(revision)
        if not match or "@{" in revision or ":" in revision:
            raise GitError(
                f"Cannot read {revision!r} as a commit. Use a branch, a tag or a sha, with ~ and ^ "
                "if needed; `git rev-parse` turns any other form into a sha."
            )
        steps = [(sign, int(digits or 1)) for sign, digits in _STEP.findall(match[2])]
        left = sum(number if sign == "~" else number > 0 for sign, number in steps)
        commit = self._named("HEAD" if match[1] == "@" else match[1], left + 1)
        for sign, number in steps:
            for nth in (1 for _ in range(number)) if sign == "~" else [number] * (number > 0):
                if nth > len(commit.parents):
                    cure = "Check `git log --graph`."
                    if commit.sha in self.shallow:
                        cure = f"This clone is shallow: run `git fetch --deepen={left}`."
                    raise GitError(f"{revision} goes past commit {commit.sha[:7]}. {cure}")
                commit, left = self.commit(commit.parents[nth - 1]), left - 1
        return commit

    def commit(self, sha: str) -> Commit:
        found = GitCommit.from_string(self.content(sha.encode()))
        parents = () if sha in self.shallow else tuple(id_.decode() for id_ in found.parents)
        subject = (found.message or b"").partition(b"\n")[0].decode(errors="replace")
        return Commit(sha, found.tree, parents, found.commit_time, subject)

    def first_parents(self, tip: Commit) -> Iterator[Commit]:
        """A branch's own line of history, newest first. A merge stands for all it brought in."""
        yield tip
        while tip.parents:
            tip = self.commit(tip.parents[0])
            yield tip

    def newest_first(self) -> Iterator[Commit]:
        """The commits that HEAD, a branch or a remote branch leads to."""
        self._require_plain_refs()
        refs = self.repo.refs.as_dict().items()
        tips = {sha.decode() for ref, sha in refs if ref.startswith(_BRANCHES)}
        seen: set[str] = set()
        waiting: list[tuple[int, int, Commit]] = []

        def add(shas: Iterable[str]) -> None:
            for sha in sorted(set(shas) - seen):
                seen.add(sha)
                commit = self.commit(sha)
                heapq.heappush(waiting, (-commit.time, len(seen), commit))

        add(tips)
        while waiting:
            yield (commit := heapq.heappop(waiting)[-1])
            add(commit.parents)

    def path(self, start: Commit, end: Commit) -> list[Commit]:
        """The commits from one to a descendant of it, by first parents where they lead there."""
        children: dict[str, Commit | None] = {}
        waiting: list[tuple[str, Commit | None]] = [(end.sha, None)]
        while waiting and start.sha not in children:
            sha, child = waiting.pop()
            if sha not in children:
                children[sha], commit = child, self.commit(sha)
                waiting += [(parent, commit) for parent in reversed(commit.parents)]
        if start.sha not in children:
            cure = DEEPEN if self.shallow else "Give the older commit first, or their merge base."
            raise GitError(f"{start.sha[:7]} is not an ancestor of {end.sha[:7]}. {cure}")
        found = [start]
        while child := children[found[-1].sha]:
            found.append(child)
        return found

    def merge_base(self, one: Commit, other: Commit) -> Commit:
        from dulwich.graph import find_merge_base

        bases = find_merge_base(self.repo, [ObjectID(c.sha.encode()) for c in (one, other)])
        if not bases:
            cure = DEEPEN if self.shallow else "Compare them directly, as A B."
            raise GitError(f"{one.sha[:7]} and {other.sha[:7]} have no common ancestor. {cure}")
        return max((self.commit(sha.decode()) for sha in bases), key=lambda commit: commit.time)

    def content(self, object_id: bytes) -> bytes:
        try:
            return self.repo.object_store.get_raw(ObjectID(object_id))[1]
        except KeyError:
            cure = "If it is a partial clone, run `git fetch --refetch --no-filter`."
            raise GitError(
                f"{self.root} lacks git object {object_id[:12].decode()}. "
                f"{DEEPEN if self.shallow else cure}"
            ) from None

    def folder(self, tree: bytes) -> dict[str, TreeEntry]:
        if tree not in self._folders:
            self._folders[tree] = dict(self._entries(self.content(tree)))
        return self._folders[tree]

    def entry(self, tree: bytes, name: str) -> TreeEntry | None:
        """What a tree holds at a path, or the link or submodule that the path runs through."""
        found = TreeEntry(stat.S_IFDIR, tree)
        for part in name.split("/") if name != "." else ():
            if stat.S_ISLNK(found.mode) or found.mode == SUBMODULE:
                break
            if not stat.S_ISDIR(found.mode) or part not in self.folder(found.id):
                return None
            found = self.folder(found.id)[part]
        return found

    def walk(
        self, tree: bytes, prefix: str = "", suffix: bytes = b""
    ) -> Iterator[tuple[str, TreeEntry]]:
        """Every file, link and submodule under a tree, or those whose names end in `suffix`."""
        content = self.content(tree)
        if suffix + b"\0" in content or b"40000 " in content:  # most need no parsing
            for name, entry in self._entries(content, suffix):
                if stat.S_ISDIR(entry.mode):
                    yield from self.walk(entry.id, f"{prefix}{name}/", suffix)
                else:
                    yield prefix + name, entry

    def working_files(self, folder: str = "") -> Iterator[str]:
        """The working tree's files, tracked or not, outside ignored folders."""
        for entry in os.scandir(self.root / folder):
            if not entry.is_dir(follow_symlinks=False):
                yield folder + entry.name
            elif self.versions(folder + entry.name):
                yield from self.working_files(f"{folder}{entry.name}/")

    def blob_id(self, content: bytes) -> bytes:
        return Blob.from_string(content).get_id(self.repo.object_format)

    def versions(self, name: str) -> bool:
        """Whether an untracked path is one that a commit could be expected to hold."""
        if os.path.isabs(name) or name.partition("/")[0] in (FOLDER, ".git"):
            return False
        if "__pycache__" in name.split("/"):
            return False
        slash = "/" if (self.root / name).is_dir() else ""
        return name == "." or not self._ignores.is_ignored(name + slash)

    def tracks(self, name: str) -> bool:
        """Whether HEAD has this path."""
        sha = None if self._has_reftable else self.head()[0]
        return sha is not None and self.entry(self.commit(sha).tree, name) is not None

    def holds_unedited(self, name: str, entry: TreeEntry) -> bool:
        """Whether git wrote or added this blob at this path, and the file has not moved since."""
        staged = self.index.get(name)
        if staged is None or staged.sha != entry.id or not os.path.lexists(self.root / name):
            return False
        status = os.lstat(self.root / name)
        # An edit in the same instant as the index's writing would leave the same times.
        settled = status.st_mtime_ns < os.stat(self.repo.index_path()).st_mtime_ns
        return settled and (staged.size, staged.mtime, staged.ctime) == (
            status.st_size,
            divmod(status.st_mtime_ns, 10**9),
            divmod(status.st_ctime_ns, 10**9),
        )

    def submodule(self, name: str) -> "Repository":
        if name not in self._submodules:
            self._submodules[name] = Repository(self.root / name)
        return self._submodules[name]

    @cached_property
    def index(self) -> "dict[str, SerializedIndexEntry]":
        from dulwich.index import read_index

        if not os.path.exists(self.repo.index_path()):
            return {}
        with open(self.repo.index_path(), "rb") as file:
            return {os.fsdecode(e.name): e for e in read_index(file, self.repo.object_format)}

    @cached_property
    def line_endings(self) -> tuple[str, bytes]:
        """`core.eol` and `core.autocrlf`."""
        from dulwich.line_ending import read_eol_config

        return read_eol_config(self.repo.get_config_stack())[:2]

    @cached_property
    def shallow(self) -> set[str]:
        """The commits whose parents a shallow clone left out."""
        listed = Path(self.repo.commondir(), "shallow")
        return set(listed.read_text().split()) if listed.exists() else set()

    @cached_property
    def _ignores(self) -> "IgnoreFilterManager":
        from dulwich.ignore import IgnoreFilterManager

        return IgnoreFilterManager.from_repo(self.repo)

    @property
    def _has_reftable(self) -> bool:
        return Path(self.repo.commondir(), "reftable").exists()

    def _entries(self, content: bytes, suffix: bytes = b"") -> Iterator[tuple[str, TreeEntry]]:
        for name, mode, object_id in parse_tree(content, self.repo.object_format.oid_length):
            if stat.S_ISDIR(mode) or name.endswith(suffix):
                yield os.fsdecode(name), TreeEntry(mode, object_id)

    def _require_plain_refs(self) -> None:
        if self._has_reftable:
            raise GitError(
                "This repository keeps its refs in a reftable, which oryx cannot read. Give a full "
                "sha from `git rev-parse`, or run `git refs migrate --ref-format=files`."
            )

    def _named(self, name: str, depth: int) -> Commit:
        """`depth` is how many commits are wanted from there on, should it have to be fetched."""
        is_hex = re.fullmatch(r"[0-9a-fA-F]{4,64}", name)
        ids: list[ObjectID] = []
        if not is_hex or len(name) != self.repo.object_format.hex_length:
            ids = self._ref(name)
        if is_hex and not ids:
            ids = list(self.repo.object_store.iter_prefix(name.lower().encode()))
        commits = {sha for sha in map(self._peeled, ids) if sha}
        if len(commits) == 1:
            return self.commit(commits.pop())
        if commits:
            raise GitError(f"{name} starts the sha of several commits. Give more of it.")
        if name == "HEAD":
            raise GitError("This branch has no commit yet. Make one with `git commit`.")
        cure = "Check the spelling, or run `git fetch`."
        if self.shallow and name != "FETCH_HEAD":
            is_short_sha = is_hex and len(name) != self.repo.object_format.hex_length
            cure = DEEPEN if is_short_sha else self._least_fetch(name, depth, bool(is_hex))
        if not is_hex and self._ref(f"origin/{name}"):
            cure = f"Did you mean origin/{name}?"
        raise GitError(f"No branch, tag or commit is named {name!r}. {cure}")

    def _least_fetch(self, name: str, depth: int, is_sha: bool) -> str:
        fetch = f"This clone is shallow: run `git fetch --depth={depth}"
        remote, _, branch = name.partition("/")
        if branch and self.repo.get_config().has_section((b"remote", os.fsencode(remote))):
            return f"{fetch} {remote} {branch}:refs/remotes/{name}`."
        return f"{fetch} origin {name}`" + ("." if is_sha else ", then give FETCH_HEAD.")

    def _ref(self, name: str) -> list[ObjectID]:
        """The first ref that a name can mean, in git's order."""
        if name == "FETCH_HEAD":  # the first commit that the last `git fetch` brought
            listed = Path(self.repo.controldir(), name)
            return list(map(ObjectID, listed.read_bytes().split()[:1])) if listed.exists() else []
        self._require_plain_refs()
        for form in (*_NAMESPACES, "refs/remotes/{}/HEAD"):
            ref = Ref(os.fsencode(form.format(name)))
            if ref == b"HEAD" or (ref.startswith(b"refs/") and check_ref_format(ref)):
                _, sha = self.repo.refs.follow(ref)
                if sha:
                    return [sha]
        return []

    def _peeled(self, object_id: ObjectID) -> str | None:
        """The commit behind any annotated tags; None for a tree or a blob."""
        store = self.repo.object_store
        while object_id in store and isinstance(found := store[object_id], Tag):
            object_id = found.object[1]
        is_commit = object_id in store and isinstance(found, GitCommit)
        return object_id.decode() if is_commit else None
