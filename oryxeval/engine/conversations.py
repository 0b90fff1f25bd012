"""The conversation behind an output, from whichever record of it there is."""

import json
from collections.abc import Iterable, Sequence

from oryxeval.requests.conversations import Turn, from_messages, from_requests, from_trace
from oryxstore import secrets
from oryxstore.records import Output, Request
from oryxstore.store import Store

_OUTPUTS_A_READ = 256


def conversation(output: Output, requests: Sequence[Request]) -> list[Turn]:
    """From its requests, or else its trace, or else its value if that is a list of messages."""
    if requests:
        return from_requests(requests)
    traced = from_trace(output.trace) if output.trace else []
    return traced or from_messages(json.loads(output.value or "null"))


def conversations_of(store: Store, outputs: Iterable[Output]) -> dict[int, list[Turn]]:
    """By each stored output's id. Credentials stay hidden."""
    return {output.id: conversation(output, made) for output, made in _with_records(store, outputs)}


class ForScorers:
    """Conversations with their credentials put back, for outputs that are about to be scored.

    `stored` are those that the store holds already, in the order that they will be asked for.
    """

    def __init__(self, store: Store, stored: Sequence[Output]) -> None:
        self._store, self._stored = store, stored
        self._places = {output.id: at for at, output in enumerate(stored)}
        self._ready: dict[int, list[Turn]] = {}

    def add(self, output: Output, requests: Sequence[Request]) -> None:
        """For an output that was just made, and so is not in the store yet."""
        self._ready[output.id] = conversation(
            secrets.revealed(output) or output, list(map(_revealed, requests))
        )

    def take(self, output: Output) -> list[Turn]:
        if output.id not in self._ready:
            at = self._places.get(output.id)
            batch = [output] if at is None else self._stored[at : at + _OUTPUTS_A_READ]
            for each, requests in _with_records(self._store, batch):
                self.add(each, requests)
        return self._ready.pop(output.id)


def _with_records(store: Store, given: Iterable[Output]) -> list[tuple[Output, list[Request]]]:
    """Each output with its requests, and with its trace if that was left unread."""
    outputs = list(given)
    ids = {id for output in outputs for id in output.requests or ()}
    requests = {request.id: request for request in store.requests(ids)} if ids else {}
    unread = [output for output in outputs if output.trace == "" and not output.requests]
    traces = store.traces(unread) if unread else {}
    return [
        (
            output._replace(trace=traces[output.id]) if output.id in traces else output,
            [requests[id] for id in output.requests or () if id in requests],
        )
        for output in outputs
    ]


def _revealed(request: Request) -> Request:
    body, reply = (
        text and (secrets.reveal(text) or text) for text in (request.body, request.reply)
    )
    return request._replace(body=body or "", reply=reply)
