"""Making sure that two processes never both pay for an arm."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from filelock import Timeout

from oryxeval.engine.events import tell
from oryxeval.engine.plan import Plan


@asynccontextmanager
async def arms_locked(plan: Plan) -> AsyncIterator[None]:
    """Hold each arm's lock, and take in whatever was stored while waiting for it."""
    waited = False
    with ExitStack() as held:
        for scope in sorted({slot.arm.scope for slot in plan.pending()}):  # one order: no deadlock
            lock = plan.store.lock(scope)
            while not lock.is_locked:
                try:
                    held.enter_context(lock.acquire(blocking=False))
                except Timeout:
                    if not waited:
                        tell("  waiting for another process that is running the same arm")
                    waited = True
                    await asyncio.sleep(0.1)
        if waited or plan.store.revision() != plan.revision:
            plan.look_up()
        yield
