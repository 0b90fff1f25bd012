"""What running code may know of its case, and record beside its output."""

from contextvars import ContextVar
from typing import Any

from oryxeval.identity import Reader
from oryxstore.errors import InputError
from oryxstore.values import encode


class CurrentCase:
    """The case being run. It never holds the expected value."""

    __slots__ = ("_name", "artifacts", "metrics", "named", "repeat")

    def __init__(self, name: str, repeat: int = 0) -> None:
        self._name = name
        self.repeat = repeat
        """Which of the case's repeats this is, from 0."""
        self.named: str | None = None
        self.metrics: dict[str, float] = {}
        self.artifacts: dict[str, Any] = {}

    @property
    def id(self) -> str:
        """The case's name. A result that looked at it is not reused under another name."""
        self.named = self._name
        return self._name

    def record_usage(self, **amounts: float) -> None:
        """Add to this call's totals, such as `input_tokens=`, `output_tokens=` and `cost=`."""
        for name, amount in amounts.items():
            number = amount if isinstance(amount, int) else float(amount)
            self.metrics[name] = self.metrics.get(name, 0) + number

    def save_artifact(self, name: str, value: Any) -> None:
        """Store a named value beside the output."""
        encode(value, f"artifact {name!r}")  # so that a bad value fails on the caller's line
        self.artifacts[name] = value


RUNNING: ContextVar[CurrentCase | None] = ContextVar("oryx_case", default=None)
READER: ContextVar[Reader | None] = ContextVar("oryx_reader", default=None)
"""The arm, scorer or step whose code is running."""


def current_case() -> CurrentCase:
    """The case that the calling code is being run on."""
    if (case := RUNNING.get()) is None:
        raise InputError("current_case() works only in code that oryx runs on a case.")
    return case
