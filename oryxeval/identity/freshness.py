"""Whether a stored output or score can be used again, and if not, why."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from oryxeval.identity.checker import Checker
from oryxstore.records import Output, Read, Score

if TYPE_CHECKING:
    from oryxstore.store import Store

Check = Callable[[Iterable[Read]], list[str]]


class Freshness:
    """Decides for records that were found by their key, looking at each file and variable once.

    `check` replaces the look at this process's files, for calls that are made somewhere else.
    `voided` is the time before which no output holds. Outputs must all be of one scope, since one
    may carry such a time for the rest.
    """

    def __init__(
        self,
        store: "Store",
        records: Iterable[Output | Score],
        check: Check | None = None,
        voided: int = 0,
    ) -> None:
        records = list(records)
        self._voided = max([voided, *(r.voids or 0 for r in records if isinstance(r, Output))])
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
        if isinstance(record, Output) and record.created < self._voided:
            return ["a re-check found that something unseen had changed"]
        if isinstance(record, Output) and _is_damaged(record):
            return ["its stored output was damaged by redaction"]
        if case_name is not None and record.named not in (None, case_name):
            return ["the code reads the case's name, which changed"]
        group = record.reads
        if group not in self._changed:
            lost = ["the list of what it read is missing"]
            self._changed[group] = self._check(self.reads[group]) if group in self.reads else lost
        return self._changed[group]


def _is_damaged(output: Output) -> bool:
    """Format 1, which never set `services`, replaced credentials for good."""
    texts = (output.value, output.attributes, output.artifacts)
    return output.services is None and any("[redacted]" in (text or "") for text in texts)
