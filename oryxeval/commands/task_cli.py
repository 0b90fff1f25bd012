"""`cli`: a command line for one `TaskEval`, with a flag for each of its parameters."""

import inspect
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from oryxeval.api import running, tasks
from oryxeval.api.parameters import REQUIRED, ChoiceParameter, Parameter
from oryxeval.api.result import EvalResult
from oryxeval.commands.exits import clean_exit
from oryxeval.commands.options import run_options
from oryxeval.commands.shared import overrides
from oryxeval.commands.sweep import Verdicts
from oryxeval.engine.definition import Eval, with_options
from oryxeval.engine.script import current_host
from oryxeval.escape import terminal
from oryxstore.errors import InputError


def cli(task: type[tasks.TaskEval], args: Sequence[str] | None = None) -> None:
    """Parse the command line, run `task`, print its verdict and exit.

    Under `oryx sweep`, whose flags apply instead, it runs the class and returns.
    """
    if not (isinstance(task, type) and issubclass(task, tasks.TaskEval)):
        raise InputError(f"cli() takes a subclass of TaskEval, not {task!r}.")
    hosted, parameters = current_host() is not None, tasks.parameters_of(task)
    if hosted and task in tasks.started:
        return

    @click.command(
        help=inspect.cleandoc(task.__doc__ or f"Run {task.__name__} and print its verdict."),
        epilog="Repeat a parameter's flag to compare its values." if parameters else None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    @run_options
    @click.option("--baseline", metavar="ARM", help="The arm to compare the others with.")
    @click.option("--policy", metavar="FILE", help="Release rules. The exit code is the gate's.")
    @click.option("--check", is_flag=True, help="Run each arm's preflight, and stop.")
    @click.option(
        "--csv",
        metavar="[FILE]",
        is_flag=False,
        flag_value="",
        help="Write the per-case table, by default into results/.",
    )
    @click.option("--side-by-side", is_flag=True, help="Write differing outputs into results/.")
    def command(check: bool, csv: str | None, side_by_side: bool, **flags: Any) -> None:
        given = _arms(parameters, {name: flags.pop(name) for name in parameters})
        given |= overrides({name: flags.pop(name) for name in ("baseline", "policy")})
        with nullcontext() if hosted else clean_exit():
            definition, notes = with_options(tasks.define(task, **given), overrides(flags))
            if hosted:
                running.run(definition)
            elif check:
                _check(task, definition)
            else:
                _report(running.run(definition, notes), csv, side_by_side)

    ours = [option for option in command.params if option.name not in parameters]
    command.params = [*(_flag(name, parameter) for name, parameter in parameters.items()), *ours]
    command.main(args, standalone_mode=not hosted)


def _flag(name: str, parameter: Parameter[Any]) -> click.Option:
    default = parameter.default
    shown = ", ".join(map(str, default)) if isinstance(default, list) else default
    note = "required" if default is REQUIRED else f"default: {shown}"
    choices = isinstance(parameter, ChoiceParameter) and click.Choice(list(parameter.choices))
    return click.Option(
        [f"--{name.replace('_', '-')}", name],
        type=choices or parameter.kind,
        multiple=True,
        help=f"{parameter.description or ''}  [{note}]".lstrip(),
    )


def _arms(parameters: dict[str, Parameter[Any]], flags: dict[str, Sequence[Any]]) -> dict[str, Any]:
    """The parameters that flags set. A lone value is a setting, unless nothing else varies."""
    given = {}
    for name, parameter in parameters.items():
        choices = parameter.choices if isinstance(parameter, ChoiceParameter) else None
        if values := [choices[value] if choices else value for value in flags[name]]:
            given[name] = values
    defaults = (each.default for name, each in parameters.items() if name not in given)
    if any(isinstance(values, list) and len(values) > 1 for values in (*given.values(), *defaults)):
        return {name: values if values[1:] else values[0] for name, values in given.items()}
    return given


def _check(task: type[tasks.TaskEval], definition: Eval) -> None:
    if definition.options.preflight:
        tasks.check(task, definition)
    outcome = "OK" if definition.options.preflight else "is None, so nothing was checked"
    click.echo(terminal(f"{definition.name}: preflight {outcome}."))


def _report(result: EvalResult, csv: str | None, side_by_side: bool) -> None:
    with Verdicts("text") as verdicts:
        verdicts.add(result)
    written: list[Path] = []
    try:
        if csv is not None:
            written.append(result.to_csv(csv or None))
        if side_by_side:
            written.append(result.side_by_side())
    except OSError as error:
        raise InputError(f"The results are stored, but a file cannot be written: {error}") from None
    for path in written:
        click.echo(terminal(f"Wrote {path}"), err=True)
    verdicts.exit_if_blocked()
