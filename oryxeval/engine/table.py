"""Stored rows, spread into the per-case table.

Columns come from several places that know nothing of each other. When two share a name, each
takes a longer one and the short name is ambiguous, unless one only echoes an axis or an input.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, cast

from oryxeval.engine.long_cells import LongCell, LongColumn, outline
from oryxeval.verdict.labellers import Question, column_by, combined, standing
from oryxeval.verdict.pairs import pair_key
from oryxstore.keys import digest
from oryxstore.records import Label, Output, Row
from oryxstore.spool import SpooledOutput
from oryxstore.values import decode, from_json

Column = list[Any]
_SCORE = "score:"


class CaseTable(dict[str, Column]):
    """One list a column, one entry a row. None is "not measured".

    In a large run, a column of long outputs is a `LongColumn`, which can only be read.
    """

    def __init__(self) -> None:
        super().__init__()
        self.clashes: dict[str, list[str]] = {}
        """Each ambiguous name, and the columns that it could mean."""
        self.scores: list[str] = []
        """The columns that evaluators gave."""
        self.labelled: list[str] = []
        """The columns that hold people's labels on outputs."""

    def blanks(self, names: Iterable[str]) -> dict[str, Column]:
        """An unmeasured column for each of these names that the table lacks."""
        return {name: [None] * len(self["arm"]) for name in names if name not in self}


def case_table(
    rows: Mapping[str, Sequence[Row]],
    axes: Mapping[str, Mapping[str, Any]],
    scorers: Iterable[str] = (),
    labels: Iterable[Label] = (),
) -> CaseTable:
    """`rows` and `axes` are by arm name. A scorer that gave nothing still has its column."""
    flat = [row for arm in rows.values() for row in arm]
    table = CaseTable()
    table["arm"] = arms = [name for name, arm in rows.items() for _ in arm]
    table["case_name"] = [row.case.name for row in flat]
    table["rep"] = [row.rep for row in flat]
    table["error"] = [row.output.error for row in flat]
    for axis in dict.fromkeys(axis for values in axes.values() for axis in values):
        table.setdefault(axis, [axes[arm].get(axis) for arm in arms])

    found = _Columns(len(flat))
    parse = cache(lambda text: text and from_json(text))  # most texts recur
    decoded = cache(lambda text, shape: text and decode(text, shape))
    outputs = [row.output for row in flat]

    def part(name: str, whole: Callable[[Output], Any]) -> Column:
        return [outline(o, name) if type(o) is SpooledOutput else whole(o) for o in outputs]

    found.whole("case", "inputs", inputs := [parse(row.case.inputs) for row in flat])
    found.fields("inputs", inputs)
    found.value("output", part("value", lambda o: decoded(o.value, o.shape)), "output")
    found.value("expected", [parse(row.case.expected) for row in flat], None, "expected.")
    found.value("metadata", [parse(row.case.metadata) for row in flat])
    _add_scores(found, flat, parse, scorers)
    found.fields("metrics", [parse(row.output.metrics) for row in flat])
    found.fields("attributes", part("attributes", lambda o: parse(o.attributes)))
    found.fields("artifacts", part("artifacts", lambda o: parse(o.artifacts)), "artifacts.")
    found.whole("call", "duration", [row.output.duration for row in flat])
    if answers := standing(labels):
        _add_labels(found, flat, answers)
    if SpooledOutput in set(map(type, outputs)):
        found.wrap_long_cells()
    found.settle(table)
    return table


class _Columns:
    """Columns by name, then by where they came from."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._columns: dict[str, dict[str, Column]] = {}

    def column(self, origin: str, name: str) -> Column:
        origins = self._columns.setdefault(name, {})
        if origin not in origins:
            origins[origin] = [None] * self._length
        return origins[origin]

    def whole(self, origin: str, name: str, values: Column) -> None:
        self._columns.setdefault(name, {})[origin] = values

    def fields(self, origin: str, values: Column, prefix: str = "") -> None:
        records = [value if isinstance(value, dict) else _EMPTY for value in values]
        for field in dict.fromkeys(field for record in records for field in record):
            self.whole(origin, f"{prefix}{field}", [record.get(field) for record in records])

    def value(
        self, origin: str, values: Column, always: str | None = None, prefix: str = ""
    ) -> None:
        """A column for each field of the dicts, and one named after the origin for the rest."""
        kinds = set(map(type, values)) - {type(None)}
        records = {kind for kind in kinds if issubclass(kind, dict)}
        if records:
            self.fields(origin, values, prefix)
        if kinds - records or (always and not records):
            rest = [None if type(value) in records else value for value in values]
            self.whole(origin, origin, rest)

    def wrap_long_cells(self) -> None:
        for origins in self._columns.values():
            for origin, cells in origins.items():
                if LongCell in set(map(type, cells)):
                    origins[origin] = cast(Column, LongColumn(cells))

    def settle(self, table: CaseTable) -> None:
        for name, origins in self._columns.items():
            given = table.get(name) or origins.get("inputs")
            if given is not None and all(_echoes(column, given) for column in origins.values()):
                table[name] = given
                continue
            if name not in table and (only := _only(origins)) is not None:
                names = dict.fromkeys(origins, name)
                table[name] = only
            else:
                names = {origin: _longer(origin, name) for origin in origins}
                table.clashes[name] = [name] * (name in table) + list(names.values())
                table.update({names[origin]: column for origin, column in origins.items()})
            table.scores += {to: None for origin, to in names.items() if origin.startswith(_SCORE)}
            table.labelled += [names["label"]] if "label" in names else []


_EMPTY: dict[str, Any] = {}


def _longer(origin: str, name: str) -> str:
    if not origin.startswith(_SCORE):
        return f"{origin}.{name}"
    label, _, nth = origin.removeprefix(_SCORE).rpartition("#")
    return f"{label}_{nth}" if label == name else f"{label}{'' if nth == '1' else '_' + nth}.{name}"


def _echoes(column: Column, given: Column) -> bool:
    return column is given or all(
        value is None or (value == original) is True
        for value, original in zip(column, given, strict=True)
    )


def _only(origins: dict[str, Column]) -> Column | None:
    """The one column of this name. Evaluators may share one, if no two fill the same row."""
    if len(origins) == 1:
        return next(iter(origins.values()))
    if not all(origin.startswith(_SCORE) for origin in origins):
        return None
    filled = [[v for v in row if v is not None] for row in zip(*origins.values(), strict=True)]
    if any(len(values) > 1 for values in filled):
        return None
    return [values[0] if values else None for values in filled]


def _add_scores(
    found: _Columns, rows: list[Row], parse: Callable[[str | None], Any], scorers: Iterable[str]
) -> None:
    silent = dict.fromkeys(scorers)

    @cache
    def origins(*labels: str) -> list[str]:
        return [f"{_SCORE}{name}#{labels[: at + 1].count(name)}" for at, name in enumerate(labels)]

    for at, row in enumerate(rows):
        labels = [score.label for score in row.scores]
        for origin, score in zip(origins(*labels), row.scores, strict=True):
            if score.error is not None:
                errors = found.column("scoring", "score_error")
                errors[at] = "; ".join(filter(None, [errors[at], f"{score.label}: {score.error}"]))
                continue
            for name, value in parse(score.results).items():
                found.column(origin, name)[at] = value
                silent.pop(score.label, None)
            if score.reasons:
                for name, reason in parse(score.reasons).items():
                    found.column(origin.removeprefix(_SCORE), f"{name}_reason")[at] = reason
            if score.metrics:
                for name, amount in parse(score.metrics).items():
                    used = found.column("scoring", f"judge_{name}")
                    used[at] = (used[at] or 0) + amount
    for label in silent:
        found.column(f"{_SCORE}{label}#1", label)


def _add_labels(
    found: _Columns, rows: list[Row], answers: dict[Question, dict[str, Label]]
) -> None:
    subjects = [(row.case.key, [pair_key(row), digest(row.output.value)]) for row in rows]
    for name in dict.fromkeys(name for _, _, name in answers):
        # A row's label is on its output beside the baseline's, or else on its output alone.
        questions = [
            next((asked for key in keys if key and (asked := (case, key, name)) in answers), None)
            for case, keys in subjects
        ]
        given = [answers[question] if question else {} for question in questions]
        labellers = sorted({labeller for labels in given for labeller in labels})
        if labellers:
            column = [asked and combined(asked, answers[asked].values()) for asked in questions]
            found.whole("label", name, column)
        for who in labellers if len(labellers) > 1 else ():
            own = [from_json(labels[who].value) if who in labels else None for labels in given]
            found.whole("labeller", column_by(name, who), own)
