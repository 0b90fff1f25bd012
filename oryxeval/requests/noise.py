"""Comparing a stored text with a new one, word by word, apart from what changes on every try."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq
from typing import NamedTuple

# An id, a number or a time is one word. So is an escape, so that "\nHello" keeps its "Hello".
_WORD = re.compile(r"\\[nrt]|\w+(?:[-.:+]\w+)*|\s+|.", re.DOTALL)
_MOST_WORDS = 4000
"""Texts that differ over a longer stretch than this are not compared more finely."""
_SHOWN = 60


class _Edit(NamedTuple):
    start: int
    end: int
    """With `start`, its place among the new text's words."""
    before: str


def change(stored: str, new: str, again: str) -> str | None:
    """The words in which `new` differs from `stored`, leaving out where `again` differs from it."""
    words = _WORD.findall(new)
    noise = _edits(words, _WORD.findall(again), or_else=[])
    whole = [_Edit(0, len(words), stored)]
    for edit in _edits(words, _WORD.findall(stored), or_else=whole):
        if not any(each.start <= edit.start and edit.end <= each.end for each in noise):
            after = "".join(words[edit.start : edit.end])
            if edit.before.strip() and after.strip():
                return f"{_quoted(edit.before)} became {_quoted(after)}"
            return f"{_quoted(after)} was added" if after else f"{_quoted(edit.before)} was removed"
    return None


def same_words(one: str, other: str) -> bool:
    return sorted(_WORD.findall(one)) == sorted(_WORD.findall(other))


def swaps(stored: str, new: str) -> list[tuple[str, str]]:
    """Each stretch of `new` that differs from `stored`, with what stood there."""
    words = _WORD.findall(new)
    edits = _edits(words, _WORD.findall(stored), or_else=[])
    return [("".join(words[edit.start : edit.end]), edit.before) for edit in edits]


def shared_ends(one: Sequence[str], other: Sequence[str]) -> tuple[int, int]:
    """How many items two sequences have in common at the start, and after those at the end."""
    lead = sum(takewhile(bool, map(eq, one, other)))
    return lead, sum(takewhile(bool, map(eq, reversed(one[lead:]), reversed(other[lead:]))))


def _edits(new: list[str], other: list[str], or_else: list[_Edit]) -> list[_Edit]:
    lead, tail = shared_ends(new, other)
    ours, theirs = new[lead : len(new) - tail], other[lead : len(other) - tail]
    if max(len(ours), len(theirs)) <= _MOST_WORDS:
        stretches = [op[1:] for op in SequenceMatcher(None, ours, theirs).get_opcodes()]
    elif len(ours) == len(theirs):  # as when only ids differ
        stretches = [(0, len(ours), 0, len(theirs))]
    else:
        return or_else
    edits = []
    for start, end, first, last in stretches:
        if end - start == last - first:
            pairs = enumerate(zip(ours[start:end], theirs[first:last], strict=True), lead + start)
            edits += [_Edit(at, at + 1, old) for at, (word, old) in pairs if word != old]
        else:
            edits.append(_Edit(lead + start, lead + end, "".join(theirs[first:last])))
    return edits


def _quoted(text: str) -> str:
    text = text.strip() or text
    shown = text if len(text) <= _SHOWN else text[: _SHOWN - 1] + "…"
    return f'"{shown}"'
