"""`TaskEval`: an eval as a class, whose objects are its arms."""

import inspect
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakSet

from oryxeval.api import running, sweeps
from oryxeval.api.parameters import REQUIRED, Parameter
from oryxeval.api.tasks_runner import ScoringRunner, WholeRunner, frame_of
from oryxeval.cases.case import CaseSet
from oryxeval.engine.current import RUNNING, CurrentCase
from oryxeval.engine.definition import ArmDefinition, Eval, TakesParameters, versions
from oryxeval.engine.errors import PreflightError
from oryxeval.engine.events import tell
from oryxeval.engine.failures import Failure
from oryxeval.engine.items import is_held_out
from oryxeval.engine.options import Options
from oryxeval.engine.plan import Plan
from oryxeval.engine.script import current_host, located
from oryxeval.engine.threads import run_sync
from oryxeval.identity import PartlyKeyed
from oryxeval.verdict.metric import Metric, Spec, require
from oryxstore.errors import InputError
from oryxstore.keys import digest
from oryxstore.values import encode

if TYPE_CHECKING:
    from pandas import DataFrame

_FLAGS = ("limit", "yes", "check", "csv", "side_by_side", "help")
_RUNNER = ("_evaluate", "_to_frame")
started: "WeakSet[type]" = WeakSet()
"""Classes that were run already, which `oryx sweep` must not run once more."""


class TaskEval(PartlyKeyed, sweeps.HasOptions):
    """Set `dataset` and `metric`, declare parameters, and write `case()`.

    Any keyword of `sweep`, such as `guardrail`, `repeats` or `policy`, can be a class attribute.
    Run it with `cli(TheClass)`, `sweep(TheClass, ...)` or `oryx sweep FILE`.
    """

    # These decide how outputs are got and judged, and not what they are.
    _unkeyed = (*sweeps.OPTIONS, "preview_chars", "preflight", "scorer_version", *_RUNNER)

    dataset: ClassVar[Any] = None
    metric: ClassVar[Metric | None] = None
    guardrail: ClassVar[Metric | Sequence[Metric] | None] = None
    slices: ClassVar[str | Sequence[str]] = ()
    baseline: ClassVar[str | None] = None
    max_failure_rate: ClassVar[float | None] = Options.max_failure_rate
    preview_chars: ClassVar[int] = Eval.preview_chars
    _stored: tuple[Any, Any] | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in parameters_of(cls):
            if name in (*sweeps.options_of(cls), *_FLAGS) or hasattr(TaskEval, name):
                raise InputError(
                    f"{cls.__name__}.{name}: oryx has a use of its own for that name, so it "
                    f"cannot be a parameter. Rename it, perhaps to task_{name}."
                )
        if cls.__module__ == "__main__" and (host := current_host()):
            host.deferred.append(partial(_run_if_an_eval, cls))

    def __init__(self, **values: Any) -> None:
        for name, value in _settled(type(self), values).items():
            if isinstance(value, list):
                raise InputError(f"{name} has several values, and an object is one arm. Pick one.")
            setattr(self, name, value)

    def case(self, inputs: Any) -> Any:
        """Answer one case. It may be async. Let it raise: a failure is retried and recorded."""
        raise NotImplementedError(f"{type(self).__name__} defines no case()")

    def code_version(self) -> Any:
        """What else this arm's outputs depend on, beyond the code and files that oryx sees."""

    def scorer_version(self) -> Any:
        """What else the scores depend on."""

    def preflight(self) -> Any:
        """Try the setup before a new arm is paid for. Set it to None to go without."""
        cases, _ = sweeps.cases_and_evaluators(getattr(self, "cases", None), self.dataset, ())
        return self.case(next(case for case in cases.rows if not is_held_out(case)).inputs)

    @property
    def outputs(self) -> list[Any]:
        """In `_evaluate()`: this arm's stored outputs, as pydantic-evals `ReportCase` objects."""
        return list(TaskEval._evaluate(self).cases)

    def _evaluate(self) -> Any:
        """Score this arm's stored outputs, and return a report. Override it for another runner."""
        if self._stored is None:
            raise InputError("There are stored outputs only while oryx scores those of a case().")
        return self._stored[0]

    def _to_frame(self, report: Any) -> "DataFrame":
        """The report as a table with a `case_name` column. Override it for another report."""
        ours = self._stored and report is self._stored[0]
        return frame_of(dict(self._stored[1]) if self._stored and ours else report)

    @staticmethod
    def _define(task: "type[TaskEval] | TaskEval", /, **given: Any) -> Eval:
        if not isinstance(task, type):
            name = type(task).__name__
            raise InputError(f"Sweep the class, with parameters as keywords: sweep({name}, ...).")
        return define(task, **given)


@dataclass(frozen=True)
class _Arms(TakesParameters):
    """The class as a function of the inputs and the parameters, as the engine takes them."""

    task: type[TaskEval]

    def __call__(self, inputs: Any, **params: Any) -> Any:
        return self.task(**params).case(inputs)

    def bind(self, arm: ArmDefinition) -> ArmDefinition:
        task = self.task(**arm.params)
        version = versions(arm.version, task.code_version)
        if _overrides(self.task, "case"):
            return replace(arm, function=task.case, version=version)
        # pydantic-evals refuses to run a dataset inside one of its tasks.
        version.append(task.scorer_version)
        return replace(arm, function=WholeRunner(task), version=version, observed=False)


def define(task: type[TaskEval], /, **given: Any) -> Eval:
    """The eval, with `given` over the class's own attributes and defaults."""
    started.add(task)
    ours = sweeps.options_of(task)
    options = {name: getattr(task, name) for name in ours if hasattr(task, name)}
    if given.get("cases") is not None or given.get("dataset") is not None:
        options |= {"cases": None, "dataset": None}
    values = {name: given.pop(name) for name in list(given) if name not in ours}
    options = {"name": task.__name__} | options | given
    if lack := _lack(task, options):
        raise InputError(f"{task.__name__} {lack}.")
    definition = sweeps.define(_Arms(task), **options, **_settled(task, values))
    tasks = [task(**arm.params) for arm in definition.arms]
    definition = replace(
        definition,
        arms=[
            replace(arm, preflight=own.preflight if _overrides(task, "preflight") else None)
            for arm, own in zip(definition.arms, tasks, strict=True)
        ],
        options=replace(definition.options, preflight=task.preflight is not None),
        preview_chars=task.preview_chars,
        scorer_version=partial(_scorer_version, tasks),
    )
    if len(definition.arms) == 1 and "baseline" not in given:
        definition = replace(definition, spec=replace(definition.spec, baseline=None))
    return _with_runner(task, definition) if _has_runner(task) else definition


def _scorer_version(tasks: list[TaskEval]) -> object:
    """A set, so that one more arm does not score the others again."""
    found = (task.scorer_version() for task in tasks)
    return {encode(each, "scorer_version()") for each in found if each is not None} or None


def _with_runner(task: type[TaskEval], definition: Eval) -> Eval:
    if definition.options.early_stop:
        raise InputError(
            f"{task.__name__}: another runner scores all cases at once, so no early_stop."
        )

    if _overrides(task, "case"):
        return replace(definition, runner=lambda params: ScoringRunner(task(**params)))
    # Its rows hold scores as well as answers, and may rest on any part of any case.
    cases = [
        encode([case.name, case.inputs, case.expected_output, case.metadata], modules=False)
        for case in definition.cases.rows
    ]
    arms = [
        replace(arm, version=versions(arm.version, digest(cases)), recheckable=False)
        for arm in definition.arms
    ]
    # The usual probe would pay for the whole run, and drop it if the first row held an error.
    probed = any(arm.preflight for arm in arms)
    options = replace(definition.options, retries=0, preflight=probed)
    return replace(definition, arms=arms, options=options)


def check(task: type[TaskEval], definition: Eval) -> None:
    """`--check`: make one real call for each arm, and raise `PreflightError` if it fails.

    The call is made whatever the store holds, and is kept if a sweep would need it.
    """
    from oryxeval.engine.execution import execute  # it loads numpy

    if task.case is TaskEval.case and task.preflight is TaskEval.preflight:
        raise InputError(f"{task.__name__} has no case() to try. Give it a preflight() to check.")
    first = replace(definition.options.selection, limit=1)
    bare = replace(
        definition,
        cases=CaseSet(replace(case, evaluators=()) for case in definition.cases.rows),
        evaluators=(),
        spec=Spec(definition.name),
        policy=None,
        options=replace(
            definition.options, selection=first, repeats=1, retries=0, early_stop=False
        ),
    )
    for arm in bare.arms:
        plan = Plan(replace(bare, arms=[arm]))
        keep = plan.pending() and not arm.preflight
        run_sync(execute(plan, None) if keep else _preflight(task, arm, plan.items[0].case.name))


async def _preflight(task: type[TaskEval], arm: ArmDefinition, case_name: str) -> None:
    token = RUNNING.set(CurrentCase(case_name))
    try:
        if inspect.isawaitable(started := task(**arm.params).preflight()):
            await started
    except Exception as error:
        frames = Failure.of(error).frames
        raise PreflightError(f"Preflight failed on arm {arm.name!r}:\n{frames}") from None
    finally:
        RUNNING.reset(token)


def parameters_of(task: type) -> dict[str, Parameter[Any]]:
    members = {name: value for base in reversed(task.__mro__) for name, value in vars(base).items()}
    return {name: value for name, value in members.items() if isinstance(value, Parameter)}


def _settled(task: type, values: Mapping[str, Any]) -> dict[str, Any]:
    parameters = parameters_of(task)
    for name in values:
        require(name, [*parameters], f"{task.__name__} was given the parameter")
    settled = {name: values.get(name, each.default) for name, each in parameters.items()}
    for name in (name for name, value in settled.items() if value is REQUIRED):
        raise InputError(f"{task.__name__} needs a value for {name}. Pass one, or give a default=.")
    return {name: parameters[name].checked(value) for name, value in settled.items()}


def _overrides(task: type, name: str) -> bool:
    return getattr(task, name) is not getattr(TaskEval, name)


def _has_runner(task: type) -> bool:
    return any(_overrides(task, name) for name in _RUNNER)


def _lack(task: type, options: Mapping[str, Any]) -> str | None:
    if inspect.isabstract(task):
        return "is abstract"
    if not (_overrides(task, "case") or _overrides(task, "_evaluate")):
        return "needs a method, `def case(self, inputs)`"
    if options.get("dataset") is None and options.get("cases") is None:
        return "needs cases, such as `dataset = ev.load_cases('cases.csv')`"
    return None


def _run_if_an_eval(task: type[TaskEval]) -> None:
    """Once its file has run, since the file may yet sweep it, or derive another from it."""
    if task in started or task.__name__.startswith("_") or inspect.isabstract(task):
        return
    lack = _lack(task, {name: getattr(task, name, None) for name in ("dataset", "cases")})
    unset = any(each.default is REQUIRED for each in parameters_of(task).values())
    if task.__subclasses__() and (lack or unset):
        return
    if lack:
        tell(f"{task.__name__} is not run: it {lack}.")
    else:
        project, file = located(sys.modules["__main__"].__file__)
        running.run(replace(define(task), project=project, file=file))
