"""Merging small segments, because the number of files is what slows a query.

Segments fall into tiers by size, each `FAN_IN` times the last, and a tier is merged when it has
that many. A row is therefore rewritten a few times in its life, and a table has few small files.
Segments that a remote has are not mixed with those it lacks, so `push` never sends a row twice.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from oryxstore.manifest import Segment
from oryxstore.objects import Objects

FAN_IN = 8
SMALLEST_TIER = 256 << 10
FULL = 64 << 20
"""The weight at which a segment is left alone."""


def compact_if_due(objects: Objects) -> None:
    """Merge, if enough small segments have gathered to be worth it."""
    if any(_merges(objects.listed(), eager=False)):
        # If another process is at it, or the disk is full, it can wait for the next run.
        with suppress(OSError), objects.upkeep_lock.acquire(blocking=False):
            compact(objects)


def compact(objects: Objects, eager: bool = False) -> None:
    """Merge the full tiers or, if `eager`, all that can be merged."""
    from oryxstore import segments

    with objects.scratch(objects.upkeep_lock) as scratch:
        while merges := list(_merges(objects.snapshot().intact, eager)):
            # Bytes can rot without a sign, and merging would give them a valid name.
            damaged = objects.snapshot(rehash=chain(*merges)).damaged.keys()
            for parts in filter(damaged.isdisjoint, merges):
                objects.commit([segments.merged(parts, objects.folder, scratch)], parts)


def _merges(segments: Iterable[Segment], eager: bool) -> Iterator[list[Segment]]:
    tiers = defaultdict(list)
    for segment in segments:
        if segment.weight < FULL:
            tier = 0 if eager else math.ceil(math.log(1 + segment.weight // SMALLEST_TIER, FAN_IN))
            tiers[segment.table, segment.remotes, tier].append(segment)
    for members in tiers.values():
        parts: list[Segment] = []
        weight = 0
        for segment in members:
            parts.append(segment)
            weight += segment.weight
            if weight >= FULL:
                yield parts
                parts, weight = [], 0
        if len(parts) >= (2 if eager else FAN_IN):
            yield parts
