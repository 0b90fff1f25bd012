"""Freeing space: what cost nothing to make, and paid results by an explicit rule."""

import shutil
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from oryxstore import segments, sql, tables
from oryxstore.compaction import compact
from oryxstore.errors import InputError, StoreError
from oryxstore.files import is_held, write_text, writing_to
from oryxstore.journal import journals
from oryxstore.leases import unleased
from oryxstore.manifest import Draft, Segment
from oryxstore.media import STAND_IN
from oryxstore.objects import Objects, StoreState
from oryxstore.records import new_id
from oryxstore.store import Store
from oryxstore.tables import CASES, MEDIA, OUTPUTS, REQUESTS, RUNS, SCORES, SHEETS, TABLES
from oryxstore.verify import verification, whole_sheets

# A temporary file this old has no writer.
_ABANDONED_SECONDS = 3600
_MEDIA_KEYS = f"regexp_extract_all(concat(inputs, expected, metadata), '{STAND_IN.pattern}', 1)"


class Removal(NamedTuple):
    """What `remove` would delete."""

    runs: list[tuple[str, str, int]]
    """The id, eval and time of each run that would go."""
    rows: dict[Segment, list[int]]
    """The numbers of the rows that would go from each segment."""
    files: list[str]
    """Damaged files that would go whole."""
    snapshot: StoreState

    def counts(self) -> Counter[str]:
        """Rows by table."""
        counts: Counter[str] = Counter()
        for segment, numbers in self.rows.items():
            counts[segment.table] += len(numbers)
        return counts


def size_of(folder: Path) -> int:
    """The bytes that a folder's files take."""
    size = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # another process tidied it away
            size += 0 if path.is_dir() else path.lstat().st_size
    return size


def tidy(store: Store) -> bool:
    """Compact, and remove what can be made again. False if checkouts were in use and so stay."""
    objects = store.objects
    if not objects.local.exists() and not objects.folder.exists():
        return True
    store.recover()
    with writing_to(objects.home):
        compact(objects, eager=True)
        with objects.scratch(objects.upkeep_lock), objects.scratch(objects.commit_lock):
            shutil.rmtree(objects.incoming, ignore_errors=True)
        shutil.rmtree(objects.local / "views", ignore_errors=True)
        for folder in (objects.folder, objects.folder / "remotes", objects.local):
            for path in filter(_is_abandoned, folder.glob(".*.tmp")):
                path.unlink(missing_ok=True)
        # `Store.lock` touches its file, so nobody is about to take an old one.
        for path in filter(_is_abandoned, objects.local.glob("scopes/*")):
            if not is_held(path):
                path.unlink(missing_ok=True)
        with unleased(objects.local) as idle:
            # The records beside the trees stay: they tell exported files from the user's own.
            for pattern in ("checkouts/*/", "trees/*/") if idle else ():
                for path in list(objects.local.glob(pattern)):
                    shutil.rmtree(path, ignore_errors=True)
    return idle


def _is_abandoned(path: Path) -> bool:
    try:
        return time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
    except FileNotFoundError:
        return False


def plan_removal(store: Store, before: int | None = None, eval: str | None = None) -> Removal:
    """The runs from before a time, or of one eval, or both, and the records that only they use."""

    def plan(now: StoreState) -> Removal:
        if now.damaged:
            raise StoreError(
                "The store has damaged files, so oryx cannot tell which results are still used. "
                "Run `oryx verify` first."
            )
        return _removal(now, _conditions(now, before, eval), [])

    return store.read(plan, rehash=True)


def plan_repair(store: Store) -> Removal:
    """The damaged files, and the runs and sheets that lack records. Every output is kept."""

    def plan(now: StoreState) -> Removal:
        found = verification(now)
        conditions = {
            RUNS.name: sql.among("id", found.incomplete),
            SHEETS.name: f"sheet NOT IN ({whole_sheets(now)})",
        }
        return _removal(now, conditions, list(found.damaged))

    return store.read(plan, rehash=True)


def _removal(now: StoreState, conditions: dict[str, str], files: list[str]) -> Removal:
    rows: dict[Segment, list[int]] = {}
    for name, condition in conditions.items():
        table, where = TABLES[name], f"WHERE {condition} GROUP BY ALL"
        for index, numbers in now.rows("file_index, list(file_row_number)", table, where):
            rows[now.segments(table)[index]] = numbers
    runs = now.rows("id, eval, created", RUNS, f"WHERE {conditions[RUNS.name]} ORDER BY created")
    return Removal(runs, rows, files, now)


def _conditions(now: StoreState, before: int | None, eval: str | None) -> dict[str, str]:
    """For each table, the condition that the rows to remove meet."""
    terms = [] if before is None else [f"created < {before:d}"]
    terms += [] if eval is None else [sql.among("eval", [tables.escape(eval)])]
    matches = f"({' AND '.join(terms) or 'false'})"
    sheets_of = f"SELECT unnest(arms).sheet FROM {now.scan(RUNS)} WHERE"
    kept = f"FROM {now.scan(SHEETS)} WHERE sheet IN ({sheets_of} NOT {matches})"
    gone = f"FROM {now.scan(SHEETS)} WHERE sheet IN ({sheets_of} {matches})"
    # A record that no run names, left by an interrupted sweep, has an age but no eval.
    old = matches if eval is None else "false"
    output = f"(id IN (SELECT output {gone}) OR {old}) AND id NOT IN (SELECT output {kept})"
    score = f"""id NOT IN (SELECT unnest(scores) {kept})
        AND (id IN (SELECT unnest(scores) {gone})
            OR output IN (SELECT id FROM {now.scan(OUTPUTS)} WHERE {output}))"""
    case = f'id IN (SELECT "case" {gone}) AND id NOT IN (SELECT "case" {kept})'
    used = f"""SELECT unnest(requests) FROM {now.scan(OUTPUTS)} WHERE NOT ({output})
        UNION ALL SELECT unnest(requests) FROM {now.scan(SCORES)} WHERE NOT ({score})"""
    media = f"SELECT unnest({_MEDIA_KEYS}) FROM {now.scan(CASES)} WHERE"
    return {
        RUNS.name: matches,
        SHEETS.name: f"sheet IN (SELECT sheet {gone} EXCEPT SELECT sheet {kept})",
        CASES.name: case,
        MEDIA.name: f"key IN ({media} {case}) AND key NOT IN ({media} NOT ({case}))",
        OUTPUTS.name: output,
        SCORES.name: score,
        # A call's requests stay or go together, since each is stored against an earlier one.
        REQUESTS.name: f"""call NOT IN (
            SELECT call FROM {now.scan(REQUESTS)} WHERE NOT {matches} OR id IN ({used}))""",
    }


def remove(store: Store, removal: Removal) -> None:
    """Remove exactly what was planned, all at once."""
    objects = store.objects
    with writing_to(objects.home), objects.scratch(objects.upkeep_lock) as scratch:
        rest = []
        for segment, numbers in removal.rows.items():
            if len(numbers) < segment.rows and segment in objects.listed():
                whole = Draft(objects.folder / segment.path, segment)
                rest.append(segments.without(whole, numbers, scratch))
        with objects.commit_lock:
            planned = {*removal.snapshot.intact, *removal.snapshot.damaged}
            if set(objects.listed()) != planned or _sweep_is_running(objects):
                raise InputError(
                    "A sweep is using the store. Nothing was removed: try again later."
                )
            write_text(objects.removal_mark, str(new_id()), durable=False)
            objects.commit(add=rest, drop=[*removal.rows, *removal.snapshot.damaged])
            for name in set(objects.foreign()).intersection(removal.files):
                (objects.folder / name).unlink()


def _sweep_is_running(objects: Objects) -> bool:
    return bool(journals(objects)) or any(map(is_held, objects.local.glob("scopes/*")))
