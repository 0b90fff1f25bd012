"""What each column of a table of results is, and how its cells are read."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from oryxeval.cases.sheet import CellError, brief, fold
from oryxeval.cases.words import IMPORTED_SCORE_WORDS
from oryxeval.importing.options import ImportOptions
from oryxeval.importing.runs import ScoreValue
from oryxstore.errors import InputError

# Each role, and the names that a column may have to take it. The first that is present does.
ROLES = {
    "case": ("case_name", "case", "name", "case_id", "sample_id", "id"),
    "arm": ("arm", "variant"),
    "rep": ("rep", "repeat", "epoch", "trial"),
    "expected": ("expected", "expected_output", "target"),
    "output": ("output", "response", "completion", "prediction"),
    "error": ("error",),
    "eval": ("eval",),
    "run": ("run", "run_id"),
    "commit": ("commit", "git_commit", "sha"),
    "date": ("date", "created", "created_at", "timestamp"),
    "duration": ("duration",),
    "duration_ms": ("duration_ms", "latency_ms"),
    "input_tokens": ("input_tokens", "prompt_tokens"),
    "output_tokens": ("output_tokens", "completion_tokens"),
    "cost": ("cost",),
}
USAGE = ("input_tokens", "output_tokens", "cost")
_INPUTS = ("input", "inputs")
_SCORES = ("correct", "pass", "passed", "success", "score")
_NESTED = ("scores", "metadata", "usage")
KNOWN = {*_INPUTS, *_SCORES, *(name for names in ROLES.values() for name in names)}

_NOTHING = ("", "n/a", "na", "nan", "none", "null")

Cells = dict[str, Any]


def cells_of(header: Iterable[object], values: Iterable[Any], rename: Mapping[str, str]) -> Cells:
    """A row by column name. `scores`, `metadata` and `usage` objects give a column a field."""
    cells: Cells = {}
    for column, value in zip(map(str, header), values, strict=True):
        if column in _NESTED and _is_mapping(value):
            prefix = "" if column == "usage" else f"{column}."
            cells |= {f"{prefix}{key}": item for key, item in dict(value).items()}
        elif column not in _NESTED or value is not None:
            cells[column] = value
    return {rename.get(column, column): value for column, value in cells.items()}


def _is_mapping(value: Any) -> bool:
    """Whether a value is a dict, or the list of pairs that a Parquet map is read as."""
    if isinstance(value, list):
        return all(isinstance(item, tuple) and len(item) == 2 for item in value)
    return isinstance(value, dict)


class Layout:
    """The columns of a table, sorted into roles, inputs, scores and the rest."""

    def __init__(self, source: str, columns: list[str], options: ImportOptions) -> None:
        self._source, self._columns = source, columns
        inputs = [self._find(name) for name in options.inputs]
        self.inputs = inputs or [c for c in columns if fold(c).partition(".")[0] in _INPUTS]
        if not self.inputs:
            raise InputError(
                f"{source}: which columns hold the inputs? Name each with --input. {self._choices}"
            )
        scores = [self._find(name) for name in options.scores]
        scores = scores or [c for c in columns if fold(c) in _SCORES or c.startswith("scores.")]
        self.scores = {column.removeprefix("scores."): column for column in scores}
        """Each score's column, by its name."""
        if not self.scores:
            raise InputError(
                f"{source}: which columns are scores? Name each with --score. {self._choices}"
            )
        free = {fold(c): c for c in columns if c not in (*self.inputs, *scores)}
        self.roles = {
            role: next(free[name] for name in names if name in free)
            for role, names in ROLES.items()
            if not free.keys().isdisjoint(names)
        }
        self.reasons = {
            name: free[key] for name in self.scores if (key := f"{fold(name)}_reason") in free
        }
        taken = {*self.inputs, *scores, *self.roles.values(), *self.reasons.values()}
        self.rest = [column for column in columns if column not in taken]

    def cell(self, cells: Cells, role: str) -> Any:
        """A row's cell for this role. None if there is no such column, or the cell is empty."""
        value = cells.get(self.roles[role]) if role in self.roles else None
        return None if isinstance(value, str) and not value.strip() else value

    def text(self, cells: Cells, role: str) -> str:
        value = self.cell(cells, role)
        return "" if value is None else str(value).strip()

    def amount(self, cells: Cells, role: str) -> float | None:
        value = score_value(self.cell(cells, role))
        if isinstance(value, str):
            raise CellError(
                self.roles[role], f"{brief(value)} is not a number. Write it as 1250.5."
            )
        return value

    def inputs_of(self, cells: Cells) -> Any:
        """A row's inputs: one column's value, or a dict of several in `load_cases`'s order."""
        if len(self.inputs) == 1 and "." not in self.inputs[0]:
            return cells.get(self.inputs[0])
        return {_field(column): cells.get(column) for column in sorted(self.inputs)}

    def _find(self, name: str) -> str:
        for column in self._columns:
            if fold(name) in (fold(column), fold(column.removeprefix("scores."))):
                return column
        raise InputError(f"{self._source} has no column {name!r}. {self._choices}")

    @property
    def _choices(self) -> str:
        return f"Its columns are {', '.join(map(brief, self._columns[:40]))}."


def _field(column: str) -> str:
    head, dot, field = column.partition(".")
    return field if dot and fold(head) in _INPUTS else column


def score_value(cell: Any) -> ScoreValue | None:
    """A cell as a pass or a fail, a number or else text. None if it says nothing."""
    if cell is None or isinstance(cell, bool):
        return cell
    text = str(cell).strip()
    if (word := text.lower()) in _NOTHING:
        return None
    if word in IMPORTED_SCORE_WORDS:
        return IMPORTED_SCORE_WORDS[word]
    try:
        number = float(text)
    except ValueError:
        return text
    return number if math.isfinite(number) else text
