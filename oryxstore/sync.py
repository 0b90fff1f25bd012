"""Push and pull: making a store and a remote each hold the union of their rows.

A remote only ever gains files, named by content, so people need no lock to share one. Tables are
sent in order and listed in reverse, so a run is never seen before its records. Pulled files are
hashed, checked and then admitted like any others, less the rows that the store already has.

Compaction renames everything, so two notes keep each side from moving the same rows twice. The
manifest marks each segment whose rows the remote has. A ledger lists the remote files whose rows
the store has. Both are set aside as soon as either side is seen to have lost anything:
that costs a transfer, and is how each side repairs the other.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from oryxstore import segments
from oryxstore.compaction import compact_if_due
from oryxstore.errors import InputError, StoreError
from oryxstore.files import content_name, write_text, writing_to
from oryxstore.keys import digest
from oryxstore.manifest import FORMAT_FILE, SEGMENT_PATH, Segment, read_format
from oryxstore.objects import Objects
from oryxstore.remote import Folder, Remote
from oryxstore.store import Store
from oryxstore.tables import FORMAT, TABLES

T = TypeVar("T")

_THREADS = 8
_FILES_A_STEP = 256


@dataclass
class Transfer:
    """What a push or a pull moved."""

    remote: str
    files: int = 0
    bytes: int = 0
    runs: int = 0
    repaired: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """Damaged files that were not moved, and why."""


def push(store: Store, remote: Remote) -> Transfer:
    """Send the remote each segment that it lacks."""
    with _link(store, remote) as link:
        link.push()
    return link.done


def pull(store: Store, remote: Remote) -> Transfer:
    """Fetch each segment that the store lacks, or has only a damaged copy of."""
    if isinstance(remote, Folder) and not remote.root.is_dir():
        raise InputError(f"There is no folder {remote.name} to pull from.")
    with _link(store, remote) as link:
        link.pull()
    compact_if_due(store.objects)
    return link.done


@contextmanager
def _link(store: Store, remote: Remote) -> Iterator["_Link"]:
    objects = store.objects
    store.recover()
    with writing_to(objects.home), objects.scratch(objects.upkeep_lock) as scratch:
        yield _Link(objects, remote, scratch)


class _Link:
    """One push or pull between a store and a remote."""

    def __init__(self, objects: Objects, remote: Remote, scratch: Path) -> None:
        self._objects, self._remote, self._scratch = objects, remote, scratch
        self._id = digest(remote.name).hex()[:16]
        self.done = Transfer(remote.name)
        with self._reaching():
            self._format = self._read_format()
            self._theirs = {
                path: size
                for table in reversed(TABLES)
                for path, size in remote.sizes(table).items()
                if SEGMENT_PATH.fullmatch(path)
            }
        self._ledger = objects.folder / "remotes" / f"{self._id}.json"
        self._shared: dict[str, int] = {}
        """The size of each remote file that the marks rest on."""
        self._rows: dict[str, int] = {}
        """How many rows of each table were marked when the ledger was last true."""
        with suppress(FileNotFoundError, ValueError, TypeError):
            self._shared, self._rows = map(dict, json.loads(self._ledger.read_bytes()))
        self._forget_what_the_remote_lost()

    def push(self) -> None:
        unsent = [s for s in self._objects.listed() if self._id not in s.remotes]
        now = self._objects.snapshot(rehash=unsent)
        self.done.skipped = {s.path: why for s, why in now.damaged.items() if s in unsent}
        if self._format < FORMAT:  # first, so that an older oryx never meets a newer segment
            self._each(self._upload, [FORMAT_FILE])
        for table in TABLES:
            for step in _steps([s for s in now.intact if s.table == table and s in unsent]):
                sizes = {s.path: (self._objects.folder / s.path).stat().st_size for s in step}
                lacking = [s for s in step if self._theirs.get(s.path) != sizes[s.path]]
                self._each(self._upload, [segment.path for segment in lacking])
                self._count([sizes[segment.path] for segment in lacking], lacking)
                self._rows[table] = self._rows.get(table, 0) + sum(s.rows for s in step)
                self._note(sizes)
                self._objects.mark(self._id, step, held=True)

    def pull(self) -> None:
        damaged = self._objects.snapshot().damaged
        whole = self._rows.keys() - {segment.table for segment in damaged}
        shrunk = any(self._marked_rows(table) < self._rows[table] for table in whole)  # by `gc`
        for table in TABLES:
            lost = [segment for segment in damaged if segment.table == table]
            again = shrunk or bool(lost)
            theirs = [path for path in self._theirs if path.startswith(f"{table}/")]
            for step in _steps([path for path in theirs if again or path not in self._shared]):
                self._take(step)
            if lost and self.done.skipped.keys().isdisjoint(theirs):
                self._drop_restored(lost)
        if self.done.skipped.keys().isdisjoint(self._shared):
            self._rows = {table: self._marked_rows(table) for table in TABLES}
            self._note({})

    def _take(self, paths: Sequence[str]) -> None:
        drafts = []
        for path, file in zip(paths, self._each(self._download, paths), strict=True):
            if content_name(file) != file.name:
                self.done.skipped[path] = "truncated or altered"
            elif draft := segments.described(file):
                drafts.append(draft.held_by((self._id,)))
            else:
                self.done.skipped[path] = "not a segment of this store's format"
        with self._objects.commit_lock:
            added = self._objects.admit(drafts, self._scratch)
        sizes = {segment.path: self._theirs[segment.path] for _, segment in drafts}
        self._count(list(sizes.values()), added)
        self._note(sizes)
        for path in paths:
            (self._objects.incoming / path).unlink(missing_ok=True)

    def _drop_restored(self, lost: Sequence[Segment]) -> None:
        """Unlist damaged segments that the remote had, now that their table was pulled again."""
        restored = [s for s in lost if self._id in s.remotes or s.path in self._theirs]
        self._objects.commit(drop=self._objects.snapshot().damaged.keys() & restored)
        self.done.repaired += [segment.path for segment in restored]

    def _forget_what_the_remote_lost(self) -> None:
        for table in TABLES:
            noted = {path for path in self._shared if path.startswith(f"{table}/")}
            if not noted or any(self._theirs.get(path) != self._shared[path] for path in noted):
                marked = [s for s in self._objects.listed() if s.table == table]
                self._objects.mark(self._id, marked, held=False)
                self._shared = {path: n for path, n in self._shared.items() if path not in noted}
                self._rows[table] = 0

    def _read_format(self) -> int:
        marker = self._scratch / FORMAT_FILE
        with suppress(FileNotFoundError):
            self._remote.download(FORMAT_FILE, marker)
            return read_format(marker, self._remote.name)
        return 0

    def _upload(self, path: str) -> None:
        self._remote.upload(self._objects.folder / path, path)

    def _download(self, path: str) -> Path:
        file = self._objects.incoming / path
        if not file.exists() or content_name(file) != file.name:  # else an earlier pull got it
            file.parent.mkdir(parents=True, exist_ok=True)
            self._remote.download(path, file)
        return file

    def _marked_rows(self, table: str) -> int:
        intact = self._objects.snapshot().intact
        return sum(s.rows for s in intact if s.table == table and self._id in s.remotes)

    def _note(self, sizes: dict[str, int]) -> None:
        self._shared |= sizes
        self._ledger.parent.mkdir(exist_ok=True)
        write_text(self._ledger, json.dumps([self._shared, self._rows]))

    def _count(self, sizes: Sequence[int], moved: Sequence[Segment]) -> None:
        self.done.files += len(sizes)
        self.done.bytes += sum(sizes)
        self.done.runs += sum(segment.rows for segment in moved if segment.table == "runs")

    def _each(self, move: Callable[[str], T], paths: Sequence[str]) -> list[T]:
        with self._reaching(), ThreadPoolExecutor(_THREADS) as pool:
            return list(pool.map(move, paths))

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"Cannot sync with {self._remote.name}: {error}\n"
                "What was moved so far is kept, and the same command goes on from there."
            ) from error


def _steps(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[at : at + _FILES_A_STEP] for at in range(0, len(items), _FILES_A_STEP))
