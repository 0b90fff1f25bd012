"""Writing Parquet segments. This is the one module that imports pyarrow, and only writers load it.

Rows pass through one row group at a time, so memory does not grow with the size of a segment.
Nothing here builds an array from Python values, which would import pandas.
A sweep needs only `Writer`, which does without pyarrow.compute, since that is slow to import.
"""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from oryxstore import sql
from oryxstore.files import content_name
from oryxstore.manifest import Draft, Segment
from oryxstore.records import Run
from oryxstore.tables import FORMAT, REQUESTS, RUNS, TABLES, StoreTable, decoded_run

GROUP_BYTES = 8 << 20
"""Larger row groups cost a query memory, and smaller ones cost a lookup time."""
GROUP_ROWS = 1 << 17

_SORTED_BYTES = 3 * GROUP_BYTES  # sorting takes three times this in memory
_PROSE_LEVEL = 7
_BLOOM = {"ndv": 2048, "fpp": 0.01}
_KEY = "^[0-9a-f]{32}$"
# Columns whose values seldom repeat, and would only be slowed by a dictionary.
_DISTINCT = {"key", "duration", "inputs", "trace", "verdict", "body", "reply", "data"}
# Columns that rows are picked by, beside a table's first. Statistics of others only take room.
_PICKED_BY = {"id", "created", "eval", "case", "call", "output", "reads"}


class Writer:
    """Writes one segment into a scratch folder, a row group at a time."""

    def __init__(self, table: StoreTable, folder: Path) -> None:
        self._table, self._path = table, folder / f"{os.urandom(8).hex()}.tmp"
        self._file: pq.ParquetWriter = None
        self._rows = self._weight = 0

    def add(self, group: pa.Table) -> None:
        if len(group):
            self._file = self._file or _open(self._table, self._path, group.schema)
            self._file.write_table(group)
            self._rows += len(group)
            self._weight += group.nbytes

    def add_sorted(self, rows: pa.Table) -> None:
        """Add rows in the order of their first column, as several groups if they are many."""
        rows = rows.sort_by(rows.column_names[0])  # it is stable, so ids count up within a scope
        groups = max(1, math.ceil(len(rows) / GROUP_ROWS), math.ceil(rows.nbytes / GROUP_BYTES))
        step = math.ceil(len(rows) / groups) or 1
        for at in range(0, len(rows), step):
            self.add(rows.slice(at, step))

    def add_lines(self, lines: bytearray, database: DuckDBPyConnection) -> None:
        """Add rows from JSON lines. pyarrow's own reader cannot make maps or blobs."""
        blobs = self._table.named("blob")
        columns = {name: f'"{name}"' for name in self._table.columns}
        columns |= {name: f'from_base64("{name}") AS "{name}"' for name in blobs}
        query = f"""SELECT {", ".join(columns.values())} FROM (
            SELECT unnest(from_json(line, $2)), row_number() OVER () AS place
            FROM (SELECT unnest(string_split($1, chr(10))) AS line) WHERE line <> ''
        ) ORDER BY 1, place"""
        row_type = json.dumps(sql.row_type(self._table) | dict.fromkeys(blobs, "VARCHAR"))
        self.add(database.sql(query, params=[lines.decode(), row_type]).to_arrow_table())

    def finish(self) -> Draft:
        self._file.add_key_value_metadata({"oryx.format": str(FORMAT)})
        self.close()
        path = f"{self._table.name}/{content_name(self._path)}"
        return Draft(self._path, Segment(path, self._rows, self._weight))

    def close(self) -> None:
        if self._file:
            self._file.close()


@cache
def schema(table_name: str) -> pa.Schema:
    """A table's columns, as Arrow types."""
    with sql.shared().cursor() as cursor:
        return cursor.sql(f"FROM {sql.scan(TABLES[table_name], [])}").to_arrow_table().schema


def merged(parts: Sequence[Segment], objects: Path, folder: Path) -> Draft:
    """Write the rows of several segments in `objects` as one, sorting some groups at a time."""
    table, paths = TABLES[parts[0].table], [objects / part.path for part in parts]
    columns = [pa.Table.from_batches([], pq.read_schema(path)) for path in paths]
    every_column = up_to_date(table, _joined(columns))
    with closing(Writer(table, folder)) as writer:
        waiting, weight = [every_column], 0
        for group in (group for path in paths for group in _row_groups(table, path)):
            if weight + group.nbytes > _SORTED_BYTES:
                writer.add_sorted(_joined(waiting))
                waiting, weight = [every_column], 0
            waiting.append(group)
            weight += group.nbytes
        writer.add_sorted(_joined(waiting))
        return writer.finish().held_by(parts[0].remotes)


def without(whole: Draft, row_numbers: Iterable[int], folder: Path) -> Draft:
    """Write a segment again, less some of its rows."""
    table, keep = TABLES[whole.segment.table], bytearray(b"\1") * whole.segment.rows
    for number in row_numbers:
        keep[number] = 0
    mask = pa.Array.from_buffers(pa.uint8(), len(keep), [None, pa.py_buffer(keep)]).cast(pa.bool_())
    with closing(Writer(table, folder)) as writer:
        for group in _row_groups(table, whole.file):
            writer.add(group.filter(mask[: len(group)]))
            mask = mask[len(group) :]
        return writer.finish().held_by(whole.segment.remotes)


def described(path: Path) -> Draft | None:
    """Take in a file that was written elsewhere, if it is a sound segment of its folder's table."""
    table, rows, weight = TABLES[path.parent.name], 0, 0
    try:
        for group in _row_groups(table, path):
            _validate(table, group)
            rows += len(group)
            weight += group.nbytes
    except (OSError, pa.ArrowException, ValueError, TypeError, RecursionError):
        return None
    return Draft(path, Segment(f"{table.name}/{path.name}", rows, weight)) if rows else None


def _validate(table: StoreTable, rows: pa.Table) -> None:
    """Keys and ids go into queries and file names, so they must be what they claim to be."""
    import pyarrow.compute as pc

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


def _row_groups(table: StoreTable, path: Path) -> Iterator[pa.Table]:
    with pq.ParquetFile(path) as file:
        for index in range(file.num_row_groups):
            yield up_to_date(table, file.read_row_group(index, use_threads=False))


def up_to_date(table: StoreTable, rows: pa.Table) -> pa.Table:
    """The rows with nulls for the columns added since, and with any that a newer oryx added.

    Raises if they lack a column that every version had, or have one of another type.
    """
    required = {name for name, column in table.columns.items() if not column.optional}
    if not required <= set(rows.column_names):
        raise ValueError("other columns")
    return _joined([pa.Table.from_batches([], schema(table.name)), rows])


def _joined(groups: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables(groups, promote_options="default")


def _open(table: StoreTable, path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    counting = [*table.named("id", "time"), *(f"{ids}.list.element" for ids in table.named("ids"))]
    encodings = dict.fromkeys(counting, "DELTA_BINARY_PACKED")
    encodings |= dict.fromkeys(("key", "undated"), "DELTA_LENGTH_BYTE_ARRAY")
    repeating = [name for name in table.columns if name not in _DISTINCT and name not in encodings]
    if table is REQUESTS:  # zstd finds its repeats as well, and a small file stays small
        repeating = ["case"]
    # Statistics alone prune little: a random key falls in the range of some group of every file.
    blooms = {name: _BLOOM for name in ("scope", "sheet") if name == schema.names[0]}
    return pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        compression_level=_PROSE_LEVEL if table is REQUESTS else None,
        use_dictionary=[*repeating, "numbers.key_value.key", "numbers.key_value.value"],
        column_encoding=encodings,
        write_statistics=[schema.names[0], *sorted(_PICKED_BY & table.columns.keys())],
        bloom_filter_options=blooms,
        write_batch_size=64,
        store_schema=False,
    )
