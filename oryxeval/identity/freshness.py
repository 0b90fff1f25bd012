"""Whether a stored output or score can be used again, and if not, why."""

from collections.abc import Callable, Iterable

from oryxeval.identity.checker import Checker
from oryxstore.records import Output, Read, Score
from oryxstore.store import Store

Check = Callable[[Iterable[Read]], list[str]]


class Freshness:
    """Decides for records that were found by their key, looking at each file and variable once.

    `check` replaces the look at this process's files, for calls that are made somewhere else.
    """

    def __init__(
        self, store: Store, records: Iterable[Output | Score], check: Check | None = None
    ) -> None:
        self.reads = {0: [], **store.reads({record.reads for record in records} - {0})}
        """What the records read, by group."""
        self._check = check or Checker(store.project).stale
        self._changed: dict[int, list[str]] = {0: []}

    def holds(self, record: Output | Score, case_name: str | None = None) -> bool:
        return not self.why_not(record, case_name)

    def why_not(self, record: Output | Score, case_name: str | None = None) -> list[str]:
        """The reasons in words, and none if the record holds."""
        if record.error is not None:
            return ["it failed last time"]
        if case_name is not None and record.named not in (None, case_name):
            return ["the code reads the case's name, which changed"]
        group = record.reads
        if group not in self._changed:
            lost = ["the list of what it read is missing"]
            self._changed[group] = self._check(self.reads[group]) if group in self.reads else lost
        return self._changed[group]
