"""`oryx diff --case`, as a document: where two conversations part, and how each one ends."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from oryxeval.history.case_sides import CaseDiff, CasePair
from oryxeval.render.cases import Fact, brief, outcome, question, state, turns
from oryxeval.render.document import Block, Facts, Paragraph, Section, Title
from oryxeval.render.history import heading
from oryxeval.render.phrases import clipped

_SAME_TURN_WIDTH = 70
_WORDS_AROUND = 8
_MOST_WORDS = 3_000
"""Comparing takes time that grows with the square of the length."""
_REPLIES = ("assistant", "tool call")


def case_diff_document(diff: CaseDiff) -> Iterator[Block]:
    last = diff["arms"][-1]["after"]
    title = f"{last['case']}: {diff['before']} (-) → {diff['after']} (+)"
    yield Title(title, [Facts([(name, brief(text)) for name, text in question(last)])])
    yield from map(_arm, diff["arms"])


def _arm(pair: CasePair) -> Section:
    (old,), (new,) = pair["before"]["calls"], pair["after"]["calls"]
    if old["error"] == new["error"]:  # line numbers may have moved, which is no news
        old, new = old | {"frames": None}, new | {"frames": None}
    before, after = turns(old), turns(new)
    asked, asked_now = list(question(pair["before"])), list(question(pair["after"]))
    facts = [
        *(_changes(asked, asked_now) if asked != asked_now else ()),
        *_changes(before, after, numbered=True),
        *_changes(list(outcome(old)), list(outcome(new))),
    ]
    repeat = f" · repeat {new['rep'] + 1}" * (pair["after"]["repeats"] > 1)
    title = f"{heading(pair['eval'], pair['arm'])}{repeat}: {state(old)} → {state(new)}"
    return Section(title, [Paragraph(_parting(before, after)), Facts(facts)])


def _parting(before: Sequence[Fact], after: Sequence[Fact]) -> str:
    """Say at which turn two conversations first differ, and where the model's replies do."""
    if not (before and after):
        return f"No conversation is recorded for {'one' if before or after else 'either'} side."
    if (at := _first_difference(before, after)) is None:
        return "The conversations are the same."
    speaker = (after if at < len(after) else before)[at][0]
    sentence = f"They part at turn {at + 1} ({speaker})."
    if speaker in _REPLIES:
        return sentence
    old, new = ([turn for turn in side if turn[0] in _REPLIES] for side in (before, after))
    if (reply := _first_difference(old, new)) is None:
        return f"{sentence} The model's replies are the same."
    places = [n for n, turn in enumerate(after, 1) if turn[0] in _REPLIES] + [len(after) + 1]
    return f"{sentence} The model's replies part at turn {places[reply]}."


def _first_difference(before: Sequence[Fact], after: Sequence[Fact]) -> int | None:
    ends = range(max(len(before), len(after)))
    return next((at for at in ends if before[at : at + 1] != after[at : at + 1]), None)


def _changes(
    before: Sequence[Fact], after: Sequence[Fact], numbered: bool = False
) -> Iterator[Fact]:
    """The turns or facts of both sides, marked as kept, reworded (~), removed or added."""

    def name(mark: str, side: Sequence[Fact], at: int) -> str:
        return f"{mark} {f'{at + 1} ' * numbered}{side[at][0]}"

    for kind, start, stop, new_start, new_stop in _steps(before, after):
        old, new = range(start, stop), range(new_start, new_stop)
        if kind == "equal":
            yield from (
                (name(" ", after, at), clipped(after[at][1], _SAME_TURN_WIDTH)) for at in new
            )
            continue
        while old and new and (text := _reworded(before[old[0]], after[new[0]])):
            yield name("~", after, new[0]), text
            old, new = old[1:], new[1:]
        yield from ((name("-", before, at), before[at][1]) for at in old)
        yield from ((name("+", after, at), after[at][1]) for at in new)


def _reworded(before: Fact, after: Fact) -> str | None:
    """The text with its changes marked as by `git diff --word-diff`, if it is mostly the same."""
    old, new = (re.findall(r"\S+\s*|\s+", text) for _, text in (before, after))
    if before[0] != after[0] or len(new) <= _WORDS_AROUND:
        return None
    steps = _steps(old, new)
    same = sum(stop - start for kind, start, stop, _, _ in steps if kind == "equal")
    if same * 2 < min(len(old), len(new)):
        return None
    parts = []
    for kind, start, stop, new_start, new_stop in steps:
        gone, come = old[start:stop], new[new_start:new_stop]
        if kind != "equal":
            parts += [_marked("[-", gone, "-]"), _marked("{+", come, "+}")]
        elif len(come) > 3 * _WORDS_AROUND:
            parts += [*come[:_WORDS_AROUND], "… ", *come[-_WORDS_AROUND:]]
        else:
            parts += come
    return "".join(parts)


def _marked(opening: str, words: list[str], closing: str) -> str:
    text = "".join(words)
    inner = text.rstrip() or text
    return text and f"{opening}{inner}{closing}{text[len(inner) :]}"


def _steps(
    old: Sequence[object], new: Sequence[object]
) -> Sequence[tuple[str, int, int, int, int]]:
    """The edits from `old` to `new`. In a long sequence common items are ignored, for speed."""
    return SequenceMatcher(None, old, new, autojunk=len(new) > _MOST_WORDS).get_opcodes()
