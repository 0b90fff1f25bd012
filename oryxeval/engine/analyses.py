"""pydantic-evals' report evaluators, such as the confusion matrix, run over one arm's results."""

import inspect
import json
from collections.abc import Iterable, Sequence
from itertools import chain, compress, count
from typing import Any

from pydantic_evals.evaluators import (
    EvaluationResult,
    EvaluatorFailure,
    EvaluatorSpec,
    ReportEvaluatorContext,
)
from pydantic_evals.reporting import EvaluationReport, ReportCase, ReportCaseFailure

from oryxeval.engine.events import tell
from oryxeval.engine.failures import Failure
from oryxeval.engine.plan import ArmPlan, Plan, Slot
from oryxeval.verdict.columns import Columns
from oryxstore import secrets
from oryxstore.records import Score
from oryxstore.values import decode

_KINDS = {bool: "assertions", int: "scores", float: "scores", str: "labels"}


async def analyse(plan: Plan, arm: ArmPlan, evaluators: Sequence[Any]) -> list[dict[str, Any]]:
    table = Columns(plan.table({arm.name: [slot.row() for slot in arm.slots]}))
    real = compress(arm.slots, ~table.flags("synthetic"))  # as in the headline
    report = _report(arm.name, real, plan.options.repeats)
    context = ReportEvaluatorContext(name=arm.name, report=report, experiment_metadata=None)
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
    """For code that scores a whole arm: every row, under the plain name of its case."""
    return _report(arm.name, arm.slots, repeats=1)


def _report(name: str, slots: Iterable[Slot], repeats: int) -> EvaluationReport[Any, Any, Any]:
    """The report that pydantic-evals would make. With repeats, it numbers each case's name."""
    cases = [_report_case(slot, repeats) for slot in slots]
    return EvaluationReport(
        name=name,
        cases=[case for case in cases if isinstance(case, ReportCase)],
        failures=[case for case in cases if isinstance(case, ReportCaseFailure)],
    )


def _report_case(
    slot: Slot, repeats: int
) -> ReportCase[Any, Any, Any] | ReportCaseFailure[Any, Any, Any]:
    item, row = slot.item, slot.row()
    output = secrets.revealed(row.output) or row.output
    name = item.case.name
    case = {
        "name": f"{name} [{slot.rep + 1}/{repeats}]" if repeats > 1 else name,
        "source_case_name": name if repeats > 1 else None,
        "inputs": item.inputs(),
        "metadata": item.metadata(),
        "expected_output": item.expected(),
    }
    if output.value is None:
        return ReportCaseFailure(
            **case, error_message=str(output.error), error_stacktrace=output.frames or ""
        )
    return ReportCase(
        **case,
        **_results(row.scores),
        output=decode(output.value, output.shape, slot.arm.classes),
        metrics=json.loads(output.metrics or "{}"),
        attributes=json.loads(output.attributes or "{}"),
        task_duration=output.duration,
        total_duration=output.duration + sum(score.duration for score in row.scores),
    )


def _results(scores: Sequence[Score]) -> dict[str, Any]:
    """By kind. A name that is taken, even by a scorer that failed, gets a number: `Contains_2`."""
    found: dict[str, Any] = {kind: {} for kind in _KINDS.values()} | {"evaluator_failures": []}
    taken: set[str] = set()

    def claim(name: str) -> str:
        names = chain([name], (f"{name}_{number}" for number in count(2)))
        taken.add(free := next(each for each in names if each not in taken))
        return free

    for score in scores:
        source = EvaluatorSpec(name=score.label, arguments=None)
        if score.error is not None:
            claim(score.label)
            found["evaluator_failures"].append(
                EvaluatorFailure(
                    name=score.label, error_message=score.error, error_stacktrace="", source=source
                )
            )
        reasons = json.loads(score.reasons or "{}")
        for name, value in json.loads(score.results or "{}").items():
            found[_KINDS[type(value)]][claim(name)] = EvaluationResult(
                name=name, value=value, reason=reasons.get(name), source=source
            )
    return found
