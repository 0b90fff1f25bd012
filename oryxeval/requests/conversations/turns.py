"""Turns, and joining requests into a conversation without the history that each one resends."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

Kind = Literal[
    "system", "user", "assistant", "reasoning", "tool_call", "tool_result", "error", "other"
]


@dataclass(frozen=True, slots=True)
class Turn:
    """One thing said. "error" is a failed request; "other" is one such as an embedding.

    Every turn of a reply names its model. Only the first carries the request's tokens, cost and
    seconds, so that they add up over a conversation.
    """

    kind: Kind
    text: str = ""
    tool: str | None = None
    """The tool that is called, or that gave this result."""
    arguments: Any = None
    """A tool call's arguments: parsed, or the text itself if that is not JSON."""
    call_id: str | None = None
    """Pairs a tool call with its result, in the formats that have one."""
    attachments: tuple[str, ...] = ()
    """Images and other files: an address, or a description of embedded data."""
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None


class Round(NamedTuple):
    """One request: all that it sent, and what came back."""

    sent: list[Turn]
    received: list[Turn]
    model: str | None
    usage: dict[str, Any]
    """Values for the figures of a `Turn`."""
    continues: bool = False
    """The server keeps the history, so only what is new was sent."""


def join(rounds: Iterable[Round]) -> list[Turn]:
    """The turns of some requests in order, each once."""
    turns: list[Turn] = []
    history = _History()
    for each in rounds:
        turns += history.news(each)
        first, *rest = each.received or [Turn("assistant")]
        turns.append(replace(first, model=each.model, **each.usage))
        turns += [replace(turn, model=each.model) for turn in rest]
    return with_tool_names(turns)


def with_tool_names(turns: list[Turn]) -> list[Turn]:
    """Name each result's tool, which most formats leave to the id of its call."""
    named, tools = [], {}
    for turn in turns:
        if turn.kind == "tool_call" and turn.call_id:
            tools[turn.call_id] = turn.tool
        unnamed = turn.kind == "tool_result" and turn.tool is None
        named.append(replace(turn, tool=tools.get(turn.call_id or "")) if unnamed else turn)
    return named


class _History:
    """What earlier requests have shown.

    A request that quotes an earlier reply continues that conversation, even if it trims the
    history or changes the system prompt. What it sends after the last such reply is new, and
    before it only what has never been shown. Any other request is shown whole, unless it is a
    repeat.
    """

    def __init__(self) -> None:
        self._shown: set[int] = set()
        self._replies: set[int] = set()
        self._beginnings: set[int] = set()
        self._requests: set[tuple[int, ...]] = set()

    def news(self, each: Round) -> list[Turn]:
        """The sent turns that are new. Remembers the whole round."""
        marks = tuple(map(_mark, each.sent))
        quoted = max((n for n, mark in enumerate(marks) if mark in self._replies), default=-1)
        news, beginning = [], 0
        for n, (turn, mark) in enumerate(zip(each.sent, marks, strict=True)):
            if turn.kind not in ("system", "reasoning"):  # these come and go between requests
                beginning = hash((beginning, mark))
            if n <= quoted or turn.kind == "system":
                old = mark in self._shown and (quoted >= 0 or each.continues)
            else:
                old = quoted >= 0 and beginning in self._beginnings and mark in self._shown
            if not old:
                news.append(turn)
            self._beginnings.add(beginning)
        repeat = marks in self._requests and not each.continues
        self._requests.add(marks)
        self._replies.update(map(_mark, each.received))
        self._shown.update(marks, map(_mark, each.received))
        return [] if repeat else news


def _mark(turn: Turn) -> int:
    """Equal for a turn and its resent copy, in which a client may have changed ids and spacing."""
    arguments = json.dumps(turn.arguments, sort_keys=True, default=str) if turn.arguments else ""
    call_id = turn.call_id if turn.kind == "tool_result" else None
    return hash((turn.kind, turn.text.strip(), turn.tool, arguments, call_id, turn.attachments))
