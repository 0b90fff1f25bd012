"""Prompts from any commit, and arms that are keyed by the prompts they read."""

import glob
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from oryxeval.identity import Keyed, file_behind_version, note, probes
from oryxstore.errors import InputError
from oryxstore.git import GitError, Repository
from oryxstore.git.folders import export, local_folder
from oryxstore.git.snapshot import File, Snapshot, tree_id
from oryxstore.keys import digest
from oryxstore.project import Project

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]


def git_sha(ref: str, repo: StrPath | None = None) -> str:
    """The full sha of the commit that `ref` names, in the repository around `repo`."""
    root = Project.find(repo or ".").root
    with Repository(root) as git:
        sha = git.resolve(ref).sha
    # A call that asks where a branch is must run again when the branch moves.
    note(probes.REF, ref if root == Project.find().root else f"{ref}:{root}")
    return sha


def git_tree(
    ref: str,
    paths: Paths,
    dest: StrPath | None = None,
    expect_absent: Paths | None = None,
    repo: StrPath | None = None,
) -> Path:
    """Write files and folders as they were committed at `ref`, and return the folder they are in.

    Paths are relative to `repo` (by default the current folder), or else to the top of the
    repository, and keep their layout. Without `dest` they go to an ignored folder named after the
    commit. `expect_absent` names files that the commit must not have, which catches a wrong ref.
    """
    return _CommittedFiles(ref, repo, paths, expect_absent or ()).write(dest)


class PromptArm(Keyed):
    """A set of prompt files: today's (`globs`), or those of a commit (`ref` and `paths`).

    `dir()` is where the arm's prompts are, laid out alike in both cases. As an axis value the arm
    is keyed by content, so results made before a commit belong to that commit afterwards.
    """

    def __init__(
        self,
        ref: str | None = None,
        paths: Paths = (),
        globs: Paths = (),
        root: StrPath | None = None,
        subdir: StrPath = "",
        expect_absent: Paths = (),
    ) -> None:
        self.ref, self.root, self.subdir = ref, Path(root or ".").resolve(), os.fspath(subdir)
        self.paths, self.globs = _texts(paths), _texts(globs)
        self.expect_absent = _texts(expect_absent)
        if (ref is None) == bool(self.paths) or (ref is None) != bool(self.globs):
            raise InputError(
                "Write PromptArm(globs=['prompts/*.md']) for today's files, or "
                "PromptArm(ref='main', paths=['prompts']) for a commit's."
            )

    def dir(self) -> Path:
        folder = (self._exported if self.ref else self.root) / self.subdir
        if not folder.is_dir():
            raise InputError(f"The prompt arm {self} has no folder {self.subdir}. Check subdir=.")
        return folder

    def code_version(self) -> str:
        """The commit's sha, or for today's files git's tree id over their content."""
        if self.ref:
            return self._selection.sha
        project = Project.find(self.root)
        for path in self.key_files():
            file_behind_version(project, str(path))
        return tree_id(self._files())

    def __str__(self) -> str:
        if self.ref:
            return f"{self.subdir}@{self.ref}" if self.subdir else self.ref
        return self.subdir or " ".join(self.globs)

    def __repr__(self) -> str:
        return f"<PromptArm {self}>"

    def key_data(self, as_argument: bool) -> object:
        if not as_argument:
            root = Project.find(self.root).name_of(self.root)
            return root, self.subdir, self.globs, tree_id(self._files()) if self.ref else None
        self.dir()
        files = self._files()
        return tree_id(files), Path(self.subdir).as_posix(), self._neighbours(files)

    def key_folders(self) -> list[Path]:
        return [self.dir()]

    def key_files(self) -> list[Path]:
        """The working tree's files that the key covers."""
        files = []
        for pattern in self.globs:
            found = [
                self.root / name for name in glob.glob(pattern, root_dir=self.root, recursive=True)
            ]
            matched = [path for path in found if path.is_file() and "__pycache__" not in path.parts]
            if not matched:
                raise InputError(
                    f"No file in {self.root} matches {pattern!r}. Check globs= and root=."
                )
            files += matched
        return sorted(set(files))

    @cached_property
    def _selection(self) -> "_CommittedFiles":
        """Resolved once, so that the folder and the key cannot come from different commits."""
        assert self.ref
        return _CommittedFiles(self.ref, self.root, self.paths, self.expect_absent, as_today=True)

    @cached_property
    def _exported(self) -> Path:
        return self._selection.write(None)

    def _files(self) -> dict[str, File]:
        if self.ref:
            return {name: File(file.content) for name, file in self._selection.files.items()}
        if present := [name for name in self.expect_absent if (self.root / name).exists()]:
            raise InputError(f"{present[0]} exists in {self.root}, but expect_absent names it.")
        return {
            Path(os.path.relpath(path, self.root)).as_posix(): File(path.read_bytes())
            for path in self.key_files()
        }

    def _neighbours(self, files: dict[str, File]) -> list[str]:
        """What lies beside today's files: a loader could find it, and no commit's arm has it."""
        held = {Path(name) for name in files}
        held |= {folder for path in held for folder in path.parents}
        folders = () if self.ref else {Path(name).parent for name in files}
        beside = {folder / name for folder in folders for name in os.listdir(self.root / folder)}
        strays = [path for path in beside - held if path.name != "__pycache__"]
        # The root holds much that comes and goes, so there it is enough that something does.
        return sorted({path.as_posix() if path.parent.name else "." for path in strays})


@dataclass(frozen=True)
class Variant(Keyed):
    """An exact replacement in a prompt's text, to try a wording that no commit has."""

    old: str
    new: str

    def __post_init__(self) -> None:
        if not self.old or self.old == self.new:
            raise InputError("A Variant needs some text in old=, and different text in new=.")

    def apply(self, text: str) -> str:
        """Replace every occurrence. Without one, the arm would measure the unchanged prompt."""
        if self.old not in text:
            raise InputError(
                f"The prompt does not contain {self.old!r}. Copy old= from it exactly."
            )
        return text.replace(self.old, self.new)

    def __str__(self) -> str:
        name = f"{self.old} → {self.new}"
        if len(name) <= 40 and name.isprintable():
            return name
        start = " ".join((self.new or f"no {self.old}").split())[:30]
        return f"{start}… {digest(self.old, self.new).hex()[:4]}"

    def key_data(self, as_argument: bool) -> object:
        return self.old, self.new


class _CommittedFiles:
    """Some paths of one commit. With `as_today` they are read as a checkout would write them."""

    def __init__(
        self, ref: str, folder: StrPath | None, paths: Paths, absent: Paths, as_today: bool = False
    ) -> None:
        self.sha = sha = git_sha(ref, folder)
        self._as_today = as_today
        self._base = Path(folder or ".").resolve()
        self._project = Project.find(self._base)
        self.files: dict[str, File] = {}
        given = _texts(paths)
        if not given:
            raise InputError(f"Name at least one file or folder to take from {ref}.")
        with Repository(self._project.root) as git:
            snapshot = Snapshot(git, sha)
            if not any(self._is_known(snapshot, path) for path in given):
                self._base = git.root
            self._paths = [self._relative(path) for path in given]
            for path in self._paths:
                found = list(snapshot.files(self._in_tree(path)))
                if not found:
                    raise GitError(
                        f"{ref} ({sha[:7]}) has no {self._in_tree(path)}, so the baseline would be "
                        f"empty. See what it has with `git ls-tree -r --name-only {ref}`."
                    )
                for name, place in found:
                    content = place.checked_out() if as_today else place.committed()
                    executable = bool(place.entry.mode & 0o100)
                    self.files[self._relative(git.root / name)] = File(content, executable)
            for path in _texts(absent):
                if snapshot.find(self._in_tree(self._relative(path))):
                    raise GitError(
                        f"{path} exists at {ref} ({sha[:7]}), but expect_absent names it. "
                        "Check that this is the ref you mean."
                    )

    def write(self, dest: StrPath | None) -> Path:
        if dest is None:
            # An arm's folder holds its own files and no others, since they alone are in its key.
            name = f"{self.sha}-{tree_id(self.files)[:12]}" if self._as_today else self.sha
            dest = local_folder(self._project, "trees") / name / self._in_tree(".")
        folder = Path(dest).resolve()
        if folder == self._base:
            raise InputError(f"dest={folder} would replace today's files. Give another folder.")
        export(self._project, self.sha, self._paths, self.files, folder)
        return folder

    def _is_known(self, snapshot: Snapshot, path: str) -> bool:
        """Whether a path means something from the base folder, today or in the commit."""
        inside = Path(os.path.abspath(self._base / path)).is_relative_to(self._base)
        return inside and ((self._base / path).exists() or bool(snapshot.find(self._in_tree(path))))

    def _in_tree(self, path: str) -> str:
        return self._project.name_of(self._base / path)

    def _relative(self, path: StrPath) -> str:
        full = Path(os.path.abspath(self._base / path))
        if not full.is_relative_to(self._base):
            raise InputError(f"{path} is outside {self._base}. Give paths from that folder down.")
        return full.relative_to(self._base).as_posix()


def _texts(paths: Paths) -> list[str]:
    return [
        os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]
