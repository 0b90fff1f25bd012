"""The gates of every eval that a sweep ran."""

from collections.abc import Iterable

from oryxeval.engine.stored import find_run
from oryxeval.gating import last_sweep
from oryxeval.gating.deciding import gated_run, removed_gates
from oryxeval.gating.outages import why_not_gated
from oryxeval.gating.policies import policy_for
from oryxeval.gating.types import Suite
from oryxeval.history.versions import WorkingTree
from oryxeval.verdict.policy import Policy
from oryxstore.errors import IncompleteError
from oryxstore.records import Run
from oryxstore.store import Store


def gate_suite(
    store: Store, run: str | None, name: str | None, policy: Policy | None, against: str | None
) -> Suite:
    """The run with this id, else the last sweep's eval of this name, else all of that sweep.

    `policy` stands in for each eval's own.
    """
    chosen = [find_run(store, run)] if run else last_sweep.current_runs(store, name)
    for each in chosen:
        if reason := why_not_gated(each.run):
            raise IncompleteError(f"{reason} Run `oryx sweep`, then `oryx gate`.")
    gated = [
        gated_run(each, policy or policy_for(each.run, store.project), against) for each in chosen
    ]
    # One eval answers for no other, unless it is new: it may be a removed one, rewritten.
    any_new = any(since["is_new"] for each in gated for since in each.since)
    removed = []
    if any_new or not (run or name):
        swept = [chosen[0].run] if run else last_sweep.finished_runs(store)
        removed = removed_gates(store, swept, against, whole_sweep=not run)
    if run:
        return Suite(gated, removed)
    left_out = [] if name else _left_out(store, [each.run for each in chosen])
    spent, paid_nothing = last_sweep.spending(store.project), last_sweep.paid_nothing(store.project)
    return Suite(gated, removed, spent, left_out, paid_nothing)


def _left_out(store: Store, runs: Iterable[Run]) -> list[str]:
    swept = {run.file for run in runs}
    return [file for file in WorkingTree(store.project).configured_evals() if file not in swept]
