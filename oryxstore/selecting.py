"""Turning a table's rows back into records. A column is converted only if a row needs it."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any, TypeVar

from oryxstore.objects import StoreState
from oryxstore.tables import TABLE_OF, Record, unescape

R = TypeVar("R", bound=Record)

_BYTES_A_FETCH = 256 << 10


def oldest_first(records: Iterable[R]) -> list[R]:
    """Outputs or scores by age. Sorting them in SQL would copy every value."""
    return sorted(records, key=attrgetter("created", "id"))


def select(now: StoreState, record: type[R], clause: str, **instead: str) -> list[R]:
    """The records that `clause` picks. `instead` gives SQL to take in a column's place."""
    return list(stream(now, record, clause, **instead))


def stream(now: StoreState, record: type[R], clause: str, **instead: str) -> Iterator[R]:
    """As `select`, holding few records at a time."""
    table = TABLE_OF[record]
    if not (segments := now.segments(table)):
        return
    row_bytes = max(segment.weight // max(1, segment.rows) for segment in segments)
    kinds = {name: table.columns[name].kind for name in record._fields if name in table.columns}
    columns = (
        instead.get(name, f'unhex("{name}")' if kind == "key" else f'"{name}"')
        for name, kind in kinds.items()
    )
    query = f"SELECT {', '.join(columns)} FROM {now.scan(table)} {clause}"
    with now.objects.database.cursor() as cursor:
        cursor.execute(query)
        while rows := cursor.fetchmany(1 + _BYTES_A_FETCH // (1 + row_bytes)):
            yield from _records(record, kinds.values(), rows)


def _records(record: type[R], kinds: Collection[str], rows: list[tuple[Any, ...]]) -> Iterable[R]:
    for at, kind in enumerate(kinds):
        values = map(itemgetter(at), rows)
        if kind == "text" and any("\uffff" in text for text in filter(None, values)):
            _convert(rows, at, unescape)
        elif kind == "ids" and any(ids is not None for ids in values):
            _convert(rows, at, tuple)
    if len(kinds) < len(record._fields):  # the last fields are stored elsewhere
        return (record(*row) for row in rows)
    return map(partial(tuple.__new__, record), rows)


def _convert(rows: list[tuple[Any, ...]], at: int, convert: Callable[[Any], Any]) -> None:
    for index, row in enumerate(rows):
        if row[at] is not None:
            rows[index] = (*row[:at], convert(row[at]), *row[at + 1 :])
