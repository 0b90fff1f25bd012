"""Which stored results belong to which version of the project.

Each stored arm lists its sources: the files and folders that it rested on, with their digests. It
belongs to every version that gives the same digests, whenever and wherever it was run. So results
follow content through commits, rebases and squashes, and the commit that a run happened to be made
on plays no part. A commit is not asked about what git does not keep (ignored or outside files).
"""

import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import NamedTuple, cast

from oryxeval.identity import probes
from oryxeval.verdict.metric import require
from oryxeval.verdict.types import ArmScore, Reading, Verdict
from oryxstore.git import Commit, Repository
from oryxstore.git.folders import exported_files
from oryxstore.git.snapshot import Place, Snapshot, UnavailableError
from oryxstore.project import Project
from oryxstore.records import Arm, Run, Source

CONTENT_KINDS = (probes.FILE, probes.CODE, probes.SETTINGS)
_PATH_KINDS = (*CONTENT_KINDS, probes.FOLDER, probes.GLOB, probes.EXISTS)
_SOLE_ARM = "default"

Subject = tuple[str, str]
"""A source's kind and name."""
Digests = frozenset[str] | None
"""Any of these is the version's own. None: the version has no say."""


def name_at(arm: str, ref: str, sha: str) -> str:
    """What an arm is called when it runs at a ref: `prod@main`, or `main` if there is no axis."""
    label = sha[:7] if "@" in ref or ref in (_SOLE_ARM, sha) else ref
    return label if arm == _SOLE_ARM else f"{arm}@{label}"


class Measured(NamedTuple):
    """One arm of one stored run."""

    run: Run
    arm: Arm

    @property
    def name(self) -> str:
        """The arm's name in its own eval file."""
        return self.arm.name.rpartition("@")[0] or _SOLE_ARM if self.arm.ref else self.arm.name

    @property
    def siblings(self) -> list[str]:
        """All the arms of that eval file."""
        if self.arm.ref:
            listed = [source for source in self.arm.sources if source.kind == "arm"]
            return [source.name for source in sorted(listed, key=lambda arm: int(arm.digest))]
        return [arm.name for arm in self.run.arms if not arm.ref]

    @property
    def sources(self) -> list[Source]:
        """What it took from its own version. An arm run at a commit borrowed the rest."""
        borrowed = ("eval", "cases", "scorer") if self.arm.ref else ()
        return paths_among(source for source in self.arm.sources if source.role not in borrowed)

    @property
    def is_whole(self) -> bool:
        """False if only some of the cases were run."""
        stopping = self.run.verdict.get("stopping")
        return "limit" not in self.run.notes and not (stopping and stopping["stopped"])

    @property
    def script(self) -> list[Source]:
        """The eval file, as it was when the run was made."""
        return [s for s in self.arm.sources if s.role == "eval" and s.name == self.run.file]

    @property
    def readings(self) -> list[Reading]:
        """The run's metrics as they were recorded, the primary one first."""
        verdict = cast(Verdict, self.run.verdict)
        return list(filter(None, [verdict["primary"], *verdict["others"], *verdict["guardrails"]]))

    def recorded(self, label: str) -> tuple[Reading, ArmScore] | None:
        readings = (reading for reading in self.readings if reading["label"] == label)
        scores = ((reading, score) for reading in readings for score in reading["arms"])
        return next((found for found in scores if found[1]["arm"] == self.arm.name), None)


def paths_among(sources: Iterable[Source]) -> list[Source]:
    return [s for s in sources if s.kind in _PATH_KINDS and _is_in_project(s.name)]


def _is_in_project(name: str) -> bool:
    """A pulled run may name any path, and must not get anything outside the project read."""
    return not os.path.isabs(name) and ".." not in name.split("/")


def measurements(
    runs: Iterable[Run], versions: Sequence["Version"] = ()
) -> dict[str, list[Measured]]:
    """By eval, in the runs' order. A notebook's code is in no commit, so its runs are left out.

    One name in two files is an eval that moved, unless one of `versions` has both files.
    """
    found: dict[str, list[Measured]] = {}
    for run in runs:
        if run.file and _is_in_project(run.file):
            found.setdefault(run.title, []).extend(Measured(run, arm) for arm in run.arms)
    for name, results in list(found.items()):
        files = {str(measured.run.file) for measured in results}
        if len(files) > 1 and any(sum(map(version.has, files)) > 1 for version in versions):
            for measured in found.pop(name):
                found.setdefault(f"{name} ({measured.run.file})", []).append(measured)
    return found


def selected(stored: dict[str, list[Measured]], eval: str | None) -> list[str]:
    """The evals that `--eval` leaves."""
    if eval is not None and stored:
        require(
            eval, {*stored, *(own[0].run.eval for own in stored.values())}, "--eval names the eval"
        )
    return sorted(name for name, own in stored.items() if eval in (None, name, own[0].run.eval))


class WorkingTree:
    label = "working tree"
    sha = None

    def __init__(self, project: Project) -> None:
        self._project = project

    def digests(self, kind: str, name: str) -> Digests:
        return frozenset([probes.look(self._project, kind, str(self._project.root / name))])

    def has(self, name: str) -> bool:
        return (self._project.root / name).exists()

    def read(self, name: str) -> bytes | None:
        path = self._project.root / name
        return path.read_bytes() if path.is_file() else None


class Trees:
    """A repository's commits as versions. What they share is worked out once."""

    def __init__(self, project: Project, git: Repository) -> None:
        self.git = git
        self._project = project
        self._known: dict[tuple[str, str, bytes], frozenset[str]] = {}
        self.keeps = cache(self._keeps)
        self.matches_today = cache(probes.matches)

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
                found = frozenset(probes.content_digest(kind, text) for text in place.spellings())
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
        return exported_files(self._project)


class Tree:
    def __init__(self, trees: Trees, commit: Commit, label: str) -> None:
        self.label, self.sha = label, commit.sha
        self._trees = trees
        self._snapshot = Snapshot(trees.git, commit.sha, commit.tree)
        self._digests: dict[Subject, Digests] = {}

    def digests(self, kind: str, name: str) -> Digests:
        if (kind, name) not in self._digests:
            try:
                self._digests[kind, name] = self._look(kind, name)
            except UnavailableError:
                self._digests[kind, name] = frozenset()
        return self._digests[kind, name]

    def has(self, name: str) -> bool:
        return self.digests(probes.EXISTS, name) != frozenset([probes.MISSING])

    def keeps(self, name: str) -> bool:
        """False for what git leaves out: ignored files, and those outside the repository."""
        return _is_in_project(name) and self.digests(probes.EXISTS, name) is not None

    def read(self, name: str) -> bytes | None:
        place = self._snapshot.find(name)
        return place.checked_out() if place and not place.is_folder else None

    def _look(self, kind: str, name: str) -> Digests:
        if kind == probes.GLOB:
            return self._glob(name)
        if place := self._snapshot.find(name):
            return self._trees.digests(kind, name, place)
        return frozenset([probes.MISSING]) if self._trees.keeps(name) else None

    def _glob(self, name: str) -> Digests:
        root = self._trees.git.root
        start, pattern = probes.split_pattern(str(root / name))
        folder = os.path.relpath(start, root).replace(os.sep, "/")
        if not self._snapshot.find(folder) and not self._trees.keeps(folder):
            return None
        found = list(self._matches(folder, "", pattern.split(os.sep)))
        return self._trees.listings(folder, found, self._trees.matches_today(start, pattern))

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


def mismatches(measured: Measured, version: Version) -> list[str]:
    """The sources that keep a result from belonging to a version."""
    differing = (
        source.name
        for source in measured.sources
        if (own := version.digests(source.kind, source.name)) is not None
        and source.digest not in own
    )
    return list(dict.fromkeys(differing))


def changed(subjects: Iterable[Subject], old: Version, new: Version) -> list[str]:
    """The files and folders among these that differ, but no folder whose file is named."""
    names = {name for kind, name in subjects if old.digests(kind, name) != new.digests(kind, name)}
    folders = {posixpath.dirname(name) or "." for name in names}
    return sorted(names - folders)


class Matcher:
    """Finds a version's results among many, at a cost that grows with the number of sources alone.

    Sets of results are bit masks, in the order given.
    """

    def __init__(self, results: Sequence[Measured]) -> None:
        self._results = results
        self._holders: dict[Subject, dict[str, int]] = {}
        self._users: dict[Subject, int] = {}
        self._run_at: dict[str | None, int] = {}
        for position, measured in enumerate(results):
            bit = 1 << position
            self._run_at[measured.arm.ref] = self._run_at.get(measured.arm.ref, 0) | bit
            # A file that was edited during the run is listed twice, and then fits no version.
            seen: dict[Subject, str] = {}
            for _, kind, name, digest in measured.sources:
                seen[kind, name] = digest if seen.get((kind, name), digest) == digest else "torn"
            for subject, digest in seen.items():
                holders = self._holders.setdefault(subject, {})
                holders[digest] = holders.get(digest, 0) | bit
                self._users[subject] = self._users.get(subject, 0) | bit

    @property
    def subjects(self) -> list[Subject]:
        return list(self._users)

    def belonging_to(self, version: Version) -> Iterator[Measured]:
        fitting = (1 << len(self._results)) - 1 if version.sha else self._run_at.get(None, 0)
        for subject, users in self._users.items():
            if fitting & users and (digests := version.digests(*subject)) is not None:
                holders = self._holders[subject]
                fitting &= ~users | sum(holders.get(digest, 0) for digest in digests)
        if version.sha:
            fitting |= self._run_at.get(version.sha, 0)
        while fitting:
            lowest = fitting & -fitting
            yield self._results[lowest.bit_length() - 1]
            fitting ^= lowest
