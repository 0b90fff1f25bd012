"""Writing Parquet segments. This is the one module that imports pyarrow, and only writers load it.

Rows pass through one row group at a time, so memory does not grow with the size of a segment.
Nothing here builds an array from Python values, which would import pandas.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from oryxstore import sql
from oryxstore.files import content_name
from oryxstore.manifest import Draft, Segment
from oryxstore.records import Run
from oryxstore.tables import ARM_COLUMNS, FORMAT, REQUESTS, RUNS, Table, decoded_run

GROUP_BYTES = 8 << 20
"""Larger row groups cost a query memory, and smaller ones cost a lookup time."""
GROUP_ROWS = 1 << 17

_PROSE_LEVEL = 7
_BLOOM = {"ndv": 2048, "fpp": 0.01}
_KEY = "^[0-9a-f]{32}$"
_TYPES = {
    **dict.fromkeys(("key", "text", "json", "data"), pa.string()),
    **dict.fromkeys(("int", "id", "time"), pa.int64()),
    "float": pa.float64(),
    "bool": pa.bool_(),
    "blob": pa.binary(),
    "pieces": pa.list_(pa.struct({"start": pa.int64(), "length": pa.int64(), "text": pa.string()})),
    "ids": pa.list_(pa.int64()),
    "numbers": pa.map_(pa.string(), pa.float64()),
    "arms": pa.list_(pa.struct(dict.fromkeys(ARM_COLUMNS, pa.string()))),
}
# Columns whose values seldom repeat, and would only be slowed by a dictionary.
_DISTINCT = {"key", "duration", "inputs", "trace", "verdict", "body", "reply", "data"}
# Columns that rows are picked by, beside a table's first. Statistics of others only take room.
_PICKED_BY = {"id", "created", "eval", "case", "call", "output", "reads"}


def schema(table: Table) -> pa.Schema:
    return pa.schema({name: _TYPES[column.kind] for name, column in table.columns.items()})


def from_lines(
    table: Table, chunks: Iterable[bytes], folder: Path, database: DuckDBPyConnection
) -> Draft:
    """Write chunks of JSON lines, one row group each."""
    # DuckDB parses them, because pyarrow's JSON reader refuses a line of more than a megabyte.
    blobs = table.named("blob")
    columns = (f'from_base64("{name}")' if name in blobs else f'"{name}"' for name in table.columns)
    query = f"""SELECT {", ".join(columns)} FROM (
        SELECT unnest(from_json(line, $2))
        FROM (SELECT unnest(string_split($1, chr(10))) AS line) WHERE line <> '')"""
    row_type = json.dumps(sql.row_type(table) | dict.fromkeys(blobs, "VARCHAR"))

    def parsed(chunk: bytes) -> pa.Table:
        rows = database.sql(query, params=[chunk.decode(), row_type]).to_arrow_table()
        return _sorted(rows.rename_columns(list(table.columns)).cast(schema(table)))

    return _write(table, map(parsed, chunks), folder)


def merged(table: Table, paths: Sequence[Path], folder: Path) -> Draft:
    """Write the rows of several segments as one. They must fit in memory together."""
    groups = (group for path in paths for group in _row_groups(table, path))
    return from_rows(table, _joined(groups), folder)


def from_rows(table: Table, rows: pa.Table, folder: Path) -> Draft:
    rows = _sorted(rows)
    step = max(1, min(GROUP_ROWS, GROUP_BYTES * len(rows) // rows.nbytes))
    return _write(table, (rows.slice(at, step) for at in range(0, len(rows), step)), folder)


def without(table: Table, path: Path, row_numbers: Iterable[int], folder: Path) -> Draft:
    """Write a segment again, less some of its rows."""
    keep = bytearray(b"\1") * pq.read_metadata(path).num_rows
    for number in row_numbers:
        keep[number] = 0
    mask = pa.Array.from_buffers(pa.uint8(), len(keep), [None, pa.py_buffer(keep)]).cast(pa.bool_())

    def kept() -> Iterator[pa.Table]:
        start = 0
        for group in _row_groups(table, path):
            yield group.filter(mask.slice(start, len(group)))
            start += len(group)

    return _write(table, kept(), folder)


def described(table: Table, path: Path) -> Draft | None:
    """Take in a file that was written elsewhere, unless it is not a sound segment of this table."""
    rows = weight = 0
    try:
        for group in _row_groups(table, path):
            _validate(table, group)
            rows += len(group)
            weight += group.nbytes
    except (OSError, pa.ArrowException, ValueError, TypeError, RecursionError):
        return None
    return Draft(path, Segment(table.name, path.name, rows, weight)) if rows else None


def _validate(table: Table, rows: pa.Table) -> None:
    """Keys and ids go into queries and file names, so they must be what they claim to be."""
    rows.validate(full=True)
    for name in table.named("key", "int", "id", "time"):
        if rows[name].null_count and not table.columns[name].optional:
            raise ValueError(f"a null {name}")
    for name in table.named("key"):
        if not pc.all(pc.match_substring_regex(rows[name], _KEY), min_count=0).as_py():
            raise ValueError(f"a {name} that is not a key")
    if table is RUNS:
        for run in (decoded_run(Run(**row)) for row in rows.select(Run._fields).to_pylist()):
            ids = filter(None, [run.id, run.commit, *(arm.ref for arm in run.arms)])
            if not all(re.fullmatch("[0-9a-f]+", id) for id in ids):
                raise ValueError("an id that is not hex")


def _sorted(rows: pa.Table) -> pa.Table:
    """The sort is stable, so ids still count up within a scope."""
    return rows.sort_by(rows.column_names[0])


def _row_groups(table: Table, path: Path) -> Iterator[pa.Table]:
    with pq.ParquetFile(path) as file:
        for index in range(file.num_row_groups):
            yield up_to_date(table, file.read_row_group(index, use_threads=False))


def up_to_date(table: Table, rows: pa.Table) -> pa.Table:
    """The rows with nulls for the columns added since, and with any that a newer oryx added.

    Raises if they lack a column that every version had, or have one of another type.
    """
    required = {name for name, column in table.columns.items() if not column.optional}
    if not required <= set(rows.column_names):
        raise ValueError("other columns")
    return _joined([pa.Table.from_batches([], schema(table)), rows])


def _joined(groups: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables(groups, promote_options="default")


def _write(table: Table, groups: Iterator[pa.Table], folder: Path) -> Draft:
    path = Draft.path_in(folder)
    counting = [*table.named("id", "time"), *(f"{ids}.list.element" for ids in table.named("ids"))]
    encodings = dict.fromkeys(counting, "DELTA_BINARY_PACKED")
    encodings |= dict.fromkeys(("key", "undated"), "DELTA_LENGTH_BYTE_ARRAY")
    repeating = [name for name in table.columns if name not in _DISTINCT and name not in encodings]
    if table is REQUESTS:  # zstd finds its repeats as well, and a small file stays small
        repeating = ["case"]
    # Statistics alone prune little: a random key falls in the range of some group of every file.
    blooms = {name: _BLOOM for name in ("scope", "sheet") if name == next(iter(table.columns))}
    first = next(groups)
    rows = weight = 0
    with pq.ParquetWriter(
        path,
        first.schema,
        compression="zstd",
        compression_level=_PROSE_LEVEL if table is REQUESTS else None,
        use_dictionary=[*repeating, "numbers.key_value.key", "numbers.key_value.value"],
        column_encoding=encodings,
        write_statistics=[first.column_names[0], *sorted(_PICKED_BY & table.columns.keys())],
        bloom_filter_options=blooms,
        write_batch_size=64,
        store_schema=False,
    ) as writer:
        for group in filter(len, chain([first], groups)):
            writer.write_table(group)
            rows += len(group)
            weight += group.nbytes
        writer.add_key_value_metadata({"oryx.format": str(FORMAT)})
    return Draft(path, Segment(table.name, content_name(path), rows, weight))
