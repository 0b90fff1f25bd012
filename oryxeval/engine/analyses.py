"""pydantic-evals' report evaluators, such as the confusion matrix, run over one arm's results."""

import inspect
import json
from collections.abc import Sequence
from typing import Any

from pydantic_evals.evaluators import EvaluationResult, EvaluatorSpec, ReportEvaluatorContext
from pydantic_evals.reporting import EvaluationReport, ReportCase, ReportCaseFailure

from oryxeval.engine.events import tell
from oryxeval.engine.failures import Failure
from oryxeval.engine.plan import ArmPlan, Plan, Slot
from oryxstore import secrets
from oryxstore.values import decode

_KINDS = {bool: "assertions", int: "scores", float: "scores", str: "labels"}


async def analyse(plan: Plan, arm: ArmPlan, evaluators: Sequence[Any]) -> list[dict[str, Any]]:
    context = ReportEvaluatorContext(name=arm.name, report=report_of(arm), experiment_metadata=None)
    analyses: list[Any] = []
    for evaluator in evaluators:
        try:
            found = evaluator.evaluate(context)
            found = await found if inspect.isawaitable(found) else found
            analyses += found if isinstance(found, list) else [found]
        except Exception as error:
            message = Failure.of(error).message
            tell(f"  {type(evaluator).__name__} failed on {arm.name}: {message}")
    return [json.loads(secrets.hide(each.model_dump_json())) for each in analyses]


def report_of(arm: ArmPlan) -> EvaluationReport[Any, Any, Any]:
    cases = [_report_case(slot) for slot in arm.slots]
    return EvaluationReport(
        name=arm.name,
        cases=[case for case in cases if isinstance(case, ReportCase)],
        failures=[case for case in cases if isinstance(case, ReportCaseFailure)],
    )


def _report_case(slot: Slot) -> ReportCase[Any, Any, Any] | ReportCaseFailure[Any, Any, Any]:
    item, row = slot.item, slot.row()
    output = secrets.revealed(row.output) or row.output
    case = {
        "name": item.case.name,
        "inputs": item.inputs(),
        "metadata": item.metadata(),
        "expected_output": item.expected(),
    }
    if output.value is None:
        return ReportCaseFailure(**case, error_message=str(output.error), error_stacktrace="")
    results: dict[str, Any] = {kind: {} for kind in _KINDS.values()}
    for score in row.scores:
        reasons = json.loads(score.reasons or "{}")
        source = EvaluatorSpec(name=score.label, arguments=None)
        for name, value in json.loads(score.results or "{}").items():
            results[_KINDS[type(value)]][name] = EvaluationResult(
                name=name, value=value, reason=reasons.get(name), source=source
            )
    return ReportCase(
        **case,
        **results,
        output=decode(output.value, output.shape, slot.arm.classes),
        metrics=json.loads(output.metrics or "{}"),
        attributes=json.loads(output.attributes or "{}"),
        task_duration=output.duration,
        total_duration=output.duration + sum(score.duration for score in row.scores),
    )
