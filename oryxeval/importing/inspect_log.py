"""An Inspect log: one task on one model, as JSON or as a `.eval` archive of JSON files."""

import json
import math
import sys
import zlib
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from oryxeval.cases.case import PlainCase
from oryxeval.cases.sheet import check_size
from oryxeval.cases.words import YES_OR_NO
from oryxeval.importing.runs import (
    ImportedRow,
    ImportedRun,
    ScoreValue,
    expecting,
    found_at,
    total_usage,
)
from oryxstore import secrets
from oryxstore.errors import InputError

# Inspect compresses with Zstandard, which zipfile reads from Python 3.14 on.
if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

_KIND = "an Inspect log"
# Correct, partly correct, incorrect and no answer. Inspect counts yes and no as numbers too.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}


class _Header(BaseModel):
    task: str
    created: datetime
    model: str
    task_args_passed: dict[str, Any] = {}
    model_generate_config: dict[str, Any] = {}
    config: dict[str, Any] = {}
    commit: str | None = found_at("revision", "commit")
    dirty: bool | None = found_at("revision", "dirty")
    scorers: list[dict[str, Any]] | None = None


class _LogHeader(BaseModel):
    status: str = "started"
    eval: _Header


class _ChatMessage(BaseModel):
    role: str
    content: Any = None


class _SampleScore(BaseModel):
    value: Any = None
    explanation: str | None = None


class _ModelUsage(BaseModel):
    input_tokens: int = 0
    output_tokens: int = 0
    input_tokens_cache_read: int | None = None
    input_tokens_cache_write: int | None = None
    total_cost: float | None = None

    def figures(self) -> dict[str, float | None]:
        # Inspect leaves cached tokens out of the input, and oryx counts them in.
        read, written = self.input_tokens_cache_read, self.input_tokens_cache_write
        return {
            "input_tokens": self.input_tokens + (read or 0) + (written or 0),
            "output_tokens": self.output_tokens,
            "cache_read_tokens": read,
            "cache_write_tokens": written,
            "cost": self.total_cost,
        }


class _SampleError(BaseModel):
    message: str


class _Sample(BaseModel):
    id: int | str
    epoch: int
    input: str | list[_ChatMessage]
    choices: list[str] | None = None
    target: str | list[str] = ""
    metadata: dict[str, Any] | None = None
    output: dict[str, Any] | None = None
    completion: str | None = found_at("output", "completion")
    older_completion: Any = found_at("output", "choices", 0, "message", "content")
    scores: dict[str, _SampleScore] | None = None
    model_usage: dict[str, _ModelUsage] = {}
    total_time: float | None = None
    error: _SampleError | None = None
    invalidation: Any = None


def is_inspect_log(document: Any) -> bool:
    task = document.get("eval") if isinstance(document, dict) else None
    return isinstance(task, dict) and "task" in task


def read_inspect_json(path: Path, document: dict[str, Any]) -> ImportedRun:
    numbered = enumerate(document.pop("samples", None) or (), 1)
    return _run(path, document, [_sample(f"{path}, sample {n},", each) for n, each in numbered])


def read_inspect_archive(path: Path) -> ImportedRun:
    """Read a `.eval` file a sample at a time, since transcripts can be far larger than memory."""
    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was tried again is in the archive twice, and the later one stands.
            members = {member.filename: member for member in archive.infolist()}

            def parsed(name: str) -> Any:
                check_size(f"{name} in {path}", members[name].file_size)
                return json.loads(archive.read(members[name]))

            # A run that did not finish has only the header that it started with.
            headers = [name for name in ("header.json", "_journal/start.json") if name in members]
            if not headers:
                raise zipfile.BadZipFile("it has no header.json")
            names = (n for n in members if n.startswith("samples/") and n.endswith(".json"))
            header = parsed(headers[0])
            samples = [_sample(f"{name} in {path}", parsed(name)) for name in names]
    except OSError as error:
        raise InputError(f"Cannot read {path.absolute()}: {error.strerror}.") from None
    except (zipfile.BadZipFile, ZstdError, zlib.error, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is not {_KIND}, or is damaged: {error}. Copy it again.") from None
    return _run(path, header, samples)


def _sample(place: str, data: Any) -> _Sample:
    with expecting(place, _KIND):
        return _Sample.model_validate(data)


def _run(path: Path, header: Any, samples: list[_Sample]) -> ImportedRun:
    with expecting(str(path), _KIND):
        log = _LogHeader.model_validate(header)
    task = log.eval
    # An archive holds samples in the order in which they finished.
    valid = [sample for sample in samples if sample.invalidation is None]
    valid.sort(key=lambda sample: (isinstance(sample.id, str), sample.id, sample.epoch))
    if not valid:
        raise InputError(f"{path} holds no samples. Run Inspect without --no-log-samples.")
    shown = secrets.shown(task.task_args_passed)
    arguments = {name: value for name, value in shown.items() if value != secrets.REDACTED}
    arm = " ".join([task.model, *(f"{name}={value}" for name, value in arguments.items())])
    scoring = {
        str(each.get("name")): json.dumps(each.get("options")) for each in task.scorers or ()
    }
    cases: dict[int | str, PlainCase] = {}
    rows = []
    for sample in valid:
        if sample.id not in cases:
            cases[sample.id] = _case(sample)
        rows.append(_row(sample, arm, cases[sample.id], scoring))
    _read_grades(rows)
    chosen = task.config.get("limit") or task.config.get("sample_id")
    return ImportedRun(
        tool="Inspect",
        eval=task.task,
        rows=rows,
        params={arm: {"model": task.model, **task.model_generate_config, **arguments}},
        created=task.created,
        commit=task.commit,
        dirty=bool(task.dirty),
        unfinished=log.status != "success" or bool(chosen),
        settings=header["eval"],
        remarks=list(_remarks(log, len(samples) - len(valid))),
    )


def _remarks(log: _LogHeader, invalidated: int) -> Iterable[str]:
    if log.status != "success":
        yield f"Inspect did not finish this run: its status is {log.status!r}."
    if invalidated:
        yield f"Samples that were invalidated in Inspect are left out: {invalidated:,}."
    if (reducer := log.eval.config.get("epochs_reducer")) not in (None, ["mean"]):
        yield f"Inspect combined epochs by {reducer}. These figures are their mean."


def _case(sample: _Sample) -> PlainCase:
    inputs: Any = sample.input
    if not isinstance(inputs, str):
        inputs = [message.model_dump() for message in inputs]
    if sample.choices:
        inputs = {"choices": sample.choices, "input": inputs}
    return PlainCase(str(sample.id), inputs, sample.target or None, sample.metadata or None)


def _row(sample: _Sample, arm: str, case: PlainCase, scoring: dict[str, str]) -> ImportedRow:
    row = ImportedRow(
        arm,
        case,
        output=sample.completion or sample.older_completion or "",
        error=(sample.error.message or "failed") if sample.error else None,
        usage=total_usage(usage.figures() for usage in sample.model_usage.values()),
        duration=math.nan if sample.total_time is None else sample.total_time,
    )
    for scorer, score in (sample.scores or {}).items():
        values = {scorer: score.value}
        if isinstance(score.value, dict):
            values = {f"{scorer}_{key}": value for key, value in score.value.items()}
        for name, value in values.items():
            if value is not None:
                plain = isinstance(value, bool | int | float | str)
                row.scores[name] = value if plain else json.dumps(value)
                row.scoring[name] = scoring.get(scorer, "")
                if score.explanation:
                    row.reasons[name] = score.explanation
    return row


def _read_grades(rows: list[ImportedRow]) -> None:
    """Turn C and I into numbers, unless the scorer also gives other text, such as A, B and D."""
    textual = {name for row in rows for name, value in row.scores.items() if _number(value) is None}
    for row in rows:
        for name, value in row.scores.items():
            number = _number(value)
            row.scores[name] = str(value) if name in textual or number is None else number


def _number(value: ScoreValue) -> float | None:
    if isinstance(value, str) and (value in _GRADES or value.lower() in YES_OR_NO):
        return _GRADES[value] if value in _GRADES else float(YES_OR_NO[value.lower()])
    try:
        return float(value)
    except (ValueError, OverflowError):
        return None
