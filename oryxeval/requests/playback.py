"""Answering a re-checked call from its own recording.

A recorded reply is given only to the request that it answered, since the program may cache what it
gets. A request that differs ends the try. If a second try shows that the difference is noise, such
as a random id, the reply is given after all.
"""

from collections.abc import Callable, Sequence

from oryxeval.requests.claims import Mismatch, Recording, was_answered
from oryxeval.requests.keys import Period, period_of, undated
from oryxeval.requests.noise import change, same_words, shared_ends, swaps
from oryxeval.requests.settings import Requests
from oryxstore.keys import Key
from oryxstore.records import Request

_SHORTEST_ID = 8
"""Shorter noise could be mistaken for other words."""


class Playback:
    """`present` gives the periods that count as now for the running try."""

    def __init__(
        self, recording: Recording, settings: Requests, present: Callable[[], list[Period]]
    ) -> None:
        self.mismatches: list[Mismatch] = []
        self._recording, self._settings, self._present = recording, settings, present
        self._unused = list(recording.requests)
        self._swaps: dict[str, str] = {}

    def answer(self, keys: Sequence[Key], url: str, body: str) -> Request | None:
        equal = [each for each in self._unused if each.key in keys or each.undated in keys]
        request = next(filter(was_answered, equal), None) or next(iter(equal), None)
        request = request or self._alike(keys[-1], self._comparable(url, body, self._present()))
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
        if self._has_equal_requests() and same_words(recorded, sent) and recorded != sent:
            self.mismatches.append(Mismatch(request.id, sent, key, None, reordered=True))
            return None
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

    def _has_equal_requests(self) -> bool:
        bodies = [each.body for each in self._recording.requests if was_answered(each)]
        return len(set(bodies)) < len(bodies)

    def _text(self, request: Request) -> str:
        then = [period_of(each) for each in (request, *self._recording.requests[:1])]
        return self._comparable(request.url, request.body, then)

    def _comparable(self, url: str, body: str, periods: list[Period]) -> str:
        return undated(self._settings.masked(f"{url}\n{body}"), periods)
