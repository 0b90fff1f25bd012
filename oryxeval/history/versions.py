"""Versions of the project: the working tree, and commits read straight from git."""

import glob
import os
import posixpath
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from functools import cache, cached_property
from itertools import chain

from oryxeval.identity import probes
from oryxstore.git import Commit, GitError, Repository
from oryxstore.git.folders import exported_files
from oryxstore.git.snapshot import Place, Snapshot, UnavailableError
from oryxstore.project import FOLDER, Project

Subject = tuple[str, str]
"""A source's kind and name."""
Digests = frozenset[str] | None
"""Any of these is the version's own. None: the version has no say."""


def is_in_project(name: str) -> bool:
    """Whether a path stays inside the project.

    A pulled run may name any path, and must not get anything outside the project read.
    """
    return not os.path.isabs(name) and ".." not in name.split("/")


class WorkingTree:
    """The project as it is on the disk now."""

    label = "working tree"
    sha = None

    def __init__(self, project: Project) -> None:
        self._project = project
        self.digests = cache(self._look)

    def _look(self, kind: str, name: str) -> Digests:
        if kind in (probes.CODE, probes.SETTINGS) and (content := self.read(name)) is not None:
            return frozenset(probes.stored_digests(kind, content))
        return frozenset([probes.look(self._project, kind, str(self._project.root / name))])

    def has(self, name: str) -> bool:
        return (self._project.root / name).exists()

    def read(self, name: str) -> bytes | None:
        path = self._project.root / name
        return path.read_bytes() if path.is_file() else None

    def script(self, name: str) -> bytes:
        return self.read(name) or b""

    def configured_evals(self) -> list[str]:
        """The files that `oryx sweep` runs when given none."""
        project = self._project
        patterns = project.config().evals
        found = (glob.glob(each, root_dir=project.root, recursive=True) for each in patterns)
        return sorted({project.name_of(project.root / match) for match in chain(*found)})

    @cached_property
    def python_files(self) -> list[str]:
        """Those that git does not ignore."""
        return [name for name in self._git.working_files() if name.endswith(".py")]

    def blob_id(self, name: str) -> str | None:
        content = self.read(name)
        return None if content is None else self._git.blob_id(content).decode()

    @cached_property
    def _git(self) -> Repository:
        return Repository(self._project.root)  # it reads no object, so it needs no closing


class Trees(ExitStack):
    """A project's commits as versions. What they share is worked out once.

    The repository is opened when first needed, and closed at the end of the `with` block.
    """

    def __init__(self, project: Project) -> None:
        super().__init__()
        self.project = project
        self._known: dict[tuple[str, str, bytes], frozenset[str]] = {}
        self.keeps = cache(self._keeps)
        self.matches_today = cache(probes.matches)
        self.content = cache(lambda id: self.git.content(id))

    @cached_property
    def git(self) -> Repository:
        return self.enter_context(Repository(self.project.root))

    def named(self, ref: str) -> "Tree":
        return self.at(self.git.resolve(ref), ref)

    def at(self, commit: Commit, label: str | None = None) -> "Tree":
        return Tree(self, commit, label if label and label != commit.sha else commit.sha[:7])

    def digests(self, kind: str, name: str, place: Place) -> frozenset[str]:
        if kind == probes.EXISTS:
            return frozenset([probes.FOLDER if place.is_folder else probes.FILE])
        if place.is_folder != (kind == probes.FOLDER):
            return frozenset([probes.MISSING])
        key = (kind, name, place.entry.id)
        if key not in self._known:
            if place.is_folder:
                today = self.git.root / name
                found = self.listings(
                    name, place.children(), os.listdir(today) if today.is_dir() else ()
                )
            elif kind == probes.FILE and (verbatim := place.verbatim_id()):
                found = frozenset([verbatim])
            else:
                found = frozenset(
                    each for text in place.spellings() for each in probes.stored_digests(kind, text)
                )
            self._known[key] = found
        return self._known[key]

    def listings(self, folder: str, names: list[str], today: Iterable[str]) -> frozenset[str]:
        """A listing may also have shown the ignored files that lie there now."""
        ignored = [
            name
            for name in set(today) - set(names)
            if not self.keeps(posixpath.normpath(f"{folder}/{name}"))
        ]
        return frozenset(map(probes.listing_digest, (names, names + ignored)))

    def _keeps(self, name: str) -> bool:
        return self.git.versions(name) and name not in self._exported

    @cached_property
    def _exported(self) -> set[str]:
        return exported_files(self.project)


class Tree:
    """The project as it is in one commit."""

    def __init__(self, trees: Trees, commit: Commit, label: str) -> None:
        self.trees, self.commit = trees, commit
        self.label, self.sha = label, commit.sha
        self._snapshot = Snapshot(trees.git, commit.sha, commit.tree)
        self.digests = cache(self._look)

    def has(self, name: str) -> bool:
        return self.digests(probes.EXISTS, name) != frozenset([probes.MISSING])

    def keeps(self, name: str) -> bool:
        """False for what git leaves out: ignored files, and those outside the repository."""
        return is_in_project(name) and self.digests(probes.EXISTS, name) is not None

    def read(self, name: str) -> bytes | None:
        place = self._snapshot.find(name)
        return place.checked_out() if place and not place.is_folder else None

    def script(self, name: str) -> bytes:
        """A file's text as committed. Empty if it is not there, or not on this machine."""
        with suppress(GitError):
            if (place := self._snapshot.find(name)) and not place.is_folder:
                is_ours = place.snapshot is self._snapshot  # rather than a submodule's
                return self.trees.content(place.entry.id) if is_ours else place.committed()
        return b""

    @cached_property
    def python_files(self) -> dict[str, str]:
        """Each with its blob id."""
        files = self.trees.git.walk(self._snapshot.tree, suffix=b".py")
        return {name: entry.id.decode() for name, entry in files}

    def blob_id(self, name: str) -> str | None:
        return self.python_files.get(name)

    def configured_evals(self) -> list[str]:
        try:
            config = tomllib.loads(self.script(f"{FOLDER}/config.toml").decode("utf-8-sig"))
        except ValueError:  # no sweep could have run at this commit
            return []
        patterns = (posixpath.normpath(str(each)).split("/") for each in config.get("evals", ()))
        return sorted({name for parts in patterns for name in self._matches(".", "", parts)})

    def _look(self, kind: str, name: str) -> Digests:
        try:
            if kind == probes.GLOB:
                return self._glob(name)
            if place := self._snapshot.find(name):
                return self.trees.digests(kind, name, place)
        except UnavailableError:
            return frozenset()
        return frozenset([probes.MISSING]) if self.trees.keeps(name) else None

    def _glob(self, name: str) -> Digests:
        root = self.trees.git.root
        start, pattern = probes.split_pattern(str(root / name))
        folder = os.path.relpath(start, root).replace(os.sep, "/")
        if not self._snapshot.find(folder) and not self.trees.keeps(folder):
            return None
        found = list(self._matches(folder, "", pattern.split(os.sep)))
        return self.trees.listings(folder, found, self.trees.matches_today(start, pattern))

    def _matches(self, start: str, path: str, parts: list[str]) -> Iterator[str]:
        if not parts:
            yield from [path] if path else []
            return
        place = self._snapshot.find(posixpath.normpath(f"{start}/{path}"))
        if parts[0] == "**":
            yield from self._matches(start, path, parts[1:])
        for child in place.children() if place and place.is_folder else ():
            if child not in probes.UNLISTED and fnmatchcase(child, parts[0]):
                rest = parts if parts[0] == "**" else parts[1:]
                yield from self._matches(start, posixpath.join(path, child), rest)


Version = Tree | WorkingTree


def changed(subjects: Iterable[Subject], old: Version, new: Version) -> list[str]:
    """The files and folders among these that differ, but no folder whose file is named."""
    names = {name for kind, name in subjects if old.digests(kind, name) != new.digests(kind, name)}
    folders = {posixpath.dirname(name) or "." for name in names}
    return sorted(names - folders)


def is_edited(file: str, tree: Tree, today: WorkingTree) -> bool:
    """Whether a file of the project differs from the one in a commit."""
    then = tree.digests(probes.FILE, file) if is_in_project(file) else None
    return then is not None and then.isdisjoint(today.digests(probes.FILE, file) or ())
