"""What calls read, and whether it still holds.

A read cannot be pinned on one call: whatever one call reads may be kept and used by the next,
even in another arm. So reads belong to an owner (an arm or a scorer), in a group that grows, and
each record names the group as it stood. A record is stored the moment its call ends, before the
sweep can know who needed what. So an owner also holds, on suspicion, the reads of others that it
could have had a copy of, and the files that its code names. When the sweep ends, those shown to
be somebody else's alone are released. A crash only leaves more dependencies than were needed.
"""

import itertools
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import TracebackType

from oryxeval.identity import hook, memos, probes, state, suspects, tables, witness
from oryxeval.identity.calls import Call
from oryxeval.identity.checker import Checker
from oryxeval.identity.fingerprint import Fingerprint
from oryxeval.identity.groups import Groups, Thing
from oryxeval.identity.probes import is_within
from oryxeval.identity.witness import Touch, note
from oryxstore.project import Project
from oryxstore.records import Read
from oryxstore.secrets import Scrubber

__all__ = ["Call", "Checker", "Owner", "Tracker", "note"]


@dataclass
class Sighting:
    """One owner's reading of one thing, through one stack of functions."""

    touch: Touch
    digest: str
    reader: Fingerprint
    claimed: bool
    """The reader's code or arguments name it."""
    ended: float = float("inf")
    """When the first call that read it ended."""
    reread: bool = False
    """A later call read it again, so no copy is being kept."""

    def could_reach(self, other: Fingerprint, *, hindsight: bool) -> bool:
        """Whether `other` could use a kept copy. Hindsight knows which state calls changed."""
        ours, theirs = self.reader.found, other.found
        if self.reread:
            return False
        if not self.touch.stack.libraries.isdisjoint(other.libraries):
            return True
        if not ours.caches.keys().isdisjoint(theirs.caches):
            return True
        shared = ours.holders & theirs.holders
        return any(itertools.starmap(state.changed, shared)) if hindsight else bool(shared)


_SightingKey = tuple[Thing, object, bytes]
_kept: dict[_SightingKey, Sighting] = {}
"""Reads of this process's earlier sweeps that may still sit in a cache."""


class Tracker:
    """Follows the reads of one sweep."""

    def __init__(self, project: Project, sink: Callable[[Read], None], scrubber: Scrubber) -> None:
        self.project = project
        self.sink = sink
        self.lock = threading.RLock()
        self.clock = itertools.count()
        self.owners: list[Owner] = []
        self.sightings: dict[_SightingKey, Sighting] = {}
        self.relative: dict[str, str] = {}
        self.written: set[str] = set()
        """Paths that calls wrote."""
        self.consulted: set[str] = set()
        """Those that some call read without writing: inputs, whoever else writes them."""
        self.created: set[str] = set()
        """Those that one call found missing, wrote and then read: inputs, until written again."""
        self._overwritten: set[str] = set()
        self._scrubber = scrubber
        self._names: dict[Thing, str | None] = {}

    def __enter__(self) -> "Tracker":
        hook.install()
        state.calls_begin()
        witness.listen(self._stray)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        witness.stop_listening(self._stray)
        hook.unobserved(state.calls_end)
        with self.lock:
            for key, sighting in self.sightings.items():
                _kept.pop(key, None)
                kept = sighting.could_reach(sighting.reader, hindsight=True)
                if kept and not self.is_output(key[0]):
                    _kept[key] = sighting
            hook.unobserved(self._conclude)

    def owner(self, fingerprint: Fingerprint, earlier: Iterable[Read] = ()) -> "Owner":
        """`earlier` are the entries of its stored groups that still hold."""
        with self.lock:
            owner: Owner = hook.unobserved(Owner, self, fingerprint, list(earlier))
            self.owners.append(owner)
            for sighting in _kept.values():
                if sighting.could_reach(fingerprint, hindsight=True):
                    owner.inherit(sighting)
            for sighting in self.sightings.values():
                owner.overhear(sighting)
        return owner

    def name(self, thing: Thing) -> str | None:
        """As records hold it. None for what is never a dependency."""
        if thing not in self._names:
            kind, target = thing
            name = (
                target if kind in (probes.ENV, probes.REF) else probes.name_in(self.project, target)
            )
            self._names[thing] = name and self._scrubber.text(name)
        return self._names[thing]

    def is_output(self, thing: Thing) -> bool:
        """Whether it is a log, a counter or the like: every call that read it wrote it too."""
        kind, target = thing
        return target in self.written and (kind == probes.EXISTS or target not in self.consulted)

    def publish(self, owner: "Owner", touch: Touch, digest: str, began: int) -> Sighting:
        thing = touch.kind, touch.target
        key = thing, touch.stack.functions, owner.fingerprint.key
        sighting = self.sightings.get(key)
        if sighting and sighting.digest == digest:
            sighting.reread |= began > sighting.ended
        else:
            if touch.relative:
                self.relative[touch.target] = self._scrubber.text(touch.relative)
            reread = bool(sighting and sighting.reread)
            sighting = Sighting(touch, digest, owner.fingerprint, owner.names(thing), reread=reread)
            self.sightings[key] = sighting
            for other in self.owners:
                if other is not owner:
                    other.overhear(sighting)
        owner.own(touch, digest)
        return sighting

    def wrote(self, target: str, after_reading: bool) -> None:
        if after_reading:
            self._overwritten.add(target)
        if target not in self.written or target in self.created:
            self.created.discard(target)
            self.written.add(target)
            for owner in self.owners:
                owner.forget_output(target)

    def consult(self, thing: Thing) -> None:
        target = thing[1]
        if thing[0] != probes.EXISTS and target not in self.consulted:
            self.consulted.add(target)
            # It was taken for a counter, but is an input that a call edited after using it.
            if target in self._overwritten:
                for owner in self.owners:
                    owner.groups.void(thing)

    def _stray(self, action: str, touch: Touch) -> None:
        """A touch in a thread of the user's own: it goes to each call that may have started it."""
        with self.lock:
            owners = [owner for owner in self.owners if owner.running]
            if functions := touch.stack.functions:
                owners = [owner for owner in owners if owner.runs(functions)]
            naming = [owner for owner in owners if owner.declares(touch.target)]
            naming = naming or [o for o in owners if o.names((touch.kind, touch.target))]
            for owner in naming or owners:
                for call in list(owner.running):
                    call.notice(action, touch)

    def _conclude(self) -> None:
        by_thing: dict[Thing, list[Sighting]] = {}
        for key, sighting in (_kept | self.sightings).items():
            by_thing.setdefault(key[0], []).append(sighting)
        for owner in self.owners:
            owner.conclude(by_thing)
            memos.remember(owner.fingerprint.found.nodes)


class Owner:
    """An arm or a scorer."""

    def __init__(self, tracker: Tracker, fingerprint: Fingerprint, earlier: list[Read]) -> None:
        self.tracker = tracker
        self.fingerprint = fingerprint
        self.running: set[Call] = set()
        self.groups = Groups(tracker.project, tracker.sink, tracker.name, tracker.relative)
        self.read_privately = {read.name for read in earlier if read.kind == probes.REREAD}
        self.writes_sql = tables.are_written(fingerprint.found.texts)
        self._earlier = {read.name for read in earlier}
        self._named = {(s.kind, s.target) for s in fingerprint.suspects if not s.folder}
        self._own: set[Thing] = set()
        self._by_folder: dict[str, list[Thing]] = {}
        self._databases: set[str] = set()
        self._started = False

    def call(self) -> Call:
        return Call(self)

    def start(self) -> None:
        """Look at the suspects, which an owner that makes no call never needs."""
        if self._started:
            return
        self._started = True
        for suspect in self.fingerprint.suspects:
            thing = suspect.kind, suspect.target
            if suspect.target.endswith(probes.DATABASES):
                self.connect(suspect.target)
            if self.tracker.is_output(thing) or suspect.target in self.fingerprint.covered:
                continue
            if suspect.seen is None:
                self.groups.watch(thing)
            else:
                self._own.add(thing)
                self.groups.hold(thing, suspect.seen, suspect.site, own=False, unless_newer=True)
            if suspect.folder:
                self._by_folder.setdefault(suspect.folder, []).append(thing)

    def connect(self, database: str) -> None:
        """The file may prove to be a log as well, so depend on the tables that are read."""
        if self.writes_sql and database not in self._databases:
            self._databases.add(database)
            for table in tables.read_by(self.fingerprint.found.texts, database):
                self.groups.watch((probes.TABLE, table))

    def names(self, thing: Thing) -> bool:
        return (
            thing in self._named
            or self.declares(thing[1])
            or self.tracker.name(thing) in self._earlier
        )

    def declares(self, path: str) -> bool:
        return any(is_within(path, place) for place in self.fingerprint.declared)

    def runs(self, functions: Iterable[object]) -> bool:
        known = self.fingerprint.found.functions
        return not known.isdisjoint(functions) or witness.IMPORTS in self.fingerprint.modules

    def own(self, touch: Touch, digest: str) -> None:
        thing = touch.kind, touch.target
        self._own.add(thing)
        self._hold(touch, digest, own=True)

    def inherit(self, sighting: Sighting) -> None:
        if sighting.reader.key == self.fingerprint.key:
            self._hold(sighting.touch, sighting.digest, own=True)
        else:
            self.overhear(sighting)

    def overhear(self, sighting: Sighting) -> None:
        if self._may_share(sighting) and sighting.could_reach(self.fingerprint, hindsight=False):
            self._hold(sighting.touch, sighting.digest, own=False)

    def _may_share(self, sighting: Sighting) -> bool:
        """Not if the reader named it and this owner did not: a rubric, or another arm's prompts."""
        touch = sighting.touch
        if any(is_within(touch.target, place) for place in sighting.reader.declared):
            return self.names((touch.kind, touch.target))
        same_code = sighting.reader.found.functions == self.fingerprint.found.functions
        return same_code or not sighting.claimed or self.names((touch.kind, touch.target))

    def _hold(self, touch: Touch, digest: str, own: bool) -> None:
        covered = self.fingerprint.covered.get(touch.target)
        if covered is None or (covered != digest and touch.kind != probes.EXISTS):
            # A library's cache is one for all, so whoever refills it does so for everybody.
            replaces = own or bool(touch.stack.libraries)
            self.groups.hold((touch.kind, touch.target), digest, witness.site_of(touch), replaces)

    def forget_output(self, target: str) -> None:
        for kind in (probes.FILE, probes.SETTINGS, probes.EXISTS):
            if self.tracker.is_output((kind, target)):
                self.groups.release((kind, target))
        for folder in [folder for folder in self._by_folder if is_within(target, folder)]:
            listing = probes.FOLDER, folder
            if listing not in self._own:
                self.groups.release(listing)

    def check_suspects(self, *, last: bool = False) -> None:
        for thing in self.groups.moved(last):
            if thing[1] in self._databases:
                self.tracker.wrote(thing[1], after_reading=False)
            else:
                self.groups.restart_from(thing)

    def conclude(self, sightings: dict[Thing, list[Sighting]]) -> None:
        """Release what the sweep has shown this owner not to need."""
        blind = suspects.is_blind(self.fingerprint.found)
        touched = {target for _, target in sightings} | self.tracker.written
        in_sight = [f for f in self._by_folder if any(is_within(t, f) for t in touched)]
        unread = set() if blind else {t for f in in_sight for t in self._by_folder[f]} - self._named
        for thing in self.groups.things():
            seen = sightings.get(thing, [])
            if thing in self._own:
                if seen and not any(s.could_reach(s.reader, hindsight=True) for s in seen):
                    self.groups.mark_private(thing)
            elif self._is_anothers(thing, seen, blind) or (thing in unread and not seen):
                self.groups.release(thing)
        self.check_suspects(last=True)

    def _is_anothers(self, thing: Thing, seen: list[Sighting], blind: bool) -> bool:
        """Whether others were shown to read it for themselves, in this sweep or an earlier one."""
        name, own = self.tracker.name(thing), self.fingerprint
        proven = [o.fingerprint for o in self.tracker.owners if name in o.read_privately]
        if thing[1] in own.declared or any(reader is own for reader in proven):
            return False
        keys = {reader.key for reader in proven}
        for sighting in seen:
            unproven = sighting.reader.key not in keys and self._may_share(sighting)
            if unproven and sighting.could_reach(own, hindsight=True):
                return False
        readers = proven + [sighting.reader for sighting in seen]
        # Only the same code, seen to read it in Python, shows that no native reader does.
        if thing in self._named and (blind or thing[1].endswith(suspects.NATIVE_FILES)):
            readers = [r for r in readers if r.found.functions == own.found.functions]
        return bool(readers)
