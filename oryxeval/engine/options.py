"""How an eval is run, as opposed to what it is."""

from dataclasses import dataclass, field, replace
from typing import Any

from oryxeval.engine.selection import Selection
from oryxeval.requests.settings import Requests
from oryxstore.errors import InputError

MOST_REPEATS = 10_000
USUAL_CONCURRENCY = 4
"""How many calls run at once, not counting those that wait for a model."""


@dataclass(frozen=True)
class Options:
    """How to run an eval. None of this is in any key."""

    repeats: int = 1
    concurrency: int | None = None
    """None finds the pace for calls that make requests."""
    selection: Selection = field(default_factory=Selection)
    reset: bool = False
    rescore: bool = False
    adopt: bool = False
    confirm: bool | None = None
    cost_per_call: float | None = None
    max_calls: int | None = None
    max_cost: float | None = None
    timeout: float | None = None
    retries: int = 2
    max_failure_rate: float | None = 0.2
    """None never gives up: every failure is just a recorded error."""
    preflight: bool = True
    early_stop: bool = False
    requests: Requests = field(default_factory=Requests)
    recheck: bool = False
    """Re-check every stored call, however long that takes."""
    executor: Any = None
    """A Dask client, or the address of a scheduler."""

    def __post_init__(self) -> None:
        whole = {"repeats": 1, "concurrency": 1, "max_calls": 0, "retries": 0}
        for name, least in whole.items():
            self._check(name, f"a whole number, {least} or more", int, least)
        self._check("repeats", f"at most {MOST_REPEATS:,}", int, 1, MOST_REPEATS)
        for name in ("cost_per_call", "max_cost"):
            self._check(name, "a number, 0 or more", int | float, 0)
        self._check("timeout", "a number of seconds above 0", int | float, 1e-9)
        self._check("max_failure_rate", "a fraction from 0 to 1", int | float, 0, 1)
        if not isinstance(self.requests, Requests):
            raise InputError(f"requests must be an ev.Requests(...), not {self.requests!r}.")
        address = isinstance(self.executor, str) and self.executor.strip()
        if not (self.executor is None or address or hasattr(self.executor, "scheduler_info")):
            raise InputError(
                "executor must be a dask.distributed.Client or a scheduler's address, "
                f"not {self.executor!r}."
            )

    def for_a_worker(self) -> "Options":
        """These options in a form that can be sent to another process."""
        return replace(self, executor=None)

    def _check(self, name: str, form: str, kind: Any, least: float, most: float = 1e18) -> None:
        value = getattr(self, name)
        if value is None and name not in ("repeats", "retries"):
            return
        if isinstance(value, bool) or not isinstance(value, kind) or not least <= value <= most:
            raise InputError(f"{name} must be {form}, not {value!r}.")
