"""DuckDB connections, and the SQL that names files and values safely."""

import glob
import os
import tempfile
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import duckdb

from oryxstore.tables import SQL_TYPES, StoreTable

PROTOCOL = "oryx"

_LONG_LIST = 200  # from here on, DuckDB parses numbers much sooner from one string
_NARROW_ROW_BYTES = 32


def connect(spill: str | None = None) -> duckdb.DuckDBPyConnection:
    """An in-memory database that fetches no extension and sees no Python variable."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_community_extensions": False,
            "python_enable_replacements": False,
            # DuckDB takes checked segments for remote files, to be cached and fetched ahead.
            "enable_external_file_cache": False,
            "read_ahead_depth": 0,
            # It would gather small batches into ones of 2,048 rows, however long those rows are.
            "enable_caching_operators": False,
            # DuckDB makes this folder if a query outgrows memory, and removes it afterwards.
            "temp_directory": spill
            or str(Path(tempfile.gettempdir(), f"oryx-{os.urandom(8).hex()}")),
        }
    )
    # Or it would fetch whole row groups, even those of which a filter takes no row.
    connection.execute("SET GLOBAL disable_parquet_prefetching = true")
    # In Jupyter without ipywidgets it is off already, and setting it raises.
    if connection.execute("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
        connection.execute("SET enable_progress_bar = false")
    return connection


def shared() -> duckdb.DuckDBPyConnection:
    """This process's database. Starting one takes longer than a small sweep."""
    return _database_of(os.getpid())  # a forked child cannot use its parent's


@cache
def _database_of(pid: int) -> duckdb.DuckDBPyConnection:
    return connect()


def literal(text: str) -> str:
    """A text as SQL."""
    return "'" + text.replace("'", "''") + "'"


def among(column: str, values: Iterable[str] | Iterable[int]) -> str:
    """A condition that a column has one of these values."""
    listed = [literal(value) if isinstance(value, str) else f"{value:d}" for value in values]
    if len(listed) > _LONG_LIST and not listed[0].startswith("'"):
        return f""" "{column}" IN (SELECT unnest('[{",".join(listed)}]'::BIGINT[]))"""
    return f'"{column}" IN ({", ".join(listed)})' if listed else "false"


def row_type(table: StoreTable) -> dict[str, str]:
    return {name: SQL_TYPES[column.kind] for name, column in table.columns.items()}


def url(segment_path: str) -> str:
    """A segment's address in `reading.Segments`."""
    return f"{PROTOCOL}://{segment_path}"


def scan(table: StoreTable, paths: Sequence[Path | str], weight: int = 0) -> str:
    """A table's rows in these files or addresses, as something to select from.

    A join holds in memory the side that DuckDB takes to have fewer rows. Given the files' `weight`
    in bytes, it counts a long row as many, and so streams long outputs past the other side.
    """
    if not paths:
        nulls = (f'NULL::{kind} AS "{name}"' for name, kind in row_type(table).items())
        return f"(SELECT {', '.join(nulls)} LIMIT 0)"
    # DuckDB would take a folder named `[old]` for a pattern, and one named `id=1` for a column.
    listed = ", ".join(literal(glob.escape(str(path))) for path in paths)
    # With the schema given, no type is guessed, and a column that an older file lacks is null.
    schema = ", ".join(
        f"'{name}': {{name: '{name}', type: '{kind}', default_value: NULL}}"
        for name, kind in row_type(table).items()
    )
    options = f"hive_partitioning = false, explicit_cardinality = {weight // _NARROW_ROW_BYTES}"
    return f"read_parquet([{listed}], {options}, schema = MAP {{{schema}}})"
