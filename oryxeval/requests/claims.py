"""What a call and the sweep's ledger say to each other. It is plain data, and can be pickled."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import NamedTuple, Protocol, TypedDict

from oryxeval.requests.trouble import Trouble
from oryxstore.keys import Key
from oryxstore.records import Request


class Mismatch(NamedTuple):
    """In a re-check, a request that is not quite the recorded one."""

    recorded: int
    """The id of the recorded request that is most like it."""
    sent: str
    key: Key
    change: str | None
    """What has changed. None if that is noise, or if it takes another try to tell."""
    reordered: bool = False
    """It quotes the replies to equal requests, which were made at once, in another order."""


class Recording(NamedTuple):
    """All the replies that a re-checked call can have."""

    requests: tuple[Request, ...] = ()
    warm_up: tuple[Request, ...] = ()
    """Those of the sweep's first call, which may have set up something that all calls share."""
    timed: bool = False
    """Each reply takes as long as it first did."""
    sent_before: Mapping[int, Mismatch] = {}
    """From earlier tries of this re-check, by the id of the recorded request."""


class Sender(NamedTuple):
    """Whose requests these are: one try of a call, a scorer or a step."""

    call: int
    """Names this try."""
    eval: str
    arm: str | None
    case_name: str | None
    name: str
    """A scorer's or a step's, or "call"."""
    case: Key
    rep: int
    fresh: bool = False
    """Take no reply from an earlier sweep."""
    rejected: frozenset[int] = frozenset()
    """The ids of replies that an earlier try failed on, which must not be given again."""
    recorded: Recording | None = None
    """Set in a re-check."""
    keeps_texts: bool = False
    """Report the prompts and replies too, for a scorer that reads the conversation."""


class Claim(NamedTuple):
    """A request, as put to the ledger. It gets a stored reply, or permission to be sent."""

    id: int
    sender: Sender
    keys: tuple[Key, ...]
    """What a reply may be found under; none if it must be sent."""
    endpoint: tuple[str, str | None]
    """The host and the model."""
    prices: tuple[float, float] | None
    """The least and the most that it should cost, if that is known and there is a cap."""
    patient: bool
    """False if waiting for other requests could keep them from ever finishing."""
    timed: bool = False
    """The call measures time. It waits for a stored reply as if for the provider, then settles."""


class Answer(NamedTuple):
    """With no `request` and not `refused`, the claim may be sent."""

    request: Request | None = None
    earlier: bool = False
    """The reply is from an earlier sweep."""
    refused: bool = False


class Refused(BaseException):
    """A request may not be sent. It is no `Exception`, so that no client tries it again."""

    def __str__(self) -> str:
        return "oryx did not send this request, and will not use what the call gives"


class Outcome(NamedTuple):
    """What became of a request that was sent."""

    request: Request
    trouble: Trouble | None
    nearly_spent: bool
    """Its headers warn of a rate limit."""
    rough_cost: float | None = None
    """Under a cap: what a whole reply that states no usage may have cost."""


class Spent(TypedDict):
    """What a sweep paid, and what replay spared it. Money is in US dollars."""

    cost: float
    requests: int
    unpriced: int
    """How many of those requests have no known price, and are not in `cost`."""
    replayed: int
    saved: float


def nothing_spent() -> Spent:
    return Spent(cost=0.0, requests=0, unpriced=0, replayed=0, saved=0.0)


class AnyLedger(Protocol):
    """Answers claims: the ledger itself, or a connection to it from another process."""

    @property
    def needs_prices(self) -> bool: ...

    def claim(self, claim: Claim) -> "Future[Answer]": ...

    def hurry(self, id: int) -> None:
        """A claim that is still queueing is no longer `patient`."""

    def settle(self, id: int, outcome: Outcome | None) -> None:
        """Close a claim that was not answered with a reply. None says that it was never sent."""


class NoLedger:
    """For a re-check, in which nothing may be sent."""

    needs_prices = False

    def claim(self, claim: Claim) -> "Future[Answer]":
        refusal: Future[Answer] = Future()
        refusal.set_result(Answer(refused=True))
        return refusal

    def hurry(self, id: int) -> None:
        pass

    def settle(self, id: int, outcome: Outcome | None) -> None:
        pass


def was_answered(request: Request) -> bool:
    return request.status is not None and request.status < 400


def was_refused(request: Request) -> bool:
    """An error status is not billed. Anything else may be, even with no reply."""
    return request.status is not None and request.status >= 400
