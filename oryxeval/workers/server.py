"""The child process's side: it makes an eval's calls when its parent asks."""

import asyncio
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from typing import Any

from oryxeval.cases.case import PlainCase
from oryxeval.engine.attempt import Attempt, Runtime, runtime
from oryxeval.engine.definition import ArmDefinition
from oryxeval.engine.failures import user_traceback
from oryxeval.engine.items import Encoded, Item, prepare
from oryxeval.engine.local_caller import LocalCaller
from oryxeval.engine.options import Options
from oryxeval.identity import Fingerprinter
from oryxeval.requests.claims import Answer, Claim, Outcome, Sender
from oryxeval.workers.messages import Ask, Hurry, Returned, Settled
from oryxeval.workers.pipes import parent_pipes
from oryxstore import secrets
from oryxstore.errors import OryxError
from oryxstore.project import Project
from oryxstore.records import Read, Source
from oryxstore.values import Classes, decode


class Parent:
    """The process that started this one. As an `AnyLedger`, it stands for the sweep's ledger."""

    def __init__(self) -> None:
        self.needs_prices = False
        self._incoming, self._send = parent_pipes()
        self._claims: dict[int, Future[Answer]] = {}

    def messages(self) -> Iterator[Any]:
        """What it sends, until it goes away. Its answers to claims are delivered meanwhile."""
        for message in map(pickle.loads, self._incoming):
            if isinstance(message, Returned):
                self._claims.pop(message.number).set_result(message.value)
            else:
                yield message

    @contextmanager
    def answering(self) -> Iterator[tuple[Any, Callable[[Any], None]]]:
        """The argument of the next `Ask`, and a function to answer it, before any `Server` runs.

        Only the first answer counts. A block that gives none answers None, or with its error.
        """
        number, _, (argument,) = next(self.messages(), None) or sys.exit()
        try:
            yield argument, lambda value: self.send(Returned(number, value))
            self.send(Returned(number))
        except (Exception, SystemExit) as error:
            self.fail(number, error)

    def send(self, message: object) -> None:
        self._send(pickle.dumps(message))

    def fail(self, number: int, error: BaseException) -> None:
        secrets.learn(os.environ.copy())
        text = str(error) if isinstance(error, OryxError) else user_traceback(error)
        self.send(Returned(number, problem=secrets.message(text)))

    def claim(self, claim: Claim) -> "Future[Answer]":
        answer = self._claims[claim.id] = Future()
        answer.set_running_or_notify_cancel()
        self.send(claim)
        return answer

    def hurry(self, id: int) -> None:
        self.send(Hurry(id))

    def settle(self, id: int, outcome: Outcome | None) -> None:
        self.send(Settled(id, outcome))


class Server:
    """Each `Ask` names one of the coroutine methods. They run side by side."""

    def __init__(
        self,
        parent: Parent,
        project: Project,
        arms: Iterable[ArmDefinition],
        samples: Iterable[Encoded],
    ) -> None:
        secrets.learn(os.environ.copy())
        self.parent, self.project = parent, project
        self.classes = Classes(["__main__"])
        self.fingerprinter = Fingerprinter(project, arms=[arm.params for arm in arms])
        input_types = [type(decode(*sample, self.classes)) for sample in samples]
        self.callers = {arm.name: LocalCaller(self.fingerprinter, arm, input_types) for arm in arms}
        self._sweep = ExitStack()
        self._runtime: Runtime | None = None

    async def serve(self) -> None:
        loop, running = asyncio.get_running_loop(), set()
        asks: asyncio.Queue[Ask | None] = asyncio.Queue()

        # A thread of its own, since a call may block the loop while it waits for a decision.
        def listen() -> None:
            for ask in self.parent.messages():
                loop.call_soon_threadsafe(asks.put_nowait, ask)
            loop.call_soon_threadsafe(asks.put_nowait, None)

        threading.Thread(target=listen, daemon=True).start()
        while ask := await asks.get():
            running.add(task := asyncio.create_task(self._answer(*ask)))
            task.add_done_callback(running.discard)

    async def open(self, arm: str, earlier: list[Read], traced: bool, options: Options) -> None:
        self.callers[arm].open(self.watching(options), earlier, traced)

    async def attempt(self, arm: str, sender: Sender, *values: Encoded) -> Attempt:
        return with_credentials(await self.callers[arm].attempt(self.item(sender, values), sender))

    async def stale(self, arm: str, reads: list[Read]) -> list[str]:
        return self.callers[arm].stale(reads)

    async def sources(self, arm: str, reads: list[Read]) -> list[Source]:
        return self.callers[arm].sources(reads)

    async def end(self) -> None:
        """Stop watching the calls, and send the releases of files that they did not depend on."""
        self._sweep.close()
        self._runtime = None

    def watching(self, options: Options) -> Runtime:
        """What the calls share, from the first one that is opened until `end`."""
        if self._runtime is None:
            self.parent.needs_prices = options.max_cost is not None
            shared = runtime(self.project, self.parent.send, self.parent, options)
            self._runtime = self._sweep.enter_context(shared)
        return self._runtime

    def item(self, sender: Sender, values: Iterable[Encoded]) -> Item:
        decoded = (decode(*value, self.classes) for value in values)
        return prepare([PlainCase(sender.case_name or "", *decoded)])[0]

    async def _answer(self, number: int, method: str, arguments: tuple[Any, ...]) -> None:
        try:
            self.parent.send(Returned(number, await getattr(self, method)(*arguments)))
        except BaseException as error:  # the parent must never be left waiting
            self.parent.fail(number, error)


def with_credentials(attempt: Attempt) -> Attempt:
    """Add the credentials that only this process may know, so that scorers can be shown them."""
    texts = (*(attempt.value or ()), attempt.attributes, attempt.artifacts, attempt.trace)
    attempt.credentials = tuple(each for text in texts if text for each in secrets.behind(text))
    return attempt
