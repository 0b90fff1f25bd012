"""The old name for `reads_outside_calls`, until the checkout's child uses that."""

from typing import Any, NamedTuple

from oryxeval.identity.sources import reads_outside_calls
from oryxstore.project import Project


class Touch(NamedTuple):
    kind: str
    target: str


def __getattr__(name: str) -> Any:
    if name != "outside":
        raise AttributeError(name)
    return {Touch(r.kind, r.name): r.digest for r in reads_outside_calls(Project.find())}
