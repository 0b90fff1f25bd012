"""A user's SQL over the views. It can read the store's segments, and change nothing.

A query's database may open no local file: the segments reach it through `reading.Segments`, which
cannot write. All that it can write to is a temporary folder of its own, for what outgrows memory.
"""

import difflib
import json
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import duckdb
from duckdb import DuckDBPyConnection, DuckDBPyRelation
from duckdb.sqltypes import BIGINT, VARCHAR

from oryxstore import pieces, sql, views
from oryxstore.errors import InputError
from oryxstore.files import replacing
from oryxstore.objects import StoreState
from oryxstore.reading import Segments
from oryxstore.spool import LONG, Spool
from oryxstore.store import Store
from oryxstore.tables import SHEETS, escape

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

_ROWS_A_FETCH = 64
_MUCH_LONG_TEXT = 8 << 20

Matches = Mapping[tuple[str, str | None], Sequence[str]]
"""The commits that hold what an arm ran, by run id and arm name; by run id and None for a run."""
Commits = Callable[[Store], Matches]
"""Called only if a query needs `commit` or `commits`."""


class QueryResult(NamedTuple):
    """The names of a result's columns, and its rows."""

    columns: list[str]
    rows: Iterable[Sequence[Any]]
    """They can be read more than once."""


class _Names(NamedTuple):
    """What the text of a query names."""

    views: set[str]
    columns: set[str]
    scores: list[str]
    """Each name in a `scores['name']`."""


def as_text(store: Store, query: str, commits: Commits, most: int | None = None) -> QueryResult:
    """Each value as DuckDB spells it, or None. `most` cuts each to that many characters."""
    text = "COLUMNS(*)::VARCHAR" if most is None else f"left(COLUMNS(*)::VARCHAR, {most:d})"
    return _run(store, query, commits, lambda db, found: _fetch(db, found.project(text), tuple))


def as_data(store: Store, query: str, commits: Commits) -> QueryResult:
    """Each value as JSON data. JSON has no NaN or infinity, so those become None."""
    decode = json.JSONDecoder(parse_constant=lambda _: None).decode

    def fetch(database: DuckDBPyConnection, found: DuckDBPyRelation) -> QueryResult:
        encoded = [str(kind) != "VARCHAR" for kind in found.types]  # text needs no round trip

        def decoded(row: Sequence[str | None]) -> list[Any]:
            cells = zip(row, encoded, strict=True)
            return [decode(cell) if cell and is_json else cell for cell, is_json in cells]

        return _fetch(database, _converted(found, "to_json({})", encoded), decoded)

    return _run(store, query, commits, fetch)


def as_arrow(store: Store, query: str, commits: Commits) -> "pa.Table":
    return _run(store, query, commits, lambda _, found: _zoned(found).to_arrow_table())


def to_parquet(store: Store, query: str, commits: Commits, path: Path) -> None:
    path = path.resolve()
    if path.is_relative_to(store.objects.folder.resolve()):
        raise InputError(f"{path} is inside the store. Write the result somewhere else.")
    try:
        with replacing(path) as file:
            file.touch()

            def write(_: DuckDBPyConnection, found: DuckDBPyRelation) -> None:
                _zoned(found).to_parquet(
                    str(file), compression="zstd", use_tmp_file=False, row_group_size_bytes="16MB"
                )

            _run(store, query, commits, write, writable=[str(file)])
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def columns_of_views(store: Store) -> dict[str, dict[str, str]]:
    """The name and type of every column of every view."""
    listed = "SELECT table_name, column_name, data_type FROM duckdb_columns ORDER BY column_index"
    rows = as_text(store, listed, lambda _: {}).rows
    return {view: {name: kind for of, name, kind in rows if of == view} for view in views.VIEWS}


def _fetch(
    database: DuckDBPyConnection, texts: DuckDBPyRelation, convert: Callable[[Any], Sequence[Any]]
) -> QueryResult:
    columns = texts.columns
    database.execute(texts.sql_query())  # a relation's own methods hold the whole result
    batches = iter(partial(database.fetchmany, _ROWS_A_FETCH), [])
    return QueryResult(columns, Spool().rows(batches, convert))


def _zoned(relation: DuckDBPyRelation) -> DuckDBPyRelation:
    """Say that times are UTC, since the program that gets them would take them for local."""
    times = [kind.id == "timestamp" for kind in relation.types]
    return _converted(relation, "{}::TIMESTAMPTZ", times)


def _converted(relation: DuckDBPyRelation, form: str, picked: list[bool]) -> DuckDBPyRelation:
    """Put each `picked` column through an expression, in which it stands for `{}`."""
    named = relation.project("*")  # which numbers columns of one name
    names = ('"' + name.replace('"', '""') + '"' for name in named.columns)
    columns = (
        f"{form.format(name)} AS {name}" if is_picked else name
        for name, is_picked in zip(names, picked, strict=True)
    )
    return named.project(", ".join(columns))


def _run(
    store: Store,
    query: str,
    commits: Commits,
    finish: Callable[[DuckDBPyConnection, DuckDBPyRelation], T],
    writable: Sequence[str] = (),
) -> T:
    query = query.encode(errors="replace").decode()
    wanted: set[str] = set()
    matches = cache(lambda: commits(store))

    def attempt(now: StoreState) -> T:
        scan = partial(now.scan, address=lambda segment: sql.url(segment.path))
        with tempfile.TemporaryDirectory(prefix="oryx-") as spill, sql.connect(spill) as database:
            database.register_filesystem(Segments(store.objects.checks))
            named = _named_in(database, query)
            wanted.update(part for part, own in views.SLOW.items() if own & named.columns)
            if views.COMMITS in wanted:
                _add_matches(database, matches())
            if views.BODIES in wanted:
                _add_whole_body(database, now)
            database.execute(views.definitions(scan, wanted))
            # Each thread would hold its batch of rows many times over.
            if _has_long_rows(now, named.views | wanted):
                database.execute("SET threads = 1")
            _confine(database, [*writable, *(sql.url(segment.path) for segment in now.intact)])
            answer = finish(database, database.sql(_one_select(database, query)))
            _require_known_scores(database, named, scan(SHEETS))
            return answer

    while True:
        try:
            return store.read(attempt)
        except duckdb.PermissionException:
            raise InputError(
                "A query can read only the store's views, and cannot change anything. To combine "
                "them with other files, write the result with --output and open it in DuckDB."
            ) from None
        except duckdb.Error as error:
            more = {part for part in views.SLOW if views.WANTED + part in str(error)}
            if more <= wanted:
                raise InputError(f"{error}\n`oryx query` alone lists views and columns.") from None
            wanted |= more


def _has_long_rows(now: StoreState, tables: Collection[str]) -> bool:
    long = (s for s in now.intact if s.table in tables and s.weight > LONG * s.rows)
    return sum(segment.weight for segment in long) > _MUCH_LONG_TEXT


def _add_matches(database: DuckDBPyConnection, matches: Matches) -> None:
    rows = [
        {"run": run, "arm": arm and escape(arm), "commits": commits}
        for (run, arm), commits in matches.items()
    ]
    kinds = [{"run": "VARCHAR", "arm": "VARCHAR", "commits": "VARCHAR[]"}]
    database.execute(
        "CREATE TABLE matches AS SELECT unnest(from_json(?, ?), max_depth := 2)",
        [json.dumps(rows), json.dumps(kinds)],
    )


def _add_whole_body(database: DuckDBPyConnection, now: StoreState) -> None:
    import pyarrow as pa

    def whole_body(calls: pa.Array, ids: pa.Array) -> pa.Array:
        bodies = pieces.bodies(now, calls.to_pylist())
        return pa.array(map(bodies.get, ids.to_pylist()), pa.large_string())

    options: dict[str, Any] = {"type": "arrow", "null_handling": "special"}
    database.create_function("whole_body", whole_body, [BIGINT, BIGINT], VARCHAR, **options)


def _confine(database: DuckDBPyConnection, paths: list[str]) -> None:
    # The views' times are UTC, and DuckDB would compare them with now() as if they were local.
    database.execute("SET TimeZone = 'UTC'")
    database.execute("SET allowed_paths = ?", [paths])
    database.execute("SET enable_external_access = false; SET lock_configuration = true")


def _one_select(database: DuckDBPyConnection, query: str) -> duckdb.Statement:
    statements = database.extract_statements(query)
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
        raise InputError(
            "Give one SELECT, DESCRIBE or SUMMARIZE: a query cannot change anything. "
            "A PIVOT must list its values, as in `ON arm IN ('a', 'b')`."
        )
    return statements[0]


def _require_known_scores(database: DuckDBPyConnection, named: _Names, rows: str) -> None:
    """A map gives null for a name that it lacks, so a mistyped one would pass for "no data"."""
    for name in named.scores if "results" in named.views else ():
        some = f"SELECT 1 FROM {rows} WHERE map_contains(numbers, {sql.literal(name)}) LIMIT 1"
        if not database.execute(some).fetchall():
            every = database.execute(f"SELECT DISTINCT unnest(map_keys(numbers)) FROM {rows}")
            if known := [known for (known,) in every.fetchall()]:
                nearest = difflib.get_close_matches(name, known, n=8, cutoff=0)
                raise InputError(
                    f"No stored result has scores[{name!r}]. The nearest names are "
                    f"{', '.join(map(repr, nearest))}. Results that are text are in the "
                    "`scores` view."
                )


def _named_in(database: DuckDBPyConnection, query: str) -> _Names:
    named = _Names(set(), set(), [])

    def visit(node: dict[str, Any]) -> dict[str, Any]:
        match node:
            case {"type": "BASE_TABLE", "table_name": table}:
                named.views.add(table.lower())
            case {"type": "COLUMN_REF", "column_names": [*_, column]}:
                named.columns.add(column.lower())
            case {
                "type": "ARRAY_EXTRACT",
                "children": [
                    {"column_names": [*_, column]},
                    {"literal": {"kind": "STRING", "text": name}},
                ],
            } if column.lower() == "scores":
                named.scores.append(name)
        return node

    ((tree,),) = database.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    json.loads(tree, object_hook=visit)
    return named
