"""Checking a store from its bytes: every file against its name, every run against its records."""

from typing import NamedTuple

from oryxstore.objects import Snapshot
from oryxstore.store import Store
from oryxstore.tables import CASES, OUTPUTS, RUNS, SCORES, SHEETS


class Findings(NamedTuple):
    files: int
    runs: int
    damaged: dict[str, str]
    """Each file that cannot be read, relative to `objects/`, and why."""
    incomplete: dict[str, str]
    """The id and eval of each run that names a record which cannot be read."""

    @property
    def ok(self) -> bool:
        return not self.damaged and not self.incomplete


def verify(store: Store) -> Findings:
    objects = store.objects
    store.recover_if_possible()
    objects.snapshot(rehash=objects.listed())

    def check(now: Snapshot) -> Findings:
        damaged = {segment.path: fault for segment, fault in now.damaged.items()}
        damaged |= dict.fromkeys(objects.foreign(), "not a segment of this store's format")
        runs = sum(segment.rows for segment in now.intact if segment.table == RUNS.name)
        files = len(now.intact) + len(damaged)
        return Findings(files, runs, damaged, dict(store.objects.fetch(_incomplete_runs(now))))

    return store.read(check, quiet=True)


def whole_sheets(now: Snapshot) -> str:
    """SQL for the sheets whose every record can be read."""
    sheets = now.scan(SHEETS)
    return f"""
        SELECT sheet FROM {sheets}
        EXCEPT SELECT sheet FROM {sheets} s ANTI JOIN {now.scan(CASES)} c ON c.id = s."case"
        EXCEPT SELECT sheet FROM {sheets} s ANTI JOIN {now.scan(OUTPUTS)} o ON o.id = s.output
        EXCEPT SELECT sheet FROM (SELECT sheet, unnest(scores) AS id FROM {sheets})
            ANTI JOIN {now.scan(SCORES)} USING (id)"""


def _incomplete_runs(now: Snapshot) -> str:
    return f"""
        SELECT DISTINCT id, eval
        FROM (SELECT id, eval, unnest(arms).sheet AS sheet FROM {now.scan(RUNS)})
        ANTI JOIN ({whole_sheets(now)}) USING (sheet) ORDER BY eval, id"""
