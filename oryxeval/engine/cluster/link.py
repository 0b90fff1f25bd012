"""A sweep's line to one Dask worker.

Requests that gather while one batch is on its way make the next batch, and answers come back the
same way, so a slow call holds up no other. They travel by `Client.run`, not as tasks: the scheduler
runs a dead worker's tasks again by itself, which would make paid calls that no cap had counted.
"""

import asyncio
import itertools
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import uuid4

from oryxeval.engine.cluster import relay
from oryxeval.engine.process.claims import forward
from oryxeval.engine.process.pipes import Message
from oryxeval.requests.claims import Clerk
from oryxstore.records import Read


class LostError(Exception):
    """The worker cannot be reached, so nobody knows what became of a request."""


class EndedError(LostError):
    """The worker is there, but the process that made its calls has ended."""


class WorkerError(Exception):
    """The worker could not do as asked, and says why."""


class Link:
    def __init__(
        self, client: Any, address: str, heard: Callable[[str, list[Read]], None], clerk: Clerk
    ) -> None:
        """`heard` gets the worker's reads, ahead of the answers that rest on them."""
        self.address = address
        self.started = False
        self.ready = False
        self.error: Exception | None = None
        self._client, self._heard = client, heard
        self._clerk, self._loop = clerk, asyncio.get_running_loop()
        self._token = uuid4().hex
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._outbox: list[bytes] = []
        self._due = asyncio.Event()
        self._carrier = asyncio.create_task(self._carry())

    @property
    def load(self) -> int:
        return len(self._waiting)

    async def ask(self, method: str, *arguments: Any) -> Any:
        if self.error:
            raise self.error
        number = next(self._numbers)
        self._waiting[number] = answer = self._loop.create_future()
        self._post(number, method, arguments)
        return await answer

    def _post(self, *request: Any) -> None:
        self._outbox.append(pickle.dumps(request))
        self._due.set()

    def _deliver(self, *answer: Any) -> None:
        self._loop.call_soon_threadsafe(self._post, None, "deliver", answer)

    async def close(self) -> None:
        self._carrier.cancel()
        await asyncio.wait([self._carrier])
        if self.error is None or isinstance(self.error, EndedError):
            with suppress(LostError, WorkerError):  # the relay ends by itself after a silence
                await self._run(relay.stop, within=relay.POLL)

    async def _carry(self) -> None:
        try:
            async with asyncio.TaskGroup() as both:
                await self._run(relay.start)
                self.started = True
                both.create_task(self._send())
                both.create_task(self._receive())
        except ExceptionGroup as errors:
            self.error, self.ready, self.started = errors.exceptions[0], False, False
            for answer in self._waiting.values():
                if not answer.done():
                    answer.set_exception(self.error)

    async def _send(self) -> None:
        while await self._due.wait():
            self._due.clear()
            batch, self._outbox = self._outbox, []
            # It waits on the pipe for as long as the calls keep that process busy.
            await self._run(relay.give, b"".join(batch), within=None)

    async def _receive(self) -> None:
        while True:
            messages: list[Message | None] = pickle.loads(await self._run(relay.take))
            said = [message for message in messages if message]
            notes = [value for number, value, _ in said if number is None]
            self._heard(self.address, [note for note in notes if isinstance(note, Read)])
            for note in notes:
                if not isinstance(note, Read):
                    forward(note, self._clerk, self._deliver)
            for number, value, problem in said:
                if number is None or (answer := self._waiting.pop(number)).cancelled():
                    continue
                if problem:
                    answer.set_exception(WorkerError(problem))
                else:
                    answer.set_result(value)
            if None in messages:
                raise EndedError(f"the process that made the calls on {self.address} ended")

    async def _run(self, step: Any, *arguments: Any, within: float | None = relay.SILENCE) -> Any:
        try:
            async with asyncio.timeout(within):
                running = self._client.run(step, self._token, *arguments, workers=[self.address])
                return (await running)[self.address]
        except ImportError as error:
            raise WorkerError(f"Install this release of oryx there: {error}.") from None
        except Exception as error:  # Dask tells of a lost worker or scheduler in many ways
            raise LostError(f"worker {self.address} was lost ({type(error).__name__})") from None
