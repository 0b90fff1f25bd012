"""What every reader gives: runs and their rows, as plain data."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pydantic import AliasPath, Field, ValidationError

from oryxeval.cases.case import PlainCase
from oryxstore.errors import InputError

ScoreValue = bool | float | str


@dataclass(slots=True)
class ImportedRow:
    """One call. All the rows of a case share one `PlainCase` object."""

    arm: str
    case: PlainCase
    output: Any = None
    error: str | None = None
    scores: dict[str, ScoreValue] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    score_errors: dict[str, str] = field(default_factory=dict)
    usage: dict[str, float] = field(default_factory=dict)
    """Under the names that a sweep uses, such as `input_tokens` and `cost`."""
    attributes: dict[str, Any] = field(default_factory=dict)
    duration: float = math.nan
    """In seconds."""
    scoring: dict[str, str] = field(default_factory=dict)
    """The settings behind each score. Two rows were scored alike only if these are equal."""


@dataclass(slots=True)
class ImportedRun:
    tool: str
    eval: str
    rows: list[ImportedRow]
    """A case's repeats are in order."""
    params: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By arm, what the source says of its model and settings."""
    created: datetime | None = None
    commit: str | None = None
    dirty: bool = False
    unfinished: bool = False
    """Whether only some of the cases were run."""
    settings: Any = None
    """The tool's configuration. It is searched for credentials, and not stored."""
    remarks: list[str] = field(default_factory=list)
    """What a reader of the figures should know. They are stored with the verdict."""
    lower_is_better: tuple[str, ...] = ()

    @property
    def arms(self) -> list[str]:
        return list(dict.fromkeys(row.arm for row in self.rows))

    @property
    def cases(self) -> list[PlainCase]:
        return list({id(row.case): row.case for row in self.rows}.values())

    @property
    def score_names(self) -> list[str]:
        names = (name for row in self.rows for name in (*row.scores, *row.score_errors))
        return list(dict.fromkeys(names))


def total_usage(parts: Iterable[Mapping[str, float | None]]) -> dict[str, float]:
    """The sum of each figure. One that no part gives stays unknown, and does not become 0."""
    total: dict[str, float] = {}
    for part in parts:
        for name, amount in part.items():
            if amount is not None and math.isfinite(amount):
                total[name] = total.get(name, 0) + amount
    return total


def moment(value: object) -> datetime | None:
    """A date or time in ISO form, or None if it is not one. Without a zone it is taken as UTC."""
    text = str(value).strip()
    if text.isdigit():  # a count of milliseconds could pass for a date without dashes
        return None
    try:
        found = datetime.fromisoformat(text)
    except ValueError:
        return None
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def found_at(key: str, *deeper: str | int) -> Any:
    """A model's field that lies at this path of the JSON. It is None if any step is missing."""
    return Field(None, validation_alias=AliasPath(key, *deeper))


@contextmanager
def expecting(place: str, kind: str) -> Iterator[None]:
    """Turn pydantic's complaint about a file's layout into one line."""
    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        path = ".".join(map(str, fault["loc"])) or "the top level"
        raise InputError(
            f"{place} is not {kind} that oryx can read: at {path}, {fault['msg'].lower()}. "
            "Have the tool write it again, or import its results as a table."
        ) from None
