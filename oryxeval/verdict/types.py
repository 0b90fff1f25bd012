"""A verdict as JSON data. It is stored with its run, and is all that the renderers read.

Numbers are in the metric's own units (a rate is 0 to 1) and are None, never NaN, where nothing
was measured. Sentences are plain text that holds users' names: escape them for your medium.
Fields that are `NotRequired` are absent where they do not apply, and from older stored verdicts.
`oryxeval.verdict.numbers` formats the numbers.
"""

from typing import Literal, NotRequired, TypedDict

State = Literal["better", "worse", "inside noise", "unproven", "not measured"]
"""How an arm stands to another, in the metric's own direction. Only the first two are claims.
"unproven": the interval excludes zero, but missing rows could account for that."""

BudgetState = Literal["within", "over", "unproven", "not measured"]
"""within: the whole interval keeps the budget, even if every failed call would have broken it.
over: the value breaks it (for a floor, by falling short). unproven: neither."""

Outcome = Literal["win", "no winner", "baseline", "single arm", "not measured"]
Unit = Literal["rate", "number"]
Cell = str | int | float | bool | None


class StoredEstimate(TypedDict):
    """An `Estimate` in JSON."""

    value: float | None
    low: float | None
    high: float | None


class Outcomes(TypedDict):
    """A preference's rows. All three are 0 for the baseline, which is not judged."""

    wins: int
    ties: int
    losses: int


class JudgeHabits(TypedDict):
    """What a preference's answers on one arm say about its judge."""

    pairs: int
    """Those that it was shown, each in both orders."""
    flipped: int
    """Its two answers differed. These are ties."""
    first: int
    second: int
    """Of those, the pairs where it chose whichever output came first, or second."""
    when_longer: list[int]
    when_shorter: list[int]
    """The arm's wins and losses, where its text was longer or shorter than the baseline's."""
    favours_longer: bool
    """The longer text wins more often than chance allows, and the arm not when it is shorter."""


class Level(StoredEstimate):
    """A metric's value over some rows, with the counts behind it."""

    passes: int | None
    """The k of k/n: rows that are true. None unless the column is boolean."""
    n: int
    """Rows measured."""
    cases: int
    ratio: NotRequired[list[float]]
    """The numerator and denominator of a pooled ratio, or of a rate that counts cases."""
    outcomes: NotRequired[Outcomes]
    """For a preference, whose value is the share of wins with a tie as half."""


class JudgeCheck(TypedDict):
    """A judge against human labels, for one arm."""

    labels: int
    tpr: float | None
    tnr: float | None
    kappa: float | None
    agreement: float | None
    informative: bool
    corrected: StoredEstimate | None
    labels_alone: NotRequired[StoredEstimate]
    """The rate among the labelled outputs, where the judge errs and shows no signal."""
    on_outputs: bool
    """The labels were made on this run's outputs. Only then does anything rest on `corrected`."""
    assumed: bool
    """The labels describe another arm's outputs, so the correction assumes the same errors."""


class ArmScore(Level):
    arm: str
    errors: int
    """Rows out of the value because the call failed."""
    unmeasured: int
    filtered: int
    """Rows that `where` left out."""
    budget: BudgetState | None
    surely_over: bool
    """The whole interval breaks the budget."""
    synthetic: Level | None
    judge: JudgeCheck | None


class Comparison(StoredEstimate):
    """`arm` minus `against`, over the cases measured in both."""

    arm: str
    against: str
    cases: int
    state: State
    alpha: float
    """The interval's error rate: under 0.05 where several comparisons share it."""
    survives_worst_case: bool | None
    """Whether the gap holds however missing rows fell. None with no gap or no missing row."""
    uncorrected: StoredEstimate | None
    """The judge's own gap, when the estimate was corrected by human labels."""


class Reading(TypedDict):
    """One metric across all arms."""

    label: str
    column: str | None
    """None for a callable."""
    where: str | None
    repeats: NotRequired[str]
    """How a case's repeats are combined, such as pass@3, if not by their mean."""
    preference: NotRequired[dict[str, JudgeHabits]]
    """Present for a preference, even if empty. By arm, what the judge's answers say about it."""
    unit: Unit
    higher_is_better: bool
    budget: float | None
    range: list[float]
    approximate: bool
    """No range was declared, so `range` is assumed."""
    arms: list[ArmScore]
    comparisons: list[Comparison]
    coverage: "Reading | None"
    """To be shown above this reading."""
    notes: list[str]


class Alarm(TypedDict):
    kind: Literal[
        "dead", "saturated", "denominator", "errors", "identical", "judge", "versions", "policy"
    ]
    text: str


class Variance(TypedDict):
    """The fields of `oryxeval.stats.planning.Spread`."""

    between: float
    within: float | None
    binary: bool


class Advice(TypedDict):
    """What it takes to find a gap four times in five."""

    resolves: float | None
    """The smallest such gap at the present size."""
    gap: float
    cases: int
    """Cases in all that `gap` needs at the present repeats."""
    repeats: int | None
    """Repeats that would do instead, on the present cases."""
    text: str


class Slice(TypedDict):
    column: str
    value: str
    arms: dict[str, Level]


class Analysis(TypedDict):
    """A report evaluator's result as a table. A single figure has no header."""

    arm: str
    title: str
    header: list[str]
    rows: list[list[Cell]]


class EarlyStopping(TypedDict):
    planned_cases: int
    stopped: bool
    calls_saved: int
    dropped: NotRequired[dict[str, int]]
    """The arms that were left off once they were surely behind, and the cases that each ran."""


class FailingCase(TypedDict):
    case: str
    arms: list[str]
    why: str


class Failures(TypedDict):
    cases: int
    first: list[FailingCase]


class Partial(TypedDict):
    """How a run came to leave cases out."""

    of: int
    """The cases of a whole run."""
    flags: str
    """Such as `--sample 15`."""
    picked: Literal["failed", "named"] | None
    """Set if the cases were picked out for how they did, or may have been. Nothing is compared."""


class Verdict(TypedDict):
    name: str
    arms: list[str]
    baseline: str | None
    cases: int
    """Cases run: synthetic ones are among them, held-out ones are not."""
    repeats: int
    rows: int
    holdout_cases: int
    synthetic_cases: int
    errors: dict[str, int]
    """Failed calls by arm."""
    alarms: list[Alarm]
    primary: Reading | None
    guardrails: list[Reading]
    others: list[Reading]
    """The metrics after the first or, when none was named, the remaining scores."""
    notes: list[str]
    outcome: Outcome
    leader: str | None
    """The arm in front, perhaps by chance."""
    winner: str | None
    """The leader, if it beats every other arm outside noise. Never set with a baseline."""
    clean: bool
    """The leader's gain, if it has a rival, is outside noise, and nothing counts against it."""
    summary: str
    """What follows the word VERDICT. One line for each arm that is compared with a baseline."""
    advice: Advice | None
    variance: Variance | None
    """Of the primary metric's per-case gaps, on a scale of 0 to 1, for planning."""
    sliced_arm: str | None
    slices: list[Slice]
    """Weakest first, for `sliced_arm`."""
    usage: dict[str, dict[str, float]]
    """Totals by column, then by arm."""
    analyses: list[Analysis]
    stopping: EarlyStopping | None
    failures: NotRequired[Failures]
    partial: NotRequired[Partial]
