"""Following an eval from one version of the project to another, as git follows a file.

An eval is known by its file and its title. A file that is gone was renamed if a new one is at least
half the same, and likewise an eval whose title is gone from its file. An eval that keeps its title
may also move to any other file. Where two versions differ too much for that, the commits between
them are taken one at a time.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from oryxeval.history.declarations import declarations
from oryxeval.history.versions import Tree, Version
from oryxstore.git import Commit, GitError

_ALIKE = 0.5
_MOST_STEPS = 500


class EvalId(NamedTuple):
    """What an eval is known by in one version of the project."""

    file: str
    title: str

    def __str__(self) -> str:
        return f"{self.title} ({self.file})"


def follow(eval: EvalId, start: Version, other: Version) -> EvalId | None:
    """What an eval of `start` is called in `other`. None if it is not there."""
    return _step(eval, start, other) or _along(eval, _route(start, other))


def latest_names(evals: Iterable[EvalId], versions: Sequence[Version]) -> dict[EvalId, EvalId]:
    """What each eval was last called in these versions, which are given newest first."""
    names = {}
    for eval in evals:
        names[eval] = eval
        found = (at for at, version in enumerate(versions) if may_declare(version, eval))
        for older, newer in pairwise(reversed(versions[: next(found, 0) + 1])):
            if not (renamed := follow(names[eval], older, newer)):
                break
            names[eval] = renamed
    return names


def may_declare(version: Version, eval: EvalId) -> bool:
    """False only if the version lacks the file, or its text names all its evals and not this."""
    titles = declarations(eval.file, version.script(eval.file)).keys()
    return version.has(eval.file) and (not titles or not titles.isdisjoint([eval.title, None]))


def declared_in(version: Version, file: str) -> dict[str, Sequence[str]]:
    """The words of each eval whose title a file's text gives in this version."""
    found = declarations(file, version.script(file))
    return {title: words for title, words in found.items() if title}


def _edited_files(version: Version, since: Version) -> list[str]:
    """The Python files of a version that the other lacks, or has with other content."""
    return sorted(n for n in version.python_files if version.blob_id(n) != since.blob_id(n))


def _step(eval: EvalId, start: Version, other: Version) -> EvalId | None:
    ours = declared_in(start, eval.file)
    if eval.title in declared_in(other, eval.file):
        return eval
    if eval.title not in ours and other.has(eval.file):
        return eval  # its title is made as the file runs, so the text cannot tell
    # Names are surer than likeness, so a move under the same title is looked for first.
    for file in _edited_files(other, start):
        if eval.title in declared_in(other, file).keys() - declared_in(start, file).keys():
            return EvalId(file, eval.title)
    renamed = eval.file if other.has(eval.file) else _renamed_file(eval.file, start, other)
    if renamed is None:
        return None
    theirs = declared_in(other, renamed)
    if eval.title in ours and (title := _closest(eval.title, *_unshared(ours, theirs))):
        return EvalId(renamed, title)
    found = EvalId(renamed, eval.title)
    return found if eval.title not in ours or may_declare(other, found) else None


def _along(eval: EvalId, route: Sequence[Version]) -> EvalId | None:
    found: EvalId | None = eval
    for start, other in pairwise(route):
        found = found and _step(found, start, other)
    return found if route else None


def _route(start: Version, other: Version) -> list[Version]:
    """From one version down to the merge base of both, and up to the other."""
    trees = next(end.trees for end in (start, other) if isinstance(end, Tree))
    try:
        tips = [trees.git.resolve(end.sha or "HEAD") for end in (start, other)]
        base = trees.git.merge_base(*tips)
    except GitError:  # a shallow clone may not reach that far
        return []

    def is_later(commit: Commit) -> bool:
        return commit != base and commit.time >= base.time

    down, up = (
        list(islice(takewhile(is_later, trees.git.first_parents(tip)), _MOST_STEPS)) for tip in tips
    )
    return [start, *map(trees.at, [*down, base, *reversed(up)]), other]


def _renamed_file(file: str, start: Version, other: Version) -> str | None:
    def only_in(version: Version, lacking: Version) -> dict[str, Sequence[str]]:
        names = (name for name in _edited_files(version, lacking) if not lacking.has(name))
        texts = {name: version.script(name) for name in names}
        return {
            name: text.decode(errors="replace").split()
            for name, text in texts.items()
            if b"oryxeval" in text
        }

    return _closest(file, only_in(start, other), only_in(other, start))


Texts = Mapping[str, Sequence[str]]
"""The words of some files or declarations, by name."""


def _unshared(ours: Texts, theirs: Texts) -> tuple[Texts, Texts]:
    return (
        {name: words for name, words in ours.items() if name not in theirs},
        {name: words for name, words in theirs.items() if name not in ours},
    )


def _closest(name: str, ours: Texts, theirs: Texts) -> str | None:
    """The one of theirs that is most like this one of ours, unless it is more like another."""
    if name not in ours or not theirs:
        return None

    def likeness_to(words: Sequence[str], texts: Texts) -> Callable[[str], float]:
        return lambda other: SequenceMatcher(None, words, texts[other]).ratio()

    likeness = likeness_to(ours[name], theirs)
    best = max(theirs, key=likeness)
    is_mutual = max(ours, key=likeness_to(theirs[best], ours)) == name
    return best if is_mutual and likeness(best) >= _ALIKE else None
