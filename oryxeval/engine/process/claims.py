"""A child process's requests, which pass through the sweep's own ledger like any others."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from oryxeval.requests.claims import Answer, Claim, Clerk, Outcome


class Settled(NamedTuple):
    id: int
    outcome: Outcome | None


class RemoteClerk:
    """The child's end. `send` carries a `Claim` or a `Settled` to `forward` in the parent."""

    def __init__(self, send: Callable[[Claim | Settled], None]) -> None:
        self.needs_prices = False
        self._send = send
        self._answers: dict[int, Future[Answer]] = {}

    def claim(self, claim: Claim) -> "Future[Answer]":
        answer = self._answers[claim.id] = Future()
        answer.set_running_or_notify_cancel()
        self._send(claim)
        return answer

    def settle(self, id: int, outcome: Outcome | None) -> None:
        self._send(Settled(id, outcome))

    def deliver(self, id: int, answer: Answer) -> None:
        self._answers.pop(id).set_result(answer)


def forward(note: Claim | Settled, clerk: Clerk, deliver: Callable[[int, Answer], None]) -> None:
    """The parent's end. `deliver` may be called from any thread."""
    if isinstance(note, Settled):
        clerk.settle(*note)
    else:
        clerk.claim(note).add_done_callback(lambda answer: deliver(note.id, answer.result()))
