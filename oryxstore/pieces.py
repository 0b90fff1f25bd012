"""Storing a conversation once, although each of its requests sends all of it again.

A request that mostly repeats an earlier one of its call names that one as its `base`, and has
`pieces` in place of a body. A piece is a stretch of the base's body and reply, read as one text,
and then some new text. No request format is assumed, so any body comes back exactly.
"""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple, TypedDict

from oryxstore import sql
from oryxstore.objects import StoreState
from oryxstore.tables import REQUESTS, Fields

_SHORTEST_COPY = 32
# Where repeated text is likely to begin: at a JSON string, or after a character that a client and
# a server may spell differently.
_STARTS = re.compile(r'": ?"|\\u[0-9a-fA-F]{4}|[^\x00-\x7f]+')
_SEARCHES = 24  # each one that fails reads the whole base
_THREADS_A_CALL = 4
_CALLS_REMEMBERED = 2048
_CHARACTERS_REMEMBERED = 64 << 20


class Piece(TypedDict):
    """A stretch of the base request's text, and the new text that follows it."""

    start: int
    length: int
    text: str


class _Base(NamedTuple):
    id: int
    body_length: int
    text: str


class Shortener:
    """Remembers the latest requests of recent calls, to store the next ones against them."""

    def __init__(self) -> None:
        self._calls: dict[int, list[_Base]] = {}  # the least recent first
        self._characters = 0

    def shortened(self, row: Fields) -> Fields:
        """A request's row, with a base and pieces in place of its body if that is shorter."""
        body = row["body"]
        bases = self._take(row["call"])
        latest = _Base(row["id"], len(body), body + row.get("reply", ""))
        if earlier := [base for base in reversed(bases) if base.id < latest.id]:
            base = max(earlier, key=lambda base: _shared(body, 0, base.text, 0))
            pieces = _pieces(body, base)
            copied = sum(piece["length"] for piece in pieces)
            if copied >= _SHORTEST_COPY:
                row = row | {"body": None, "base": base.id, "pieces": pieces}
            if copied > base.body_length / 2:  # the same conversation, which has now moved on
                bases.remove(base)
        self._keep(row["call"], [*bases, latest][-_THREADS_A_CALL:])
        return row

    def _take(self, call: int) -> list[_Base]:
        bases = self._calls.pop(call, [])
        self._characters -= sum(len(base.text) for base in bases)
        return bases

    def _keep(self, call: int, bases: list[_Base]) -> None:
        while len(self._calls) >= _CALLS_REMEMBERED or self._characters > _CHARACTERS_REMEMBERED:
            self._take(next(iter(self._calls)))
        self._calls[call] = bases
        self._characters += sum(len(base.text) for base in bases)


def bodies(now: StoreState, calls: Iterable[int]) -> dict[int, str]:
    """The whole body of each request of these calls, by id, as escaped text."""
    rows = f"FROM {now.scan(REQUESTS)} WHERE {sql.among('call', set(calls))} ORDER BY id"
    found: dict[int, str] = {}
    replies: dict[int, str] = {}
    for id, body, reply, base, pieces in now.fetch(f"SELECT id, body, reply, base, pieces {rows}"):
        if base in found:
            text = found[base] + replies[base]
            body = "".join(text[p["start"] : p["start"] + p["length"]] + p["text"] for p in pieces)
        if body is not None:
            found[id], replies[id] = body, reply or ""
    return found


def _pieces(body: str, base: _Base) -> list[Piece]:
    # Settings and tools often follow the messages, so the two bodies end alike.
    head = _shared(body, 0, base.text, 0)
    tail = _shared(body[head:][::-1], 0, base.text[: base.body_length][::-1], 0)
    end = len(body) - tail
    pieces = []
    start, length, position = 0, head, head
    while found := _next_copy(body, position, end, base.text):
        at, next_start = found
        pieces.append(Piece(start=start, length=length, text=body[position:at]))
        start, length = next_start, min(end - at, _shared(body, at, base.text, next_start))
        position = at + length
    pieces.append(Piece(start=start, length=length, text=body[position:end]))
    return [*pieces, Piece(start=base.body_length - tail, length=tail, text="")]


def _next_copy(body: str, position: int, end: int, text: str) -> tuple[int, int] | None:
    """The next place in the body whose words are in `text`, and where they are there."""
    for match in islice(_STARTS.finditer(body, position, end - _SHORTEST_COPY), _SEARCHES):
        at = match.end()
        if (start := text.rfind(body[at : at + _SHORTEST_COPY])) >= 0:
            return at, start
    return None


def _shared(one: str, at: int, other: str, other_at: int) -> int:
    """How many characters are equal from these two places on. A search by halves, for speed."""
    low, high = 0, min(len(one) - at, len(other) - other_at)
    while low < high:
        middle = min((low + high + 1) // 2, 2 * low + 4096)
        if other.startswith(one[at + low : at + middle], other_at + low):
            low = middle
        else:
            high = middle - 1
    return low
