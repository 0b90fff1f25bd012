"""A policy applied to a run.

A rule passes when the whole interval satisfies it and fails when none of it does. The interval
covers whatever the missing rows would have scored, so an outage cannot pass a gate. A gate opens
only if every rule passes for every arm, which is why the rules need not share the error rate.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from oryxeval.stats.intervals import Estimate
from oryxeval.verdict import numbers
from oryxeval.verdict.columns import Table
from oryxeval.verdict.compare import Contest
from oryxeval.verdict.earlier import Earlier
from oryxeval.verdict.labels import shows_no_signal
from oryxeval.verdict.measure import stored
from oryxeval.verdict.metric import AMOUNTS, Metric, Spec
from oryxeval.verdict.preference import NO_BASELINE
from oryxeval.verdict.relation import relation
from oryxeval.verdict.rows import Rows
from oryxstore.errors import Exit, InputError

if TYPE_CHECKING:
    from oryxeval.verdict.policy import Policy, Rule

RuleState = Literal["PASS", "FAIL", "INSUFFICIENT_EVIDENCE", "MANUAL_REVIEW", "SKIPPED"]

_EXITS = {
    "FAIL": Exit.FAILED,
    "INSUFFICIENT_EVIDENCE": Exit.NOT_ENOUGH_EVIDENCE,
    "MANUAL_REVIEW": Exit.MANUAL_REVIEW,
}
_PRECEDENCE = (Exit.FAILED, Exit.INCOMPLETE, Exit.MANUAL_REVIEW, Exit.NOT_ENOUGH_EVIDENCE)


@dataclass(frozen=True)
class Decision:
    """One rule, for one arm."""

    rule_id: str
    state: RuleState
    reasons: list[str]
    effect: Literal["blocks", "warns", "none"]
    metric: str
    arm: str
    against: str | None = None
    value: float | None = None
    """The arm's value, its gap to `against`, or its count of failures. None if not measured."""
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Gate:
    name: str
    exit_code: int
    confidence_level: float
    decisions: list[Decision]
    outages: list[str] = field(default_factory=list)
    """The arms and scorers that failed every time, each as a sentence."""

    @property
    def passed(self) -> bool:
        return self.exit_code == Exit.OK

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"passed": self.passed}


class _Ruling(NamedTuple):
    state: RuleState
    evidence: Estimate[float | None] | None
    reasons: list[str]


def decide(
    table: Table,
    spec: Spec,
    policy: "Policy",
    *,
    no_baseline: str = "",
    earlier: Earlier | None = None,
    outages: Sequence[str] = (),
) -> Gate:
    """Apply each rule to each arm that it is for.

    Args:
        no_baseline: Why there is nothing to compare with. Comparison rules are then skipped.
        earlier: The eval at the git ref that it is compared with. A rule cannot see a change to
            what it measures, so unless it fails, a person must review that.
        outages: What failed every time. The gate is then incomplete, whatever its rules say.
    """
    rows = Rows(table, spec, alpha=round(1 - policy.confidence_level, 12))
    policy.check(rows.columns.names, spec)
    decisions: list[Decision] = []
    for rule in policy.rules:
        with policy.blaming(rule):
            decisions += _apply(rule, rows, policy, no_baseline, earlier)
    exits = {_EXITS[item.state] for item in decisions if item.effect == "blocks"}
    # No setting of block_on lets through a rule that had nothing to measure.
    unmeasured = any(item.value is None and item.state != "SKIPPED" for item in decisions)
    if outages or unmeasured or not decisions:
        exits.add(Exit.INCOMPLETE)
    return Gate(spec.name, worst_exit(exits), policy.confidence_level, decisions, list(outages))


def worst_exit(codes: Iterable[int]) -> int:
    given = set(codes)
    return int(next((code for code in _PRECEDENCE if code in given), Exit.OK))


def _apply(
    rule: "Rule", rows: Rows, policy: "Policy", no_baseline: str, earlier: Earlier | None
) -> Iterator[Decision]:
    contest = contest_for(rule, rows)
    skipped = (rule.compares or contest.measure.lacks_baseline) and bool(no_baseline)
    redefined = _redefinition(rule, rows, earlier)
    for arm, against in _subjects(rule, rows, paired=rule.compares and not skipped):
        if skipped:
            state, evidence, reasons = _skipped(rule, contest, arm, no_baseline)
        elif against is not None:
            state, evidence, reasons = _compared(rule, contest, arm, against)
        elif rule.kind == "observed_count":
            state, evidence, reasons = _counted(rule, contest, arm)
        else:
            state, evidence, reasons = _bounded(rule, contest, arm)
        judges = (contest.arms[x]["judge"] for x in (arm, against) if x is not None)
        if state == "PASS" and any(map(shows_no_signal, judges)):
            reasons.append("Its judge agrees with the human labels no more than chance would.")
            state = "INSUFFICIENT_EVIDENCE"
        gone = earlier.gone(contest, arm, against) if earlier and against is not None else []
        if redefined or gone:
            reasons += [*redefined, *gone]
            if state != "FAIL":
                basis = "Today's metric gives" if redefined else "The cases that remain give"
                reasons.append(f"{basis} {state}.")
                state = "MANUAL_REVIEW"
        if rule.requires_manual_review and state != "SKIPPED":
            reasons.append(f"The rule asks for a person's review. The evidence gives {state}.")
            state = "MANUAL_REVIEW"
        yield Decision(
            rule.id,
            state,
            reasons,
            policy.effect(state),
            rule.metric,
            rows.arms[arm],
            None if against is None else rows.arms[against],
            **stored(evidence),
        )


def contest_for(rule: "Rule", rows: Rows) -> Contest:
    """The arms compared on a rule's metric. A rule that does not suit its values is refused."""
    spec = rows.spec
    contest = Contest(rows, _metric_for(rule, spec))
    measured = contest.measure
    known = (x for metric in spec.metrics() for x in (metric.label, metric.column))
    directed = rule.higher_is_better is not None or rule.metric in (*known, *spec.scores, *AMOUNTS)
    if rule.kind in ("non_inferiority", "superiority") and not (directed or measured.scale.binary):
        raise InputError(
            f"nothing says which way {rule.metric} is better. Add higher_is_better: true or false."
        )
    if rule.kind == "observed_count" and (measured.failing() is None or contest.metric.repeats):
        raise InputError(
            f"observed_count needs true and false on each row, and {rule.metric} is a number. "
            "Name such a column."
        )
    return contest


def _redefinition(rule: "Rule", rows: Rows, earlier: Earlier | None) -> list[str]:
    if not (earlier and earlier.spec):
        return []
    labels = [metric.label for metric in earlier.spec.metrics()]
    if rule.metric not in (*labels, *rows.columns.names):  # the metric is new
        return []
    return earlier.redefinition(_metric_for(rule, earlier.spec), _metric_for(rule, rows.spec))


def _metric_for(rule: "Rule", spec: Spec) -> Metric:
    """The metric that a rule names, by label or by column, with the rule's limit as its budget."""
    metric = next((known for known in spec.metrics() if known.label == rule.metric), None)
    if metric is None:
        # A column stands for all of its rows, but keeps what the eval says of its values.
        plain = Metric(rule.metric, rule.metric)
        metric = next((known for known in spec.metrics() if known.column == rule.metric), plain)
        metric = replace(metric, label=rule.metric, where=None, repeats=None)
    if rule.higher_is_better is not None:
        metric = replace(metric, higher_is_better=rule.higher_is_better)
    limits = [limit for limit in (rule.min, rule.max, rule.margin) if limit]
    return replace(metric, budget=max(limits, key=abs, default=None))


def _subjects(rule: "Rule", rows: Rows, paired: bool) -> list[tuple[int, int | None]]:
    """The arms that a rule is for, each with its baseline if the rule compares."""
    arms = rows.candidates if rule.arm is None else [rows.position(rule.arm)]
    if not paired:
        return [(arm, None) for arm in arms]
    if pairs := [pair for pair in rows.pairs if pair[0] in arms]:
        return [*pairs]
    raise InputError(
        f"{rule.kind} compares an arm with its baseline, and there is none. "
        "Name one with baseline=, or use --against REF."
    )


def _state(passes: bool, fails: bool) -> RuleState:
    return "PASS" if passes else "FAIL" if fails else "INSUFFICIENT_EVIDENCE"


def _unmeasured(what: str) -> _Ruling:
    return _Ruling("INSUFFICIENT_EVIDENCE", None, [f"NOT MEASURED: {what}."])


def _skipped(rule: "Rule", contest: Contest, arm: int, why: str) -> _Ruling:
    if contest.widest_level(arm).value is None:
        return _unmeasured(f"no case has a value for {rule.metric}")
    return _Ruling("SKIPPED", None, [why])


def _bounded(rule: "Rule", contest: Contest, arm: int) -> _Ruling:
    if contest.measure.lacks_baseline:
        return _unmeasured(f"{rule.metric} {NO_BASELINE.removesuffix('.')}")
    level, unit = contest.widest_level(arm), contest.measure.scale.unit
    value, low, high = level
    if value is None:
        return _unmeasured(f"no case has a value for {rule.metric}")
    floor, ceiling = low if rule.min is None else rule.min, high if rule.max is None else rule.max
    state = _state(floor <= low and high <= ceiling, high < floor or low > ceiling)
    limits = (("at least", rule.min), ("at most", rule.max))
    need = " and ".join(f"{word} {numbers.exact(x, unit)}" for word, x in limits if x is not None)
    shown = numbers.value_with_interval(stored(level), unit)
    reason = f"{rule.metric} is {shown} and must be {need}."
    return _Ruling(state, level, [reason, *_caveats(contest, state, arm)])


def _compared(rule: "Rule", contest: Contest, arm: int, against: int) -> _Ruling:
    gap, unit = contest.widest_gap(arm, against), contest.measure.scale.unit
    baseline = contest.rows.arms[against]
    if gap is None:
        return _unmeasured(f"no case has a value for {rule.metric} here and in {baseline}")
    # The gap to the same code is zero, however few the cases.
    untouched = (contest.rows.arms[arm], baseline) in contest.rows.spec.untouched
    if untouched and rule.kind != "superiority" and not len(contest.measure.missing[arm]):
        same = f"{rule.metric} is unchanged: {baseline} has the same code, parameters and prompts."
        return _Ruling("PASS", Estimate(0.0, 0.0, 0.0), [same])
    margin, size = rule.margin, numbers.exact(rule.margin, unit).replace("%", "pp")
    to_gain, to_loss = (
        relation(stored(gap), contest.metric.higher_is_better, end) for end in (margin, -margin)
    )
    if rule.kind == "superiority":
        state = _state(to_gain == "better", to_gain == "worse")
        need = f"be better by more than {size}" if margin else "be better"
    elif rule.kind == "non_inferiority":
        state = _state(to_loss == "better", to_loss == "worse")
        need = f"be no more than {size} worse"
    else:
        within = to_loss == "better" and to_gain == "worse"
        state = _state(within, to_loss == "worse" or to_gain == "better")
        need = f"be within {size} either way"
    shown = numbers.gap_with_interval(stored(gap), unit)
    reason = f"{rule.metric} is {shown} against {baseline} and must {need}."
    return _Ruling(state, gap, [reason, *_caveats(contest, state, arm, against)])


def _counted(rule: "Rule", contest: Contest, arm: int) -> _Ruling:
    """Count an arm's failures. That claims nothing of unseen cases, so synthetic ones count."""
    measured, rows = contest.measure, contest.rows
    failing = measured.failing()
    assert failing is not None
    own = rows.run & (rows.arm == arm) & ~measured.excluded
    if not (seen := int((own & measured.measured).sum())):
        return _unmeasured(f"no case has a value for {rule.metric}")
    failures = int((failing & own).sum())
    unrun = max(0, (rows.spec.planned_cases or 0) - rows.cases_run[arm]) * rows.repeats
    missing = int(own.sum()) - seen + unrun
    state = _state(failures + missing <= rule.max_failures, failures > rule.max_failures)
    reasons = [
        f"{rule.metric} has {numbers.count(failures, 'failure')} in "
        f"{numbers.count(seen, 'row')} and may have {rule.max_failures:,}."
    ]
    if missing:
        reasons.append(f"{numbers.count(missing, 'missing row')} could have failed too.")
    return _Ruling(state, Estimate(failures, failures, failures + missing), reasons)


def _caveats(contest: Contest, state: RuleState, *arms: int) -> Iterator[str]:
    missing = sum(len(contest.measure.missing[arm]) for arm in arms)
    if missing:
        yield f"The interval is widened to cover {numbers.count(missing, 'missing row')}."
    if state == "INSUFFICIENT_EVIDENCE":
        more = "labels" if contest.labels and contest.labels.described is None else "cases"
        cure = (
            f"Measure the missing rows, or add {more}." if missing else f"Add {more} to narrow it."
        )
        yield f"The interval lies on both sides of the limit. {cure}"
    if contest.measure.scale.approximate:
        yield (
            "It holds for typical cases only: the metric declares no range, so a rare extreme "
            "value could undo it."
        )
