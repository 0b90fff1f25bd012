"""Whether what stored records read is still as they found it."""

import os
from collections.abc import Iterable

from oryxeval.identity import hook, probes, suspects, tables
from oryxeval.identity.fingerprint import Fingerprint
from oryxstore.project import Project
from oryxstore.records import Read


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
        into a new file. Only in folders that the old code read from is it trusted to do the same.
        """
        project, found = self._project, fingerprint.found
        things = {(read.kind, read.name): None for read in reads}
        present = [name for kind, name in things if kind == probes.FILE and self._look(kind, name)]
        known = {os.path.join(project.root, os.path.dirname(name)) for name in present}
        named = suspects.by_name(project, found, blind=True)
        guessed = [s for s in named if known.isdisjoint((s.folder, os.path.dirname(s.target)))]
        for kind, target, *_ in (*fingerprint.suspects, *guessed):
            name = target if kind == probes.ENV else probes.name_in(project, target)
            if name and target not in fingerprint.covered:
                things[kind, name] = None
        for name in sorted(suspects.variable_names(found.texts)):
            if probes.is_setting(name, by_project=False):
                things[probes.ENV, name] = None
        return [Read(group, kind, name, self._look(kind, name)) for kind, name in things]

    def _look(self, kind: str, name: str) -> str:
        if kind == probes.REREAD:
            return ""
        if (kind, name) not in self._now:
            self._now[kind, name] = hook.unobserved(probes.current, self._project, kind, name)
        return self._now[kind, name]


def _reason(read: Read, now: str) -> str:
    if read.kind == probes.ENV:
        return f"${read.name} changed"
    if read.kind == probes.REF:
        return f"git ref {read.name} moved"
    if read.kind == probes.TABLE:
        path, table, _ = tables.split(read.name)
        return f"table {table} in {path} changed"
    if now == probes.MISSING:
        return f"{read.name} is gone"
    if read.digest == probes.MISSING:
        return f"{read.name} now exists"
    if read.kind == probes.GLOB:
        return f"other files match {read.name}"
    return (
        f"{read.name}/ holds other files" if read.kind == probes.FOLDER else f"{read.name} changed"
    )
