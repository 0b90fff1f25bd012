"""promptfoo's output, as JSON or JSON Lines. Each prompt on each provider is an arm."""

import json
import math
import re
import textwrap
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from oryxeval.cases.case import PlainCase
from oryxeval.importing.runs import ImportedRow, ImportedRun, expecting, found_at, total_usage
from oryxeval.verdict.metric import SOLE_ARM
from oryxstore import secrets

_KIND = "promptfoo output"
_CALL_FAILED = 2
"""promptfoo's `failureReason` for an error. A failed assertion is 1."""
_FILE_LABEL = re.compile(r"(\S+\.\w+): ")
"""A prompt from a file is labelled with its path and then its text, which edits change."""


class _Labelled(BaseModel):
    """A prompt or a provider."""

    id: str | None = None
    label: str | None = None


class _TestCase(BaseModel):
    description: str | None = None
    vars: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    assertions: list[dict[str, Any]] | None = found_at("assert")
    threshold: float | None = None


class _TestResult(BaseModel, alias_generator=to_camel):
    prompt_idx: int
    test_idx: int
    prompt: _Labelled
    provider: _Labelled
    test_case: _TestCase
    success: bool
    score: float | None = None
    named_scores: dict[str, float | None] = {}
    response: dict[str, Any] | None = None
    output: Any = found_at("response", "output")
    input_tokens: int | None = found_at("response", "tokenUsage", "prompt")
    output_tokens: int | None = found_at("response", "tokenUsage", "completion")
    requests: int | None = found_at("response", "tokenUsage", "numRequests")
    grading_result: dict[str, Any] | None = None
    reason: str | None = found_at("gradingResult", "reason")
    error: str | None = None
    failure_reason: int | None = None
    latency_ms: float | None = None
    cost: float | None = None


class _Results(BaseModel):
    timestamp: datetime | None = None
    results: list[_TestResult]


class _OutputFile(BaseModel):
    results: _Results
    config: dict[str, Any] = {}


def is_promptfoo_output(document: Any) -> bool:
    results = document.get("results") if isinstance(document, dict) else None
    return isinstance(results, dict) and {"results", "stats"} <= results.keys()


def read_promptfoo_output(path: Path, document: Any) -> ImportedRun:
    with expecting(str(path), _KIND):
        file = _OutputFile.model_validate(document)
    # Rows are in the order in which they finished.
    results = sorted(file.results.results, key=lambda each: (each.prompt_idx, each.test_idx))
    params = {result.prompt_idx: _params(result) for result in results}
    arms = _arm_names(params)
    cases: dict[str, PlainCase] = {}
    rows = []
    for result in results:
        # Each repeat has a `testIdx` of its own, so a test is known by its content.
        case = _case(result.test_case)
        content = json.dumps([case.name, case.inputs, result.test_case.assertions])
        rows.append(_row(result, arms[result.prompt_idx], cases.setdefault(content, case)))
    uses = Counter(case.name for case in cases.values())
    for case in cases.values():
        if case.name and uses[case.name] > 1:
            case.name, case.metadata = "", {"description": case.name} | (case.metadata or {})
    return ImportedRun(
        tool="promptfoo",
        eval=str(file.config.get("description") or ""),
        rows=rows,
        params={arms[index]: own for index, own in params.items()},
        created=file.results.timestamp,
        settings={name: value for name, value in file.config.items() if name != "tests"},
    )


def _params(result: _TestResult) -> dict[str, Any]:
    label = result.prompt.label or ""
    from_file = _FILE_LABEL.match(label)
    return {
        "prompt": from_file[1] if from_file else label,
        "provider": result.provider.label or result.provider.id or "",
    }


def _arm_names(params: dict[int, dict[str, Any]]) -> dict[int, str]:
    """Each arm is named by what sets it apart: its prompt, its provider, or both."""
    varying = [
        axis for axis in ("prompt", "provider") if len({own[axis] for own in params.values()}) > 1
    ]
    names, uses = {}, Counter[str]()
    for index, own in params.items():
        parts = (_shortened(secrets.message(own[axis])) for axis in varying)
        name = " / ".join(parts) or SOLE_ARM
        uses[name] += 1
        names[index] = name if uses[name] == 1 else f"{name} #{uses[name]}"
    return names


def _shortened(label: str) -> str:
    return textwrap.shorten(label, 40, placeholder="…") if " " in label else label


def _case(test: _TestCase) -> PlainCase:
    # Names that start with an underscore are promptfoo's own.
    inputs = {k: v for k, v in sorted((test.vars or {}).items()) if not k.startswith("_")}
    metadata = {k: v for k, v in (test.metadata or {}).items() if not k.startswith("_")}
    answers = (each.get("value") for each in test.assertions or () if each.get("type") == "equals")
    expected = next((each for each in answers if not re.search(r"\{\{|file://", str(each))), None)
    return PlainCase((test.description or "").strip(), inputs, expected, metadata or None)


def _row(result: _TestResult, arm: str, case: PlainCase) -> ImportedRow:
    used = result.model_dump(include={"input_tokens", "output_tokens", "requests"})
    used["cost"] = result.cost or None  # promptfoo writes 0 for a price that it does not know
    # `error` also holds the reason why an assertion failed.
    failed = result.failure_reason == _CALL_FAILED or (result.error and not result.grading_result)
    overall = {"pass": result.success, "score": result.score}
    scores = overall | {k: v for k, v in result.named_scores.items() if k not in overall}
    return ImportedRow(
        arm,
        case,
        output=result.output,
        error=(result.error or "failed") if failed else None,
        scores={name: value for name, value in scores.items() if value is not None},
        reasons={"pass": result.reason} if result.reason else {},
        usage=total_usage([used]),
        duration=math.nan if result.latency_ms is None else result.latency_ms / 1000,
        scoring={name: _scoring(result.test_case, name) for name in scores},
    )


def _scoring(test: _TestCase, score: str) -> str:
    """The assertions behind a score: those that name it as their metric, or else all."""
    own = [each for each in test.assertions or () if each.get("metric") == score]
    return json.dumps(own) if own else json.dumps([test.assertions, test.threshold])
