"""The data behind the case browser: each case with every arm's answers, as text to display."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

from oryxeval import escape
from oryxeval.verdict.columns import Columns
from oryxeval.verdict.details import slice_name
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.types import Reading, Slice
from oryxstore.records import Case, Row

Fields = list[tuple[str, str]]
"""Texts and their names. A value that is not a record has the empty name."""
Mark = tuple[str, str, str]
"""A score's column, its value and its tone."""

_LONGEST_TAG = 40
_MOST_SLICES = 200
_EDITED = "not compared: its expected value or metadata was edited"


class Answer(TypedDict):
    reps: list[int]
    """The repeats that gave this same answer, from 1."""
    marks: list[Mark]
    output: NotRequired[Fields]
    errors: NotRequired[Fields]
    reasons: NotRequired[Fields]


class CaseView(TypedDict):
    name: str
    tags: list[str]
    given: Fields
    kinds: list[str]
    """The filters that it passes."""
    slices: list[int]
    """Positions in `Browser.slices`."""
    answers: list[list[Answer]]
    """By arm."""


class Browser(NamedTuple):
    arms: list[str]
    cases: list[CaseView]
    graded: bool
    """Whether some metric says of each row that it passed or missed."""
    kinds: list[str]
    slices: dict[tuple[str, str], int]
    """Each slice's column and value, and its position."""


def browser(
    rows: Mapping[str, Sequence[Row]],
    table: Mapping[str, list[Any]],
    spec: Spec,
    readings: Sequence[Reading],
    kinds: Mapping[str, Collection[str]],
    reported: Iterable[Slice],
) -> Browser:
    """Cases pair across arms by their inputs, and the last arm to hold a case describes it.

    `table` has a line for each of `rows`, arm after arm. `readings` start with the primary metric.
    `kinds` names the cases of each filter.
    """
    flat = [(arm, row) for arm, own in enumerate(rows.values()) for row in own]
    described = {row.case.key: row.case for _, row in flat}
    cases = {key: _case_view(case, len(rows)) for key, case in described.items()}
    scores = _Scores(table, spec, readings)
    for at, (arm, row) in enumerate(flat):
        case = cases[row.case.key]
        _fold(case["answers"][arm], scores.answer(row, at))
        if row.case.truth != described[row.case.key].truth and _EDITED not in case["tags"]:
            case["tags"].append(_EDITED)
    for key, case in cases.items():
        case["kinds"] = [kind for kind, names in kinds.items() if described[key].name in names]
        if any("errors" in answer for own in case["answers"] for answer in own):
            case["kinds"].append("errors")
    return Browser(
        arms=list(rows),
        cases=list(cases.values()),
        graded=bool(scores.tones),
        kinds=[*kinds, "errors"],
        slices=_slices([cases[row.case.key] for _, row in flat], table, spec, reported),
    )


def _case_view(case: Case, arms: int) -> CaseView:
    given, tags = _fields(case.inputs), []
    given += [(f"expected {field}".strip(), text) for field, text in _fields(case.expected)]
    for field, text in _fields(case.metadata):
        if field in ("synthetic", "holdout"):
            tags += [field] * (text == "true")
        elif len(text) > _LONGEST_TAG:
            given.append((f"metadata {field}".strip(), text))
        elif text:
            tags.append(f"{field}: {text}" if field else text)
    return CaseView(
        name=escape.terminal(case.name),
        tags=tags,
        given=given,
        kinds=[],
        slices=[],
        answers=[[] for _ in range(arms)],
    )


def _fold(answers: list[Answer], answer: Answer) -> None:
    """Repeats that came out the same are shown once."""
    for earlier in answers:
        if {**earlier, "reps": None} == {**answer, "reps": None}:
            earlier["reps"] += answer["reps"]
            return
    answers.append(answer)


class _Scores:
    """What evaluators, people and metrics made of each row."""

    def __init__(
        self, table: Mapping[str, list[Any]], spec: Spec, readings: Sequence[Reading]
    ) -> None:
        self._table = table
        read = [column for reading in readings if (column := reading["column"])]
        named = dict.fromkeys([*read, *spec.scores, *spec.labelled])
        self._shown = [name for name in named if name in table]
        self._reasons = [name for name in named if f"{name}_reason" in table]
        self.tones: dict[str, list[str]] = {}
        columns = Columns(table)
        for reading in readings:
            name = reading["column"]
            if name and name in table and name not in self.tones and columns.is_boolean(name):
                # Only the first metric earns green: a guardrail that holds is no news.
                praise = "good" if reading is readings[0] else "plain"
                self.tones[name] = _tones(columns, name, reading, praise)

    def answer(self, row: Row, at: int) -> Answer:
        answer = Answer(reps=[row.rep + 1], marks=[])
        if row.output.error is not None:
            answer["errors"] = [("error", escape.block(row.output.error))]
            return answer
        output = dict(_fields(row.output.value))
        for name in self._shown:
            label, value = escape.terminal(name), self._table[name][at]
            # A metric may read a field of the output, which is then shown once.
            if name in self.tones and output.get(label) in ("true", "false"):
                del output[label]
            if value is None or label in output:
                continue
            if len(text := _score_text(value)) > _LONGEST_TAG:
                answer.setdefault("reasons", []).append((label, text))
            else:
                tone = self.tones[name][at] if name in self.tones else "plain"
                answer["marks"].append((label, text, tone))
        answer["output"] = list(output.items())
        if failed := self._cell("score_error", at):
            answer["errors"] = [("scorer failed", _text(failed))]
        for name in self._reasons:
            if reason := self._cell(f"{name}_reason", at):
                answer.setdefault("reasons", []).append((escape.terminal(name), _text(reason)))
        return answer

    def _cell(self, column: str, at: int) -> Any:
        return self._table[column][at] if column in self._table else None


def _tones(columns: Columns, name: str, reading: Reading, praise: str) -> list[str]:
    counted = ~np.isnan(columns.numbers(name))
    if where := reading["where"]:
        counted &= columns.flags(where.removeprefix("~").strip()) != where.startswith("~")
    passed = columns.flags(name) == reading["higher_is_better"]
    return list(np.where(counted, np.where(passed, praise, "bad"), "plain").tolist())


def _slices(
    owners: Sequence[CaseView],
    table: Mapping[str, list[Any]],
    spec: Spec,
    reported: Iterable[Slice],
) -> dict[tuple[str, str], int]:
    """Number the slices, and put each row's case in its own. Too many leave only those reported."""
    columns = Columns(table)
    kept = {(item["column"], item["value"]) for item in reported}
    found: dict[tuple[str, str], int] = {}
    for column in filter(columns.__contains__, spec.slices):
        codes, values = columns.codes(column)
        keys = [(column, slice_name(value)) for value in values]
        for key in sorted(keys):
            if len(keys) <= _MOST_SLICES or key in kept:
                found.setdefault(key, len(found))
        for case, code in zip(owners, codes.tolist(), strict=True):
            if keys[code] in found and found[keys[code]] not in case["slices"]:
                case["slices"].append(found[keys[code]])
    return found


def _fields(stored: str | None) -> Fields:
    if stored is None:
        return []
    value = json.loads(stored)
    record = value if isinstance(value, dict) and value else {"": value}
    return [(escape.terminal(field), _text(item)) for field, item in record.items()]


def _text(value: Any) -> str:
    if isinstance(value, str):
        return escape.block(value)
    line = json.dumps(value, ensure_ascii=False, default=str)
    if len(line) > _LONGEST_TAG:
        line = json.dumps(value, ensure_ascii=False, default=str, indent=2)
    return escape.block(line)


def _score_text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.6g}" if isinstance(value, float) else _text(value)
