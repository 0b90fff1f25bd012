"""The folder of immutable segments: which ones can be read, and how they come and go.

No row is in two listed segments, so queries need no DISTINCT. `admit` keeps it so: rows from a
journal, a remote or a stray file all enter there, less those already present. That also makes
every step safe to repeat after a crash.

Two locks order writers. `commit_lock` is held to change the manifest. `upkeep_lock` is held by
whoever removes segments or needs them to stay, and is always taken first. Readers take neither.
"""

import os
import shutil
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import duckdb
import filelock
from duckdb import DuckDBPyConnection

from oryxstore import sql
from oryxstore.checks import Checks
from oryxstore.files import content_name, ignored_folder, sync, write_text
from oryxstore.manifest import (
    FORMAT_FILE,
    SEGMENT_PATH,
    Draft,
    Segment,
    read_format,
    read_manifest,
    write_manifest,
)
from oryxstore.shelter import shelter
from oryxstore.tables import FORMAT, TABLES, StoreTable

T = TypeVar("T")


class StoreState(NamedTuple):
    """The store at one moment."""

    objects: "Objects"
    intact: list[Segment]
    damaged: dict[Segment, str]
    """Listed segments that cannot be read, and why."""

    def segments(self, table: StoreTable) -> list[Segment]:
        return [segment for segment in self.intact if segment.table == table.name]

    def scan(
        self, table: StoreTable, address: Callable[[Segment], Path | str] | None = None
    ) -> str:
        """SQL for a table's rows. `address` says where a database other than ours finds them."""
        segments = self.segments(table)
        paths = list(map(address or self.objects.address, segments))
        return sql.scan(table, paths, sum(segment.weight for segment in segments))

    def fetch(self, query: str) -> list[Any]:
        with self.objects.database.cursor() as cursor:
            return cursor.execute(query).fetchall()

    def rows(self, columns: str, table: StoreTable, clause: str) -> list[Any]:
        """Rows of one table. If it has no segment there are none, and DuckDB is not started."""
        query = f"SELECT {columns} FROM {self.scan(table)} {clause}"
        return self.fetch(query) if self.segments(table) else []


class Objects:
    """The segments of one store, and the locks and checks that guard them."""

    def __init__(self, store_dir: Path) -> None:
        self.home = store_dir
        self.folder = store_dir / "objects"
        self.local = store_dir / "local"
        self.incoming = self.local / "incoming"
        self.removal_mark = self.local / "removed"
        self.commit_lock = filelock.FileLock(self.local / "locks" / "commit")
        self.upkeep_lock = filelock.FileLock(self.local / "locks" / "upkeep")
        self.checks = Checks(self.folder, self.local)
        self._mutex = threading.Lock()
        self._own_database: DuckDBPyConnection | None = None
        read_format(self.folder / FORMAT_FILE, self.home)  # to refuse a newer one
        if self.folder.is_dir():  # it may be older than the shelter, or restored from a cache
            with suppress(OSError):
                shelter(self.home)

    def create(self) -> None:
        """Make the store's folders, or raise an older store's format number, before a write."""
        is_current = read_format(self.folder / FORMAT_FILE, self.home) == FORMAT
        shelter(self.home)
        ignored_folder(self.folder)
        if not is_current:
            write_text(self.folder / FORMAT_FILE, f"{FORMAT}\n")

    @property
    def database(self) -> DuckDBPyConnection:
        """The database to query. Call `address` first: a large segment needs a separate one."""
        return self._own_database or sql.shared()

    def listed(self) -> list[Segment]:
        return read_manifest(self.folder)

    def snapshot(self, rehash: Iterable[Segment] = ()) -> StoreState:
        """The listed segments, checked. Those in `rehash` are read even if they look unchanged."""
        doubted = {segment.path for segment in rehash}
        while True:
            listed = self.listed()
            damaged = self.checks.faults(listed, doubted)
            # A segment that was compacted away while we looked is not missing.
            if not damaged or listed == self.listed():
                return StoreState(self, [s for s in listed if s not in damaged], damaged)

    def read(self, reader: Callable[[StoreState], T]) -> T:
        """Run `reader` on the intact segments, and again if one decays or is merged under it."""
        while True:
            now = self.snapshot()
            try:
                return reader(now)
            except (duckdb.Error, OSError):
                if {s.path for s in now.intact} <= {s.path for s in self.snapshot().intact}:
                    raise

    def address(self, segment: Segment) -> Path | str:
        """Where DuckDB finds a segment, such that whatever it reads there has been checked."""
        if self.checks.is_small(segment.path):
            self.checks.require_whole(segment.path)
            return self.folder / segment.path
        with self._mutex:
            if self._own_database is None:
                from oryxstore.reading import Segments  # fsspec takes as long as a small lookup

                database = sql.connect()
                database.register_filesystem(Segments(self.checks))
                self._own_database = database
        return sql.url(segment.path)

    @contextmanager
    def scratch(self, lock: filelock.BaseFileLock) -> Iterator[Path]:
        """Hold a lock and give an empty folder that only its holder uses."""
        self.create()
        folder = self.local / "tmp" / Path(lock.lock_file).name
        with lock:
            shutil.rmtree(folder, ignore_errors=True)  # left by a holder that was killed
            folder.mkdir(parents=True)
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def admit(self, drafts: Sequence[Draft], scratch: Path) -> list[Segment]:
        """Add the rows that the store lacks, all at once. The caller holds `commit_lock`."""
        from oryxstore import segments

        fresh = []
        for table in TABLES.values():
            arriving = [draft for draft in drafts if draft.segment.table == table.name]
            files = [draft.file for draft in arriving]
            repeats = self.read(partial(_repeats, table, files)) if files else {}
            for index, draft in enumerate(arriving):
                known = repeats.get(index, ())
                if not known:
                    fresh.append(draft)
                elif len(known) < draft.segment.rows:
                    fresh.append(segments.without(draft, known, scratch))
        if fresh:
            self.commit(add=fresh)
        return [draft.segment for draft in fresh]

    def commit(self, add: Sequence[Draft] = (), drop: Collection[Segment] = ()) -> None:
        """Put some segments in the place of others. A crash leaves strays, never a gap."""
        with self.commit_lock:
            for file, segment in add:
                (self.folder / segment.table).mkdir(exist_ok=True)
                sync(file)
                file.replace(self.folder / segment.path)
            for table in {segment.table for _, segment in add}:
                sync(self.folder / table)
            added = {segment.path: segment for _, segment in add}
            dropped = {segment.path for segment in drop}
            kept = {s.path: s for s in self.listed() if s.path not in dropped}
            write_manifest(self.folder, (kept | added).values())
            # Runs go first, so that no stray run outlives its records.
            for path in sorted(dropped - added.keys(), key=_table_order, reverse=True):
                with suppress(FileNotFoundError, PermissionError):  # Windows: a reader has it
                    (self.folder / path).unlink()

    def mark(self, remote: str, segments: Collection[Segment], held: bool) -> None:
        """Note whether a remote has every row of these segments."""
        paths = {segment.path for segment in segments if (remote in segment.remotes) != held}

        def marked(segment: Segment) -> Segment:
            others = set(segment.remotes) - {remote}
            return segment._replace(remotes=tuple(sorted(others | {remote} if held else others)))

        if paths:
            with self.commit_lock:
                listed = self.listed()
                write_manifest(self.folder, (marked(s) if s.path in paths else s for s in listed))

    def strays(self) -> list[Path]:
        """Segments that are not listed: left by a crash, or copied in from another store."""
        present = {f"{table}/{name}" for table in TABLES for name in _names(self.folder / table)}
        unlisted = present - {segment.path for segment in self.listed()}
        return [self.folder / path for path in sorted(unlisted) if SEGMENT_PATH.fullmatch(path)]

    def foreign(self) -> list[str]:
        """The unlisted files that are no sound segments, and so can never be listed."""
        from oryxstore import segments

        unsound = (file for file in self.strays() if not segments.described(file))
        return [f"{file.parent.name}/{file.name}" for file in unsound if file.exists()]

    def adopt_strays(self, scratch: Path) -> None:
        """List the `strays`, less rows that the store has. The caller holds `commit_lock`."""
        if not (strays := self.strays()):
            return
        from oryxstore import segments

        drafts, broken = [], []
        for file in strays:
            if content_name(file) != file.name:  # listed as it is, for `verify` to name
                broken.append(Draft(file, Segment(f"{file.parent.name}/{file.name}", 0, 0)))
            elif draft := segments.described(file):
                drafts.append(draft)
        taken = {segment.path for segment in self.admit(drafts, scratch)}
        if drafts or broken:
            self.commit(add=broken, drop=[s for _, s in drafts if s.path not in taken])


def _table_order(path: str) -> int:
    return list(TABLES).index(path.partition("/")[0])


def _names(folder: Path) -> Iterable[str]:
    return os.listdir(folder) if folder.is_dir() else ()


def _repeats(table: StoreTable, arriving: Sequence[Path], now: StoreState) -> dict[int, list[int]]:
    """The numbers of each arriving file's rows that the store or an earlier file has."""
    if len(arriving) + len(now.segments(table)) == 1:
        return {}
    identity = ", ".join(f'"{name}"' for name in table.identity)
    new = sql.scan(table, arriving)
    # USING would take two nulls for different values.
    same = " AND ".join(f'a."{name}" IS NOT DISTINCT FROM b."{name}"' for name in table.identity)
    query = f"""
        WITH firsts AS (
            SELECT {identity}, min(file_index) AS first FROM {new} GROUP BY ALL
        ), fresh AS (
            SELECT a.* FROM firsts a ANTI JOIN {now.scan(table)} b ON {same}
        )
        SELECT file_index, list(file_row_number)
        FROM {new} a ANTI JOIN fresh b ON {same} AND file_index = first GROUP BY ALL"""
    return dict(now.fetch(query))
