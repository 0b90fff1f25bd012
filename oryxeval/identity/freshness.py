"""Whether a stored output or score can be used again, and if not, why."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from oryxeval import hook
from oryxeval.identity import named, probes
from oryxeval.identity.fingerprint import Fingerprint
from oryxstore.project import Project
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


class Checker:
    """Compares stored reads with what is there now, looking at each thing once."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._now: dict[tuple[str, str], str] = {}

    def stale(self, reads: Iterable[Read]) -> list[str]:
        """What has changed, in words. Empty when every read still holds."""
        reasons: dict[str, str] = {}
        for read in sorted(reads, key=lambda read: read.kind == probes.RELATIVE):
            if (
                read.kind == probes.REREAD
                or (now := self._look(read.kind, read.name)) == read.digest
            ):
                continue
            if read.kind != probes.RELATIVE:
                reasons.setdefault(read.name, _reason(read, now))
            elif now != probes.MISSING and not reasons:
                reasons[read.name] = f"{read.name} is another file from this working directory"
        return list(reasons.values())

    def reread(self, group: int, reads: Iterable[Read], fingerprint: Fingerprint) -> list[Read]:
        """The same things as they are now, in a new group, for outputs adopted by other code.

        That code has made no call, so whatever it names counts too: it may have moved a prompt
        into a new file. It is trusted only with files like those that the old code read, and
        in the same folders.
        """
        project, found = self._project, fingerprint.found
        things = {(read.kind, read.name): None for read in reads if read.kind != probes.TABLE}
        present = [name for kind, name in things if kind == probes.FILE and self._look(kind, name)]
        known = {os.path.join(project.root, os.path.dirname(name)) for name in present}
        endings = tuple({os.path.splitext(name)[1] for name in present})
        more = [*named.read_by(project, found.statements), *named.variables(found.names)]
        more += [
            thing
            for thing, folder in named.presumed(project, found, anything=True)
            if known.isdisjoint((folder, os.path.dirname(thing[1])))
            or not (thing[1].endswith(endings) or thing[0] == probes.FOLDER)
        ]
        for thing in more:
            if (name := probes.name_of(project, thing)) and thing[1] not in fingerprint.covered:
                things[thing[0], name] = None
        return [Read(group, kind, name, self._look(kind, name)) for kind, name in things]

    def _look(self, kind: str, name: str) -> str:
        if kind == probes.REREAD:
            return ""
        if (kind, name) not in self._now:
            self._now[kind, name] = hook.unobserved(probes.current, self._project, kind, name)
        return self._now[kind, name]


def _reason(read: Read, now: str) -> str:
    if read.kind == probes.ENV:
        whole = "the environment changed, and the code copies all of it"
        return whole if read.name == "*" else f"${read.name} changed"
    if read.kind == probes.REF:
        return f"git ref {read.name} moved"
    if read.kind == probes.TABLE:
        return f"{read.name.partition('#')[0]} now counts as a whole file"
    if read.digest == probes.EDITED:
        return f"{read.name} changed while the calls ran"
    if now == probes.MISSING:
        return f"{read.name} is gone"
    if read.digest == probes.MISSING:
        return f"{read.name} now exists"
    if read.kind == probes.GLOB:
        return f"other files match {read.name}"
    return (
        f"{read.name}/ holds other files" if read.kind == probes.FOLDER else f"{read.name} changed"
    )
