"""Gives listed cases their text, the most interesting first, until the page is full.

Inputs and outputs come first and may take half of the room, so that long conversations do not
crowd other cases out. Records are read a batch at a time, and none is read past the limit.
"""

import json
import os
from collections.abc import Callable, Iterable, Sequence

from oryxeval import escape
from oryxeval.cases.case import FLAGS
from oryxeval.engine.conversations import conversations_of
from oryxeval.render import phrases
from oryxeval.render.html.cases import CaseList, ListedCall, ListedCase, TurnView
from oryxeval.render.html.texts import LONGEST_TAG, MOST_CHARACTERS, Embedded, as_text, spread
from oryxeval.requests.conversations import Turn
from oryxstore.media import images_of
from oryxstore.store import Store

_FIRST_BATCH, _LARGEST_BATCH = 4, 256  # cases
_BATCH_CHARACTERS = 4_000_000
_TURN_FIGURES = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens", "cost")


class PageContents:
    """Fills in the views of `cases`. The texts and images that they refer to are in `embedded`."""

    def __init__(self, store: Store, cases: CaseList) -> None:
        self._store, self._marks, self.embedded = store, cases.marks, Embedded()
        some = self._in_batches(self._add_outputs, cases.by_interest, MOST_CHARACTERS // 2)
        fewer = self._in_batches(self._add_conversations, some, MOST_CHARACTERS)
        self.with_outputs, self.with_conversations = len(some), len(fewer)
        """How many cases have them."""

    def _in_batches(
        self,
        add: Callable[[Sequence[ListedCase]], Iterable[int]],
        cases: Sequence[ListedCase],
        limit: int,
    ) -> Sequence[ListedCase]:
        """The cases that were filled. `add` fills them one by one, yielding how much it read."""
        done, size = 0, _FIRST_BATCH
        while batch := cases[done : done + size]:
            read = 1
            for characters in add(batch):
                done, read = done + 1, read + characters
                if self.embedded.characters >= limit:
                    return cases[:done]
            size = max(1, min(4 * size, _LARGEST_BATCH, size * _BATCH_CHARACTERS // read))
        return cases

    def _add_outputs(self, batch: Sequence[ListedCase]) -> Iterable[int]:
        cases = [] if self.embedded.images_left_out else [listed.case for listed in batch]
        images = images_of(cases, self._store.media)
        for listed in batch:
            self._add_given(listed)
            if own := images.get(listed.case.key):
                listed.view["images"] = list(filter(None, map(self.embedded.image, own)))
            for call in listed.calls:
                self._add_output(call)
            yield sum(len(image.data) for image in own or ())

    def _add_conversations(self, batch: Sequence[ListedCase]) -> Iterable[int]:
        outputs = [call.row.output for listed in batch for call in listed.calls]
        conversations = conversations_of(self._store, outputs)
        for listed in batch:
            read = 0
            for call in listed.calls:
                turns = conversations[call.row.output.id]
                self._add_details(call, turns)
                # Each request resends the turns before it.
                said = sum(len(turn.text) for turn in turns)
                read += said * (1 + len(call.row.output.requests or ()))
            yield read

    def _add_given(self, listed: ListedCase) -> None:
        case, tags, embedded = listed.case, listed.view["tags"], self.embedded
        given = embedded.fields(case.inputs) + embedded.fields(case.expected, "expected")
        for name, value in spread(case.metadata):
            if name in FLAGS:
                tags += [name] * (value is True)
            elif len(text := as_text(value)) > LONGEST_TAG:
                given.append((f"metadata {name}".strip(), embedded.text(value)))
            elif text:
                tags.append(f"{name}: {text}" if name else text)
        listed.view["given"] = given

    def _add_output(self, call: ListedCall) -> None:
        view, output, text = call.view, call.row.output, self.embedded.text
        if output.error is not None:
            view["output"], view["errors"] = [], [("error", text(output.error))]
            return
        # A metric may read a field of the output, which is then shown once.
        tagged = {name for name, _, _ in view["marks"]}
        fields = spread(output.value)
        view["output"] = [(name, text(value)) for name, value in fields if name not in tagged]
        if failure := self._marks.scorer_error(call.position):
            view["errors"] = [("scorer failed", text(failure))]
        reasons = [
            (name, text(reason))
            for name, reason in self._marks.reasons(call.position)
            if (name, reason) not in fields
        ]
        if reasons:
            view["reasons"] = reasons

    def _add_details(self, call: ListedCall, turns: Sequence[Turn]) -> None:
        view, output, embedded = call.view, call.row.output, self.embedded
        view["turns"] = list(map(self._turn, turns))
        figures = json.loads(output.metrics or "{}")
        view["usage"] = escape.terminal(phrases.call_usage([], figures, output.duration))
        if output.frames:
            # The page gets passed around, and where the project lies is nobody's business.
            root = f"{self._store.project.root}{os.sep}"
            view["frames"] = embedded.text(output.frames.replace(root, ""))
        if output.attributes:
            view["attributes"] = embedded.fields(output.attributes)
        if output.artifacts:
            view["artifacts"] = embedded.fields(output.artifacts)

    def _turn(self, turn: Turn) -> TurnView:
        text = self.embedded.text
        said = turn.text if turn.arguments is None else turn.arguments
        view = TurnView(kind=turn.kind, text=text(said))
        if turn.tool:
            view["tool"] = escape.terminal(turn.tool)
        if turn.attachments:
            view["attachments"] = list(map(text, turn.attachments))
        if turn.seconds is not None:
            figures = {name: getattr(turn, name) for name in _TURN_FIGURES}
            view["usage"] = escape.terminal(phrases.call_usage([turn.model], figures, turn.seconds))
        return view
