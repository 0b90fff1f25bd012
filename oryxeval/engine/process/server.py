"""Making an eval's calls on request, in a process that another one directs."""

import asyncio
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from oryxeval.cases.case import PlainCase
from oryxeval.engine.attempt import Attempt, Limits, runtime
from oryxeval.engine.caller import LocalCaller
from oryxeval.engine.definition import Arm
from oryxeval.engine.items import Encoded, Item, prepare
from oryxeval.engine.process.claims import RemoteClerk
from oryxeval.engine.process.pipes import Line, Request
from oryxeval.identity import Fingerprinter
from oryxeval.requests.claims import Sender
from oryxstore import secrets
from oryxstore.project import Project
from oryxstore.records import Read
from oryxstore.secrets import Scrubber
from oryxstore.values import Classes, decode, encode


def portable(item: Item, parts: int) -> list[Encoded]:
    """The first few of inputs, expected value and metadata, for `Server.item`.

    The key's encoding leaves out where classes are defined, which another process has to know.
    """
    values = (item.case.inputs, item.case.expected_output, item.case.metadata)[:parts]
    return [
        encode(value) if known[1] else known
        for value, known in zip(values, item.encoded, strict=False)
    ]


def samples_of(cases: Iterable[PlainCase]) -> list[Encoded]:
    """The inputs of one case of each type, since the methods of those types are in the keys."""
    samples = {type(case.inputs): case.inputs for case in cases}
    return [encode(inputs, "inputs") for inputs in samples.values()]


class Server:
    """Each request names one of the coroutine methods. Requests run side by side."""

    def __init__(
        self, line: Line, project: Project, arms: Iterable[Arm], samples: Iterable[Encoded]
    ) -> None:
        self.line, self.project = line, project
        self.scrubber, self.classes = Scrubber(), Classes(["__main__"])
        self.fingerprinter = Fingerprinter(project, arms=[arm.params for arm in arms])
        input_types = [type(decode(*sample, self.classes)) for sample in samples]
        self.callers = {arm.name: LocalCaller(self.fingerprinter, arm, input_types) for arm in arms}
        self._clerk = RemoteClerk(self._tell)
        self._sweep = ExitStack()
        self._opened: set[str] = set()

    async def serve(self) -> None:
        loop, running = asyncio.get_running_loop(), set()
        requests: asyncio.Queue[Request | None] = asyncio.Queue()

        def listen() -> None:  # not in the loop's pool, which the user's code may fill
            while request := self.line.receive():
                if request[1] == "deliver":  # a plain client may be blocking the loop for it
                    self._clerk.deliver(*request[2])
                else:
                    loop.call_soon_threadsafe(requests.put_nowait, request)
            loop.call_soon_threadsafe(requests.put_nowait, None)

        threading.Thread(target=listen, daemon=True).start()
        while request := await requests.get():
            running.add(task := asyncio.create_task(self._answer(*request)))
            task.add_done_callback(running.discard)

    async def open(self, arm: str, earlier: list[Read], traced: bool, limits: Limits) -> None:
        if not self._opened:
            self.begin(limits)
        self._opened.add(arm)
        self.callers[arm].open(self.runtime, earlier, traced)

    async def attempt(self, arm: str, sender: Sender, *values: Encoded) -> Attempt:
        return sendable(await self.callers[arm].attempt(self.item(sender, values), sender))

    async def close(self, arm: str) -> None:
        self._opened.discard(arm)
        if not self._opened:
            await self.end()

    def begin(self, limits: Limits) -> None:
        self._clerk.needs_prices = limits.max_cost is not None
        shared = runtime(self.project, self._tell, self._clerk, limits)
        self.runtime = self._sweep.enter_context(shared)

    async def end(self) -> None:
        """Sends the releases of the reads that were held on suspicion."""
        self._sweep.close()

    def item(self, sender: Sender, values: Iterable[Encoded]) -> Item:
        case = PlainCase(
            sender.case_name or "", *(decode(*value, self.classes) for value in values)
        )
        return prepare([case], self.scrubber)[0]

    async def _answer(self, number: int, method: str, arguments: tuple[Any, ...]) -> None:
        try:
            self.line.send(number, await getattr(self, method)(*arguments))
        except BaseException as error:  # the parent must never be left waiting
            self.line.refuse(number, error)

    def _tell(self, note: object) -> None:
        self.line.send(None, note)


def sendable(attempt: Attempt) -> Attempt:
    """With the credentials that only this process may know, so that scorers can be shown them."""
    texts = (*(attempt.value or ()), attempt.attributes, attempt.artifacts, attempt.trace)
    attempt.credentials = tuple(each for text in texts if text for each in secrets.behind(text))
    return attempt
