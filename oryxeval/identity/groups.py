"""One reader's dependencies, written to the store as groups of `Read` rows.

Rows are only ever added to a group. When something changes while the sweep runs, a new group
starts with its new digest, and earlier records keep the old one. A call that ran across the change
may have used either, so it gets a group with both, which no later state can satisfy.
"""

import time
from collections.abc import Callable

from oryxeval.identity import probes
from oryxeval.identity.probes import Thing
from oryxstore.project import Project
from oryxstore.records import Read, new_id

Entry = tuple[Thing, str]

_UNSEEN = "unseen"
_WATCH_SHARE = 0.02
"""The part of the time that checking on unseen files may take."""


class Groups:
    def __init__(
        self,
        project: Project,
        sink: Callable[[Read], None],
        name: Callable[[Thing], str | None],
        relative: dict[str, str],
    ) -> None:
        self._project = project
        self._sink = sink
        self._name = name
        self._relative = relative
        self._held: dict[Thing, dict[tuple[object, bool], str]] = {}
        """Each thing's digest by who read it: the function, and whether in this reader's call."""
        self._group = 0
        self._unwritten: list[Entry] = []
        self._rows: dict[Thing, dict[tuple[int, str], list[Read]]] = {}
        self._spent: set[tuple[int, Thing]] = set()
        self._old: list[Entry] = []
        self._watched: dict[Thing, object] = {}
        self._next_check = 0.0

    @property
    def replaced(self) -> int:
        """How many digests have been replaced so far."""
        return len(self._old)

    def things(self) -> list[Thing]:
        return list(self._held)

    def hold(self, thing: Thing, digest: str, site: object, own: bool) -> None:
        """Depend on a thing. A function that reads it again replaces what it read before."""
        if self._name(thing) is None:
            return
        held = self._held.setdefault(thing, {})
        if held.get((site, own)) == digest:
            return
        before = set(held.values())
        if own:
            held.pop((site, False), None)
            held.pop((_UNSEEN, False), None)
            self._watched.pop(thing, None)
        held[site, own] = digest
        if gone := before - set(held.values()):
            self._old += [(thing, old) for old in gone]
            self._group = 0
        self._unwritten.append((thing, digest))

    def watch(self, thing: Thing) -> None:
        """Depend on something that may be read unseen, at any moment."""
        if self._name(thing) is not None:
            if thing[0] in probes.CONTENTS:
                self._watched[thing] = probes.signature(thing[1])
            self.hold(thing, probes.look(self._project, *thing), _UNSEEN, own=False)

    def check_watched(self, now: bool) -> None:
        """Look for edits to the watched files. Many files are checked less often than a few."""
        started = time.perf_counter()
        if not self._watched or (len(self._watched) > 4 and not now and started < self._next_check):
            return
        for thing, known in list(self._watched.items()):
            if probes.signature(thing[1]) != known:
                self._restart_from(thing)
        self._next_check = started + (time.perf_counter() - started) / _WATCH_SHARE

    def _restart_from(self, thing: Thing) -> None:
        """A watched file changed at a moment unknown, so the records so far may be of either."""
        before = self._held[thing].get((_UNSEEN, False))
        self.watch(thing)
        if self._held[thing][_UNSEEN, False] != before:
            for group, digest in list(self._rows.get(thing, ())):
                if digest == before:
                    self._write(group, thing, probes.EDITED)

    def release(self, thing: Thing) -> None:
        self._held.pop(thing, None)
        self._watched.pop(thing, None)
        for (group, _), rows in self._rows.pop(thing, {}).items():
            for row in rows:
                self._sink(row._replace(released=True))
            # Released rows cannot come back, so a later read of this needs a new group.
            self._spent.add((group, thing))

    def mark_read_alone(self, thing: Thing) -> None:
        name = self._name(thing)
        if self._group and name and thing[0] in (probes.FILE, probes.EXISTS):
            self._sink(Read(self._group, probes.REREAD, name, ""))

    def group_for(self, since: int, read: dict[Thing, set[str]]) -> int:
        """The group for a call that just ended. `since` is what `replaced` was when it began."""
        if (
            not (read or self._unwritten)
            and since == len(self._old)
            and (self._group or not self._held)
        ):
            return self._group
        others = [(t, d) for t, d in self._old[since:] if t not in read and t in self._held]
        others += [
            (thing, digest)
            for thing, digests in read.items()
            for digest in digests
            if thing in self._held and digest not in self._held[thing].values()
        ]
        if others:
            return self._start([*self._entries(), *others])
        if any((self._group, thing) in self._spent for thing, _ in self._unwritten):
            self._group = 0
        if self._group:
            for thing, digest in self._unwritten:
                if digest in self._held.get(thing, {}).values():
                    self._write(self._group, thing, digest)
        else:
            self._group = self._start(self._entries())
        self._unwritten.clear()
        return self._group

    def _entries(self) -> list[Entry]:
        return [(thing, digest) for thing, held in self._held.items() for digest in held.values()]

    def _start(self, entries: list[Entry]) -> int:
        group = new_id() if entries else 0
        for thing, digest in entries:
            self._write(group, thing, digest)
        return group

    def _write(self, group: int, thing: Thing, digest: str) -> None:
        written = self._rows.setdefault(thing, {})
        if (group, digest) in written:
            return
        rows = [Read(group, thing[0], str(self._name(thing)), digest)]
        if thing[0] == probes.FILE and thing[1] in self._relative:
            rows.append(Read(group, probes.RELATIVE, self._relative[thing[1]], digest))
        written[group, digest] = rows
        for row in rows:
            self._sink(row)
