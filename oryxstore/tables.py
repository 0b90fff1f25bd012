"""The tables of format 1, and how records map onto their rows.

Schemas are fixed: Parquet readers guess badly when types differ between files. Keys are hex text,
which compresses to the size of the bytes and can be read by a person. A table's first column is
what it is looked up by; rows are sorted on it so that a lookup skips most row groups.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from oryxstore.keys import Key, digest
from oryxstore.records import Arm, Case, Label, Output, Read, Row, Run, Score, Source

FORMAT = 1

Fields = dict[str, Any]


class Table(NamedTuple):
    name: str
    columns: dict[str, str]
    """Each column's kind. "text" is escaped (see `escape`); "serial" is an int that counts up."""
    identity: tuple[str, ...]
    """The columns that tell whether the store has a row already. No two files share a value."""


def _table(name: str, columns: str, identity: str) -> Table:
    kinds = dict(column.split(":") for column in columns.split())
    return Table(name, kinds, tuple(identity.split()))


READS = _table(
    "reads",
    "group:int kind:text name:text digest:text released:bool",
    identity="group kind name digest released",
)
OUTPUTS = _table(
    "outputs",
    "scope:key id:serial key:key reads:int created:serial duration:float value:json shape:json"
    " error:text metrics:json attributes:json artifacts:json trace:json named:text",
    identity="id",
)
SCORES = _table(
    "scores",
    "scope:key id:serial key:key reads:int created:serial duration:float output:serial scorer:key"
    " label:text results:json reasons:json error:text metrics:json named:text",
    identity="id",
)
CASES = _table(
    "cases",
    "id:serial key:key truth:key name:text inputs:json expected:json metadata:json",
    identity="id",
)
SHEETS = _table(
    "sheets",
    "sheet:key position:serial case:int rep:int scope:key output:serial scores:ids error:text"
    " numbers:numbers",
    identity="sheet",
)
LABELS = _table(
    "labels",
    "created:serial case:key output:key name:text value:json",
    identity="created case output name value",
)
RUNS = _table(
    "runs",
    "created:serial id:text eval:text file:text commit:text branch:text dirty:bool arms:arms"
    " axes:json scorers:json spec:json verdict:json notes:json",
    identity="id",
)

# A table refers only to those before it, so files are written and sent in this order.
TABLES = {table.name: table for table in (READS, OUTPUTS, SCORES, CASES, SHEETS, LABELS, RUNS)}
TABLE_OF: dict[type, Table] = {Read: READS, Output: OUTPUTS, Score: SCORES, Label: LABELS}
ARM_COLUMNS = ("name", "params", "scope", "cell", "sheet", "parts", "sources", "ref")

_UNSTORABLE = re.compile("[\ud800-\udfff\uffff]")
_ESCAPED = re.compile("\uffff([0-9a-f]{4})")


def escape(text: str) -> str:
    """Parquet cannot hold a lone surrogate: write it as U+FFFF and four hex digits."""
    if text.isascii():
        return text
    return _UNSTORABLE.sub(lambda found: f"\uffff{ord(found[0]):04x}", text)


def unescape(text: str) -> str:
    if "\uffff" not in text:
        return text
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), text)


_STORED_AS: dict[str, Callable[[Any], str]] = {"key": bytes.hex, "text": escape}
_CONVERTED = {
    table.name: [
        (name, _STORED_AS[kind]) for name, kind in table.columns.items() if kind in _STORED_AS
    ]
    for table in TABLES.values()
}


def fields_of(table: Table, record: Output | Score | Read | Label | Case) -> Fields:
    """A record as a row of JSON data, without its nulls."""
    row = {
        name: value for name, value in zip(record._fields, record, strict=True) if value is not None
    }
    for name, convert in _CONVERTED[table.name]:
        if name in row:
            row[name] = convert(row[name])
    return row


def case_id(case: Case) -> int:
    """Names one version of a case, so that every sheet that has it shares one row."""
    return int.from_bytes(digest(*case)[:8]) >> 1


def sheet_fields(sheet: Key, rows: Sequence[Row], case_ids: Iterable[int]) -> Iterable[Fields]:
    """Errors and score values are repeated beside the ids, so that a rate needs no join."""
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


def run_fields(run: Run) -> Fields:
    row = {name: _stored(RUNS.columns[name], value) for name, value in run._asdict().items()}
    return row | {"arms": [_arm_fields(arm) for arm in run.arms]}


def _stored(kind: str, value: Any) -> Any:
    if kind == "json":
        return json.dumps(value)
    return escape(value) if isinstance(value, str) else value


def _arm_fields(arm: Arm) -> Fields:
    return {
        "name": escape(arm.name),
        "params": json.dumps(arm.params),
        "scope": arm.scope.hex(),
        "cell": arm.cell.hex(),
        "sheet": arm.sheet.hex(),
        "parts": json.dumps(arm.parts),
        "sources": json.dumps(arm.sources),
        "ref": arm.ref,
    }


def decoded_run(stored: Run) -> Run:
    """Finish a run whose JSON columns and arms are still as the table holds them."""
    row: Fields = stored._asdict()
    row |= {name: json.loads(row[name]) for name, kind in RUNS.columns.items() if kind == "json"}
    row |= {"axes": tuple(row["axes"]), "arms": tuple(map(_arm, row["arms"]))}
    return Run(**row)


def _arm(row: Fields) -> Arm:
    return Arm(
        name=unescape(row["name"]),
        params=json.loads(row["params"]),
        scope=bytes.fromhex(row["scope"]),
        cell=bytes.fromhex(row["cell"]),
        sheet=bytes.fromhex(row["sheet"]),
        parts=json.loads(row["parts"]),
        sources=_sources(row["sources"]),
        ref=row["ref"],
    )


@lru_cache(maxsize=256)
def _sources(text: str) -> tuple[Source, ...]:
    return tuple(map(Source._make, json.loads(text)))
