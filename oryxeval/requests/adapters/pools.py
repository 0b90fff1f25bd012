"""A connection pool for each event loop, for an async httpx client that calls share.

Plain functions run in threads, and one that calls `agent.run_sync` or `asyncio.run` has an event
loop of its own. A connection opened on another loop fails there, often after the request was sent
and billed. So calls use a copy of the client's transport for each loop.
"""

import asyncio
import copy
import threading
from collections.abc import AsyncGenerator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary


class _Copy(NamedTuple):
    loop: asyncio.AbstractEventLoop | None
    transport: Any
    closer: AsyncGenerator[None, None]


class _Copies(threading.local):
    def __init__(self) -> None:
        self.of: WeakKeyDictionary[Any, _Copy] = WeakKeyDictionary()


_copies = _Copies()


async def for_this_loop(transport: Any) -> Any:
    """A transport with the same settings, whose connections all belong to the running loop."""
    loop, found = asyncio._get_running_loop(), _copies.of.get(transport)
    if found is None or found.loop is not loop:
        own = copy.copy(transport)
        own._pool = copy.copy(transport._pool)
        own._pool._connections, own._pool._requests = [], []
        _copies.of[transport] = found = _Copy(loop, own, _closer(own._pool))
        await anext(found.closer)
    return found.transport


async def close(transport: Any) -> None:
    """Close this loop's connections, when the user closes the client."""
    found = _copies.of.pop(transport, None)
    if found and found.loop is asyncio._get_running_loop():
        await found.closer.aclose()


async def _closer(pool: Any) -> AsyncGenerator[None, None]:
    # A loop closes an unfinished generator when it shuts down, or when the generator is dropped.
    try:
        yield
    finally:
        await pool.aclose()
