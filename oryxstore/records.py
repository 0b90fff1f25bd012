"""What the store holds, as plain tuples.

A *key* says what was asked; an *id* names one answer. Two people who pay for the same call make
two records with one key, and each one's runs keep their own.

A field's annotation is all that the store knows of it: its Parquet column, its SQL type and its
place in a view follow from that. To store something new, add a field that may be None. Segments
written before it existed are left as they are, and read as None.
"""

import itertools
import os
import time
from typing import Annotated, Any, NamedTuple

from oryxstore.keys import Key

Id = Annotated[int, "id"]
"""Made by `new_id`."""
Time = Annotated[int, "time"]
"""Whole milliseconds since the epoch."""
Json = Annotated[str, "json"]
"""JSON as ASCII text, so that lone surrogates survive Parquet."""


class Media(NamedTuple):
    """An image, a sound or a document, stored once however many cases have it."""

    key: Key
    """`digest(media_type, data)`. A case's JSON names it as `{"$media": "<hex>", ...}`."""
    media_type: str
    data: Annotated[bytes, "blob"]


class Case(NamedTuple):
    """A case as it is stored, with its values as JSON."""

    key: Key
    """The inputs and their occurrence among equal inputs. Cases pair across runs by this."""
    truth: Key
    """The expected value and the metadata: what a scorer sees besides the call."""
    name: str
    inputs: Json
    expected: Json | None
    metadata: Json | None
    media: Annotated[tuple[Media, ...], "elsewhere"] = ()
    """What the JSON names, on its way into the store. `Store.media` reads it back."""


class Output(NamedTuple):
    """One finished call. Exactly one of `value` and `error` is set."""

    id: Id
    scope: Key
    """The arm's code version, parameters and prompts. Records are looked up by scope."""
    key: Key
    reads: int
    """The group of `Read`s that must still hold for this record to be reused; 0 for none."""
    created: Time
    duration: float  # seconds; NaN, stored as null, if an imported call has none
    value: Json | None = None
    shape: Json | None = None  # the Python types that `value` alone does not tell
    error: str | None = None
    metrics: Json | None = None  # {name: number}
    attributes: Json | None = None  # {name: value}
    artifacts: Json | None = None  # {name: value}
    trace: Json | None = None  # a list of spans; None when the call was not traced
    named: str | None = None
    """The case's name, if the call looked at it."""
    requests: tuple[Id, ...] | None = None
    """The requests whose replies it used, whether paid for or replayed."""
    models: Json | None = None
    """The models that answered them."""
    services: bool | None = None
    """Whether the call reached something other than a model."""
    voids: Time | None = None
    """Set when a re-check found a change: this scope's outputs from before then are stale."""
    frames: str | None = None
    """For a failed call, its traceback through the user's own code."""


class Score(NamedTuple):
    """One scorer's reading of one output. Exactly one of `results` and `error` is set."""

    id: Id
    scope: Key
    """The scope of the output."""
    key: Key
    reads: int
    created: Time
    duration: float
    output: Id
    scorer: Key
    """The scorer's fingerprint."""
    label: str
    """The scorer's name, for people."""
    results: Json | None = None  # {column: bool, number or text}; {} is "not measured"
    reasons: Json | None = None  # {column: text}
    error: str | None = None
    metrics: Json | None = None  # what a judge used
    named: str | None = None
    requests: tuple[Id, ...] | None = None
    models: Json | None = None
    against: Key | None = None
    """If the scorer saw the baseline's output too, `digest` of that output's value."""


class Request(NamedTuple):
    """One request that was sent to a model, with its reply or its failure."""

    id: Id
    key: Key
    case: Key
    rep: int
    created: Time
    duration: float
    eval: str
    sender: str
    """The name of a scorer or a step, or "call"."""
    call: Id
    """Shared by the requests of one try of one call. Their own ids give their order."""
    url: str
    format: str  # such as "openai-chat"
    body: str
    reusable: bool
    undated: Key | None = None
    """A second key to find it by, with the date masked."""
    arm: str | None = None
    case_name: str | None = None
    reply: str | None = None
    status: int | None = None
    content_type: str | None = None
    model: str | None = None
    """The model that was asked for."""
    version: str | None = None
    """The model that the reply names."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | None = None
    usage: Json | None = None  # further figures
    error: str | None = None


class Read(NamedTuple):
    """Something outside the key that a group of records depends on.

    Groups only grow, so that a crash leaves them whole. An entry that proves needless is withdrawn
    by a copy of it with `released` set.
    """

    group: int
    kind: str
    name: str
    digest: str
    released: bool = False


class Label(NamedTuple):
    """A person's judgement of one output. Each author's newest for an output and name stands."""

    case: Key
    output: Key
    """`digest(Output.value)`."""
    name: str
    value: Json
    created: Time
    author: str | None = None


class Row(NamedTuple):
    """One case and repeat of one arm, with the exact records that a run used."""

    case: Case
    rep: int
    output: Output
    scores: tuple[Score, ...] = ()


class Source(NamedTuple):
    """A project file or folder that a run rests on, for matching runs to commits."""

    role: str  # "eval", "code", "prompt", "cases" or "scorer"
    kind: str  # as in `Read`, or "code" for a Python module
    name: str
    digest: str


class Arm(NamedTuple):
    """One of the things that a run compared, and where to find its rows."""

    name: str
    params: dict[str, Any]
    """Axis values and settings, as JSON data with credentials removed."""
    scope: Key
    cell: Key
    sheet: Key
    """Names this arm's rows: see `Store.add_sheet`."""
    parts: dict[str, str]
    """A digest for each named piece of the scope, to explain a later re-run."""
    sources: tuple[Source, ...]
    ref: str | None = None
    """The commit whose tree the arm ran from, when that was not the working tree."""


class Run(NamedTuple):
    """One sweep or import of one eval: its arms, its verdict, and when and where it was made."""

    id: str
    """Hex digest of all but `created` and `verdict`, so an unchanged re-run adds nothing."""
    eval: str
    file: str | None
    """The eval file, relative to the project root."""
    created: Time
    commit: str | None
    branch: str | None
    dirty: bool
    arms: Annotated[tuple[Arm, ...], "arms"]
    axes: tuple[str, ...]
    scorers: dict[str, str]
    """Each scorer's name and fingerprint."""
    spec: dict[str, Any]
    """What the verdict was asked: metrics, guardrails, slices and baseline."""
    verdict: dict[str, Any]
    notes: dict[str, Any]
    """How the run departed from its eval file: `limit`, `repeats`, `adopted`. Also `namesakes`, if
    earlier evals of its script had its name, and `method`, if its verdict may be reused."""
    author: str | None = None
    imported: str | None = None
    """Where another tool's results came from, as in "Inspect (capitals.eval)". None for a sweep."""

    @property
    def title(self) -> str:
        return eval_title(self.eval, self.notes.get("namesakes", 0))


def eval_title(name: str, namesakes: int) -> str:
    """What tells an eval from others of its name in one script: `quiz`, `quiz #2`."""
    return f"{name} #{namesakes + 1}" if namesakes else name


def now() -> int:
    return time.time_ns() // 1_000_000


def new_id() -> int:
    """A positive 63-bit id. They count up from a random start, so Parquet packs them tightly."""
    return next(_ids)


def _restart_ids() -> None:
    global _ids
    _ids = itertools.count(1 + (int.from_bytes(os.urandom(8)) >> 2))


_ids: "itertools.count[int]"
_restart_ids()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_ids)
