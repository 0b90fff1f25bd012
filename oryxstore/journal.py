"""Where a finished call goes at once, before it becomes Parquet.

Each writer appends to a file of its own, and holds a lock on it that the system releases if the
writer dies; whoever finds the lock free seals the file. A frame is a line `table length checksum`
and then that many bytes of JSON lines. It counts whole or not at all, and reading stops at the
first one that does not check, so what is recovered is always what was true at some moment.

A frame survives SIGKILL as soon as `append` returns. A thread syncs the file twice a second,
which bounds what a power cut can take.
"""

import logging
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from pathlib import Path

import duckdb
import filelock
import orjson
from xxhash import xxh3_64_intdigest

from oryxstore import tables
from oryxstore.errors import StoreError
from oryxstore.files import is_held, sync, unwritable
from oryxstore.keys import Key
from oryxstore.objects import Objects
from oryxstore.pieces import Shortener
from oryxstore.records import Case, Label, Output, Read, Request, Row, Run, Score
from oryxstore.tables import (
    CASES,
    MEDIA,
    REQUESTS,
    RUNS,
    SCORES,
    SHEETS,
    TABLE_OF,
    TABLES,
    Fields,
    StoreTable,
)

SYNC_SECONDS = 0.5
_CASES_A_FRAME = 64
_CHUNK_BYTES = 4 << 20  # parsing takes about twenty times this in memory

_line = partial(orjson.dumps, option=orjson.OPT_APPEND_NEWLINE)
_log = logging.getLogger("oryx")


class Journal:
    """Takes records from any thread. Lookups see them once the journal is closed."""

    def __init__(
        self, objects: Objects, held: Callable[[StoreTable, Iterable[str]], set[str]]
    ) -> None:
        """`held` tells which of some sheets, runs or media the store has already."""
        self._home = objects.home
        self._held = held
        self._shortener = Shortener()
        self._added: set[Key | str] = set()
        self._case_ids: dict[Case, int] = {}
        self._failure: StoreError | None = None
        self._mutex = threading.RLock()
        self._closed = threading.Event()
        self._unsynced = False

        self.path = objects.local / "journals" / f"{os.urandom(8).hex()}.journal"
        self._lock = filelock.FileLock(_lock_of(self.path), thread_local=False)
        self._lock.acquire()
        self._file = self.path.open("xb", buffering=0)
        self._syncer = threading.Thread(target=self._keep_synced, name="oryx-journal", daemon=True)
        self._syncer.start()

    def append(self, record: Request | Output | Score | Read | Label) -> None:
        table = TABLE_OF[type(record)]
        row = tables.fields_of(record)
        with self._mutex:  # so that a request's base is in the file before it
            if table is REQUESTS:
                row = self._shortener.shortened(row)
            self._write(table, _line(row))

    def extend(self, scores: Iterable[Score]) -> None:
        """Add several scores in one write."""
        self._write_all(SCORES, map(tables.fields_of, scores))

    def add_sheet(self, sheet: Key, rows: Sequence[Row]) -> None:
        """Record one arm's rows, which any number of runs may then name by `sheet`."""
        if sheet in self._added or self._held(SHEETS, [sheet.hex()]):
            return
        self._add_media(rows)
        cases = [row.case for row in rows]
        ids = self._case_ids
        new = {case: tables.case_id(case) for case in dict.fromkeys(cases) if case not in ids}
        fields = (tables.fields_of(case) | {"id": id} for case, id in new.items())
        while some := list(islice(fields, _CASES_A_FRAME)):
            self._write_all(CASES, some)
        ids |= new
        self._write_all(SHEETS, tables.sheet_fields(sheet, rows, map(ids.__getitem__, cases)))
        self._added.add(sheet)

    def add_run(self, run: Run) -> None:
        if run.id not in self._added and not self._held(RUNS, [run.id]):
            self._write_all(RUNS, [tables.fields_of(run)])
            self._added.add(run.id)

    def close(self) -> None:
        """Stop writing, and leave the file for `seal_orphans`."""
        with self._mutex:
            self._failure = StoreError("This journal is closed.")
        self._closed.set()
        self._syncer.join()
        self._file.close()
        self._lock.release()

    def _add_media(self, rows: Sequence[Row]) -> None:
        named = (media for row in rows for media in row.case.media)
        if new := {media.key.hex(): media for media in named if media.key not in self._added}:
            for name in sorted(new.keys() - self._held(MEDIA, new)):
                self._write_all(MEDIA, [tables.fields_of(new[name])])
            self._added.update(media.key for media in new.values())

    def _write_all(self, table: StoreTable, rows: Iterable[Fields]) -> None:
        body = bytearray()  # a list of the lines would keep each one's spare capacity
        for row in rows:
            body += _line(row)
        if body:
            self._write(table, bytes(body))

    def _write(self, table: StoreTable, body: bytes) -> None:
        frame = b"%b %d %x\n%b" % (table.name.encode(), len(body), xxh3_64_intdigest(body), body)
        with self._mutex:
            if self._failure:  # nothing after a torn frame could be read back
                raise StoreError(*self._failure.args)
            try:
                while frame:
                    frame = frame[self._file.write(frame) :]
            except OSError as error:
                self._failure = unwritable(self._home, error)
                raise self._failure from error
            self._unsynced = True

    def _keep_synced(self) -> None:
        try:
            while not self._closed.wait(SYNC_SECONDS):
                if self._unsynced:
                    self._unsynced = False
                    os.fsync(self._file.fileno())
                    sync(self.path.parent)
        except OSError as error:
            self._failure = unwritable(self._home, error)


def journals(objects: Objects) -> list[Path]:
    return sorted((objects.local / "journals").glob("*.journal"))


def seal_orphans(objects: Objects, scratch: Path) -> None:
    """Turn every journal that has no writer into segments. The caller holds `commit_lock`."""
    for path in journals(objects):
        if not is_held(_lock_of(path)):
            if path.stat().st_size:
                _seal(path, objects, scratch)
            path.unlink()
            _lock_of(path).unlink(missing_ok=True)


def _lock_of(journal: Path) -> Path:
    return journal.with_suffix(".lock")


def _seal(path: Path, objects: Objects, scratch: Path) -> None:
    from oryxstore import segments

    writers: dict[str, segments.Writer] = {}
    try:
        with objects.database.cursor() as database, ExitStack() as stack:
            for name, lines in _chunks(_frames(path)):
                if name not in writers:
                    writer = segments.Writer(TABLES[name], scratch)
                    writers[name] = stack.enter_context(closing(writer))
                writers[name].add_lines(lines, database)
            drafts = [writer.finish() for writer in writers.values()]
    except (duckdb.Error, ValueError, MemoryError) as error:  # it must not block every later run
        aside = path.rename(path.with_suffix(".unsealed"))
        raise StoreError(
            f"A journal could not be turned into Parquet: {str(error)[:200]}\n"
            f"Its records are kept in {aside}. To try again, rename that to {path.name}."
        ) from error
    objects.admit(drafts, scratch)


def _frames(path: Path) -> Iterator[tuple[str, bytes]]:
    """The table and the body of each frame, up to the first that is not whole."""
    left = path.stat().st_size
    with path.open("rb") as file:
        while header := file.readline(64):
            try:
                name, digits, checksum = header.decode().split()
                body = file.read(length) if 0 < (length := int(digits)) < left else b""
                if name not in TABLES or not body or xxh3_64_intdigest(body) != int(checksum, 16):
                    break
            except ValueError:
                break
            left -= len(header) + length
            yield name, body
    if left:
        _log.warning(
            "A journal was cut short. Its whole records were kept; the last %d bytes were not.",
            left,
        )


def _chunks(frames: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, bytearray]]:
    """Each table's lines, gathered into row groups."""
    waiting: dict[str, bytearray] = defaultdict(bytearray)
    for name, body in frames:
        lines = waiting[name]
        lines += body
        while len(lines) > _CHUNK_BYTES:
            end = lines.index(b"\n", _CHUNK_BYTES) + 1
            yield name, lines[:end]
            del lines[:end]
    yield from waiting.items()
