"""Making a sweep's calls and scores on the workers of a Dask cluster.

Only single attempts travel. Retries, caps, concurrency and the journal stay with `Execution`, so
they hold across the cluster, and keys are this process's own.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from oryxeval.engine.attempt import Attempt, Runtime
from oryxeval.engine.cluster.link import EndedError, Link, LostError, WorkerError
from oryxeval.engine.cluster.order import PICKLING_CURE, Order, Script, order_for, pickled
from oryxeval.engine.cluster.reads import Comparison
from oryxeval.engine.cluster.relay import POLL
from oryxeval.engine.failures import Failure
from oryxeval.engine.items import Item
from oryxeval.engine.plan import Lane, Plan, Slot
from oryxeval.engine.process.server import portable
from oryxeval.engine.progress import tell
from oryxeval.engine.scorer import Scorer
from oryxeval.render.escape import terminal
from oryxeval.requests.claims import Sender
from oryxstore.errors import IncompleteError, InputError, OryxError
from oryxstore.records import Output, Read

_ROLL_CALL_EVERY = 1.0
_GLANCE = 0.05
_FREE_TRIES = 3
_MOST_SHOWN = 10


@asynccontextmanager
async def cluster_for(plan: Plan, runtime: Runtime) -> AsyncIterator["Cluster"]:
    """The cluster, once each of its workers has shown that it has the same code."""
    comparison = Comparison(plan)
    order = order_for(plan, comparison.expected(before_calls=True))
    async with _connected(plan.options.executor) as (client, patience):
        cluster = Cluster(plan, order, comparison, runtime, client, patience)
        try:
            await cluster.muster()
            yield cluster
        except BaseException:
            await cluster.close(within=POLL)
            raise
        await cluster.close(within=None)
        if cluster.fault:
            raise cluster.fault


@asynccontextmanager
async def _connected(executor: Any) -> AsyncIterator[tuple[Any, float]]:
    """A client on this event loop, and how long Dask is set to wait for a connection."""
    import dask
    import distributed

    if isinstance(executor, str):
        address, security = executor, None
    elif executor.scheduler is None:
        raise InputError("The Dask client in executor= is closed.")
    else:
        address, security = executor.scheduler.address, executor.security
    patience = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    try:
        client: Any = distributed.Client(  # type: ignore[no-untyped-call]
            address, security=security, asynchronous=True, set_as_default=False
        )
        await client
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    try:
        yield client, patience
    finally:
        await client.close()
        await asyncio.sleep(_GLANCE)  # Dask leaves a timer, which complains if the loop ends first


class Cluster:
    def __init__(
        self,
        plan: Plan,
        order: Order,
        comparison: Comparison,
        runtime: Runtime,
        client: Any,
        patience: float,
    ) -> None:
        self.fault: OryxError | None = None
        self._plan, self._order, self._comparison, self._runtime = plan, order, comparison, runtime
        self._client, self._patience = client, patience
        self._links: dict[str, Link] = {}
        self._retired: list[Link] = []
        self._tasks: list[asyncio.Task[None]] = []

    async def muster(self) -> None:
        await self._roll_call()
        await asyncio.gather(*self._tasks)
        self._tasks.append(asyncio.create_task(self._keep_roll()))
        await self._least_busy()
        self._order = self._order._replace(reads=self._comparison.expected(before_calls=False))

    async def call(self, lane: Lane, item: Item, sender: Sender) -> Attempt:
        if lane.arm.caller:  # a commit's code, which has its own process on this machine
            return await lane.caller.attempt(item, sender)
        return await self._ask("attempt", lane.arm.name, sender, *portable(item, 1))

    async def score(self, scorer: Scorer, slot: Slot, output: Output, sender: Sender) -> Attempt:
        modules, item = slot.lane.caller.fingerprint.modules, slot.item
        request = (scorer.key, output, modules, sender, *portable(item, 3))
        for _ in range(1 if scorer.is_judge else _FREE_TRIES):  # a judge has its retries
            attempt = await self._ask("score", *request)
            if not attempt.lost:
                break
        return attempt

    async def close(self, within: float | None) -> None:
        for task in self._tasks:
            task.cancel()
        ending = [link.ask("end") for link in self._links.values() if link.ready]
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*ending, return_exceptions=True), within)
        await asyncio.gather(*(link.close() for link in (*self._links.values(), *self._retired)))
        for address, differences in self._comparison.last_differences().items():
            self._refuse_if(address, differences)

    async def _ask(self, method: str, *arguments: Any) -> Attempt:
        link = await self._least_busy()
        try:
            attempt: Attempt = await link.ask(method, *arguments)
        except LostError as error:
            message = f"WorkerLost: {error}"
            return Attempt(failure=Failure(message, message, True, False, 0.0), lost=True)
        except WorkerError as error:
            raise IncompleteError(f"Worker {link.address} failed: {error}") from None
        return attempt

    async def _least_busy(self) -> Link:
        waited = 0.0
        while not self.fault:
            if ready := [link for link in self._links.values() if link.ready]:
                return min(ready, key=lambda link: link.load)
            if waited > self._patience:
                raise IncompleteError(f"The cluster has had no worker for {self._patience:g} s.")
            await asyncio.sleep(_GLANCE)
            if not any(link.started for link in self._links.values()):
                waited += _GLANCE
        raise self.fault

    async def _keep_roll(self) -> None:
        while not self.fault:
            await asyncio.sleep(_ROLL_CALL_EVERY)
            await self._roll_call()

    async def _roll_call(self) -> None:
        """Take on new workers, and those whose process ended."""
        for address, link in list(self._links.items()):
            if link.error:
                tell(terminal(f"  {link.error}"))
                self._retired.append(self._links.pop(address))
        workers = ()
        with suppress(Exception):  # without a scheduler every link is lost, which is reported
            workers = await self._client.nthreads()
        for address in workers:
            if address not in self._links:
                self._tasks.append(asyncio.create_task(self._enlist(self._link_to(address))))

    def _link_to(self, address: str) -> Link:
        self._links[address] = link = Link(self._client, address, self._heard, self._runtime.clerk)
        return link

    async def _enlist(self, link: Link) -> None:
        cure = "" if isinstance(self._order.source, Script) else f"\n{PICKLING_CURE}"
        try:
            differences = await link.ask("load", self._order)
            if differences is None:
                # The script needs an earlier eval's result to get this far.
                if isinstance(self._order.source, Script):
                    self._order = self._order._replace(source=pickled(self._plan))
                self._retired.append(link)
                return await self._enlist(self._link_to(link.address))
            self._refuse_if(link.address, differences, cure)
            link.ready = not differences and not link.error
        except (WorkerError, EndedError) as error:
            problem = f"Worker {link.address} cannot run {self._plan.eval.name}. {error}{cure}"
            self.fault = self.fault or InputError(problem)
        except OryxError as error:
            self.fault = self.fault or error
        except LostError:
            pass

    def _heard(self, address: str, reads: list[Read]) -> None:
        """A paid output is stored whatever it read: under these reads, it is never misused."""
        if reads:
            for read in reads:
                self._runtime.sink(read)
            self._refuse_if(address, self._comparison.differences(address, reads))

    def _refuse_if(self, address: str, differences: list[str], cure: str = "") -> None:
        if differences and not self.fault:
            shown = differences[:_MOST_SHOWN]
            if more := len(differences) - len(shown):
                shown.append(f"and {more:,} more")
            self.fault = InputError(
                f"Worker {address} is refused, because it differs from this machine. There:\n"
                + "".join(f"  {terminal(difference)}\n" for difference in shown)
                + "Give it the same files, libraries and environment variables, and run again."
                + cure
            )
