"""Checks that the columns which a verdict names exist, and mean one thing."""

from dataclasses import replace

from oryxeval.engine.plan import Plan, Slot
from oryxeval.engine.table import CaseTable
from oryxeval.verdict.metric import Spec
from oryxstore.errors import InputError


def check_sample(plan: Plan, table: CaseTable, slots: list[Slot]) -> None:
    """So that a mistake in a metric or a policy costs one call for each arm."""
    from oryxeval.verdict.rehearsal import implied_metrics, rehearse

    spec, policy = replace(plan.eval.spec, scores=tuple(table.scores)), plan.eval.policy
    guardrails = (*spec.guardrails, *implied_metrics(table, spec, policy))
    check_columns(plan, replace(spec, guardrails=guardrails), table, slots, sample=True)
    rehearse(table, spec, policy)


def check_columns(
    plan: Plan, spec: Spec, table: CaseTable, slots: list[Slot], *, sample: bool
) -> None:
    """Raise for a column that is unknown. One that may merely be unmeasured is added, empty."""
    for name in sorted(spec.columns & set(table.clashes)):
        raise InputError(
            f"{spec.name}: the column {name!r} is ambiguous. It comes from several places, "
            f"so use one of {', '.join(table.clashes[name])}, or rename one."
        )
    if spec.columns - set(table) and not _may_yet_appear(plan, slots, sample):
        known = [
            *table,
            *(spec.columns & _spelt_out(plan)),
            *(_case_columns(plan) if sample or plan.partial else ()),
        ]
        try:
            spec.check(dict.fromkeys(known))
        except InputError as error:
            again = " If only some cases give that column, run again: preflight happens once."
            raise InputError(f"{error}{again if sample else ''}") from None
    table.update(table.blanks(spec.columns))


def _may_yet_appear(plan: Plan, slots: list[Slot], sample: bool) -> bool:
    """An evaluator that has not said anything yet has not shown its columns either."""
    heard = {
        score.scorer
        for slot in slots
        for score in slot.scores
        if score and score.results not in (None, "{}")
    }
    if sample:
        return bool(plan.eval.runner) or any(scorer.key not in heard for scorer in plan.scorers)
    spoke = {scorer.label for scorer in plan.scorers if scorer.key in heard}
    silent = any(scorer.label not in spoke for scorer in plan.scorers)
    return silent or all(slot.output and slot.output.error for slot in slots)


def _spelt_out(plan: Plan) -> set[str]:
    """Text in the code that was run: a key that only some cases get is still written there."""
    callers = [arm.caller for arm in plan.arms]
    fingerprints = [each.fingerprint for each in callers] + [s.fingerprint for s in plan.scorers]
    return {text for fingerprint in fingerprints for text in fingerprint.found.texts}


def _case_columns(plan: Plan) -> set[str]:
    parts = (part for case in plan.eval.cases.rows for part in (case.inputs, case.metadata))
    return {name for part in parts if isinstance(part, dict) for name in part}
