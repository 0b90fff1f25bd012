"""`evaluate`: one system on one dataset. A failed call is missing evidence, never an exception."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, overload

from oryxeval.api import running, sweeps
from oryxeval.api.result import EvalResult
from oryxeval.cases.load import load_cases
from oryxeval.engine.definition import Eval, versions
from oryxeval.gating.policies import PolicySource
from oryxeval.verdict.metric import AMOUNTS, require
from oryxstore.errors import InputError

Function = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class System(sweeps.HasOptions):
    """A function of a case's input, with a name and a version. Calling it calls the function."""

    function: Function
    name: str | None
    version: str | None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @staticmethod
    def _define(target: "System", /, **options: Any) -> Eval:
        name = options.pop("name", None) or target.name
        version = versions(target.version, options.pop("version", None))
        return sweeps.define(target.function, name=name, version=version, **options)


@overload
def system(
    function: Function, /, *, name: str | None = None, version: str | None = None
) -> System: ...
@overload
def system(
    *, name: str | None = None, version: str | None = None
) -> Callable[[Function], System]: ...
def system(
    function: Function | None = None, /, *, name: str | None = None, version: str | None = None
) -> Any:
    """Name what is evaluated. `version` adds to what oryx sees of its code, state and files.

    A method or a callable object needs one: `system(model.answer, version="v2")`.
    """

    def declare(function: Function) -> System:
        if isinstance(function, System):
            return system(
                function.function, name=name or function.name, version=version or function.version
            )
        _check(function, version)
        return System(function, name, version)

    return declare if function is None else declare(function)


def _check(function: Any, version: object) -> None:
    if not callable(function):
        raise InputError(f"A system is a function of a case's input, not {function!r}.")
    if isinstance(function, type):
        raise InputError(
            f"@system on the class {function.__name__} would give all its objects one version. "
            f'Declare each object instead: system({function.__name__}(...), version="v2").'
        )
    while isinstance(function, partial):
        function = function.func
    bound = inspect.ismethod(function)
    function = function if bound else inspect.unwrap(function)
    if _is_unbound_method(function):
        raise InputError(
            f"@system on the method {function.__qualname__} would give all objects one version. "
            f'Declare it on an object instead: system(model.{function.__name__}, version="v2").'
        )
    if version in (None, "") and (bound or not inspect.isroutine(function)):
        example = f"model.{function.__name__}" if bound else "model"
        raise InputError(
            f"{'A method' if bound else 'A callable object'} depends on its object's state, so it "
            f'needs a version: system({example}, version="v2"). Change it when that state changes.'
        )


def _is_unbound_method(function: Any) -> bool:
    if not inspect.isfunction(function):
        return False
    home = function.__qualname__.rpartition(".")[0]
    in_class = home and not home.endswith(">")
    required = function.__code__.co_argcount - len(function.__defaults__ or ())
    return bool(in_class) and (required > 1 or function.__code__.co_varnames[:1] == ("self",))


def evaluate(
    system: Function,
    dataset: Any,
    evaluators: Any = (),
    policy: PolicySource | None = None,
    **options: Any,
) -> EvalResult:
    """Run `system(input)` on each row of `dataset`, and score it. See `result.metrics`.

    Args:
        dataset: Rows of `id`, `input` and `expected`, in a file or a list; or loaded cases.
        policy: Release rules, as a file or a dict. They decide `result.gate`.
        options: Those of `sweep`, such as `repeats`, `concurrency`, `metric` or `max_cost`.
    """
    known = [name for name in sweeps.OPTIONS if name not in ("cases", "baseline")]
    for name in options:
        require(name, known, "A system gets the input alone, and evaluate() was given the option")
    if not isinstance(system, System):
        _check(system, options.get("version"))
        system = System(system, None, None)
    own = {"dataset": _named_by_id(dataset), "evaluators": evaluators, "policy": policy}
    definition = System._define(system, **{"max_failure_rate": None, **own, **options})
    _check_policy(definition)
    return running.run(replace(definition, options=replace(definition.options, preflight=False)))


def _named_by_id(dataset: Any) -> Any:
    dataset = list(dataset) if isinstance(dataset, Iterator) else dataset
    plain = isinstance(dataset, list | tuple) and all(isinstance(row, dict) for row in dataset)
    if plain or isinstance(dataset, str | os.PathLike):
        # The usual loading takes rows without ids, or says what is wrong.
        with suppress(InputError):
            return load_cases(dataset, name_col="id")
    return dataset


def _check_policy(definition: Eval) -> None:
    """Refuse a rule on an unknown column before any call, if the evaluators all name theirs."""
    if definition.policy is None:
        return
    criteria = {
        getattr(each, "criterion", None) or getattr(getattr(each, "function", 0), "criterion", "")
        for each in definition.all_evaluators
    }
    if criteria and all(criteria):
        spec = definition.spec
        try:
            definition.policy.check([*sorted(criteria), *sorted(spec.columns), *AMOUNTS], spec)
        except InputError as error:
            raise InputError(f"{error} A field of the output must be named in metric=.") from None
