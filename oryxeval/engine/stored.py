"""A recorded run, read back. None of the eval's code is needed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from itertools import chain
from typing import cast

from oryxeval.engine.events import tell
from oryxeval.engine.table import CaseTable, case_table
from oryxeval.requests.versions import mixed_versions
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.partial import of_a_part
from oryxeval.verdict.types import Alarm, Verdict
from oryxstore.bulk import in_bulk
from oryxstore.errors import InputError
from oryxstore.records import Row, Run
from oryxstore.store import Store


class StoredRun:
    """A run's rows, table and verdict, each read from the store when first asked for."""

    def __init__(
        self,
        store: Store,
        run: Run,
        spec: Spec | None = None,
        verdict: Verdict | None = None,
        rows: dict[str, list[Row]] | None = None,
    ) -> None:
        """A run that was just made brings its own `spec`, callables and all, and its results."""
        self.store = store
        self.run = run
        self._spec = spec
        self._verdict = verdict
        self._rows = rows

    @cached_property
    def rows(self) -> dict[str, list[Row]]:
        return self._rows or {arm.name: self.store.rows(arm.sheet) for arm in self.run.arms}

    @cached_property
    @in_bulk()
    def table(self) -> CaseTable:
        axes = {
            arm.name: {axis: arm.params.get(axis) for axis in self.run.axes}
            for arm in self.run.arms
        }
        return case_table(self.rows, axes, self.run.scorers, self.store.labels())

    @cached_property
    def spec(self) -> Spec:
        return self._spec or Spec.from_json(self.run.spec)

    @cached_property
    def verdict(self) -> Verdict:
        """The verdict as recorded, unless it asks for human labels, which may have come since."""
        if self._verdict is not None:
            return self._verdict
        recorded = cast(Verdict, self.run.verdict)
        if not any(label.name in self.spec.columns for label in self.store.labels()):
            return recorded
        from oryxeval.verdict.judge import rejudge

        spec = replace(self.spec, labelled=tuple(self.table.labelled))
        return annotated(rejudge(self.table, spec, recorded), self.run, self.rows)

    def failing(self, arms: Sequence[str] = ()) -> Iterator[tuple[str, Row, list[str]]]:
        """Each failing row, its arm and the metrics that it fails. By default, no baseline's."""
        from oryxeval.verdict.failing import FailingRows
        from oryxeval.verdict.rows import Rows

        rows = Rows(self.table.blanks(self.spec.columns) | self.table, self.spec)
        flat = [(arm, row) for arm, own in self.rows.items() for row in own]
        failing = FailingRows(rows, list(map(rows.position, arms)))
        for at in failing.positions.tolist():
            yield *flat[at], [metric.label for metric in failing.metrics(at)]


def annotated(verdict: Verdict, run: Run, rows: Mapping[str, Sequence[Row]]) -> Verdict:
    """The verdict with what its table cannot show: remarks, mixed versions, cases left out."""
    texts = [
        f"{name} changed during the sweep, so these rows mix its versions. Sweep again."
        for name in run.notes.get("edited", ())
    ]
    texts += mixed_versions(chain(*rows.values()))
    mixed = [Alarm(kind="versions", text=text) for text in texts]
    verdict = {
        **verdict,
        "alarms": [*mixed, *(alarm for alarm in verdict["alarms"] if alarm not in mixed)],
        "notes": list(dict.fromkeys([*run.notes.get("remarks", ()), *verdict["notes"]])),
    }
    partial = run.notes.get("partial")
    return of_a_part(verdict, partial) if partial and "partial" not in verdict else verdict


def left_out_by(run: Run) -> str | None:
    """The flags that kept a run to some of the cases. Older runs noted only their limit."""
    if partial := run.notes.get("partial"):
        return str(partial["flags"])
    return f"--limit {run.notes['limit']}" if "limit" in run.notes else None


def find_run(store: Store, prefix: str | None) -> StoredRun:
    """The run whose id starts with `prefix`, or the latest one."""
    return StoredRun(store, store.run(prefix)) if prefix else latest_run(store)


def latest_run(store: Store, eval: str | None = None) -> StoredRun:
    """The run last made here, else the newest. After a pull it may be either, so say which."""
    newest = store.runs(eval=eval, limit=1)
    if not newest:
        raise InputError(no_run_yet(store))
    run = store.latest()
    if run is None or eval not in (None, run.eval):
        run = newest[0]
    other = f" The newest in the store is {_described(newest[0])}." if run != newest[0] else ""
    tell(f"Taking run {_described(run)}.{other}")
    return StoredRun(store, run)


def no_run_yet(store: Store) -> str:
    return f"The store at {store.project.store_dir} holds no run yet. Make one with `oryx sweep`."


def _described(run: Run) -> str:
    when = f"{datetime.fromtimestamp(run.created / 1000):%Y-%m-%d %H:%M}"
    facts = filter(None, [run.eval, when, run.author and f"by {run.author}"])
    return f"{run.id[:8]} ({', '.join(facts)})"
