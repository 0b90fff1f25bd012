"""A pydantic-evals `EvaluationReport`, as `Dataset.evaluate` returns it."""

import json
from typing import Any

from oryxeval.cases.case import PlainCase
from oryxeval.importing.runs import ImportedRow, ImportedRun, total_usage
from oryxeval.verdict.metric import SOLE_ARM


def is_report(source: Any) -> bool:
    return hasattr(source, "cases") and hasattr(source, "failures")


def read_report(report: Any) -> ImportedRun:
    cases: dict[str, PlainCase] = {}

    def case_of(item: Any) -> PlainCase:
        name = item.source_case_name or item.name  # with `repeat=`, each copy has its own name
        return cases.setdefault(
            name, PlainCase(name, item.inputs, item.expected_output, item.metadata)
        )

    rows = [_row(item, case_of(item)) for item in report.cases]
    rows += [
        ImportedRow(SOLE_ARM, case_of(item), error=item.error_message or "failed")
        for item in report.failures
    ]
    params = {SOLE_ARM: dict(report.experiment_metadata or {})}
    return ImportedRun("pydantic-evals", report.name, rows, params, settings=params)


def _row(item: Any, case: PlainCase) -> ImportedRow:
    results = {**item.assertions, **item.scores, **item.labels}
    failures = {failure.name: failure for failure in item.evaluator_failures}
    return ImportedRow(
        SOLE_ARM,
        case,
        output=item.output,
        scores={name: result.value for name, result in results.items()},
        reasons={name: result.reason for name, result in results.items() if result.reason},
        score_errors={name: failure.error_message for name, failure in failures.items()},
        usage=total_usage([item.metrics]),
        attributes=dict(item.attributes),
        duration=item.task_duration,
        scoring={
            name: json.dumps([each.source.name, each.source.arguments], default=_kind)
            for name, each in (failures | results).items()
        },
    )


def _kind(value: object) -> str:
    """A name for an evaluator's argument that is not data, such as a judge's model."""
    return str(getattr(value, "model_name", type(value).__name__))
