"""What the engine needs of whatever makes an arm's calls, here or in another process."""

from collections.abc import Awaitable, Iterable
from typing import Protocol

from oryxeval.engine.attempt import Attempt, Runtime
from oryxeval.engine.items import Item
from oryxeval.identity import Fingerprint
from oryxeval.requests.claims import Sender
from oryxstore.records import Read, Source


class Caller(Protocol):
    fingerprint: Fingerprint
    ref: str | None
    """The commit whose tree the calls run from; None for the working tree."""

    def stale(self, reads: Iterable[Read]) -> list[str]:
        """Which of these reads would give something else here."""

    def sources(self, reads: Iterable[Read]) -> list[Source]: ...

    def open(self, runtime: Runtime, earlier: Iterable[Read], traced: bool) -> None:
        """Get ready to call. `earlier` are the reads of the stored outputs that still stand."""

    def attempt(self, item: Item, sender: Sender) -> Awaitable[Attempt]:
        """Call once, giving the encoded output. Its reads go to the sink before it returns."""

    def close(self) -> None:
        """No more calls follow. The journal is still open."""
