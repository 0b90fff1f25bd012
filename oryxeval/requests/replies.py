"""The replies that can be used again: those in the store, and those of this sweep."""

from collections.abc import Iterable
from functools import lru_cache

from oryxeval.requests.claims import Answer, Claim
from oryxstore.keys import Key
from oryxstore.records import Request
from oryxstore.store import Store

_IDS_A_READ = 2048
_READS_KEPT = 8


class Replies:
    """Finds replies by key. The first request loads the index for all `cases` in one query."""

    def __init__(self, store: Store, cases: Iterable[Key]) -> None:
        self._store = store
        self._expected = set(cases)
        self._indexed: set[Key] = set()
        self._ids: dict[Key, int] = {}
        self._new: dict[tuple[Key, int], dict[Key, Request]] = {}
        # A sweep's requests have neighbouring ids, and the next sweep asks in much the same order.
        self._block = lru_cache(_READS_KEPT)(self._read_block)

    def find(self, claim: Claim) -> Answer | None:
        sender = claim.sender
        new = self._new.get((sender.case, sender.rep), {})
        for key in claim.keys:
            if key in new and new[key].id not in sender.rejected:
                return Answer(new[key])
        if sender.fresh or not claim.keys:
            return None
        if sender.case not in self._indexed:
            cases, self._expected = {sender.case, *self._expected}, set()
            self._ids |= self._store.reusable_requests(cases)
            self._indexed |= cases
        for key in claim.keys:
            id = self._ids.get(key)
            usable = id is not None and id not in sender.rejected and key not in new
            if usable and id and (request := self._block(id // _IDS_A_READ).get(id)):
                return Answer(request, earlier=True)
        return None

    def add(self, request: Request) -> None:
        new = self._new.setdefault((request.case, request.rep), {})
        for key in filter(None, (request.key, request.undated)):
            new[key] = request._replace(body="")

    def forget(self, case: Key, rep: int) -> None:
        """Every arm is done with this case and repeat."""
        self._new.pop((case, rep), None)

    def _read_block(self, block: int) -> dict[int, Request]:
        return {each.id: each for each in self._store.replies(block * _IDS_A_READ, _IDS_A_READ)}
