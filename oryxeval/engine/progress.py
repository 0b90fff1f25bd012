"""How far a sweep has come."""

import time
from typing import TYPE_CHECKING

from oryxeval.engine.events import listener

if TYPE_CHECKING:
    from oryxeval.requests.ledger import Ledger


class Progress:
    def __init__(self, total: int, ledger: "Ledger") -> None:
        self.total, self.ledger = total, ledger
        self.done = self.failed = 0
        self.started = time.monotonic()

    def advance(self, failed: bool) -> None:
        self.done += 1
        self.failed += failed
        listener().advanced(self)

    def skip(self) -> None:
        self.total -= 1

    def close(self) -> None:
        listener().stopped(self)
