"""What users declare for themselves: `watch=`, `version=` and `hash_files`."""

import glob
import os
import sys
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from oryxeval.identity import probes
from oryxstore.errors import InputError
from oryxstore.keys import digest
from oryxstore.lists import listed
from oryxstore.project import Project

Pattern = str | os.PathLike[str]

_HASHED: ContextVar[dict[str, str] | None] = ContextVar("oryx_hashed", default=None)


class Declared(NamedTuple):
    values: dict[str, Any]
    """What goes into the key, under "watch=" and "version="."""
    files: dict[str, str]
    """The files behind those values, with their digests."""


def hash_files(*patterns: Pattern, root: Pattern | None = None) -> str:
    """A digest of the names and contents of the files that match, for `watch=` or a version.

    Patterns are globs, taken from `root` or else from the working directory. A folder stands for
    every file in it. A pattern that matches nothing is an error.
    """
    if not patterns:
        raise InputError("hash_files needs a pattern, such as hash_files('prompts/*.md').")
    start = Path(root or ".").resolve()
    project = Project.find(start)
    return _hash(project, [file for pattern in patterns for file in _matches(pattern, [start])])


def resolve(project: Project, watch: object, version: object) -> Declared:
    declared = Declared({}, {})
    token = _HASHED.set(declared.files)
    try:
        watched = [_watched(project, entry) for entry in listed(watch)]
        versions = [entry() if callable(entry) else entry for entry in listed(version)]
    finally:
        _HASHED.reset(token)
    for label, values in (("watch=", watched), ("version=", versions)):
        if given := [value for value in values if value is not None]:
            declared.values[label] = given
    return declared


def file_behind_version(project: Project, file: str) -> str:
    """The file's digest. A version that is being worked out is noted as resting on it."""
    content = probes.look(project, probes.FILE, file)
    if (hashed := _HASHED.get()) is not None:
        hashed[file] = content
    return content


def _watched(project: Project, entry: object) -> object:
    if callable(entry):
        return entry()
    if not isinstance(entry, str | os.PathLike):
        raise InputError(
            f"watch= takes file patterns, or a function that returns a version, not {entry!r}."
        )
    script = getattr(sys.modules["__main__"], "__file__", None)
    beside = [Path(script).resolve().parent] if script else []
    return _hash(project, _matches(entry, [Path.cwd(), *beside, project.root]))


def _matches(pattern: Pattern, starts: list[Path]) -> list[tuple[Path, str]]:
    """The files that a pattern matches, each with the first of the folders where it matches any."""
    for start in starts:
        names = glob.glob(os.fspath(pattern), root_dir=start, recursive=True)
        paths = [os.path.abspath(start / name) for name in names]
        inside = [probes.files_under(path) if os.path.isdir(path) else [path] for path in paths]
        if files := [file for group in inside for file in group if "__pycache__" not in file]:
            return [(start, file) for file in files]
    raise InputError(
        f"No file in {starts[0]} matches {os.fspath(pattern)!r}. Correct the pattern, or anchor it "
        f"with ev.hash_files(pattern, root=...)."
    )


def _hash(project: Project, matches: list[tuple[Path, str]]) -> str:
    named = {}
    for start, file in matches:
        # Inside a repository a name must not depend on where the pattern was taken from.
        anchor = project.root if (project.root / ".git").exists() else start
        named[Path(os.path.relpath(file, anchor)).as_posix()] = file_behind_version(project, file)
    return digest(sorted(named.items())).hex()
