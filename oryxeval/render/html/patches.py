"""The arms' unified diffs as one list of changed files, with the changed words marked."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from oryxeval.history.patches import FileDiff

_WORD = re.compile(r"\n|[^\S\n]+|[^\s\w\x80-\U0010ffff]|[\w\x80-\U0010ffff]+")
_MOST_WORDS = 4000  # matching takes time that grows with their square
_KINDS = {"+": "added", "-": "removed", " ": "kept"}


class PatchLine(NamedTuple):
    kind: str
    """added, removed, kept, or place: the `@@` line that says where a stretch is."""
    pieces: list[tuple[str, bool]]
    """Its text, and whether each piece is among the words that changed."""


class FilePatch(NamedTuple):
    title: str
    """The file's name, or why it has no lines."""
    arms: list[str]
    lines: list[PatchLine]


def file_patches(by_arm: Iterable[tuple[str, Sequence[FileDiff]]]) -> list[FilePatch]:
    """Each changed file once, with the arms that rest on it."""
    arms_of: dict[FileDiff, list[str]] = {}
    for arm, files in by_arm:
        for file in files:
            arms_of.setdefault(file, []).append(arm)
    return [FilePatch(title, arms, _marked(lines[2:])) for (title, lines), arms in arms_of.items()]


def _marked(lines: Sequence[str]) -> list[PatchLine]:
    marked: list[PatchLine] = []
    for is_change, group in groupby(lines, lambda line: line[:1] in ("+", "-")):
        stretch = list(group)
        if is_change:
            old, new = ([line[1:] for line in stretch if line[0] == sign] for sign in "-+")
            marked += _replacement(old, new)
        else:
            marked += [
                PatchLine(_KINDS.get(line[:1], "place"), [(line.removeprefix(" "), False)])
                for line in stretch
            ]
    return marked


def _replacement(old: list[str], new: list[str]) -> Iterator[PatchLine]:
    sides = [_WORD.findall("".join(f"{line}\n" for line in side)) for side in (old, new)]
    comparable = all(0 < len(words) <= _MOST_WORDS for words in sides)
    changed = [[comparable] * len(words) for words in sides]
    if comparable:
        for *starts, size in SequenceMatcher(None, sides[0], sides[1]).get_matching_blocks():
            for flags, start in zip(changed, starts, strict=True):
                flags[start : start + size] = [False] * size
    for kind, words, flags in zip(("removed", "added"), sides, changed, strict=True):
        pieces: list[tuple[str, bool]] = []
        for word, flag in zip(words, flags, strict=True):
            if word == "\n":
                yield PatchLine(kind, pieces)
                pieces = []
            elif pieces and pieces[-1][1] == flag:
                pieces[-1] = (pieces[-1][0] + word, flag)
            else:
                pieces.append((word, flag))
