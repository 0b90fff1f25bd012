"""Watching what one block of user code reads, apart from the calls of a sweep."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from oryxeval.engine.current import READER
from oryxeval.identity import probes
from oryxeval.identity.calls import Call
from oryxeval.identity.fingerprint import Fingerprint
from oryxeval.identity.reads import Tracker, note
from oryxstore.project import Project
from oryxstore.records import Read
from oryxstore.secrets import Scrubber


@contextmanager
def tracked(project: Project, code: Fingerprint, sink: Callable[[Read], None]) -> Iterator[Call]:
    """Afterwards, `call.group` says which of the reads sent to `sink` the block rests on."""
    with Tracker(project, sink, Scrubber()) as tracker:
        reader = tracker.owner(code)
        token = READER.set(reader)
        try:
            with reader.call() as call:
                yield call
        finally:
            READER.reset(token)


def note_again(project: Project, reads: Iterable[Read]) -> None:
    """Make the running call depend on what a stored result read."""
    for kind, name in {(read.kind, read.name) for read in reads}:
        if kind in (probes.ENV, probes.REF):
            note(kind, name)
        elif kind not in probes.BOOKKEEPING:
            note(kind, os.path.join(project.root, name))
