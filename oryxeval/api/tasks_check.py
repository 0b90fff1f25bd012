"""`--check`: is each arm wired up? One real call each, whatever the store holds."""

import inspect
from dataclasses import replace

from oryxeval.api.tasks import TaskEval
from oryxeval.cases.case import CaseSet
from oryxeval.engine.current import RUNNING, CurrentCase
from oryxeval.engine.definition import Eval
from oryxeval.engine.errors import PreflightError
from oryxeval.engine.execution import execute
from oryxeval.engine.failures import Failure
from oryxeval.engine.plan import ArmPlan, Plan
from oryxeval.engine.threads import run_sync
from oryxeval.verdict.metric import Spec
from oryxstore.errors import InputError


def check(task: type[TaskEval], definition: Eval) -> None:
    """Raise `PreflightError` for the first arm that fails. A call that a sweep needs is kept."""
    if task.case is TaskEval.case and task.preflight is TaskEval.preflight:
        raise InputError(f"{task.__name__} has no case() to try. Give it a preflight() to check.")
    first = replace(definition.options.selection, limit=1)
    bare = replace(
        definition,
        cases=CaseSet(replace(case, evaluators=()) for case in definition.cases.rows),
        evaluators=(),
        spec=Spec(definition.name),
        policy=None,
        options=replace(
            definition.options, selection=first, repeats=1, retries=0, early_stop=False
        ),
    )
    for arm in bare.arms:
        plan = Plan(replace(bare, arms=[arm]))
        keep = plan.pending() and not arm.preflight
        run_sync(execute(plan, None) if keep else _probe(task, plan, plan.arms[0]))


async def _probe(task: type[TaskEval], plan: Plan, arm: ArmPlan) -> None:
    token = RUNNING.set(CurrentCase(plan.items[0].case.name))
    try:
        if inspect.isawaitable(started := task(**arm.definition.params).preflight()):
            await started
    except Exception as error:
        frames = Failure.of(error).frames
        raise PreflightError(f"Preflight failed on arm {arm.name!r}:\n{frames}") from None
    finally:
        RUNNING.reset(token)
