"""A user's SQL over the views. It can read the store's segments, and write nothing.

DuckDB lets a query write to any path that it may read, so the sandbox has two halves: the
configuration shuts out every other file and all extensions, and only one SELECT is ever run.
"""

import glob
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import duckdb
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from oryxstore import sql, views
from oryxstore.errors import InputError
from oryxstore.files import replacing
from oryxstore.objects import Snapshot
from oryxstore.store import Store

T = TypeVar("T")


class Answer(NamedTuple):
    columns: list[str]
    rows: Sequence[Sequence[Any]]


def as_text(store: Store, query: str) -> Answer:
    """Each value as DuckDB spells it, or None."""
    return _run(store, query, lambda found: _fetch(found.project("COLUMNS(*)::VARCHAR")))


def as_data(store: Store, query: str) -> Answer:
    """Each value as JSON data. JSON has no NaN or infinity, so those become None."""
    columns, rows = _run(store, query, lambda found: _fetch(found.project("to_json(COLUMNS(*))")))
    decode = json.JSONDecoder(parse_constant=lambda _: None).decode
    return Answer(columns, [[cell and decode(cell) for cell in row] for row in rows])


def to_parquet(store: Store, query: str, path: Path) -> None:
    path = path.resolve()
    if path.is_relative_to(store.objects.folder.resolve()):
        raise InputError(f"{path} is inside the store. Write the result somewhere else.")
    try:
        with replacing(path) as file:
            file.touch()
            options: dict[str, Any] = {"compression": "zstd", "use_tmp_file": False}
            _run(store, query, lambda found: found.to_parquet(str(file), **options), [file])
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def columns_of_views(store: Store) -> dict[str, dict[str, str]]:
    """The name and type of every column of every view."""
    listed = "SELECT table_name, column_name, data_type FROM duckdb_columns ORDER BY column_index"
    rows = as_text(store, listed).rows
    return {view: {name: kind for of, name, kind in rows if of == view} for view in views.VIEWS}


def _fetch(relation: DuckDBPyRelation) -> Answer:
    return Answer(relation.columns, relation.fetchall())


def _run(
    store: Store, query: str, finish: Callable[[DuckDBPyRelation], T], also: Sequence[Path] = ()
) -> T:
    joined: set[str] = set()

    def attempt(now: Snapshot) -> T:
        with sql.connect() as database:
            database.execute(views.definitions(now, joined))
            _confine(database, [*also, *(now.folder / segment.path for segment in now.intact)])
            return finish(database.sql(_one_select(database, query)))

    while True:
        try:
            return store.read(attempt)
        except duckdb.PermissionException:
            raise InputError(
                "A query can read only the store's views. To combine them with other files, "
                "write the result with --output and open it in DuckDB."
            ) from None
        except duckdb.Error as error:
            wanted = {table for table in views.JOINS if views.WANTED + table in str(error)}
            if wanted <= joined:
                raise InputError(f"{error}\n`oryx query` alone lists views and columns.") from None
            joined |= wanted


def _confine(database: DuckDBPyConnection, paths: Sequence[Path]) -> None:
    spellings = {spelt for path in map(str, paths) for spelt in (path, glob.escape(path))}
    database.execute("SET allowed_paths = ?", [list(spellings)])
    database.execute("SET enable_external_access = false; SET lock_configuration = true")


def _one_select(database: DuckDBPyConnection, query: str) -> duckdb.Statement:
    statements = database.extract_statements(query.encode(errors="replace").decode())
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
        raise InputError(
            "Give one SELECT, DESCRIBE or SUMMARIZE: a query cannot change anything. "
            "A PIVOT must list its values, as in `ON arm IN ('a', 'b')`."
        )
    return statements[0]
