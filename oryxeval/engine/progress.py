"""How far a sweep has come."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from oryxeval.requests.ledger import Ledger


class Progress:
    def __init__(self, total: int, ledger: "Ledger", show: Callable[["Progress"], None]) -> None:
        self.total, self.ledger = total, ledger
        self._show = show
        self.done = self.failed = 0
        self.started = time.monotonic()

    def advance(self, failed: bool) -> None:
        self.done += 1
        self.failed += failed
        self._show(self)

    def skip(self) -> None:
        self.total -= 1
