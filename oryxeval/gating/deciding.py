"""Policies decided on stored runs. Nothing here runs a user's code."""

from collections.abc import Iterable
from dataclasses import replace

from oryxeval.engine.stored import StoredRun
from oryxeval.engine.table import CaseTable
from oryxeval.gating.outages import outages
from oryxeval.verdict.gate import Gate, decide
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.policy import Policy

_NO_BASELINE = "There is no baseline to compare with. `oryx sweep --against REF` adds one."


def gate_of(
    stored: StoredRun, policy: Policy, against: str | None = None, strict: bool = True
) -> Gate:
    """`against` is a git ref whose stored results become the baseline."""
    table, spec = stored.table, stored.spec
    if against is not None:
        from oryxeval.gating.baseline import beside_ref

        table, spec = beside_ref(stored, against, [rule.metric for rule in policy.rules])
    arms = set(table["arm"])
    alone = len(arms) < 2 or spec.baseline_among(arms) is None
    return decide(
        table.blanks(_unmeasured(table, spec, policy)) | table,
        replace(spec, labelled=tuple(table.labelled)),
        policy,
        no_baseline=_NO_BASELINE if alone and not strict else "",
        outages=list(outages(stored)),
    )


def _unmeasured(table: CaseTable, spec: Spec, policy: Policy) -> Iterable[str]:
    """Columns that may be absent through no typo. When every call failed, that is any of them."""
    yield from spec.columns
    if all(table["error"]) or ("score_error" in table and all(table["score_error"])):
        yield from (rule.metric for rule in policy.rules)
