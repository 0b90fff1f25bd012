"""Answering a re-checked call from its own recording.

A recorded reply is given only to the request that it answered, since the program may cache what it
gets. A request that differs ends the try. If a second try shows that the difference is noise, such
as a random id, the reply is given after all.
"""

from collections.abc import Callable, Sequence

from oryxeval.requests.claims import Mismatch, Recording, was_answered
from oryxeval.requests.noise import change, shared_ends, swaps
from oryxstore.keys import Key
from oryxstore.records import Request

_SHORTEST_ID = 8
"""Shorter noise could be mistaken for other words."""


class Playback:
    """`comparable` gives a request's address and body as one text, less what is ignored."""

    def __init__(self, recording: Recording, comparable: Callable[[str, str], str]) -> None:
        self.mismatches: list[Mismatch] = []
        self._recording, self._comparable = recording, comparable
        self._unused = list(recording.requests)
        self._swaps: dict[str, str] = {}

    def answer(self, keys: Sequence[Key], url: str, body: str) -> Request | None:
        equal = [each for each in self._unused if each.key in keys or each.undated in keys]
        request = next(filter(was_answered, equal), None) or next(iter(equal), None)
        request = request or self._alike(keys[-1], self._comparable(url, body))
        if request in self._unused:
            self._unused.remove(request)
        return request

    def _alike(self, key: Key, exact: str) -> Request | None:
        texts = {each: self._text(each) for each in self._unused if was_answered(each)}
        if exact not in texts.values():
            for request in self._recording.warm_up:
                if was_answered(request) and self._text(request) == exact:
                    return request
        if not texts:
            self.mismatches.append(Mismatch(0, exact, key, "the call makes more requests"))
            return None
        sent = exact
        for noise, recorded in self._swaps.items():  # a conversation resends its earlier noise
            sent = sent.replace(noise, recorded)
        request = max(texts, key=lambda each: sum(shared_ends(texts[each], sent)))
        recorded = texts[request]
        if recorded == sent != exact:
            return request
        before = self._recording.sent_before.get(request.id)
        found = None
        if before and recorded == sent:
            found = "a request's headers changed" if key == before.key else None
        elif before and (words := change(recorded, sent, before.sent)):
            found = f"in a request, {words}"
        self.mismatches.append(Mismatch(request.id, sent, key, found))
        if found or not before:
            return None
        self._swaps |= {new: old for new, old in swaps(recorded, sent) if len(new) >= _SHORTEST_ID}
        return request

    def _text(self, request: Request) -> str:
        return self._comparable(request.url, request.body)
