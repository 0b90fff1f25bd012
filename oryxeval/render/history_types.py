"""What `oryx diff`, `oryx log` and `oryx bisect` find, as JSON data."""

from typing import Literal, TypedDict

from oryxeval.verdict.types import Comparison, Reading, Score, Unit


class Side(TypedDict):
    label: str
    commit: str | None
    """None for the working tree, and for a run that was named by its id."""


class Origin(TypedDict):
    """The stored arm that stands for one side."""

    run: str
    arm: str
    verdict: str
    """The summary of that run, as it was recorded."""


class Pairing(TypedDict):
    paired: int
    added: int
    removed: int
    edited: int
    """Cases whose inputs, expected value or metadata differ. They are not compared."""
    scored_differently: int


class Flip(TypedDict):
    case: str
    before: float
    after: float
    """The primary metric, averaged over the case's repeats."""


class Changes(TypedDict):
    code: list[str]
    prompts: list[str]
    cases: list[str]
    scorers: list[str]
    environment: list[str]
    """What no commit holds: variables, libraries, ignored and outside files, `version=`."""


Status = Literal[
    "compared",
    "identical",
    "missing",
    "needs re-scoring",
    "measured differently",
    "added",
    "removed",
]


class ArmDiff(TypedDict):
    eval: str
    arm: str | None
    """None when the entry is about the whole eval."""
    status: Status
    before: Origin | None
    after: Origin | None
    metrics: list[Reading]
    """The primary metric first. Each reading has the arms "before" and "after"; one that cannot
    be computed from the store holds the recorded values and no comparison."""
    guardrails: list[Reading]
    newly_broken: list[str]
    regression: bool
    cases: Pairing | None
    better: list[Flip]
    worse: list[Flip]
    changes: Changes | None
    notes: list[str]
    patch: str | None


class Diff(TypedDict):
    before: Side
    after: Side
    arms: list[ArmDiff]
    regression: bool


class Point(TypedDict):
    commit: str
    subject: str
    time: int
    """Seconds since the epoch."""
    changed: list[str]
    """What the arm depends on and this commit changed."""
    run: str | None
    score: Score | None
    yardstick: str | None
    """Points compare only if this is equal: their cases, scorers, metric and environment."""


class Series(TypedDict):
    eval: str
    arm: str
    metric: str
    unit: Unit
    higher_is_better: bool
    points: list[Point]
    """Newest first."""


class Suspect(TypedDict):
    commit: str
    subject: str
    changed: list[str]


class Probe(TypedDict):
    commit: str
    subject: str
    score: Score | None
    """None if the eval cannot run at this commit."""
    against_good: Comparison | None


class Bisection(TypedDict):
    eval: str
    arm: str
    metric: str
    unit: Unit
    outcome: Literal["commit", "range", "not worse"]
    commit: str | None
    """The first bad commit, if the evidence names one."""
    suspects: list[Suspect]
    """Oldest first: the commits that the drop may have come from."""
    drop: Comparison
    """Across the suspects; with none, from the good commit to the bad one."""
    commits: int
    probes: list[Probe]
    """Oldest first."""
    calls: int
