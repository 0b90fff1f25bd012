"""What `oryx diff`, `oryx log` and `oryx bisect` find, as JSON data."""

from typing import Literal, NotRequired, TypedDict

from oryxeval.verdict.types import ArmScore, Comparison, Level, Reading, Unit


class Side(TypedDict):
    label: str
    commit: str | None
    """None for the working tree, and for a run that was named by its id."""


class Origin(TypedDict):
    """The stored arm that stands for one side."""

    run: str
    arm: str
    verdict: str | None
    """The summary of that run. None if the run has other arms, which do not stand for this side."""
    imported: str | None
    """The tool and file that the run was imported from."""
    left_out_by: str | None
    """The flags that kept the run to some of the cases, such as "--sample 15"."""


class Pairing(TypedDict):
    paired: int
    added: int
    removed: int
    edited: int
    """Cases whose inputs, expected value or metadata differ. They are not compared."""
    held_out: int
    """Cases that ran before and are now held out."""
    scored_differently: int
    not_run: int
    """Cases that a run of only some of them left out, on either side."""


def unpaired(cases: Pairing) -> int:
    """The later side's cases that take no part in the comparison."""
    return cases["added"] + cases["edited"] + cases["scored_differently"] + cases["not_run"]


Fate = Literal["removed", "held out", "inputs", "expected", "metadata"]
"""What became of a case. The last three name the part of it that was edited."""


class LostCase(TypedDict):
    case: str
    what: Fate
    passed: bool | None
    """Whether it passed before. None if the store cannot tell."""


class LostCases(TypedDict):
    """The earlier side's cases that take no part in a comparison."""

    removed: list[LostCase]
    edited: list[LostCase]
    held_out: list[LostCase]


class Flip(TypedDict):
    case: str
    before: float
    after: float
    """The primary metric, averaged over the case's repeats. Human labels overrule a judge."""


class WorseCase(Flip):
    arm: str
    input: str
    output_before: str
    output_after: str


class SinceRef(LostCases):
    """How an eval differs from its earlier self at a git ref."""

    ref: str
    commit: str
    is_new: bool
    """The ref has no such eval under any name, so there is nothing to compare with."""
    renamed_from: str | None
    scorers: list[str]
    changed: list[str]
    """The code and prompts that differ."""
    worse: list[WorseCase]
    """The largest fall first."""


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
    alarms: list[str]
    new_errors: list[str]
    """The cases whose call or scorer fails more often than before."""
    errors_rose: bool
    """There are more of those than chance explains, so a regression cannot be ruled out."""
    cases: Pairing | None
    lost: LostCases | None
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
    score: Level | None
    corrected: bool
    """The score's value and interval were corrected by human labels."""
    imported: NotRequired[bool]
    partial: NotRequired[str]
    """Such as "15 of 60 cases", if not all were run."""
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
    gaps: list[str]
    """Why the newest commits without a result have none, and what would fill them in."""


class Candidate(TypedDict):
    commit: str
    subject: str
    changed: list[str]


class Probe(TypedDict):
    commit: str
    subject: str
    score: ArmScore | None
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
    suspects: list[Candidate]
    """Oldest first: the commits that the drop may have come from."""
    drop: Comparison
    """Across those commits; with none, from the good commit to the bad one."""
    commits: int
    probes: list[Probe]
    """Oldest first."""
    calls: int
