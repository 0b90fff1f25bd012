"""Watching what one block of user code reads, apart from the calls of a sweep."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from oryxeval.engine.current import READER
from oryxeval.identity import Call, Fingerprint, Tracker
from oryxstore.project import Project
from oryxstore.records import Read


@contextmanager
def tracked(project: Project, code: Fingerprint, sink: Callable[[Read], None]) -> Iterator[Call]:
    """Afterwards, `call.group` says which of the reads sent to `sink` the block rests on."""
    with Tracker(project, sink) as tracker:
        reader = tracker.reader(code)
        token = READER.set(reader)
        try:
            with reader.call() as call:
                yield call
        finally:
            READER.reset(token)
