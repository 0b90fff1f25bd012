"""The engine's events on stderr: notes, the bill, the question before paying, and progress."""

import sys
import time
from datetime import timedelta
from typing import TYPE_CHECKING

from oryxeval.engine.bill import Bill
from oryxeval.engine.events import Listener
from oryxeval.engine.progress import Progress
from oryxeval.escape import terminal
from oryxeval.render.bill import bill_lines, spent_text
from oryxeval.requests.claims import Spent
from oryxeval.verdict.numbers import money

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

_LINE_EVERY = 5.0
_BAR_EVERY = 0.1


class Console(Listener):
    """Prints events. Progress is a bar on a terminal, and elsewhere a line now and then."""

    def __init__(self) -> None:
        self._due: dict[Progress, float] = {}
        self._bars: dict[Progress, Bar] = {}

    def noted(self, *lines: str) -> None:
        print("\n".join(map(terminal, lines)), file=sys.stderr, flush=True)

    def billed(self, bill: Bill) -> None:
        self.noted(*bill_lines(bill))

    def agrees(self, question: str, must_ask: bool) -> bool:
        if not (must_ask or all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))):
            return True
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        try:
            return input().strip().lower() in ("y", "yes")
        except EOFError:
            return False

    def advanced(self, progress: Progress) -> None:
        if progress not in self._due:
            self._due[progress] = progress.started + _interval()
        if (now := time.monotonic()) < self._due[progress]:
            return
        self._due[progress] = now + _interval()
        text = _progress_text(progress, now - progress.started)
        if not sys.stderr.isatty():
            self.noted(f"  {text}")
            return
        bar = self._bars[progress] = self._bars.get(progress) or _start_bar(progress.total)
        bar.update(bar.task_ids[0], completed=progress.done, description=text)

    def stopped(self, progress: Progress) -> None:
        self._due.pop(progress, None)
        if bar := self._bars.pop(progress, None):
            bar.stop()

    def paid(self, spent: Spent) -> None:
        if text := spent_text(spent):
            self.noted(f"  {text}")


def _interval() -> float:
    return _BAR_EVERY if sys.stderr.isatty() else _LINE_EVERY


def _progress_text(progress: Progress, seconds: float) -> str:
    rate = progress.done / seconds
    left = timedelta(seconds=round((progress.total - progress.done) / rate))
    text = f"{progress.done:,}/{progress.total:,} · {rate:,.1f}/s · {left} left"
    if in_flight := progress.ledger.in_flight:
        text += f" · {in_flight:,} in flight"
    if cost := progress.ledger.spent["cost"]:
        text += f" · {money(cost)}"
    if progress.failed:
        text += f" · {progress.failed:,} failed"
    return text


def _start_bar(total: int) -> "Bar":
    from rich import console, progress

    bar = progress.Progress(
        " ",
        progress.BarColumn(),
        "{task.description}",
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("", total=total)
    bar.start()
    return bar
