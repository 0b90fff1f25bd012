"""Checking a store from its bytes: every file against its name, every run against its records."""

from typing import NamedTuple

from oryxstore.objects import StoreState
from oryxstore.store import Store
from oryxstore.tables import CASES, OUTPUTS, REQUESTS, RUNS, SCORES, SHEETS


class Verification(NamedTuple):
    """What `verify` found."""

    files: int
    runs: int
    damaged: dict[str, str]
    """Each file that cannot be read, relative to `objects/`, and why."""
    incomplete: dict[str, str]
    """The id and eval of each run that names a record which cannot be read."""
    without_requests: int
    """Outputs and scores that name a request which cannot be read. They still count in verdicts,
    so this alone does not make a store unsound."""

    @property
    def ok(self) -> bool:
        return not self.damaged and not self.incomplete


def verify(store: Store) -> Verification:
    """Hash every file again, and look for each record that another one names."""
    return store.read(verification, rehash=True)


def verification(now: StoreState) -> Verification:
    damaged = {segment.path: fault for segment, fault in now.damaged.items()}
    damaged |= dict.fromkeys(now.objects.foreign(), "not a segment of this store's format")
    runs = sum(segment.rows for segment in now.segments(RUNS))
    files = len(now.intact) + len(damaged)
    incomplete = dict(now.fetch(_incomplete_runs(now)))
    [(without_requests,)] = now.fetch(_count_without_requests(now))
    return Verification(files, runs, damaged, incomplete, without_requests)


def whole_sheets(now: StoreState) -> str:
    """SQL for the sheets whose every record can be read."""
    sheets = now.scan(SHEETS)
    return f"""
        SELECT sheet FROM {sheets}
        EXCEPT SELECT sheet FROM {sheets} s ANTI JOIN {now.scan(CASES)} c ON c.id = s."case"
        EXCEPT SELECT sheet FROM {sheets} s ANTI JOIN {now.scan(OUTPUTS)} o ON o.id = s.output
        EXCEPT SELECT sheet FROM (SELECT sheet, unnest(scores) AS id FROM {sheets})
            ANTI JOIN {now.scan(SCORES)} USING (id)"""


def _incomplete_runs(now: StoreState) -> str:
    return f"""
        SELECT DISTINCT id, eval
        FROM (SELECT id, eval, unnest(arms).sheet AS sheet FROM {now.scan(RUNS)})
        ANTI JOIN ({whole_sheets(now)}) USING (sheet) ORDER BY eval, id"""


def _count_without_requests(now: StoreState) -> str:
    requests = now.scan(REQUESTS)
    return f"""
        SELECT count(DISTINCT record) FROM (
            SELECT id AS record, unnest(requests) AS id FROM {now.scan(OUTPUTS)}
            UNION ALL SELECT id, unnest(requests) FROM {now.scan(SCORES)})
        ANTI JOIN (
            SELECT id FROM {requests} WHERE base IS NULL OR base IN (SELECT id FROM {requests})
        ) USING (id)"""
