"""The store as its users see it: look records up, and add them through a journal.

Lookups go through DuckDB alone, so a run that adds nothing never imports pyarrow. docs/store.md
describes the files.
"""

import logging
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import filelock

from oryxstore import compaction, pieces, sql, tables
from oryxstore.errors import IncompleteError, InputError, StoreError
from oryxstore.files import ignored_folder, write_text, writing_to
from oryxstore.journal import Journal, journals, seal_orphans
from oryxstore.keys import Key
from oryxstore.objects import Objects, StoreState
from oryxstore.project import Project
from oryxstore.records import Arm, Case, Label, Media, Output, Read, Request, Row, Run, Score
from oryxstore.selecting import R, oldest_first, select, stream
from oryxstore.spool import Spool
from oryxstore.tables import CASES, MEDIA, OUTPUTS, REQUESTS, RUNS, SHEETS, StoreTable

T = TypeVar("T")

_NEWEST_FIRST = "ORDER BY created DESC, id"
_log = logging.getLogger("oryx")


class Store:
    """A project's stored records."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.objects = Objects(project.store_dir)
        self.spool = Spool()
        self._latest = self.objects.local / "latest"
        self._open: set[Path] = set()
        self._warned: set[str] = set()

    def outputs(self, scopes: Iterable[Key], traces: bool = False) -> list[Output]:
        """Every output of these scopes, oldest first. Without `traces`, a trace comes as ""."""
        clause = f"WHERE {sql.among('scope', map(bytes.hex, scopes))}"
        return oldest_first(self.read(lambda now: self.outputs_where(now, clause, traces)))

    def traces(self, outputs: Collection[Output]) -> dict[int, str]:
        """By id, the traces that these outputs came without."""
        scopes = sql.among("scope", {output.scope.hex() for output in outputs})
        clause = f"WHERE {scopes} AND {sql.among('id', (output.id for output in outputs))}"
        return dict(self._fetch("id, trace", OUTPUTS, clause))

    def scores(self, scopes: Iterable[Key]) -> list[Score]:
        """Every score of these scopes, oldest first."""
        clause = f"WHERE {sql.among('scope', map(bytes.hex, scopes))}"
        return oldest_first(self._select(Score, clause))

    def reusable_requests(self, cases: Iterable[Key]) -> dict[Key, int]:
        """For each key that a reusable request of these cases has, the id of the newest."""
        where = f"WHERE reusable AND {sql.among('case', set(map(bytes.hex, cases)))}"
        keys = "unnest([key, undated]) AS key, id, created"

        def newest(now: StoreState) -> dict[Key, int]:
            query = f"""SELECT unhex(key), max((created, id))[2]
                FROM (SELECT {keys} FROM {now.scan(REQUESTS)} {where})
                WHERE key IS NOT NULL GROUP BY key"""
            return dict(now.fetch(query)) if now.segments(REQUESTS) else {}

        return self.read(newest)

    def replies(self, first_id: int, count: int) -> list[Request]:
        """The requests among `count` ids from `first_id` on, each with "" for its body."""
        clause = f"WHERE id >= {first_id:d} AND id < {first_id + count:d} ORDER BY id"
        return self._select(Request, clause, body="''")

    def requests(self, ids: Iterable[int]) -> list[Request]:
        """Whole, in the order of their ids. One that the store lacks is left out."""
        clause = f"WHERE {sql.among('id', set(ids))} ORDER BY id"

        def whole(now: StoreState) -> list[Request]:
            found = select(now, Request, clause, body="''")
            bodies = pieces.bodies(now, (request.call for request in found))
            return [r._replace(body=tables.unescape(bodies[r.id])) for r in found if r.id in bodies]

        return self.read(whole)

    def media(self, keys: Iterable[Key]) -> dict[Key, Media]:
        clause = f"WHERE {sql.among('key', set(map(bytes.hex, keys)))}"
        return {media.key: media for media in self._select(Media, clause)}

    def reads(self, groups: Iterable[int]) -> dict[int, list[Read]]:
        """What each group still depends on. A group that is absent cannot be trusted."""
        wanted = set(groups)
        clause = f"WHERE {sql.among('group', wanted)}"
        entries = dict.fromkeys(self._select(Read, clause) if wanted else ())
        found: dict[int, list[Read]] = {entry.group: [] for entry in entries}
        for entry in entries:
            if entry._replace(released=True) not in entries:
                found[entry.group].append(entry)
        return found

    def labels(self) -> list[Label]:
        """Every label, oldest first."""
        return self._select(Label, "ORDER BY created")

    def runs(
        self,
        eval: str | None = None,
        limit: int | None = None,
        imported: bool = True,
        verdicts: bool = True,
    ) -> list[Run]:
        """Newest first. With `imported=False`, only those that oryx made itself.

        Without `verdicts`, which take most of the time to read, each comes as `{}`.
        """
        where = "true" if eval is None else sql.among("eval", [tables.escape(eval)])
        where += "" if imported else " AND imported IS NULL"
        return self._runs(where, limit, verdict="verdict" if verdicts else "'{}'")

    def run(self, id_prefix: str) -> Run:
        found = self._runs(f"starts_with(id, {sql.literal(tables.escape(id_prefix.lower()))})", 5)
        if not found:
            raise InputError(f"No run starts with {id_prefix!r}. `oryx runs` lists them.")
        if len(found) > 1:
            some = ", ".join(run.id[: len(id_prefix) + 8] for run in found)
            raise InputError(f"Several runs start with {id_prefix!r} ({some}). Give more of one.")
        return found[0]

    def has_run(self, id: str) -> bool:
        """Whether a run is stored. False if damage may have taken its rows, to add them again."""
        return bool(self._held(RUNS, [tables.escape(id)]))

    def latest(self) -> Run | None:
        """The run last made or found again on this machine, else the newest."""
        marked = self._runs(sql.among("id", [_text_of(self._latest)]), 1) or self.runs(limit=1)
        return marked[0] if marked else None

    def mark_latest(self, run_id: str) -> None:
        if run_id != _text_of(self._latest):
            with suppress(OSError):  # a cached sweep works on a read-only store
                ignored_folder(self.objects.local)
                write_text(self._latest, run_id, durable=False)

    def rows(
        self, sheet: Key, traces: bool = False, positions: Iterable[int] | None = None
    ) -> list[Row]:
        """One arm's rows, in the order added: all, or those at some `positions`, from 0."""
        where = f"sheet = '{sheet.hex()}'"
        if positions is not None:
            where += f" AND {sql.among('position', positions)}"
        return self.read(lambda now: self._rows(now, where, traces))

    def row_count(self, sheet: Key) -> int:
        counted = self._fetch("count(*)", SHEETS, f"WHERE sheet = '{sheet.hex()}'")
        return int(counted[0][0]) if counted else 0

    def case_sets(self, sheets: Iterable[Key]) -> dict[Key, int]:
        """For each sheet, a number that is the same for all sheets with the same cases."""
        where = sql.among("sheet", {sheet.hex() for sheet in sheets})
        summed = 'unhex(sheet), bit_xor("case")'  # the ids are digests already
        return dict(self._fetch(summed, SHEETS, f"WHERE {where} AND rep = 0 GROUP BY 1"))

    def read_groups(self, arms: Collection[Arm]) -> dict[Key, list[int]]:
        """For each arm's sheet, the groups of reads that its outputs rest on."""
        sheets = sql.among("sheet", {arm.sheet.hex() for arm in arms})
        scopes = sql.among("scope", {arm.scope.hex() for arm in arms})

        def joined(now: StoreState) -> dict[Key, list[int]]:
            rows = f"SELECT sheet, output FROM {now.scan(SHEETS)} WHERE {sheets}"
            outputs = f"SELECT id, reads FROM {now.scan(OUTPUTS)} WHERE {scopes} AND reads != 0"
            query = f"""SELECT unhex(sheet), list(DISTINCT reads)
                FROM ({rows}) JOIN ({outputs}) ON output = id GROUP BY 1"""
            return dict(now.fetch(query))

        return self.read(joined)

    def last_removal(self) -> str:
        """A mark that changes whenever `oryx gc` removes records."""
        return _text_of(self.objects.removal_mark)

    def require_no_removal_since(self, mark: str) -> None:
        """Raise if `oryx gc` ran since `last_removal`. Open a journal first, to keep it away."""
        with self.objects.commit_lock:
            if self.last_removal() != mark:
                raise IncompleteError(
                    "`oryx gc` removed stored results during this sweep. Run it again."
                )

    def revision(self) -> Hashable:
        """A value that changes whenever anyone adds records."""
        self.recover_if_possible()
        return tuple(segment.path for segment in self.objects.listed())

    def lock(self, scope: Key) -> filelock.BaseFileLock:
        """The lock to hold while paying for a scope's calls, so that two don't both pay."""
        with writing_to(self.objects.home):
            folder = ignored_folder(self.objects.local) / "scopes"
            folder.mkdir(exist_ok=True)
            (folder / scope.hex()).touch()
        return filelock.FileLock(folder / scope.hex(), thread_local=False)

    @contextmanager
    def journal(self) -> Iterator[Journal]:
        """Add records. They become segments when the block ends, however it ends."""
        self.recover()
        with writing_to(self.objects.home):
            self.objects.create()
            journal = Journal(self.objects, self._held)
        self._open.add(journal.path)
        try:
            yield journal
        finally:
            journal.close()
            self._open.remove(journal.path)
            self.recover()
        compaction.compact_if_due(self.objects)

    def recover(self) -> None:
        """Take in the journals and segments that no writer is looking after."""
        objects = self.objects
        if not self._open.issuperset(journals(objects)) or objects.strays():
            with writing_to(objects.home), objects.scratch(objects.commit_lock) as scratch:
                seal_orphans(objects, scratch)
                objects.adopt_strays(scratch)

    def recover_if_possible(self) -> None:
        """As `recover`, but only warn if the store cannot be written: it can still be read."""
        try:
            self.recover()
        except StoreError as error:
            self._warn(f"Some records are waiting to be sealed and were not read. {error}")

    def read(self, reader: Callable[[StoreState], T], rehash: bool = False) -> T:
        """Run `reader` on the intact segments, and warn of the others.

        With `rehash`, every file is hashed again first, and damage is left to `reader` to report.
        """

        def warned(now: StoreState) -> T:
            for segment, fault in () if rehash else now.damaged.items():
                self._warn(
                    f"objects/{segment.path} is {fault} and was not read. Run `oryx verify`."
                )
            return reader(now)

        self.recover_if_possible()
        if rehash:
            self.objects.snapshot(rehash=self.objects.listed())
        try:
            return self.objects.read(warned)
        except RuntimeError as error:  # how DuckDB reports Ctrl-C
            if isinstance(error.__cause__, KeyboardInterrupt):
                raise error.__cause__ from None
            raise
        except duckdb.Error as error:  # or, if it came while DuckDB was calling Python, as text
            if str(error).rstrip(": \n").endswith("\nKeyboardInterrupt"):
                raise KeyboardInterrupt from None
            raise

    def _select(self, record: type[R], clause: str, **instead: str) -> list[R]:
        return self.read(lambda now: select(now, record, clause, **instead))

    def _fetch(self, columns: str, table: StoreTable, clause: str) -> list[Any]:
        return self.read(lambda now: now.rows(columns, table, clause))

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _log.warning(message)

    def _held(self, table: StoreTable, names: Iterable[str]) -> set[str]:
        """Those of these runs, sheets or media that need not be added again."""
        column = table.identity[0]
        where = f"WHERE {sql.among(column, names)}"

        def whole(now: StoreState) -> set[str]:
            if any(s.table in (MEDIA.name, CASES.name, SHEETS.name) for s in now.damaged):
                return set()
            return {name for (name,) in now.rows(f"DISTINCT {column}", table, where)}

        return self.read(whole)

    def _runs(self, where: str, limit: int | None, **instead: str) -> list[Run]:
        clause = f"WHERE {where} {_NEWEST_FIRST}" + ("" if limit is None else f" LIMIT {limit:d}")
        return list(map(tables.decoded_run, self._select(Run, clause, **instead)))

    def _rows(self, now: StoreState, where: str, traces: bool) -> list[Row]:
        mine = f"FROM {now.scan(SHEETS)} WHERE {where}"
        entries = now.fetch(f'SELECT "case", rep, output, scores {mine} ORDER BY position')
        scopes = now.fetch(f"SELECT DISTINCT scope {mine}")
        in_scope = f"WHERE {sql.among('scope', (scope for (scope,) in scopes))} AND"
        outputs = self.outputs_where(now, f"{in_scope} id IN (SELECT output {mine})", traces)
        scores = select(now, Score, f"{in_scope} id IN (SELECT unnest(scores) {mine})")
        used = f'WHERE id IN (SELECT "case" {mine}) ORDER BY id'
        case_ids = now.rows("id", CASES, used)
        cases = select(now, Case, used)

        case_of = {id: case for (id,), case in zip(case_ids, cases, strict=True)}
        output_of = {output.id: output for output in outputs}
        score_of = {score.id: score for score in scores}.__getitem__
        with suppress(KeyError):
            if entries:
                return [
                    Row(case_of[case], rep, output_of[output], tuple(map(score_of, ids)))
                    for case, rep, output, ids in entries
                ]
        raise IncompleteError(
            "Some of this run's records are missing or damaged. `oryx verify` names the files, "
            "and `oryx pull` restores them from a remote."
        )

    def outputs_where(self, now: StoreState, clause: str, traces: bool) -> list[Output]:
        """The outputs that an SQL clause picks. Long ones may be kept in the spool."""
        trace = "trace" if traces else "left(trace, 0)"
        # An imported call may have no duration.
        found = stream(now, Output, clause, trace=trace, duration="coalesce(duration, 'NaN')")
        return list(map(self.spool.lightened, found))


def _text_of(mark: Path) -> str:
    try:
        return mark.read_text("ascii")
    except (OSError, ValueError):
        return ""
