"""Messages between a sweep and the workers, through queues on Dask's scheduler."""

import pickle
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client, Queue

SILENCE = 30.0
"""Either side gives the other up after this many seconds without a word."""
_HEARTBEAT = 2.0


class Outbox:
    """Sends messages in order, without making the caller wait. Those that gather go as one batch.

    With nothing to send it sends empty batches, to show that it is still there.
    """

    def __init__(self, client: Client, queue: str, sender: object = None) -> None:
        self._messages: SimpleQueue[object] = SimpleQueue()
        self.put = self._messages.put
        self._thread = threading.Thread(target=self._run, args=[client, queue, sender], daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Send what is left, then None."""
        self.put(None)
        self._thread.join(SILENCE)

    def _run(self, client: Client, name: str, sender: object) -> None:
        # Without a scheduler the inbox fails too, and that is reported.
        with suppress(Exception), _opened(client, name) as queue:
            batch: list[object] = []
            while None not in batch:
                batch = []
                with suppress(Empty):
                    batch.append(self._messages.get(timeout=_HEARTBEAT))
                    while True:
                        batch.append(self._messages.get_nowait())
                queue.put(pickle.dumps((sender, batch)))


def inbox(client: Client, name: str, timeout: float | None) -> Iterator[tuple[Any, list[Any]]]:
    """Each batch that arrives, after its sender, until the timeout or the scheduler's loss."""
    with suppress(Exception), _opened(client, name) as queue:  # Dask tells of either in many ways
        while True:
            yield pickle.loads(queue.get(timeout))


def _opened(client: Client, name: str) -> "closing[Any]":
    return closing(Queue(name, client))  # type: ignore[no-untyped-call]
