"""A recorded run, read back. None of the eval's code is needed."""

from dataclasses import replace
from functools import cached_property
from typing import cast

from oryxeval.engine.table import CaseTable, case_table
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.types import Verdict
from oryxstore.bulk import in_bulk
from oryxstore.errors import InputError
from oryxstore.records import Row, Run
from oryxstore.store import Store


class StoredRun:
    def __init__(
        self, store: Store, run: Run, spec: Spec | None = None, verdict: Verdict | None = None
    ) -> None:
        """A run that was just made brings its own `spec`, callables and all, and its verdict."""
        self.store = store
        self.run = run
        self._spec = spec
        self._verdict = verdict

    @cached_property
    def rows(self) -> dict[str, list[Row]]:
        return {arm.name: self.store.rows(arm.sheet) for arm in self.run.arms}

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
        return rejudge(self.table, spec, recorded)


def find_run(store: Store, prefix: str | None) -> StoredRun:
    """The run whose id starts with `prefix`, or the latest one."""
    run = store.latest() if prefix is None else store.run(prefix)
    if run is None:
        raise InputError("The store holds no run yet. Make one with `oryx sweep`.")
    return StoredRun(store, run)
