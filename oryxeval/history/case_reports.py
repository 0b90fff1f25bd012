"""All that the store holds about single cases, as JSON data."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, TypedDict

from oryxeval.engine.conversations import conversations_of
from oryxeval.engine.selection import NoCaseError, matching
from oryxeval.engine.stored import StoredRun, left_out_by, no_run_yet
from oryxeval.verdict.labellers import standing
from oryxeval.verdict.metric import require
from oryxstore.keys import digest
from oryxstore.records import Row
from oryxstore.store import Store

_RUNS_SEARCHED = 50


class ScoreReport(TypedDict):
    name: str
    value: bool | float | str | None
    reason: str | None
    error: str | None


class CallReport(TypedDict):
    run: str
    arm: str
    rep: int
    failing: bool
    fails: list[str]
    """The metrics that it fails. None is listed if the call or a scorer raised instead."""
    conversation: list[dict[str, Any]]
    """Each has the fields of a `Turn`."""
    output: Any
    error: str | None
    frames: str | None
    scores: list[ScoreReport]
    labels: list[tuple[str, Any, str | None]]
    """People's labels on this output: the name, the value and who gave it."""
    attributes: dict[str, Any]
    artifacts: dict[str, Any]
    usage: dict[str, float]
    seconds: float


class CaseReport(TypedDict):
    case: str
    inputs: Any
    expected: Any
    metadata: Any
    repeats: int
    calls: list[CallReport]


def case_reports(
    stored: StoredRun,
    patterns: Sequence[str] = (),
    arms: Sequence[str] = (),
    failed: bool = False,
    most: int | None = None,
) -> tuple[list[CaseReport], int]:
    """The first cases that match, and how many do. With `failed`, only their failing calls."""
    for arm in arms:
        require(arm, stored.rows, "--arm names the arm")
    names = _names(stored)
    if patterns:
        names = matching(names, patterns, stored.run.title)
    arms = arms or (() if failed else list(stored.rows))
    fails = {(arm, row.case.name, row.rep): labels for arm, row, labels in stored.failing(arms)}
    if failed:
        failing = {name for _, name, _ in fails}
        names = [name for name in names if name in failing]
    rows: dict[str, list[tuple[str, Row]]] = {name: [] for name in names[:most]}
    for arm in arms or stored.rows:
        for row in stored.rows[arm]:
            if row.case.name in rows and (not failed or (arm, row.case.name, row.rep) in fails):
                rows[row.case.name].append((arm, row))
    outputs = [row.output for own in rows.values() for _, row in own]
    conversations = conversations_of(stored.store, outputs)
    labels = [x for given in standing(stored.store.labels()).values() for x in given.values()]

    def call(arm: str, row: Row) -> CallReport:
        output, place = row.output, (arm, row.case.name, row.rep)
        labelled = row.case.key, digest(output.value)
        return CallReport(
            run=stored.run.id,
            arm=arm,
            rep=row.rep,
            failing=place in fails,
            fails=fails.get(place, []),
            conversation=list(map(asdict, conversations[output.id])),
            output=_parsed(output.value),
            error=output.error,
            frames=output.frames,
            scores=list(_scores(row)),
            labels=[(x.name, _parsed(x.value), x.author) for x in labels if x[:2] == labelled],
            attributes=_parsed(output.attributes) or {},
            artifacts=_parsed(output.artifacts) or {},
            usage=_usage(row),
            seconds=output.duration,
        )

    reports = [
        CaseReport(
            case=case.name,
            inputs=_parsed(case.inputs),
            expected=_parsed(case.expected),
            metadata=_parsed(case.metadata),
            repeats=stored.verdict["repeats"],
            calls=[call(*each) for each in own],
        )
        for own in rows.values()
        for case in [row.case for _, row in own[:1]]
    ]
    return reports, len(names)


def run_with(store: Store, patterns: Sequence[str]) -> StoredRun:
    """The latest run that has such a case, looking no further than each eval's last whole run."""
    runs = filter(None, [store.latest(), *store.runs(limit=_RUNS_SEARCHED)])
    candidates = (StoredRun(store, run) for run in runs)
    lacking: dict[str, str] = {}
    searched: set[str] = set()
    for stored in (each for each in candidates if each.run.title not in searched):
        try:
            matching(_names(stored), patterns, stored.run.title)
        except NoCaseError as error:
            lacking[stored.run.title] = str(error)
            searched.update([] if left_out_by(stored.run) else [stored.run.title])
        else:
            return stored
    raise NoCaseError("\n".join(lacking.values()) or no_run_yet(store))


def _names(stored: StoredRun) -> list[str]:
    return list(dict.fromkeys(row.case.name for rows in stored.rows.values() for row in rows))


def _parsed(text: str | None) -> Any:
    return None if text is None else json.loads(text)


def _scores(row: Row) -> Iterator[ScoreReport]:
    for score in row.scores:
        reasons = _parsed(score.reasons) or {}
        for name, value in (_parsed(score.results) or {score.label: None}).items():
            yield ScoreReport(name=name, value=value, reason=reasons.get(name), error=score.error)


def _usage(row: Row) -> dict[str, float]:
    used = Counter(_parsed(row.output.metrics))
    for score in row.scores:
        used.update({f"judge_{name}": x for name, x in (_parsed(score.metrics) or {}).items()})
    return dict(used)
