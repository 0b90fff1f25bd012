"""The sweep's side of a process that runs user code for it."""

import itertools
import pickle
import threading
from abc import ABC, abstractmethod
from concurrent.futures import Future
from typing import Any

from oryxeval.requests.claims import AnyLedger, Claim
from oryxeval.workers.messages import Ask, Hurry, Returned, Settled
from oryxstore.errors import OryxError
from oryxstore.records import Read


class ProcessClient(ABC):
    """Asks a `Server` to do things, and passes its model requests through the sweep's ledger.

    A subclass carries the bytes: it implements `send`, and calls `receive` and `ended`.
    """

    ledger: AnyLedger
    """The ledger. It must be set before the first call."""

    def __init__(self) -> None:
        self.end: OryxError | None = None
        """Why the process can no longer answer."""
        self._waiting: dict[int, Future[Any]] = {}
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    @abstractmethod
    def send(self, message: bytes) -> None:
        """It may be called from any thread."""

    @abstractmethod
    def note_read(self, read: Read) -> None:
        """The process has read a file or a variable."""

    @abstractmethod
    def error(self, problem: str) -> OryxError:
        """What to raise when one of the server's methods has failed."""

    def ask(self, method: str, *arguments: Any) -> "Future[Any]":
        """Run one of the server's methods. Many may be under way at once."""
        answer: Future[Any] = Future()
        answer.set_running_or_notify_cancel()
        with self._lock:
            if self.end:
                raise self.end
            self._waiting[number := next(self._numbers)] = answer
        self.send(pickle.dumps(Ask(number, method, arguments)))
        return answer

    def receive(self, message: object) -> None:
        """After the end, a paid reply is still recorded, but nothing more may be sent."""
        match message:
            case Read():
                self.note_read(message)
            case Hurry():
                self.ledger.hurry(*message)
            case Settled():
                self.ledger.settle(*message)
            case Claim(id=claim) if not self.end:
                self.ledger.claim(message).add_done_callback(
                    lambda answer: self.send(pickle.dumps(Returned(claim, answer.result())))
                )
            case Returned(number, value, problem) if answer := self._waiting.pop(number, None):
                if problem is None:
                    answer.set_result(value)
                else:
                    answer.set_exception(self.error(problem))

    def ended(self, reason: OryxError) -> None:
        """Fail what is under way, and whatever is asked from now on."""
        with self._lock:
            self.end = self.end or reason
            waiting, self._waiting = self._waiting, {}
        for answer in waiting.values():
            answer.set_exception(reason)
