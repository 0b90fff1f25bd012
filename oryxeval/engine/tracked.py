"""Running one block of user code, so that what it reads and requests is put down to it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Token
from dataclasses import dataclass, field
from typing import Any

from oryxeval.engine.current import READER, RUNNING, CurrentCase
from oryxeval.identity import Call, Fingerprint, Reader, Tracker
from oryxeval.requests.traffic import CALL, Traffic
from oryxstore.project import Project
from oryxstore.records import Read


class Calling:
    """Runs a block as one of `reader`'s calls, on this case, with its requests in `traffic`."""

    def __init__(self, reader: Reader, case: CurrentCase | None, traffic: Traffic | None) -> None:
        self._call = reader.call()
        self._tokens: tuple[Token[Any], ...]
        self._tokens = READER.set(reader), RUNNING.set(case), CALL.set(traffic)

    def __enter__(self) -> Call:
        return self._call.__enter__()

    def __exit__(self, *_: object) -> None:
        for token in self._tokens:
            token.var.reset(token)
        self._call.__exit__()


@dataclass
class Dependencies:
    """What a block read. It is filled in when the block ends."""

    group: int = 0
    reads: list[Read] = field(default_factory=list)


@contextmanager
def tracked(
    project: Project,
    code: Fingerprint,
    sink: Callable[[Read], None] = lambda read: None,
    case: CurrentCase | None = None,
    traffic: Traffic | None = None,
) -> Iterator[Dependencies]:
    """`Calling`, for code that is no arm or scorer. By default it keeps its caller's case."""
    found, rows = Dependencies(), dict[Read, None]()

    def keep(read: Read) -> None:
        rows[read] = None
        sink(read)

    with (
        Tracker(project, keep) as tracker,
        Calling(tracker.reader(code), case or RUNNING.get(), traffic or CALL.get()) as call,
    ):
        yield found
    found.group = call.group
    found.reads = [
        read
        for read in rows
        if read.group == call.group and read._replace(released=True) not in rows
    ]
