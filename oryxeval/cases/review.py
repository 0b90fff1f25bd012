"""What `oryx cases check` finds in a case file, as JSON data."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

from oryxeval.cases.case import PlainCase
from oryxeval.cases.leaks import leaks
from oryxeval.cases.load import LoadedCases
from oryxeval.cases.names import content_key
from oryxeval.cases.sheet import fold
from oryxstore.lists import grouped
from oryxstore.media import MediaCollector

MOST_LABELS = 200
"""With more distinct expected values, they are answers and not a set of labels."""


class Duplicate(TypedDict):
    cases: list[str]
    conflicting: bool
    """Their inputs are equal but their expected values differ."""


class Leak(TypedDict):
    case: str
    prompt: str


class Review(TypedDict):
    """The findings, as `--format json` prints them."""

    file: str
    cases: int
    holdout: int
    synthetic: int
    synthetic_share: float
    scored: int
    """Neither held out nor synthetic: the cases that a headline figure rests on."""
    routing: dict[str, str]
    labels: dict[str, dict[str, int]]
    """For `expected`, or each field of it, the count of each label, commonest first."""
    duplicates: list[Duplicate]
    empty_inputs: list[str]
    """The cases that would give the function nothing but blanks."""
    prompts: list[str]
    leaks: list[Leak]
    notes: list[str]


def review(loaded: LoadedCases, prompts: Mapping[str, str]) -> Review:
    cases, sheet = loaded.cases.rows, loaded.sheet
    swept = [case for case in cases if not _flagged(case, "holdout")]
    synthetic = sum(_flagged(case, "synthetic") for case in cases)
    expected = _expected_values(swept)
    return Review(
        file=sheet.source,
        cases=len(cases),
        holdout=len(cases) - len(swept),
        synthetic=synthetic,
        synthetic_share=synthetic / len(cases),
        scored=sum(not _flagged(case, "synthetic") for case in swept),
        routing=_routing(loaded),
        labels={
            column: dict(counts.most_common())
            for column, counts in expected.items()
            if len(counts) <= min(MOST_LABELS, max(10, counts.total() // 2))
        },
        duplicates=_duplicates(swept),
        empty_inputs=[case.name for case in swept if _is_empty(case.inputs)],
        prompts=list(prompts),
        leaks=[Leak(case=case.name, prompt=prompt) for case, prompt in leaks(swept, prompts)],
        notes=[*sheet.warnings, *sheet.notes, *_notes(swept, expected, sheet.tabular)],
    )


def has_faults(found: Review) -> bool:
    """Whether the file would make a result wrong, and not merely weak."""
    return bool(found["leaks"]) or any(group["conflicting"] for group in found["duplicates"])


def _flagged(case: PlainCase, name: str) -> bool:
    return bool(case.metadata and case.metadata.get(name))


def _is_empty(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_empty, value.values() if isinstance(value, dict) else value))
    return value is None or (isinstance(value, str) and not value.strip())


def _routing(loaded: LoadedCases) -> dict[str, str]:
    routing: dict[str, str] = {}
    for route in loaded.routes:
        targets = {index: target for target, index in route.targets.items()}
        routing |= {column: targets.get(index, "name") for index, column in enumerate(route.header)}
    return routing


def _expected_values(cases: list[PlainCase]) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    media = MediaCollector()
    for case in cases:
        whole = case.expected_output
        parts = (
            {f"expected.{field}": value for field, value in whole.items()}
            if isinstance(whole, dict)
            else {"expected": whole}
        )
        for column, value in parts.items():
            if value is not None:
                counts[column][_label(value, media)] += 1
    return counts


def _label(value: Any, media: MediaCollector) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, default=lambda part: media.stand_in(part) or str(part))


def _duplicates(cases: list[PlainCase]) -> list[Duplicate]:
    media = MediaCollector()
    groups = grouped(cases, lambda case: content_key(case.inputs, media))
    return [
        Duplicate(
            cases=[case.name for case in group],
            conflicting=any(case.expected_output != group[0].expected_output for case in group),
        )
        for group in groups.values()
        if len(group) > 1
    ]


def _notes(
    cases: list[PlainCase], expected: dict[str, Counter[str]], tabular: bool
) -> Iterator[str]:
    unanswered = sum(case.expected_output is None for case in cases)
    if unanswered:
        yield f"{unanswered:,} of {len(cases):,} cases have no expected value"
    for column, counts in expected.items():
        for labels in grouped(counts if len(counts) <= MOST_LABELS else (), fold).values():
            if len(labels) > 1:
                yield f"{column} spells one label in several ways: {', '.join(map(repr, labels))}"
        typed = (re.fullmatch(r"-?\d+(\.\d+)?|true|false", label.lower()) for label in counts)
        if tabular and all(typed):
            yield (
                f"{column} loads as text, and '3' does not equal 3: to compare numbers or "
                "booleans, give load_cases a type, such as expected=int"
            )
