"""What a client and a server send each other. Each message is one pickle.

The client sends `Ask`, and `ClaimAnswered` in answer to a `Claim`. The server sends `Returned`, the
`Claim` and `Settled` of each model request, and each `Read` ahead of the try that rests on it.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from oryxeval.cases.case import PlainCase
from oryxeval.engine.items import Encoded, Item
from oryxeval.requests.claims import Answer, Outcome, Sender
from oryxstore.values import encode


class Ask(NamedTuple):
    """Run one of the server's methods."""

    number: int
    method: str
    arguments: tuple[Any, ...]


class Returned(NamedTuple):
    """What the `Ask` with this number gave, or why it failed."""

    number: int
    value: Any = None
    problem: str | None = None


class ClaimAnswered(NamedTuple):
    """The ledger's answer to a claim."""

    claim: int
    answer: Answer


class Settled(NamedTuple):
    """What became of a claim that the ledger let through."""

    claim: int
    outcome: Outcome | None


class Waiting(NamedTuple):
    """An async call has got to its first `await`, and leaves the processor to others."""

    sender: Sender


def case_values(item: Item, parts: int) -> list[Encoded]:
    """The first few of a case's inputs, expected value and metadata, for `Server.item`.

    The key's encoding leaves out where classes are defined, which another process has to know.
    """
    values = (item.case.inputs, item.case.expected_output, item.case.metadata)[:parts]
    return [
        encode(value) if known[1] else known
        for value, known in zip(values, item.encoded, strict=False)
    ]


def sample_inputs(cases: Iterable[PlainCase]) -> list[Encoded]:
    """The inputs of one case of each type, since the methods of those types are in the keys."""
    samples = {type(case.inputs): case.inputs for case in cases}
    return [encode(inputs, "inputs") for inputs in samples.values()]
