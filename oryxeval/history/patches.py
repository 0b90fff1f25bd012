"""How the files behind an arm were edited between two results, as unified diffs."""

import difflib
from collections.abc import Iterable
from typing import NamedTuple

from oryxeval.history.changes import differing_files
from oryxeval.history.results import Measured
from oryxeval.history.sides import Side
from oryxeval.identity import probes
from oryxstore import secrets
from oryxstore.git.snapshot import UnavailableError

_LARGEST_PATCHED = 1 << 20
_BETWEEN_FILES = "\n\0\n"  # a file that holds a NUL is not shown


class FileDiff(NamedTuple):
    title: str
    """The file's name, or why it has no lines."""
    lines: tuple[str, ...] = ()
    """A unified diff, of which the first two lines are the header."""


def file_diffs(before: Measured, after: Measured, sides: tuple[Side, Side]) -> list[FileDiff]:
    """The edited files that the arm rests on. Prompts may live in code, so that counts too."""
    shown = {
        source.name
        for side in (before, after)
        for source in side.sources
        if source.kind in (probes.FILE, probes.CODE)  # not settings, which may hold credentials
    }
    names = differing_files(before, after, "prompt")
    if before.arm.scope != after.arm.scope:
        names += differing_files(before, after, "code")
    found = (_file_diff(name, sides) for name in dict.fromkeys(names) if name in shown)
    return _without_credentials(filter(None, found))


def patch(files: Iterable[FileDiff]) -> str:
    """The diffs as one text."""
    return "\n".join(line for title, lines in files for line in lines or [title])


def _file_diff(name: str, sides: tuple[Side, Side]) -> FileDiff | None:
    try:
        old, new = (side.read(name) for side in sides)
    except (LookupError, UnavailableError):
        return FileDiff(f"{name} differs, but one side's content is no longer on this machine")
    texts = [old or b"", new or b""]
    if any(b"\0" in text or len(text) > _LARGEST_PATCHED for text in texts):
        return FileDiff(f"{name} is binary or over 1 MB, and is not shown")
    before, after = (text.decode(errors="replace").split("\n") for text in texts)
    if not before[-1] and not after[-1]:
        del before[-1], after[-1]
    labels = (
        "/dev/null" if old is None else f"a/{name}",
        "/dev/null" if new is None else f"b/{name}",
    )
    lines = tuple(difflib.unified_diff(before, after, *labels, lineterm=""))
    return FileDiff(name, lines) if lines else None


def _without_credentials(files: Iterable[FileDiff]) -> list[FileDiff]:
    """All files are searched as one, since a key that one assigns may be quoted in another."""
    secrets.learn_environment()
    text = secrets.message(_BETWEEN_FILES.join("\n".join([x.title, *x.lines]) for x in files))
    parts = (part.split("\n") for part in text.split(_BETWEEN_FILES) if part)
    return [FileDiff(title, tuple(lines)) for title, *lines in parts]
