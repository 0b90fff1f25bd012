"""Finding the records that a sweep can use, without loading the rest of its arms' history.

Every edit to a prompt file leaves a full set of stale records in the same scope. They are stale by
the group of reads that they share. So a sweep first looks at `samples`, one of each group, and then
asks for the `candidates` of the groups that still hold, which only those groups' segments have.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from oryxstore import sql
from oryxstore.keys import Key
from oryxstore.manifest import Segment
from oryxstore.objects import StoreState
from oryxstore.records import Output, Score
from oryxstore.selecting import oldest_first, select
from oryxstore.store import Store
from oryxstore.tables import OUTPUTS, SCORES, StoreTable, unescape

# The newest may not do: it may hide a credential that is unknown here, or bear another case's name.
_NEWEST_KEPT = 3
_WITHOUT_TEXTS = dict.fromkeys(("value", "shape", "attributes", "artifacts"), "NULL")

_Group = tuple[Key, int]
"""A scope or a scorer, and a group of reads."""


class Found(NamedTuple):
    """Stored records of some scopes. Each list has its oldest first."""

    outputs: list[Output]
    scores: list[Score]


class Lookup:
    """One sweep's search for its stored records. `traces` is as in `Store.outputs`."""

    def __init__(self, store: Store, scopes: Collection[Key], traces: bool) -> None:
        self._store, self._traces = store, traces
        self._in_scope = f"WHERE {sql.among('scope', map(bytes.hex, scopes))}"
        self._sizes: dict[Segment, Counter[_Group]] = {}
        """For each segment that `samples` has seen, its number of rows in each group."""

    def samples(self) -> Found:
        """A success and a failure for each group of reads, with just what tells if they hold."""

        def read(now: StoreState) -> Found:
            of_outputs = self._groups(now, OUTPUTS, "scope", "voids")
            of_scores = self._groups(now, SCORES, "scorer", "label")
            outputs = [
                Output(0, scope, b"", reads, created, 0.0, error=error, voids=voids)
                for scope, reads, created, error, voids in of_outputs
            ]
            scores = [
                Score(0, b"", b"", reads, created, 0.0, 0, scorer, unescape(label), error=error)
                for scorer, reads, created, error, label in of_scores
            ]
            return Found(outputs, scores)

        return self._store.read(read)

    def candidates(self, outputs: Iterable[Output], scores: Iterable[Score], calls: int) -> Found:
        """The successes in the groups of these samples, which still hold.

        Where they outnumber the sweep's `calls`, only each key's newest few are taken.
        """
        of_outputs = {(output.scope, output.reads) for output in outputs}
        of_scores = {(score.scorer, score.reads) for score in scores}
        scorers = {scorer for scorer, _ in of_scores}

        def read(now: StoreState) -> Found:
            own, rows = self._having(now, OUTPUTS, of_outputs)
            where = self._in_groups("scope", of_outputs)
            if rows > calls:
                where = _newest(own, OUTPUTS, where, "key", _NEWEST_KEPT)
            found = self._store.outputs_where(own, where, self._traces)

            own, rows = self._having(now, SCORES, of_scores)
            where = self._in_groups("scorer", of_scores)
            if rows > calls * len(scorers):
                where = _newest(own, SCORES, f"{where} AND {_of(found)}", "key", _NEWEST_KEPT)
            return Found(oldest_first(found), oldest_first(select(own, Score, where)))

        return self._store.read(read)

    def passed_over(self, candidates: Found) -> Found:
        """What explains why a call or a score must be made again. It reads the whole history.

        That is each key's newest output, without its value, and the newest score by each name of
        those and of the `candidates`. Records among the `candidates` are left out.
        """
        known = {record.id for records in candidates for record in records}

        def read(now: StoreState) -> Found:
            where = _newest(now, OUTPUTS, self._in_scope, "key")
            newest = select(now, Output, where, trace="''", **_WITHOUT_TEXTS)
            outputs = oldest_first(output for output in newest if output.id not in known)
            where = f"{self._in_scope} AND {_of([*outputs, *candidates.outputs])}"
            named = select(now, Score, _newest(now, SCORES, where, "output, label"))
            return Found(outputs, oldest_first(score for score in named if score.id not in known))

        return self._store.read(read)

    def _groups(self, now: StoreState, table: StoreTable, owner: str, by: str) -> list[list[Any]]:
        """The `owner`, reads, newest time, an error and `by` of each group of a table's rows."""
        segments = now.segments(table)
        columns = f"histogram(file_index), unhex({owner}), reads, max(created), max(error), {by}"
        grouping = f"GROUP BY {owner}, reads, {by}, error IS NULL ORDER BY max(created)"
        groups = now.rows(columns, table, f"{self._in_scope} {grouping}")
        self._sizes |= {segment: Counter() for segment in segments}
        for files, key, reads, *_ in groups:
            for index, rows in files.items():
                self._sizes[segments[index]][key, reads] += rows
        return [group[1:] for group in groups]

    def _having(
        self, now: StoreState, table: StoreTable, groups: set[_Group]
    ) -> tuple[StoreState, int]:
        """The table's segments that may have rows in these groups, and how many at most."""
        rows = {segment: segment.rows for segment in now.segments(table)}
        for segment in rows.keys() & self._sizes.keys():
            rows[segment] = sum(n for group, n in self._sizes[segment].items() if group in groups)
        return now._replace(intact=list(filter(rows.get, rows))), sum(rows.values())

    def _in_groups(self, owner: str, groups: Collection[_Group]) -> str:
        """A clause for the successes in these groups. `owner` is "scope" or "scorer"."""
        pairs = ", ".join(f"'{key.hex()} {reads}'" for key, reads in groups) or "''"
        by_reads = sql.among("reads", {reads for _, reads in groups})  # it skips row groups
        by_both = f"{owner} || ' ' || reads IN ({pairs})"
        return f"{self._in_scope} AND error IS NULL AND {by_reads} AND {by_both}"


def _newest(now: StoreState, table: StoreTable, clause: str, each: str, number: int = 1) -> str:
    """Narrow a clause to the newest rows among those that share the columns in `each`."""
    ids = f"unnest(arg_max(id, created, {number}))" if number > 1 else "max((created, id))[2]"
    return f"{clause} AND id IN (SELECT {ids} FROM {now.scan(table)} {clause} GROUP BY {each})"


def _of(outputs: Iterable[Output]) -> str:
    return sql.among("output", [output.id for output in outputs])
