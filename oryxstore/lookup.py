"""Finding the records that a sweep can use, without loading the rest of its arms' history.

Every edit to a prompt file leaves a full set of stale records in the same scope. They are stale by
the group of reads that they share. So a sweep first looks at `samples`, one of each group, and then
asks for the `candidates` of the groups that still hold.
"""

from collections.abc import Collection
from operator import attrgetter
from typing import NamedTuple

from oryxstore import sql
from oryxstore.keys import Key
from oryxstore.objects import StoreState
from oryxstore.records import Output, Score
from oryxstore.selecting import select
from oryxstore.store import Store
from oryxstore.tables import OUTPUTS, SCORES, Table

# The newest may not do: it may hide a credential that is unknown here, or bear another case's name.
_NEWEST_KEPT = 3
_WITHOUT_TEXTS = dict.fromkeys(("value", "shape", "attributes", "artifacts"), "NULL")
_AGE = attrgetter("created", "id")


class Found(NamedTuple):
    """Each list has its oldest first."""

    outputs: list[Output]
    """Whole. For each key they include the newest few successes of the groups that hold."""
    others: list[Output]
    """Each key's newest output, if it is not among those. They lack their values."""
    scores: list[Score]
    """Of both: those that may hold, and the newest by each name."""


class Lookup:
    """`traces` is as in `Store.outputs`."""

    def __init__(self, store: Store, scopes: Collection[Key], traces: bool) -> None:
        self._store, self._traces = store, traces
        self._in_scope = sql.among("scope", map(bytes.hex, scopes))
        self._everything = None
        if not store.read(self._has_history):  # then it is quicker to load all there is
            outputs = store.outputs(scopes, traces)
            self._everything = Found(outputs, [], store.scores(scopes) if outputs else [])

    def samples(self) -> tuple[list[Output], list[Score]]:
        """The newest success and failure of each group of reads. Outputs may lack their values."""
        if self._everything:
            outputs, _, scores = self._everything
            return (
                [*{(o.scope, o.reads, o.voids, o.error is None): o for o in outputs}.values()],
                [*{(s.scorer, s.label, s.reads, s.error is None): s for s in scores}.values()],
            )

        def read(now: StoreState) -> tuple[list[Output], list[Score]]:
            outputs = self._newest(now, OUTPUTS, "scope, reads, voids, error IS NULL")
            scores = self._newest(now, SCORES, "scorer, label, reads, error IS NULL")
            return self._outlines(now, outputs), self._scores(now, scores)

        return self._store.read(read)

    def candidates(self, outputs: Collection[Output], scores: Collection[Score]) -> Found:
        """`outputs` and `scores` are the samples that hold."""

        def read(now: StoreState) -> Found:
            output_holds = _like(outputs, "scope")
            usable = self._newest(now, OUTPUTS, "key", output_holds, _NEWEST_KEPT)
            last = self._newest(now, OUTPUTS, "key")
            of_those = f"output IN ({usable} UNION ALL {last})"
            score_holds = f"{_like(scores, 'scorer')} AND {of_those}"
            may_hold = self._newest(now, SCORES, "key", score_holds, _NEWEST_KEPT)
            named = self._newest(now, SCORES, "output, label", of_those)
            clause = f"{self._among(usable)} AND {output_holds}"
            return Found(
                sorted(self._store.outputs_where(now, clause, self._traces), key=_AGE),
                self._outlines(now, f"{last} EXCEPT {usable}"),
                self._scores(now, f"{may_hold} UNION ALL {named}"),
            )

        return self._everything or self._store.read(read)

    def _has_history(self, now: StoreState) -> bool:
        """Whether any call was made twice, or any output scored twice under one name."""

        def repeats(table: Table, columns: str) -> str:
            rows = f"{now.scan(table)} WHERE {self._in_scope}"
            return f"(SELECT count(*) > count(DISTINCT hash({columns})) FROM {rows})"

        either = f"SELECT {repeats(OUTPUTS, 'key')} OR {repeats(SCORES, 'output, label')}"
        return bool(now.segments(OUTPUTS) and now.fetch(either)[0][0])

    def _newest(
        self, now: StoreState, table: Table, each: str, where: str = "true", number: int = 1
    ) -> str:
        """A query for the ids of the newest rows that share the columns in `each`."""
        ids = f"unnest(arg_max(id, created, {number}))" if number > 1 else "max((created, id))[2]"
        rows = f"{now.scan(table)} WHERE {self._in_scope} AND {where}"
        return f"SELECT {ids} FROM {rows} GROUP BY {each}"

    def _outlines(self, now: StoreState, ids: str) -> list[Output]:
        found = select(now, Output, OUTPUTS, self._among(ids), trace="''", **_WITHOUT_TEXTS)
        return sorted(found, key=_AGE)

    def _scores(self, now: StoreState, ids: str) -> list[Score]:
        return sorted(select(now, Score, SCORES, self._among(ids)), key=_AGE)

    def _among(self, ids: str) -> str:
        return f"WHERE {self._in_scope} AND id IN ({ids})"


def _like(samples: Collection[Output] | Collection[Score], owner: str) -> str:
    """The successes that share a sample's group of reads, and its scope or scorer."""
    pairs = {f"{getattr(sample, owner).hex()} {sample.reads}" for sample in samples}
    listed = ", ".join(map(sql.literal, pairs)) or "''"
    groups = sql.among("reads", {sample.reads for sample in samples})  # it skips row groups
    return f"error IS NULL AND {groups} AND {owner} || ' ' || reads IN ({listed})"
