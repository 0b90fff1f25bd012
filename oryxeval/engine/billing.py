"""Working out the bill for a plan."""

import json
from collections import Counter
from collections.abc import Iterable

from oryxeval.engine.bill import ArmBill, Bill
from oryxeval.engine.plan import ArmPlan, Plan, Slot, dependencies_among
from oryxeval.engine.recent_runs import RecentRuns
from oryxeval.identity import Fingerprint, changes, differing
from oryxeval.verdict.numbers import count
from oryxstore.lists import grouped
from oryxstore.records import Output, Score


def cost_of(record: Output | Score) -> float | None:
    cost: float | None = json.loads(record.metrics).get("cost") if record.metrics else None
    return cost


def bill_for(plan: Plan, recent: RecentRuns) -> Bill:
    arms = [_arm_bill(plan, arm, recent) for arm in plan.arms]
    costs = [arm["cost"] for arm in arms if arm["new"] or arm["judge_calls"]]
    return Bill(
        eval=plan.eval.name,
        cases=len(plan.items),
        all_cases=plan.partial["of"] if plan.partial else len(plan.items),
        held_out=plan.held_out,
        repeats=plan.options.repeats,
        arms=arms,
        cached=sum(arm["cached"] for arm in arms),
        new=sum(arm["new"] for arm in arms),
        rescored=sum(arm["rescored"] for arm in arms),
        judge_calls=sum(arm["judge_calls"] for arm in arms),
        cost=None if None in costs else sum(cost or 0.0 for cost in costs),
        early_stop=plan.options.early_stop,
    )


def dependencies(plan: Plan) -> dict[str, list[str]]:
    """For each arm and scorer, the pieces of its key and what its stored results read."""

    def listed(fingerprint: Fingerprint, records: Iterable[Output | Score | None]) -> list[str]:
        reads = {f"{name} ({kind})" for kind, name, _ in dependencies_among(plan.reads_of(records))}
        return [*fingerprint.pieces, *sorted(reads)]

    found = {
        f"arm {arm.name}": listed(
            arm.caller.fingerprint, [slot.output or slot.passed_over for slot in arm.slots]
        )
        for arm in plan.arms
    }
    scores = grouped(plan.scores, lambda score: score.scorer)
    for scorer in plan.scorers:
        known = found.setdefault(f"scorer {scorer.label}", [])
        own = listed(scorer.fingerprint, scores.get(scorer.key, []))
        known[:] = dict.fromkeys(known + own)
    return found


def _arm_bill(plan: Plan, arm: ArmPlan, recent: RecentRuns) -> ArmBill:
    pending = [slot for slot in arm.slots if not slot.done]
    new = [slot for slot in pending if slot.output is None]
    rescored = [slot for slot in pending if slot.output is not None]
    judge_calls = sum(
        score is None and slot.pays_for(scorer)
        for slot in pending
        for scorer, score in zip(slot.scorers, slot.scores, strict=True)
    )
    return ArmBill(
        name=arm.name,
        cached=len(arm.slots) - len(new),
        new=len(new),
        rescored=len(rescored),
        judge_calls=judge_calls,
        rechecked=arm.rechecked,
        replays=bool(new) and _may_replay(plan, arm, recent),
        reasons=_why_called(plan, arm, new, recent) if new else [],
        advice=_advice(arm, recent) if new else [],
        scoring_reasons=_why_scored(plan, arm, rescored, recent) if rescored else [],
        cost=_estimate(plan, arm, recent, len(new), judge_calls) if new or judge_calls else 0.0,
    )


def _may_replay(plan: Plan, arm: ArmPlan, recent: RecentRuns) -> bool:
    """Whether this arm's calls have made requests before, which new calls may make again."""
    if plan.options.reset or not plan.options.requests.replay:
        return False
    return any(output.requests for output in recent.outputs(arm))


def _estimate(
    plan: Plan, arm: ArmPlan, recent: RecentRuns, calls: int, judge_calls: int
) -> float | None:
    outputs = recent.outputs(arm)
    scores = arm.scores if arm.outputs else [s for row in recent.rows(arm) for s in row.scores]
    given = plan.options.cost_per_call
    per_call = _mean_cost(outputs) if given is None else given
    asks = 2 if any(scorer.needs_baseline for scorer in plan.scorers) else 1  # once in each order
    per_judge_call = _mean_cost(scores) or (per_call and per_call * asks)
    if (calls and per_call is None) or (judge_calls and per_judge_call is None):
        return None
    return calls * (per_call or 0.0) + judge_calls * (per_judge_call or 0.0)


def _mean_cost(records: Iterable[Output | Score]) -> float | None:
    costs = [cost for cost in map(cost_of, records) if cost is not None]
    return sum(costs) / len(costs) if costs else None


def _why_called(plan: Plan, arm: ArmPlan, new: list[Slot], recent: RecentRuns) -> list[str]:
    if plan.options.reset:
        return ["reset"]
    if arm.change:
        return [f"re-check: {arm.change}"]
    if not arm.outputs:
        before = recent.arm(arm)
        if before is None:
            return ["new arm" if recent.runs else "first run"]
        return changes(before.parts, arm.caller.fingerprint.parts) or ["its outputs are missing"]

    reasons: dict[str, None] = {}
    tally: Counter[str] = Counter()
    known = {slot.item.record.key for slot in arm.slots if slot.output or slot.passed_over}
    for slot in new:
        if (old := slot.passed_over) is None:
            tally["new repeat"] += slot.item.record.key in known
            tally["new case"] += slot.item.record.key not in known and slot.rep == 0
        elif old.error is not None:
            tally["earlier failure"] += 1
        else:
            hidden = ["scoring needs a credential that its stored output hides"]
            reasons |= dict.fromkeys(plan.why_not(slot, old) or hidden)
    return [*reasons, *(count(number, what) for what, number in tally.items() if number)]


def _advice(arm: ArmPlan, recent: RecentRuns) -> list[str]:
    """The cure, where the arm would run again on every sweep."""
    fingerprint = arm.caller.fingerprint
    if fingerprint.doubts or arm.outputs:
        return list(fingerprint.doubts)
    before = recent.unedited(arm)
    if before is None or any(output.requests for output in recent.outputs(arm)):
        return []
    names = differing(before.parts, fingerprint.parts)
    cure = "give it a fixed value, or create its object inside the function"
    return [
        f"{name} differs with no edit to its files. If it always does, {cure}." for name in names
    ]


def _why_scored(plan: Plan, arm: ArmPlan, slots: list[Slot], recent: RecentRuns) -> list[str]:
    if plan.options.rescore:
        return ["rescore"]
    stored = {(score.output, score.scorer): score for score in arm.scores}
    used, labels = recent.scorers
    reasons: dict[str, None] = {}
    for slot in slots:
        assert slot.output is not None
        for scorer, score in zip(slot.scorers, slot.scores, strict=True):
            if score is not None:
                continue
            old = stored.get((slot.output.id, scorer.key))
            if old is None:
                change = "changed" if scorer.label in labels else "is new"
                why = [f"{scorer.label} {'is unfinished' if scorer.key in used else change}"]
            elif old.error is not None:
                why = [f"{scorer.label} failed last time"]
            elif scorer.needs_baseline:
                why = plan.score_freshness.why_not(old) or ["the baseline or the case changed"]
            else:
                why = plan.score_freshness.why_not(old) or ["expected values or metadata changed"]
            reasons |= dict.fromkeys(why)
    return list(reasons)
