"""What the process of a commit is told to run, and what it reports of the eval there."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from oryxeval.engine.definition import Eval
from oryxeval.engine.items import is_held_out, prepare
from oryxeval.engine.recording import scorer_versions
from oryxeval.identity import Fingerprint, Fingerprinter
from oryxeval.verdict.metric import Spec
from oryxeval.workers.messages import scorers_of
from oryxstore.project import Project
from oryxstore.records import Case, Read, Source
from oryxstore.values import from_json


class CommitScript(NamedTuple):
    """An eval file, and the checkout that it is in."""

    file: str
    root: Path
    borrowed: list[str]
    today: Project
    environment: dict[str, str]


class Contents(NamedTuple):
    """An eval's cases, scorers and rules in brief, to tell how a commit's differ from today's."""

    cases: list[Case]
    """Those that run, without the text of their inputs and metadata."""
    held_out: list[str]
    scorers: dict[str, str]
    """As in `Run.scorers`."""
    spec: dict[str, Any]
    marks: dict[str, dict[str, str]]
    """By metadata column and case, the values that decide whether a metric counts the case."""
    policy: dict[str, Any] | None
    """The rules given as `policy=`."""


class RemoteArm(NamedTuple):
    name: str
    params: dict[str, Any]
    labels: dict[str, Any]
    fingerprint: Fingerprint
    sources: list[Source]


class NotFound(NamedTuple):
    """The commit's script ended before the wanted eval."""

    titles: list[str]
    """Those of the evals that it did reach."""
    cut_short: bool
    """It needed a result of one of them to go on, so there may be more."""


class Loaded(NamedTuple):
    arms: list[RemoteArm]
    baseline: str | None
    script: list[Source]
    reads: list[Read]
    """What loading the script read, by absolute path."""
    contents: Contents


def contents_of(definition: Eval) -> Contents:
    cases, code = definition.cases.rows, Fingerprinter(definition.project)
    items = prepare([case for case in cases if not is_held_out(case)])
    return Contents(
        [item.record._replace(inputs="", metadata=None) for item in items],
        [case.name for case in cases if is_held_out(case)],
        scorer_versions(scorers_of(code, definition.all_evaluators, definition.scorer_version)),
        definition.spec.to_json(),
        _marks(definition.spec, (item.record for item in items)),
        definition.policy.model_dump(mode="json") if definition.policy else None,
    )


def changed_marks(old: Contents, new: Contents) -> dict[str, list[str]]:
    """By column, the cases of both versions that are marked differently, under their new names."""
    names = {case.key: case.name for case in old.cases}
    kept = [(names[case.key], case.name) for case in new.cases if case.key in names]
    return {
        column: [now for then, now in kept if old.marks[column].get(then) != marked.get(now)]
        for column, marked in new.marks.items()
        if column in old.marks
    }


def _marks(spec: Spec, cases: Iterable[Case]) -> dict[str, dict[str, str]]:
    columns = ["synthetic", *filter(None, (metric.where_column for metric in spec.metrics()))]
    marks: dict[str, dict[str, str]] = {column: {} for column in columns}
    for case in cases:
        if isinstance(metadata := from_json(case.metadata or "null"), dict):
            for column, marked in marks.items():
                if value := metadata.get(column.removeprefix("metadata.")):
                    marked[case.name] = str(value)
    return marks
