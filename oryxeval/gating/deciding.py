"""Policies decided on stored runs. Nothing here runs a user's code."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from oryxeval.engine.stored import StoredRun
from oryxeval.engine.table import CaseTable
from oryxeval.gating.outages import outages, why_not_gated
from oryxeval.gating.types import GatedRun
from oryxeval.history.baseline import WithRef, compare_with_ref
from oryxeval.history.removed import refs_of, removed_evals
from oryxeval.history.types import SinceRef
from oryxeval.verdict.earlier import Earlier
from oryxeval.verdict.gate import Decision, Gate, decide, worst_exit
from oryxeval.verdict.judge import judge
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.numbers import count, some
from oryxeval.verdict.policy import Policy
from oryxeval.verdict.types import Alarm, Reading
from oryxstore.errors import Exit
from oryxstore.records import Run
from oryxstore.store import Store

_NO_BASELINE = "There is no baseline to compare with. `oryx sweep --against REF` adds one."


def local_gate(stored: StoredRun, policy: Policy) -> Gate:
    """The gate that a sweep shows. With no baseline, its comparison rules are skipped."""
    if reason := why_not_gated(stored.run):
        skipped = Decision("every rule", "SKIPPED", [reason], "blocks", metric="", arm="")
        return Gate(stored.run.eval, int(Exit.INCOMPLETE), policy.confidence_level, [skipped])
    if compared := _compared(stored, policy, None):
        return _against_refs(stored, policy, compared)
    arms = list(stored.rows)
    alone = len(arms) < 2 or stored.spec.baseline_among(arms) is None
    return _decide(stored, stored.table, stored.spec, policy, _NO_BASELINE if alone else "")


def gated_run(stored: StoredRun, policy: Policy, against: str | None) -> GatedRun:
    """All that `oryx gate` shows of one run. `against` is a git ref to take as the baseline."""
    verdict, spec = stored.verdict, stored.spec
    if compared := _compared(stored, policy, against):
        gate = _against_refs(stored, policy, compared)
        if against and compared[0].table is not stored.table and spec.complete:
            table, spec = _ready(compared[0].table, compared[0].spec, policy)
            verdict = judge(table, spec)
    else:
        gate = _decide(stored, stored.table, spec, policy)
    since, primary = [each.since for each in compared], verdict["primary"]
    alarms = [alarm for alarm in verdict["alarms"] if not _only_untouched(alarm, spec.untouched)]
    if primary and any(each["is_new"] for each in since):
        primary = _without_baselines(primary, stored.run)
    name = _policy_file(stored, policy) or str(policy.source)
    for ref in (each.since["ref"] for each in compared if each.policy_changed):
        alarms.append(Alarm(kind="policy", text=f"The policy changed since {ref} ({name})."))
    return GatedRun(stored.run.id, gate, name, primary, alarms, since, spec.untouched)


def removed_gates(
    store: Store, runs: Sequence[Run], against: str | None = None, whole_sweep: bool = True
) -> list[Gate]:
    """A blocked gate for each eval that is gone since a ref: no rule of its own is left to ask."""
    refs = [against] if against else dict.fromkeys(ref for run in runs for ref in refs_of(run))
    found = (removed_evals(store, ref, runs, whole_sweep) for ref in refs)
    gone = dict.fromkeys(name for names in found for name in names)
    reason = "The baseline has this eval, and the project no longer runs it."
    review = Decision("eval removed", "MANUAL_REVIEW", [reason], "blocks", metric="", arm="")
    level = Policy.model_fields["confidence_level"].default
    return [Gate(name, int(Exit.MANUAL_REVIEW), level, [review]) for name in gone]


def _compared(stored: StoredRun, policy: Policy, against: str | None) -> list[WithRef]:
    metrics = [rule.metric for rule in policy.rules]
    refs = [against] if against else refs_of(stored.run)
    return [compare_with_ref(stored, ref, metrics, _policy_file(stored, policy)) for ref in refs]


def _policy_file(stored: StoredRun, policy: Policy) -> str | None:
    return stored.store.project.name_of(policy.source) if isinstance(policy.source, Path) else None


def _against_refs(stored: StoredRun, policy: Policy, compared: Sequence[WithRef]) -> Gate:
    """One gate for the comparisons with every ref, with the worst of their exit codes."""
    gates = []
    for each in compared:
        since = each.since
        new = f"This eval is new since {since['ref']}, so only its absolute rules apply."
        no_baseline = new if since["is_new"] else ""
        earlier = Earlier(since["ref"], _lost_cases(since), each.earlier_spec, each.marks_changed)
        gates.append(_decide(stored, each.table, each.spec, policy, no_baseline, earlier))
    # An absolute rule is shown once, with the review that any ref calls for.
    unique: dict[tuple[str, str, str | None], Decision] = {}
    for item in (item for gate in gates for item in gate.decisions):
        if (key := (item.rule_id, item.arm, item.against)) not in unique or (
            item.state == "MANUAL_REVIEW"
        ):
            unique[key] = item
    code = worst_exit(gate.exit_code for gate in gates)
    return replace(gates[0], exit_code=code, decisions=list(unique.values()))


def _decide(
    stored: StoredRun,
    table: CaseTable,
    spec: Spec,
    policy: Policy,
    no_baseline: str = "",
    earlier: Earlier | None = None,
) -> Gate:
    return decide(
        *_ready(table, spec, policy),
        policy,
        no_baseline=no_baseline,
        earlier=earlier,
        outages=list(outages(stored)),
    )


def _ready(table: CaseTable, spec: Spec, policy: Policy) -> tuple[dict[str, list[object]], Spec]:
    """The table with empty columns for what went unmeasured, and the spec that knows its labels."""
    absent = spec.columns
    errors = zip(table["error"], table.get("score_error", table["error"]), strict=True)
    if all(map(any, errors)):  # then a column that a rule names may be absent through no typo
        absent |= {rule.metric for rule in policy.rules}
    return table.blanks(absent) | table, replace(spec, labelled=tuple(table.labelled))


def _lost_cases(since: SinceRef) -> str:
    """A sentence on the passing cases that were deleted, held out or rewritten since a ref."""
    rewritten = [case for case in since["edited"] if case["what"] != "metadata"]
    gone = [*since["removed"], *since["held_out"], *rewritten]
    if not (names := [case["case"] for case in gone if case["passed"] is not False]):
        return ""
    certain = all(case["passed"] is not None for case in gone)
    return (
        f"Gone since {since['ref']}: {count(len(names), 'case')} that "
        f"{'passed' if certain else 'may have passed'} there ({some(names)})."
    )


def _only_untouched(alarm: Alarm, untouched: Sequence[tuple[str, str]]) -> bool:
    """Whether an alarm only says that an arm is as it was at a ref, which is usual in a suite."""
    named = (f"{one} and {other} " for pair in untouched for one, other in (pair, pair[::-1]))
    return alarm["kind"] == "identical" and alarm["text"].startswith(tuple(named))


def _without_baselines(reading: Reading, run: Run) -> Reading:
    """Drop a new eval's baseline arms: they ran today's function, and say nothing of the ref."""
    own = {arm.name for arm in run.arms if not arm.ref}
    return reading | {"arms": [x for x in reading["arms"] if x["arm"] in own], "comparisons": []}
