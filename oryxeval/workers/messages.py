"""What a client and a server send each other. Each message is one pickle.

The client sends `Ask`, and the server a `Claim` and a `Settled` for each model request, and each
`Read` ahead of the try that rests on it. `Returned` answers an `Ask` or a `Claim`.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from oryxeval.cases.case import PlainCase
from oryxeval.engine.items import Encoded, Item
from oryxeval.engine.scorer import Scorer, is_report_evaluator
from oryxeval.identity import Fingerprinter
from oryxeval.requests.claims import Outcome, Sender
from oryxstore.values import encode


class Ask(NamedTuple):
    """Run one of the server's methods."""

    number: int
    method: str
    arguments: tuple[Any, ...]


class Returned(NamedTuple):
    """What the `Ask` or `Claim` with this number gave, or why it failed."""

    number: int
    value: Any = None
    problem: str | None = None


class Settled(NamedTuple):
    """What became of a claim that the ledger let through."""

    claim: int
    outcome: Outcome | None


class Hurry(NamedTuple):
    """This claim can no longer wait for others to land."""

    claim: int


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


def scorers_of(code: Fingerprinter, evaluators: Iterable[Any], version: Any) -> list[Scorer]:
    """Those of the evaluators that score single calls."""
    return [Scorer(code, each, version) for each in evaluators if not is_report_evaluator(each)]
