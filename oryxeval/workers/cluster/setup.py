"""What a worker is told: how to come by an eval's code, and what that code must be.

A script is run again on the worker, up to the eval, so that its clients and settings are made
there. Code with no script to run (a notebook, a test) is pickled, as Dask would do.
"""

import os
import sys
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from oryxeval import hook
from oryxeval.engine.definition import ArmDefinition, Eval
from oryxeval.engine.items import Encoded
from oryxeval.engine.options import Options
from oryxeval.engine.plan import Plan
from oryxeval.engine.script import current_host
from oryxeval.identity import Fingerprint
from oryxeval.workers.cluster.pickling import Pickled
from oryxeval.workers.messages import sample_inputs
from oryxstore import secrets
from oryxstore.errors import InputError
from oryxstore.keys import Key
from oryxstore.project import Project
from oryxstore.records import Read

_PICKLING_CURE = (
    "Some objects, such as a model's client, do not survive pickling. "
    "Move them, and the functions that use them, to a module that the workers can import."
)
_NO_SCRIPT = (
    "\nThe code had to be pickled, because the eval is in a notebook, a test or a module, and not "
    f"in the script being run. {_PICKLING_CURE}"
)
NOT_REACHED = (
    "\nThe code had to be pickled, because a worker ran the script and did not reach this eval. "
    "That happens if the script first uses an earlier eval's result. "
    f"{_PICKLING_CURE} Or use results only after the last eval."
)


class Script(NamedTuple):
    file: str
    arguments: list[str]
    eval: str
    position: int
    dask_classes: list[str]
    """The names under which it may have imported clients and clusters."""


class EvalCode(NamedTuple):
    arms: list[ArmDefinition]
    evaluators: list[Any]
    scorer_version: Any
    values: list[Any]
    """Case values of each shape, so that their classes come along."""

    @classmethod
    def of(cls, definition: Eval, values: Iterable[Any] = ()) -> "EvalCode":
        return cls(
            [arm for arm in definition.arms if arm.caller is None],
            definition.all_evaluators,
            definition.scorer_version,
            list(values),
        )


class Expected(NamedTuple):
    """An arm or a scorer, as the sweep knows it."""

    name: str
    key: Key
    parts: dict[str, str]
    earlier: list[Read]


class Setup(NamedTuple):
    release: str
    project: Project
    folder: str
    """The working directory. Places in the project are named from its root."""
    import_path: list[str]
    source: Script | Pickled
    arms: list[Expected]
    scorers: list[Expected]
    samples: list[Encoded]
    reads: list[Read]
    """Files and variables that the worker must have as they are here."""
    traced: bool
    options: Options
    cure: str
    """What to add to the message if the worker cannot use it."""


def setup_for(plan: Plan, reads: list[Read]) -> Setup:
    def expected(name: str, fingerprint: Fingerprint, earlier: list[Read]) -> Expected:
        return Expected(name, fingerprint.key, fingerprint.parts, earlier)

    project, script = plan.eval.project, _script(plan.eval)
    places = (os.path.join(os.path.abspath(entry), "") for entry in sys.path)
    return Setup(
        version("oryxeval"),
        project,
        project.name_of("."),
        [project.name_of(place) for place in places if hook.origin(place) == hook.PROJECT],
        script or pickled(plan, _NO_SCRIPT),
        [
            expected(arm.name, arm.caller.fingerprint, plan.earlier_reads(arm))
            for arm in plan.arms
            if arm.definition.caller is None
        ],
        [expected(each.label, each.fingerprint, plan.earlier_reads(each)) for each in plan.scorers],
        sample_inputs(item.case for item in plan.items),
        reads,
        plan.traced,
        plan.options.for_a_worker(),
        "" if script else _NO_SCRIPT,
    )


def _script(definition: Eval) -> Script | None:
    main = vars(sys.modules["__main__"])
    if not main.get("__file__") or main.get("__spec__"):
        return None
    file = Path(main["__file__"]).resolve()
    if file != definition.file and not current_host():  # an application that calls its evals
        return None
    name = definition.project.name_of(file)
    return Script(name, sys.argv[1:], definition.name, definition.position, _dask_classes())


def _dask_classes() -> list[str]:
    """Such as `distributed.Client` and `dask_jobqueue.SLURMCluster`, among what is imported."""
    if not (dask := sys.modules.get("distributed")):
        return []
    classes = [dask.Client, dask.deploy.Cluster]
    for each in classes:  # grows meanwhile
        classes += each.__subclasses__()
    ids = set(map(id, classes))
    return [
        f"{package}.{name}"
        for package, module in list(sys.modules.items())
        if package == "dask.distributed" or "__path__" in getattr(module, "__dict__", ())
        for name, value in list(vars(module).items())
        if id(value) in ids and hook.origin(module.__file__ or "") != hook.PROJECT
    ]


def pickled(plan: Plan, cure: str) -> Pickled:
    shaped = {
        shape: value
        for item in plan.items
        for (_, shape), value in zip(
            item.encoded,
            (item.case.inputs, item.case.expected_output, item.case.metadata),
            strict=True,
        )
    }
    try:
        return Pickled.of(EvalCode.of(plan.eval, shaped.values()))
    except Exception as error:
        problem = f"{plan.eval.name} cannot be sent to the workers: {error}.{cure}"
        raise InputError(secrets.message(problem)) from None
