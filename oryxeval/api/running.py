"""What `sweep`, `evaluate` and `TaskEval` share: running an `Eval` and making its result."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, cast

from oryxeval.api.result import EvalResult
from oryxeval.engine.definition import Eval
from oryxeval.engine.run import Sweep
from oryxeval.engine.script import NotRun, current_host, numbered
from oryxeval.engine.stored import StoredRun
from oryxeval.gating import last_sweep
from oryxeval.gating.policies import check_arms, policy_note
from oryxeval.workers.cluster.connect import connect


def run(definition: Eval, notes: dict[str, Any] | None = None) -> EvalResult:
    if (sweep := _start(definition, notes)) is None:
        return _PLANNED
    with _noting_cost(sweep):
        stored = sweep.run()
    return _finish(sweep, stored)


async def arun(definition: Eval) -> EvalResult:
    if (sweep := _start(definition)) is None:
        return _PLANNED
    with _noting_cost(sweep):
        stored = await sweep.arun()
    return _finish(sweep, stored)


def _start(definition: Eval, notes: dict[str, Any] | None = None) -> Sweep | None:
    host = current_host()
    definition = replace(numbered(definition), notes=policy_note(definition), connect=connect)
    sweep: Sweep | None = host.handle(definition) if host else Sweep(definition, notes)
    if sweep:
        check_arms(sweep.plan.eval)
        last_sweep.begin(sweep.plan.eval)
    return sweep


@contextmanager
def _noting_cost(sweep: Sweep) -> Iterator[None]:
    """A sweep that fails has paid for its calls too."""
    try:
        yield
    finally:
        fresh = sweep.bill["new"] + sweep.bill["rescored"] + sweep.bill["judge_calls"]
        last_sweep.add_spending(sweep.plan.eval.project, sweep.spent, all_stored=not fresh)


def _finish(sweep: Sweep, stored: StoredRun) -> EvalResult:
    stored.store.mark_latest(stored.run.id)
    definition, host = sweep.plan.eval, current_host()
    last_sweep.end(definition, stored.run)
    home = definition.file.parent if definition.file else Path.cwd()
    result = EvalResult.of(stored, home, definition.preview_chars, printed=host is not None)
    if definition.policy:
        from oryxeval.gating.deciding import local_gate  # it loads the statistics

        result.gate = local_gate(stored, definition.policy)
    if host:
        host.finished(result)
    return result


class _Planned:
    """Stands in for the result of an eval that was not run, so that later evals are still found."""

    def verdict(self, *args: Any, **kwargs: Any) -> None:
        pass

    report = side_by_side = to_csv = assert_passes = verdict

    def __getattr__(self, name: str) -> NoReturn:
        raise NotRun


_PLANNED = cast(EvalResult, _Planned())
