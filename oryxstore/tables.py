"""The store's tables, and how records map onto their rows.

A table's columns are its record's fields. Columns are only ever added, and none changes its type:
Parquet readers guess badly when types differ between files. Keys are hex text, which compresses
to the size of the bytes and can be read by a person. A table's first column is what it is looked
up by; rows are sorted on it so that a lookup skips most row groups.
"""

import base64
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from types import NoneType
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

from oryxstore.keys import Key, digest
from oryxstore.records import (
    Arm,
    Case,
    Id,
    Label,
    Media,
    Output,
    Read,
    Request,
    Row,
    Run,
    Score,
    Source,
)

FORMAT = 2

Fields = dict[str, Any]
Record = Case | Label | Media | Output | Read | Request | Run | Score


class Column(NamedTuple):
    """How one field of a record is stored."""

    kind: str
    """A key of `SQL_TYPES`. "text" is escaped (see `escape`), and "data" is kept as JSON."""
    optional: bool = False
    """Whether it may be null, or absent from a segment that is older than it."""


class StoreTable(NamedTuple):
    """A kind of record, and the columns of its Parquet files."""

    name: str
    record: type
    columns: dict[str, Column]
    identity: tuple[str, ...]
    """The columns that tell whether the store has a row already. No two files share a value."""

    def named(self, *kinds: str) -> list[str]:
        """The columns of these kinds."""
        return [name for name, column in self.columns.items() if column.kind in kinds]


class _NumberedCase(NamedTuple):
    id: Id
    """See `case_id`."""


class _Continuation(NamedTuple):
    """How a request that repeats an earlier one is stored: see `oryxstore.pieces`."""

    body: str | None
    base: Id | None
    pieces: Annotated[list[Fields], "pieces"] | None


class _SheetRow(NamedTuple):
    sheet: Key
    position: Id
    case: int
    rep: int
    scope: Key
    output: Id
    scores: tuple[Id, ...]
    error: str | None
    numbers: Annotated[dict[str, float], "numbers"]


_KINDS: dict[object, str] = {
    Key: "key",
    str: "text",
    int: "int",
    float: "float",
    bool: "bool",
    tuple[Id, ...]: "ids",
}


def _column(annotation: Any) -> Column:
    if NoneType in get_args(annotation):
        return _column(get_args(annotation)[0])._replace(optional=True)
    if get_origin(annotation) is Annotated:
        return Column(annotation.__metadata__[0])
    return Column(_KINDS.get(annotation, "data"))


def _columns(*records: type) -> dict[str, Column]:
    found = {name: _column(hint) for of in records for name, hint in of.__annotations__.items()}
    return {name: column for name, column in found.items() if column.kind != "elsewhere"}


def _table(name: str, *records: type, first: str, identity: str = "id") -> StoreTable:
    columns = _columns(*records)
    return StoreTable(name, records[0], {first: columns[first]} | columns, tuple(identity.split()))


READS = _table("reads", Read, first="group", identity="group kind name digest released")
REQUESTS = _table("requests", Request, _Continuation, first="id")
OUTPUTS = _table("outputs", Output, first="scope")
SCORES = _table("scores", Score, first="scope")
MEDIA = _table("media", Media, first="key", identity="key")
CASES = _table("cases", Case, _NumberedCase, first="id")
SHEETS = _table("sheets", _SheetRow, first="sheet", identity="sheet")
LABELS = _table("labels", Label, first="created", identity="created case output name value author")
RUNS = _table("runs", Run, first="created")

# A table refers only to those before it, so files are written and sent in this order.
TABLES = {
    table.name: table
    for table in (READS, REQUESTS, OUTPUTS, SCORES, MEDIA, CASES, SHEETS, LABELS, RUNS)
}
TABLE_OF = {table.record: table for table in TABLES.values()}
ARM_COLUMNS = _columns(Arm)

SQL_TYPES = {
    **dict.fromkeys(("key", "text", "json", "data"), "VARCHAR"),
    **dict.fromkeys(("int", "id", "time"), "BIGINT"),
    "float": "DOUBLE",
    "bool": "BOOLEAN",
    "blob": "BLOB",
    "ids": "BIGINT[]",
    "pieces": "STRUCT(start BIGINT, length BIGINT, text VARCHAR)[]",
    "numbers": "MAP(VARCHAR, DOUBLE)",
    "arms": f"STRUCT({', '.join(f'{name} VARCHAR' for name in ARM_COLUMNS)})[]",
}

_UNSTORABLE = re.compile("[\ud800-\udfff\uffff]")
_ESCAPED = re.compile("\uffff([0-9a-f]{4})")


def escape(text: str) -> str:
    """Parquet cannot hold a lone surrogate: write it as U+FFFF and four hex digits."""
    if text.isascii():
        return text
    with suppress(UnicodeEncodeError):  # encoding finds a surrogate much sooner than the pattern
        if "\uffff" not in text and text.encode():
            return text
    return _UNSTORABLE.sub(lambda found: f"\uffff{ord(found[0]):04x}", text)


def unescape(text: str) -> str:
    """Undo `escape`."""
    if "\uffff" not in text:
        return text
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), text)


_STORED_AS: dict[str, Callable[[Any], Any]] = {
    "key": bytes.hex,
    "text": escape,
    "data": json.dumps,
    "blob": lambda data: base64.b64encode(data).decode(),
    "arms": lambda arms: [fields_of(arm) for arm in arms],
    "elsewhere": lambda _: None,
}


def fields_of(record: Record | Arm) -> Fields:
    """A record as a row of JSON data, without its nulls."""
    kind: Any = type(record)
    fields = zip(record._fields, record)  # noqa: B905, since `strict` is slow to pass
    row: Fields = {name: value for name, value in fields if value is not None}
    for name, convert in _conversions(kind):
        if name in row:
            row[name] = convert(row[name])
    return row


@cache
def _conversions(kind: Any) -> list[tuple[str, Callable[[Any], Any]]]:
    """The fields of a record that are not stored as they are, and how each is converted."""
    hints = get_type_hints(kind, include_extras=True)
    kinds = {name: _column(hint).kind for name, hint in hints.items()}
    return [(name, _STORED_AS[of]) for name, of in kinds.items() if of in _STORED_AS]


def case_id(case: Case) -> int:
    """Names one version of a case, so that every sheet that has it shares one row."""
    named = digest(case.key, case.truth, case.name, case.inputs, case.expected, case.metadata)
    return int.from_bytes(named[:8]) >> 1


def sheet_fields(sheet: Key, rows: Sequence[Row], case_ids: Iterable[int]) -> Iterable[Fields]:
    """One arm's rows, as rows of the `sheets` table.

    Errors and score values are repeated beside the ids, so that a rate needs no join.
    """
    name = sheet.hex()
    for position, (row, case) in enumerate(zip(rows, case_ids, strict=True)):
        numbers: dict[str, float] = {}
        for score in row.scores:
            numbers |= _numbers(score.results or "{}")
        yield {
            "sheet": name,
            "position": position,
            "case": case,
            "rep": row.rep,
            "scope": row.output.scope.hex(),
            "output": row.output.id,
            "scores": [score.id for score in row.scores],
            "error": row.output.error and escape(row.output.error),
            "numbers": numbers,
        }


@lru_cache(maxsize=1024)
def _numbers(results: str) -> dict[str, float]:
    return {
        escape(name): float(value)
        for name, value in json.loads(results, parse_int=float).items()
        if isinstance(value, bool | float) and value == value  # NaN is "not measured"
    }


def decoded_run(stored: Run) -> Run:
    """Finish a run whose JSON columns and arms are still as the table holds them."""
    row: Fields = stored._asdict()
    row |= {name: json.loads(row[name]) for name in RUNS.named("data") if row[name] is not None}
    row |= {"axes": tuple(row["axes"]), "arms": tuple(map(_arm, row["arms"]))}
    return Run(**row)


_READ_AS: dict[str, Callable[[str], Any]] = {
    "key": bytes.fromhex,
    "text": unescape,
    "json": str,
    "data": json.loads,
}


def _arm(row: Fields) -> Arm:
    fields: Fields = {
        name: _sources(text) if name == "sources" else _READ_AS[ARM_COLUMNS[name].kind](text)
        for name, text in row.items()
        if text is not None and name in ARM_COLUMNS
    }
    return Arm(**fields)


@lru_cache(maxsize=256)
def _sources(text: str) -> tuple[Source, ...]:
    return tuple(map(Source._make, json.loads(text)))
