"""How far a sweep has come: a bar on a terminal, a plain line now and then elsewhere."""

import sys
import time
from datetime import timedelta
from typing import TYPE_CHECKING

from oryxeval.render.bill import money

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

    from oryxeval.requests.ledger import Ledger

_LINE_EVERY = 5.0
_BAR_EVERY = 0.1


def tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Progress:
    def __init__(self, total: int, ledger: "Ledger") -> None:
        self._total, self._ledger = total, ledger
        self.done = self._failed = 0
        self._bar: Bar | None = None
        self._interval = _BAR_EVERY if sys.stderr.isatty() else _LINE_EVERY
        self._started = time.monotonic()
        self._due = self._started + self._interval

    def advance(self, failed: bool) -> None:
        self.done += 1
        self._failed += failed
        if (now := time.monotonic()) >= self._due:
            self._due = now + self._interval
            self._show(self.done / (now - self._started))

    def skip(self) -> None:
        self._total -= 1

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def _show(self, rate: float) -> None:
        left = timedelta(seconds=round((self._total - self.done) / rate))
        text = f"{self.done:,}/{self._total:,} · {rate:,.1f}/s · {left} left"
        if in_flight := self._ledger.in_flight:
            text += f" · {in_flight:,} in flight"
        if cost := self._ledger.spent["cost"]:
            text += f" · {money(cost)}"
        if self._failed:
            text += f" · {self._failed:,} failed"
        if self._interval == _LINE_EVERY:
            return tell(f"  {text}")
        self._bar = self._bar or self._start_bar()
        self._bar.update(self._bar.task_ids[0], completed=self.done, description=text)
        return None

    def _start_bar(self) -> "Bar":
        from rich.console import Console
        from rich.progress import BarColumn, Progress

        bar = Progress(
            " ",
            BarColumn(),
            "{task.description}",
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        bar.add_task("", total=self._total)
        bar.start()
        return bar
