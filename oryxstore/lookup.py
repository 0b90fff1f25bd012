"""Finding the records that a sweep can use, without loading the rest of its arms' history.

Every edit to a prompt file leaves a full set of stale records in the same scope. They are stale by
the group of reads that they share, so a sweep first looks at one `sample` of each group, and then
asks for the `candidates` of the groups that still hold.
"""

from collections.abc import Collection, Iterable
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
    """For each key, the newest few successes of the groups that hold."""
    others: list[Output]
    """Each key's newest output, if it is not among those. They lack their values."""
    scores: list[Score]
    """Of both: those that may hold, and the newest by each name."""


class Lookup:
    def __init__(self, store: Store, scopes: Iterable[Key]) -> None:
        self._store = store
        self._in_scope = sql.among("scope", map(bytes.hex, scopes))

    def samples(self) -> tuple[list[Output], list[Score]]:
        """The newest success and failure of each group of reads. Outputs lack their values."""

        def read(now: StoreState) -> tuple[list[Output], list[Score]]:
            outputs = self._newest(now, OUTPUTS, "scope, reads, voids, error IS NULL")
            scores = self._newest(now, SCORES, "scorer, label, reads, error IS NULL")
            return self._outlines(now, _ids(outputs)), self._scores(now, _ids(scores))

        return self._store.read(read)

    def candidates(
        self, outputs: Collection[Output], scores: Collection[Score], traces: bool
    ) -> Found:
        """`outputs` and `scores` are the samples that hold. `traces` is as in `Store.outputs`."""
        output_holds, score_holds = _like(outputs, "scope"), _like(scores, "scorer")

        def read(now: StoreState) -> Found:
            usable, others, scored = "true", f"NOT ({output_holds})", "true"
            if self._repeats(now, OUTPUTS, "key") or self._repeats(now, SCORES, "output, label"):
                few = self._newest(now, OUTPUTS, "key", output_holds, _NEWEST_KEPT)
                last = self._newest(now, OUTPUTS, "key")
                of_those = f"output IN ({few} UNION ALL {last})"
                holding = f"{score_holds} AND {of_those}"
                may_hold = self._newest(now, SCORES, "key", holding, _NEWEST_KEPT)
                named = self._newest(now, SCORES, "output, label", of_those)
                usable, others = _ids(few), _ids(f"{last} EXCEPT {few}")
                scored = _ids(f"{may_hold} UNION ALL {named}")
            clause = f"WHERE {self._in_scope} AND {output_holds} AND {usable}"
            return Found(
                sorted(self._store.outputs_where(now, clause, traces), key=_AGE),
                self._outlines(now, others),
                self._scores(now, scored),
            )

        return self._store.read(read)

    def _repeats(self, now: StoreState, table: Table, columns: str) -> bool:
        """Whether any rows share these columns. If none do, there is no history to leave out."""
        rows = f"{now.scan(table)} WHERE {self._in_scope}"
        ((repeats,),) = now.fetch(f"SELECT count(*) - count(DISTINCT hash({columns})) FROM {rows}")
        return bool(repeats)

    def _newest(
        self, now: StoreState, table: Table, each: str, where: str = "true", number: int = 1
    ) -> str:
        """A query for the ids of the newest rows that share the columns in `each`."""
        ids = f"unnest(arg_max(id, created, {number}))" if number > 1 else "max((created, id))[2]"
        rows = f"{now.scan(table)} WHERE {self._in_scope} AND {where}"
        return f"SELECT {ids} FROM {rows} GROUP BY {each}"

    def _outlines(self, now: StoreState, where: str) -> list[Output]:
        clause = f"WHERE {self._in_scope} AND {where}"
        return sorted(select(now, Output, OUTPUTS, clause, trace="''", **_WITHOUT_TEXTS), key=_AGE)

    def _scores(self, now: StoreState, where: str) -> list[Score]:
        return sorted(select(now, Score, SCORES, f"WHERE {self._in_scope} AND {where}"), key=_AGE)


def _ids(query: str) -> str:
    return sql.found_by("id", query)


def _like(samples: Collection[Output] | Collection[Score], owner: str) -> str:
    """The successes that share a sample's group of reads, and its scope or scorer."""
    pairs = {f"{getattr(sample, owner).hex()} {sample.reads}" for sample in samples}
    listed = ", ".join(map(sql.literal, pairs)) or "''"
    groups = sql.among("reads", {sample.reads for sample in samples})  # it skips row groups
    return f"error IS NULL AND {groups} AND {owner} || ' ' || reads IN ({listed})"
