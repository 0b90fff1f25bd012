"""Trying one case on each new arm, so that a mistake costs one call and not a sweep."""

from collections.abc import Awaitable, Callable

from oryxeval.engine.attempt import Job, Runtime, where_to_run
from oryxeval.engine.columns import check_sample
from oryxeval.engine.errors import PreflightError
from oryxeval.engine.failure_rate import FailureRate
from oryxeval.engine.plan import Plan, Slot, failed_before
from oryxeval.requests.ledger import Ledger


async def preflight(
    plan: Plan,
    runtime: Runtime,
    ledger: Ledger,
    failures: FailureRate,
    fill: Callable[[list[Slot]], Awaitable[None]],
) -> None:
    """`fill` makes the calls and their scores, which count like any others."""
    new = [arm for arm in plan.arms if not failures.cached[arm]]
    firsts = {arm: min(arm.slots, key=failed_before) for arm in new}
    for arm in new:
        if arm.definition.preflight:
            await _own_check(plan, runtime, ledger, firsts[arm])
    if plan.is_debugging:
        return
    slots = [firsts[arm] for arm in new if not arm.definition.preflight]
    await fill(slots)
    for slot in slots:
        if failure := failures.last_failure.get(slot.arm):
            raise PreflightError(
                f"Preflight failed on arm {slot.arm.name!r}, "
                f"case {slot.item.case.name!r}:\n{failure.frames}"
            )
    if ledger.stop:
        raise ledger.stop
    if slots:
        check_sample(plan, plan.table({slot.arm.name: [slot.row()] for slot in slots}), slots)


async def _own_check(plan: Plan, runtime: Runtime, ledger: Ledger, first: Slot) -> None:
    """Run the check that an arm brings in place of a trial call."""
    arm = first.arm
    check = arm.definition.preflight
    assert check is not None
    # Whatever it loads may be memoised, and used by the calls that follow.
    reader = runtime.tracker.reader(arm.caller.fingerprint, ())
    job = Job(reader, where_to_run(check), False, lambda _: None, arm.definition.label)
    sender = plan.sender(first)._replace(case_name="preflight")
    if failure := (await runtime.attempt(check, sender, job)).failure:
        problem = f"Preflight failed on arm {arm.name!r}:\n{failure.frames}"
        raise ledger.stop or PreflightError(problem)
