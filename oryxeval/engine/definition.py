"""What the engine is asked to run. `sweep`, `evaluate` and `TaskEval` each build an `Eval`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oryxeval.cases.load import CaseSet
from oryxeval.engine.selection import Selection
from oryxeval.requests.settings import Requests
from oryxeval.verdict.metric import Spec
from oryxstore.errors import InputError
from oryxstore.project import Project
from oryxstore.records import eval_title

if TYPE_CHECKING:
    from oryxeval.engine.caller import Caller
    from oryxeval.engine.runner import Runner
    from oryxeval.verdict.policy import Policy

MOST_REPEATS = 10_000
USUAL_CONCURRENCY = 4
"""How many calls run at once, not counting those that wait for a model."""


@dataclass(frozen=True)
class Arm:
    """One way of answering the cases: `function(inputs, **params)`."""

    name: str
    function: Callable[..., Any]
    params: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, Any] = field(default_factory=dict)
    """The arm's value on each axis, as the per-case table shows it."""
    watch: Any = None
    version: Any = None
    preflight: Callable[[], Any] | None = None
    """Runs in place of the usual probe."""
    caller: "Caller | None" = None
    """Makes the calls, when they are not made in this process."""
    observed: bool = True
    """Whether its calls may run inside a pydantic-evals task, which collects their spans."""

    @property
    def label(self) -> list[str] | None:
        """The labels that the user wrote as `version=`. A new one asks for new replies."""
        return [each for each in versions(self.version) if isinstance(each, str)] or None


class TakesParameters(ABC):
    """An arm's function that takes the parameters once, as a `TaskEval` does, and not per call."""

    @abstractmethod
    def bind(self, arm: Arm) -> Arm:
        """The arm with a function of the inputs alone."""


def versions(*given: Any) -> list[Any]:
    """Several `version=` as one. Each may be a list already."""
    return [one for each in given for one in (each if isinstance(each, list | tuple) else [each])]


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

    def _check(self, name: str, form: str, kind: Any, least: float, most: float = 1e18) -> None:
        value = getattr(self, name)
        if value is None and name not in ("repeats", "retries"):
            return
        if isinstance(value, bool) or not isinstance(value, kind) or not least <= value <= most:
            raise InputError(f"{name} must be {form}, not {value!r}.")


@dataclass(frozen=True)
class Eval:
    project: Project
    file: Path | None
    """The script that defines the eval; None in a notebook."""
    arms: Sequence[Arm]
    cases: CaseSet
    evaluators: Sequence[Any]
    spec: Spec
    options: Options
    scorer_version: Any = None
    position: int = 0
    """Its place among the evals of its script, which may share a name."""
    namesakes: int = 0
    """How many of those before it have its name."""
    policy: "Policy | None" = None
    preview_chars: int = 200
    runner: "Callable[[Mapping[str, Any]], Runner] | None" = None
    """From an arm's parameters to what scores all of its outputs at once."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """Added to its run's notes: how it stands to the refs that it is compared with."""
    connect: Callable[..., Any] | None = None
    """From a plan and a runtime to the `Cluster` of `options.executor`, as an async context."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def title(self) -> str:
        return eval_title(self.name, self.namesakes)

    @property
    def all_evaluators(self) -> list[Any]:
        """The eval's and those of single cases, each once."""
        own = (each for case in self.cases.rows for each in case.evaluators)
        return list({id(each): each for each in (*self.evaluators, *own)}.values())

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(axis for arm in self.arms for axis in arm.labels))


def with_options(definition: Eval, options: Mapping[str, Any]) -> tuple[Eval, dict[str, Any]]:
    """The eval under a command's flags, and what its run should note of them."""
    notes = {"repeats": options["repeats"]} if "repeats" in options else {}
    return replace(definition, options=replace(definition.options, **options)), notes
