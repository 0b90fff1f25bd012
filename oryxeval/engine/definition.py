"""What the engine is asked to run. `sweep`, `evaluate` and `TaskEval` each build an `Eval`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oryxeval.cases.load import CaseSet
from oryxeval.engine.caller import Caller
from oryxeval.engine.options import Options
from oryxeval.verdict.metric import Spec
from oryxstore.project import Project
from oryxstore.records import eval_title

if TYPE_CHECKING:
    from oryxeval.verdict.policy import Policy


@dataclass(frozen=True)
class ArmDefinition:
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
    caller: Caller | None = None
    """Makes the calls, when they are not made in this process."""
    observed: bool = True
    """Whether its calls may run inside a pydantic-evals task, which collects their spans."""
    recheckable: bool = True
    """Whether one of its calls can be run again by itself."""

    @property
    def label(self) -> list[str] | None:
        """The labels that the user wrote as `version=`. A new one asks for new replies."""
        return [each for each in versions(self.version) if isinstance(each, str)] or None


class TakesParameters(ABC):
    """An arm's function that takes the parameters once, as a `TaskEval` does, and not per call."""

    @abstractmethod
    def bind(self, arm: ArmDefinition) -> ArmDefinition:
        """The arm with a function of the inputs alone."""


def versions(*given: Any) -> list[Any]:
    """Several `version=` as one. Each may be a list already."""
    return [one for each in given for one in (each if isinstance(each, list | tuple) else [each])]


@dataclass(frozen=True)
class Eval:
    project: Project
    file: Path | None
    """The script that defines the eval; None in a notebook."""
    arms: Sequence[ArmDefinition]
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
    runner: Callable[[Mapping[str, Any]], Any] | None = None
    """From an arm's parameters to the `Runner` that scores all of its outputs at once."""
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
