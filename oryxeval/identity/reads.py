"""What calls read.

A read cannot be pinned on one call: whatever one call reads may be kept and used by the next, even
in another arm. So reads belong to a reader (an arm, a scorer or a step), in a group that grows, and
each record names the group as it stood. A record is stored the moment its call ends, before the
sweep can know who needed what. So a reader also depends on the reads of others that it could have a
copy of, and on the files that its code names. When the sweep ends, those shown to be somebody
else's alone are released. A crash only leaves more dependencies than were needed.
"""

import itertools
import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from oryxeval import hook
from oryxeval.hook import Event, Stack, note
from oryxeval.identity import left_out, named, probes
from oryxeval.identity.commands import Commands
from oryxeval.identity.fingerprint import Fingerprint
from oryxeval.identity.groups import Groups
from oryxeval.identity.probes import CONTENTS, ENV, EXISTS, Thing, is_within
from oryxeval.identity.unseen import PATH_IN_JSON, UnseenReads, paths_in
from oryxstore import secrets
from oryxstore.project import Project
from oryxstore.records import Read


@dataclass
class _Reading:
    """One reader's reading of one thing, through one stack of functions."""

    thing: Thing
    digest: str
    stack: Stack
    code: Fingerprint
    is_named: bool
    """The reader's code or arguments name it."""
    repeated: bool = False
    """A later call read it again, so no copy is being kept."""
    ended: float = float("inf")
    """When the first call that read it ended."""

    def may_reach(self, other: Fingerprint) -> bool:
        """Whether a copy could be kept where the other code would find it."""
        in_library = not self.stack.libraries.isdisjoint(other.libraries)
        in_memory = not self.code.found.holders.isdisjoint(other.found.holders)
        return not self.repeated and (in_library or in_memory)


_Readings = dict[tuple[Thing, object, bytes], _Reading]
_kept: _Readings = {}
"""Reads of this process's earlier sweeps that may still sit in a cache."""
_set_from: dict[str, tuple[Fingerprint, Thing]] = {}
"""For each variable that a call has set: its code, and the last file that it read, such as .env."""


class Tracker:
    """Follows the reads of one sweep, and writes them to `sink`."""

    def __init__(self, project: Project, sink: Callable[[Read], None]) -> None:
        self.project = project
        self.sink = sink
        self.lock = threading.RLock()
        self.clock = itertools.count()
        self.commands = Commands(project)
        self.readers: list[Reader] = []
        self.readings: _Readings = {}
        self.relative: dict[str, str] = {}
        """For files opened from the working directory, the path as it was given."""
        self.read: set[str] = set()
        self.written: set[str] = set()
        self._learned: dict[str, hook.Signature] = {}
        self._names: dict[Thing, str | None] = {}

    def __enter__(self) -> "Tracker":
        hook.listen(self._notice_in_own_thread)
        return self

    def __exit__(self, *_: object) -> None:
        hook.stop_listening(self._notice_in_own_thread)
        with self.lock:
            by_thing: dict[Thing, list[_Reading]] = {}
            for key, reading in (_kept | self.readings).items():
                by_thing.setdefault(reading.thing, []).append(reading)
                _kept.pop(key, None)
                if reading.may_reach(reading.code) and not self.is_output(reading.thing):
                    _kept[key] = reading
            for reader in self.readers:
                hook.unobserved(reader.conclude, by_thing)

    def reader(self, fingerprint: Fingerprint, earlier: Iterable[Read] = ()) -> "Reader":
        """Start following an arm, scorer or step. `earlier` are its stored reads that hold."""
        with self.lock:
            reader = Reader(self, fingerprint, list(earlier))
            self.readers.append(reader)
        return reader

    def name(self, thing: Thing) -> str | None:
        """As records hold it. None for what is never a dependency."""
        if thing not in self._names:
            name = probes.name_of(self.project, thing)
            self._names[thing] = name and secrets.text(name)
        return self._names[thing]

    def learn_credentials(self, path: str) -> None:
        """A call may load its key from a file, as from a lazy .env."""
        signature = hook.signature(path)
        if self._learned.get(path) != signature:
            self._learned[path] = signature
            secrets.learn_file(path)

    def is_output(self, thing: Thing) -> bool:
        """Whether it is a log or the like: calls write it, and none reads what was there."""
        kind, target = thing
        return target in self.written and (kind == EXISTS or target not in self.read)

    def add(
        self, reader: "Reader", thing: Thing, digest: str, stack: Stack, began: int
    ) -> _Reading:
        """Note a read by a call that began at this time, for its reader and for the others."""
        key = thing, stack.functions, reader.code.key
        reading = self.readings.get(key)
        if reading and reading.digest == digest:
            reading.repeated |= began > reading.ended
        else:
            repeated = bool(reading and reading.repeated)
            reading = _Reading(thing, digest, stack, reader.code, reader.names(thing), repeated)
            self.readings[key] = reading
            for other in self.readers:
                if other is not reader and other.started:
                    other.share(reading)
        reader.own.add(thing)
        reader.hold(reading, own=True)
        return reading

    def wrote(self, path: str) -> None:
        if path not in self.written:
            self.written.add(path)
            for reader in self.readers:
                reader.forget_output(path)

    def _notice_in_own_thread(self, event: Event) -> None:
        """It goes to each running call that may have started the thread."""
        with self.lock:
            readers = [reader for reader in self.readers if reader.running]
            if functions := event.stack.functions:
                readers = [reader for reader in readers if reader.runs(functions)]
            naming = [reader for reader in readers if reader.was_given(event.target)]
            naming = naming or [r for r in readers if r.names(probes.file_at(event.target))]
            for reader in naming or readers:
                for call in list(reader.running):
                    call.notice(event)


class Reader:
    """An arm, a scorer or a step, with all that its calls depend on."""

    def __init__(self, tracker: Tracker, code: Fingerprint, earlier: list[Read]) -> None:
        self.tracker = tracker
        self.code = code
        self.started = False
        self.running: set[Call] = set()
        self.own: set[Thing] = set()
        """What its own calls were seen to read."""
        self.settled: dict[object, object] = {}
        self.groups = Groups(tracker.project, tracker.sink, tracker.name, tracker.relative)
        self.read_alone = {read.name for read in earlier if read.kind == probes.REREAD}
        """What its calls read anew each time in an earlier sweep, so that nobody got a copy."""
        self._earlier = {read.name for read in earlier}
        self._unseen = UnseenReads(tracker.project, code.found)

    def call(self) -> "Call":
        """A context manager around one call. Afterwards its `group` is what the record names."""
        return Call(self)

    def start(self) -> None:
        """Look at what the code names, which a reader that makes no call never needs."""
        self.started = True
        tracker, found = self.tracker, self.code.found
        self._watch(self._unseen.named_by_code())
        for thing, digest in named.read_by(tracker.project, found.statements).items():
            self.own.add(thing)
            self.groups.hold(thing, digest, None, own=False)
        for reading in _kept.values():
            if reading.code.key == self.code.key:
                self.hold(reading, own=True)
            # Other code's copy of an older text is in the key, unless a library has it.
            elif reading.stack.libraries or (
                reading.may_reach(self.code) and self._is_current(reading)
            ):
                self.share(reading)
        for reading in tracker.readings.values():
            self.share(reading)

    def note_inputs(self, inputs: object, as_json: str) -> None:
        """A case may name a file, such as a scan, that only native code opens."""
        possible = self._unseen.possible and PATH_IN_JSON.search(as_json)
        if possible and (paths := set(paths_in(inputs))):
            with self.tracker.lock:
                hook.unobserved(lambda: self._watch(self._unseen.named_by(paths)))

    def _watch(self, things: list[Thing]) -> None:
        """Depend on what may be read unseen, until `conclude` shows that it is not."""
        for thing in things:
            counted = thing in self.own or thing[1] in self.code.covered
            if not (counted or self.tracker.is_output(thing)):
                self.groups.watch(thing)

    def _is_current(self, reading: _Reading) -> bool:
        return probes.look(self.tracker.project, *reading.thing) == reading.digest

    def names(self, thing: Thing) -> bool:
        known = thing in self._unseen.named or self.tracker.name(thing) in self._earlier
        return known or self.was_given(thing[1])

    def was_given(self, path: str) -> bool:
        return any(is_within(path, place) for place in self.code.found.arguments)

    def runs(self, functions: Iterable[object]) -> bool:
        """Whether its code could be running any of these."""
        found = self.code.found
        return not found.functions.isdisjoint(functions) or hook.IMPORTS in found.modules

    def share(self, reading: _Reading) -> None:
        """Depend on another's read, if a cache could hand it on."""
        if self._may_have_copy(reading) and not self.tracker.is_output(reading.thing):
            self.hold(reading, own=False)

    def _may_have_copy(self, reading: _Reading) -> bool:
        """Not of what the other named and this one does not: a rubric, another arm's prompts."""
        theirs, thing = reading.code.found, reading.thing
        given = any(is_within(thing[1], place) for place in theirs.arguments)
        private = given or (reading.is_named and theirs.functions != self.code.found.functions)
        return reading.may_reach(self.code) and (self.names(thing) or not private)

    def hold(self, reading: _Reading, own: bool) -> None:
        kind, target = reading.thing
        covered = self.code.covered.get(target)
        if covered is None or (covered != reading.digest and kind != EXISTS):
            # A library's cache is one for all, so whoever refills it does so for everybody.
            replaces = own or bool(reading.stack.libraries)
            function = "".join(code.co_qualname for code in reading.stack.functions[:1])
            self.groups.hold(reading.thing, reading.digest, function, replaces)
        self._watch(self._unseen.behind(reading.thing, reading.digest))

    def forget_output(self, path: str) -> None:
        for kind in (*CONTENTS, EXISTS):
            if self.tracker.is_output((kind, path)):
                self.groups.release((kind, path))

    def conclude(self, readings: dict[Thing, list[_Reading]]) -> None:
        """Release what the sweep has shown this reader not to need."""
        functions = self.code.found.functions
        opened = self.tracker.written | {
            path
            for (kind, path), seen in readings.items()
            if kind in CONTENTS and any(each.code.found.functions == functions for each in seen)
        }
        unread = self._unseen.unread(opened)
        for thing in self.groups.things():
            seen = readings.get(thing, [])
            if thing in self.own:
                if seen and not any(each.may_reach(each.code) for each in seen):
                    self.groups.mark_read_alone(thing)
            elif self._is_unneeded(thing, seen, thing in unread):
                self.groups.release(thing)
        self.groups.check_watched(now=True)

    def _is_unneeded(self, thing: Thing, seen: list[_Reading], is_unread: bool) -> bool:
        """Whether nobody reads it, or only others for themselves, now or in an earlier sweep."""
        name, found = self.tracker.name(thing), self.code.found
        alone = [reader.code for reader in self.tracker.readers if name in reader.read_alone]
        if thing[1] in found.arguments or any(code is self.code for code in alone):
            return False
        keys = {code.key for code in alone}
        if any(each.code.key not in keys and self._may_have_copy(each) for each in seen):
            return False
        others = alone + [each.code for each in seen]
        # That a scorer opens it in Python does not show that this code has no native reader.
        if thing in self._unseen and self._unseen.possible:
            others = [code for code in others if code.found.functions == found.functions]
        return bool(others) or is_unread


class Call(hook.ReadListener):
    """One call's reads and writes, from its start until its record can be stored."""

    def __init__(self, reader: Reader) -> None:
        super().__init__(reader.settled)
        self.group = 0
        self._reader = reader
        self._found: dict[Thing, set[str]] = {}
        self._signatures: dict[Thing, hook.Signature] = {}
        self._readings: list[_Reading] = []
        self._made: set[str] = set()
        """Files and folders that hold only what this call put there."""
        self._set: list[str] = []

    def __enter__(self) -> "Call":
        reader = self._reader
        with reader.tracker.lock:
            if not reader.started:
                hook.unobserved(reader.start)
            self._began, self._since = next(reader.tracker.clock), reader.groups.replaced
            reader.running.add(self)
            hook.own_threads.heard.clear()
        self._token = hook.CALL.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        hook.CALL.reset(self._token)
        with self._reader.tracker.lock:
            self._reader.running.discard(self)
            self.group = hook.unobserved(self._finish)

    def notice(self, event: Event) -> bool:
        action, target = event.action, event.target
        tracker = self._reader.tracker
        with tracker.lock:
            if action == "setenv":
                name, _, value = target.partition("=")
                secrets.learn({name: value})
                probes.call_sets(name)
                self._set.append(name)
                for thing in list(self._signatures)[-1:]:
                    _set_from[name] = self._reader.code, thing
            elif action in ("write", "append", "mkdir"):
                # A default that is written for want of a file is an input from then on.
                is_default = probes.MISSING in self._found.get((EXISTS, target), ())
                if not is_default and (action == "write" or not os.path.exists(target)):
                    self._made.add(target)
                tracker.wrote(target)
            else:
                return False not in [self._read(thing, event) for thing in self._things(event)]
        return False

    def _things(self, event: Event) -> list[Thing]:
        action, target, found = event.action, event.target, self._reader.code.found
        if action == ENV:
            return self._variable(target) if left_out.counts_variable(target) else []
        if action == "spawn":
            folder, *words = target.split("\0")
            things = self._reader.tracker.commands.things(folder, words)
            return things + named.variables(found.names)
        if action == "copyenv" and (event.stack.libraries or named.spawns(found)):
            starts = [f"{library.upper()}_" for library in event.stack.libraries]
            return named.variables([*found.names, *starts])
        if action == "copyenv":
            return [(ENV, "*")]
        return [probes.file_at(target) if action == probes.FILE else (action, target)]

    def _variable(self, name: str) -> list[Thing]:
        """A variable counts as it was before calls set it, so other code needs its source too."""
        setter, source = _set_from.get(name, (self._reader.code, (ENV, name)))
        is_own = setter.found.functions == self._reader.code.found.functions
        return [(ENV, name)] if is_own else [(ENV, name), source]

    def _read(self, thing: Thing, event: Event) -> bool:
        """Depend on a thing. True once later calls need not report it."""
        tracker, (kind, target) = self._reader.tracker, thing
        if kind in CONTENTS:
            tracker.learn_credentials(target)
        if tracker.name(thing) is None or (kind == EXISTS and target in tracker.written):
            return True
        if any(is_within(target, made) for made in self._made):
            return False
        if kind != EXISTS:
            tracker.read.add(target)
        if kind in CONTENTS:
            self._signatures.setdefault(thing, probes.signature(target))
        if kind == probes.FILE and event.relative:
            tracker.relative[target] = secrets.text(event.relative)
        digest = probes.look(tracker.project, kind, target)
        self._found.setdefault(thing, set()).add(digest)
        self._readings.append(tracker.add(self._reader, thing, digest, event.stack, self._began))
        return self._readings[-1].repeated

    def _finish(self) -> int:
        tracker, groups = self._reader.tracker, self._reader.groups
        for name in self._set:
            probes.call_has_set(name)
        for reading in self._readings:
            reading.ended = min(reading.ended, next(tracker.clock))
        # It was hashed a moment before the call read it, so an edit since may be what it got.
        for thing, signature in self._signatures.items():
            if probes.signature(thing[1]) != signature:
                self._found[thing].add(probes.look(tracker.project, *thing))
        groups.check_watched(now=False)
        return groups.group_for(self._since, self._found)


def note_again(project: Project, reads: Iterable[Read]) -> None:
    """Count the stored reads of a step or a request as reads of the call that is running."""
    for kind, name in dict.fromkeys((read.kind, read.name) for read in reads if not read.released):
        if kind not in probes.BOOKKEEPING:
            note(kind, name if kind in (ENV, probes.REF) else os.path.join(project.root, name))
