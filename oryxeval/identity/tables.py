"""A SQLite file that calls both read and log to, taken table by table.

The file changes with every call, so it cannot count whole. A table counts if the code names it,
unless the code only writes to it. One that is both read and added to counts by the rows that it
had when the calls began. A table is named `path#table`, or `path#table#rows`.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import closing
from typing import Any
from urllib.parse import quote

from oryxstore.keys import digest

_NAME = r"""\s+(?:\w+\.)?["`\[]?(\w*)"""
_WRITTEN = re.compile(
    rf"(?i)\b(?:(?:insert|replace)(?:\s+or\s+\w+)?\s+into|update(?=\s+\S+\s+set\s)){_NAME}"
)
_SELECTED = re.compile(rf"(?i)(?<!delete )\b(?:from|join){_NAME}")


def are_written(texts: Collection[str]) -> bool:
    return any(_WRITTEN.match(text.lstrip()) for text in texts)


def read_by(texts: Collection[str], path: str) -> list[str]:
    """The tables that code with these strings may take its answers from."""
    text = "\n".join(texts).lower()
    written, selected = set(_WRITTEN.findall(text)), set(_SELECTED.findall(text))
    named = set(re.findall(r"\w+", text))
    found = []
    for (table,) in _rows(path, "select name from sqlite_master where type in ('table', 'view')"):
        if table.lower() in named - written:
            found.append(f"{path}#{table}")
        elif table.lower() in selected:
            counts = _rows(path, f'select count(*) from "{table}"')
            found += [f"{path}#{table}#{count}" for (count,) in counts if count]
    return found


def split(target: str) -> tuple[str, str, int]:
    """The file, the table, and how many of its rows count: -1 for all."""
    parts = re.fullmatch(r"(?s)(.*?)#(\w+)(?:#(\d+))?", target)
    assert parts
    return parts[1], parts[2], int(parts[3] or -1)


def digest_of(target: str) -> str:
    path, table, count = split(target)
    found = b""
    for row in _rows(path, f'select * from "{table}" not indexed limit {count}'):
        found = digest(found, row)
    return digest(found).hex()


def _rows(path: str, query: str) -> Iterator[tuple[Any, ...]]:
    """No rows if there is no such table, or the file is not SQLite's."""
    import sqlite3

    if not os.path.isfile(path):
        return
    try:
        # A read-only connection would leave the write-ahead log's files behind.
        with closing(sqlite3.connect(f"file:{quote(path)}?mode=rw", uri=True)) as database:
            database.text_factory = bytes if query.startswith("select *") else str
            yield from database.execute(query)
    except sqlite3.Error:
        return
