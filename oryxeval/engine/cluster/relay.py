"""What runs inside a Dask worker: a relay between a sweep and the process that makes its calls.

User code never runs in the worker itself. Each sweep gets a new process, which imports the project
as it is now, sees every read from its first line on, and can crash without harming the worker.
"""

import asyncio
import pickle
from contextlib import suppress

from oryxeval.engine.process.pipes import Child, Message

POLL = 5.0
"""The longest that `take` waits, in seconds."""
SILENCE = 120.0
"""Either side gives the other up after this long without a word."""


class _Relay:
    def __init__(self, token: str) -> None:
        self._token = token
        self._loop = asyncio.get_running_loop()
        self.inbox: list[Message | None] = []
        self.arrived = asyncio.Event()
        self.child = Child(
            "oryxeval.engine.cluster.child",
            lambda message: self._loop.call_soon_threadsafe(self._keep, message),
        )
        self._lease = self._loop.call_later(SILENCE, self.close)

    def renew(self) -> None:
        self._lease.cancel()
        self._lease = self._loop.call_later(SILENCE, self.close)

    def close(self) -> None:
        self._lease.cancel()
        del _relays[self._token]
        self._loop.run_in_executor(None, self.child.close)

    def _keep(self, message: Message | None) -> None:
        self.inbox.append(message)
        self.arrived.set()


_relays: dict[str, _Relay] = {}


async def start(token: str) -> None:
    _relays[token] = _Relay(token)


async def give(token: str, requests: bytes) -> None:
    if relay := _relays.get(token):
        await asyncio.to_thread(relay.child.send, requests)


async def take(token: str) -> bytes:
    """The messages since the last time, pickled. None among them says that the process ended."""
    relay = _relays.get(token)
    if relay is None:
        return pickle.dumps([None])
    relay.renew()
    with suppress(TimeoutError):
        await asyncio.wait_for(relay.arrived.wait(), POLL)
    relay.arrived.clear()
    messages, relay.inbox = relay.inbox, []
    return pickle.dumps(messages)


async def stop(token: str) -> None:
    if relay := _relays.get(token):
        relay.close()
