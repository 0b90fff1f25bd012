"""Running eval files for a command, with its flags applied to every eval in them."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any

import click

from oryxeval.api.result import EvalResult
from oryxeval.api.running import new_sweep
from oryxeval.commands.exits import quiet_if_unread
from oryxeval.engine.billing import dependencies
from oryxeval.engine.definition import Eval, with_options
from oryxeval.engine.run import Sweep
from oryxeval.engine.script import Host, eval_files, run_script
from oryxeval.gating import last_sweep
from oryxeval.gating.outages import outages
from oryxeval.render.bill import bill_text, dependencies_text
from oryxeval.render.escape import terminal
from oryxeval.render.text import gate_text, verdict_text
from oryxstore.errors import Exit, InputError, OryxError
from oryxstore.project import Project


def print_verdicts(
    files: Sequence[Path], options: dict[str, Any], against: Sequence[str], form: str
) -> None:
    files = eval_files(files)
    with Verdicts(form) as verdicts, last_sweep.of_files(Project.find(files[0])):
        _host(files, options, against, lambda sweep: sweep, verdicts.add)
    verdicts.exit_if_blocked()


def print_bills(
    files: Sequence[Path],
    options: dict[str, Any],
    against: Sequence[str],
    form: str,
    verbose: bool = False,
) -> None:
    printer = _Printer(form)

    def planned(sweep: Sweep) -> None:
        if not verbose:
            return printer.show(sweep.bill, bill_text(sweep.bill))
        found = dependencies(sweep.plan)
        text = f"{bill_text(sweep.bill)}\n\n{dependencies_text(found)}"
        return printer.show({**sweep.bill, "depends_on": found}, text)

    with printer:
        _host(files, options, against, planned, lambda _: None)


def _host(
    files: Sequence[Path],
    options: dict[str, Any],
    against: Sequence[str],
    planned: Callable[[Sweep], Sweep | None],
    finished: Callable[[EvalResult], None],
) -> None:
    seen: list[str] = []

    def handle(definition: Eval) -> Sweep | None:
        seen.append(definition.name)
        definition, notes = with_options(definition, options)
        if against:
            from oryxeval.history.against import with_baselines

            definition = baselines.enter_context(with_baselines(definition, against))
        return planned(new_sweep(definition, notes))

    for path in eval_files(files):
        seen.clear()
        with ExitStack() as baselines:
            run_script(path, Host(handle, finished))
        if not seen:
            raise InputError(
                f"{path.name} holds no eval. It must call sweep() or evaluate(), "
                "or define a TaskEval."
            )


class _Printer(ExitStack):
    """Prints text as it comes, or JSON as one list at the end."""

    def __init__(self, form: str) -> None:
        super().__init__()
        self._form = form
        self._stdout = sys.stdout
        self._shown: list[Any] = []
        if form != "text":  # what the scripts print would spoil it
            self.enter_context(redirect_stdout(sys.stderr))
        if form == "json":
            self.callback(lambda: click.echo(json.dumps(self._shown, indent=2), self._stdout))

    def show(self, data: Any, text: str) -> None:
        if self._form != "json":
            with quiet_if_unread():  # or the script that is running would be blamed
                click.echo(("\n" if self._shown else "") + text, self._stdout)
        self._shown.append(data)


class Verdicts(_Printer):
    """Prints each verdict with its gate, if it has one."""

    def __init__(self, form: str) -> None:
        super().__init__(form)
        self._exits: set[int] = set()

    def add(self, result: EvalResult) -> None:
        self._print(result)
        problems = list(outages(result._stored)) if result._stored else []
        for problem in problems:
            click.echo(terminal(f"NOT MEASURED: {result.name}: {problem}"), err=True)
        if problems:
            self._exits.add(Exit.INCOMPLETE)

    def _print(self, result: EvalResult) -> None:
        verdict, gate = result.to_dict(), result.gate
        of_verdict, of_gate = verdict_text, gate_text
        if self._form == "markdown":
            from oryxeval.render.markdown import gate_markdown, verdict_markdown

            of_verdict, of_gate = verdict_markdown, gate_markdown
        if gate is None:
            return self.show(verdict, of_verdict(verdict))
        self._exits.add(gate.exit_code)
        text = f"{of_verdict(verdict).rstrip()}\n\n{of_gate(gate)}"
        return self.show({**verdict, "gate": gate.to_dict()}, text)

    def __exit__(self, kind: Any, error: Any, trace: Any) -> bool | None:
        if isinstance(error, OryxError) and Exit.FAILED in self._exits:
            error.exit_code = Exit.FAILED  # whatever went wrong later, a gate has failed
        return super().__exit__(kind, error, trace)

    def exit_if_blocked(self) -> None:
        if any(self._exits):
            from oryxeval.verdict.gate import worst_exit

            sys.exit(worst_exit(self._exits))
