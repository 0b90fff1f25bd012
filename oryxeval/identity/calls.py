"""One call's reads and writes, from the moment it starts until its record can be stored."""

import os
from dataclasses import dataclass
from types import TracebackType
from typing import TYPE_CHECKING

from oryxeval.identity import hook, probes, witness
from oryxeval.identity.groups import Thing
from oryxeval.identity.probes import is_within
from oryxeval.identity.witness import Touch

if TYPE_CHECKING:
    from oryxeval.identity.reads import Owner, Sighting


class Call:
    """One call of an owner. After the block, `group` is what its record depends on."""

    __slots__ = (
        "_began",
        "_made",
        "_owner",
        "_read_back",
        "_reads",
        "_set",
        "_since",
        "_token",
        "_wrote",
        "group",
    )

    def __init__(self, owner: "Owner") -> None:
        self.group = 0
        self._owner = owner
        self._reads: dict[Touch, _Reading] = {}
        self._read_back: set[Touch] = set()
        self._wrote: set[str] = set()
        self._made: list[str] = []
        self._set: list[str] = []

    def __enter__(self) -> "Call":
        owner = self._owner
        with owner.tracker.lock:
            hook.unobserved(owner.start)
            self._began, self._since = next(owner.tracker.clock), owner.groups.replaced
            owner.running.add(self)
        self._token = witness.CALL.set(self.notice)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        witness.CALL.reset(self._token)
        with self._owner.tracker.lock:
            self._owner.running.discard(self)
            self.group = hook.unobserved(self._finish)

    def notice(self, action: str, touch: Touch) -> None:
        tracker, target = self._owner.tracker, touch.target
        thing = touch.kind, target
        with tracker.lock:
            if tracker.name(thing) is None:
                return
            if action == "connect":
                self._owner.connect(target)
            if action == "setenv":
                probes.call_sets(target)
                self._set.append(target)
            elif action in ("write", "mkdir"):
                if action == "mkdir" and not os.path.exists(target):
                    self._made.append(target)
                self._write(target)
            elif target not in self._wrote and not any(is_within(target, f) for f in self._made):
                signature = probes.signature(target) if touch.kind in _FILES else None
                digest = probes.look(tracker.project, *thing)
                reading = self._reads.setdefault(touch, _Reading(action, signature, digest))
                if digest != reading.digest:
                    reading.torn = digest
                if not tracker.is_output(thing):
                    reading.sighting = tracker.publish(self._owner, touch, digest, self._began)
            elif action == "read":
                self._read_back.add(touch)

    def _write(self, target: str) -> None:
        self._wrote.add(target)
        used = any(
            touch.target == target and touch.kind in _FILES and reading.digest != probes.MISSING
            for touch, reading in self._reads.items()
        )
        self._owner.tracker.wrote(target, after_reading=used)

    def _finish(self) -> int:
        owner, tracker = self._owner, self._owner.tracker
        for name in self._set:
            probes.call_has_set(name)
        read: dict[Thing, set[str]] = {}
        for touch, reading in self._reads.items():
            thing = touch.kind, touch.target
            moved = touch.kind in _FILES and probes.signature(touch.target) != reading.signature
            # Opened for reading and writing both: only what becomes of the file tells which.
            two_way = reading.action == "update" or (
                reading.action == "connect" and owner.writes_sql
            )
            if two_way and moved:
                self._write(touch.target)
            if not two_way and touch.target not in self._wrote:
                tracker.consult(thing)
            if tracker.is_output(thing):
                continue
            sighting = reading.sighting or tracker.publish(
                owner, touch, reading.digest, self._began
            )
            sighting.ended = min(sighting.ended, next(tracker.clock))
            read.setdefault(thing, set()).add(reading.digest)
            # We hash a moment before the call reads, so an edit since may be what it got.
            if moved or reading.torn:
                read[thing] |= {
                    probes.look(tracker.project, *thing),
                    reading.torn or reading.digest,
                }
        self._hold_created()
        owner.check_suspects()
        return owner.groups.group_for(self._since, read)

    def _hold_created(self) -> None:
        """A default that this call wrote for want of a file, and then used as later calls will."""
        for touch in self._read_back:
            target, tracker = touch.target, self._owner.tracker
            found = [each.digest for asked, each in self._reads.items() if asked.target == target]
            if probes.MISSING in found and os.path.isfile(target):
                tracker.created.add(target)
                self._owner.own(touch, probes.look(tracker.project, touch.kind, target))


@dataclass(slots=True)
class _Reading:
    action: str
    signature: probes.Signature
    digest: str
    torn: str | None = None
    """What a later read in the same call found, if that was something else."""
    sighting: "Sighting | None" = None


_FILES = (probes.FILE, probes.SETTINGS)
