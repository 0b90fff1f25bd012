"""`oryx sweep` and `oryx status`: running eval files, with the flags applied to every eval."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import click

from oryxeval.api.result import EvalResult, document_of
from oryxeval.commands.exits import quiet_if_unread
from oryxeval.commands.shared import overrides, written
from oryxeval.engine.billing import dependencies
from oryxeval.engine.definition import Eval, with_options
from oryxeval.engine.events import tell
from oryxeval.engine.run import Sweep
from oryxeval.engine.script import Host, eval_files, run_script
from oryxeval.engine.selection import NoCaseError
from oryxeval.escape import terminal
from oryxeval.gating import last_sweep
from oryxeval.render.bill import bill_lines, dependency_lines
from oryxeval.render.document import Block, Conclusion
from oryxeval.render.phrases import is_measured
from oryxeval.verdict.types import Verdict
from oryxstore.errors import Exit, InputError, OryxError
from oryxstore.project import Project
from oryxstore.store import Store


def sweep(
    files: Sequence[Path], against: Sequence[str], dry_run: bool, form: str, **flags: Any
) -> None:
    if flags["adopt"] and (dry_run or flags["reset"]):
        raise click.UsageError("--adopt goes with neither --dry-run nor --reset.")
    if dry_run:
        status(files, against, form, **flags)
        return
    options = overrides(flags)
    files = eval_files(files)
    project = Project.find(files[0])
    selection = str(options.get("selection", ""))
    with Verdicts(form) as verdicts, last_sweep.of_files(project, selection):
        _host(files, options, against, lambda sweep: sweep, verdicts.add)
        if against and not selection:
            verdicts.add_removed_evals(Store(project))
    verdicts.exit_if_blocked()


def status(
    files: Sequence[Path], against: Sequence[str], form: str, verbose: bool = False, **flags: Any
) -> None:
    printer = _Printer(form)

    def planned(sweep: Sweep) -> None:
        data, lines = dict(sweep.bill), bill_lines(sweep.bill)
        if verbose:
            data["depends_on"] = found = dependencies(sweep.plan)
            lines += ["", *dependency_lines(found)]
        printer.show(data, "\n".join(map(terminal, lines)))

    with printer:
        _host(files, overrides(flags), against, planned, lambda _: None)


def _host(
    files: Sequence[Path],
    options: dict[str, Any],
    against: Sequence[str],
    planned: Callable[[Sweep], Sweep | None],
    finished: Callable[[EvalResult], None],
) -> None:
    seen: list[str] = []
    picked: list[str] = []
    skipped: list[str] = []

    def handle(definition: Eval) -> Sweep | None:
        seen.append(definition.name)
        definition, notes = with_options(definition, options)
        if baselines:
            definition = baselines.added_to(definition)
        try:
            sweep = Sweep(definition, notes)
        except NoCaseError as error:
            skipped.append(str(error))
            return None
        picked.append(definition.name)
        return planned(sweep)

    files, baselines = eval_files(files), None
    if against:
        from oryxeval.history.against import Baselines

        baselines = Baselines(against, files[0])
    for path in files:
        seen.clear()
        with baselines or nullcontext():
            run_script(path, Host(handle, finished))
        if not seen:
            raise InputError(
                f"{path.name} holds no eval. It must call sweep() or evaluate(), "
                "or define a TaskEval."
            )
    if skipped and not picked:
        raise NoCaseError("\n".join(skipped))
    for reason in skipped:
        tell(f"Skipped. {reason}")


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
        self._runs: list[str] = []
        self._gated = False

    def add(self, result: EvalResult) -> None:
        verdict, gate = result.to_dict(), result.gate
        self._runs += filter(None, [result.run_id])
        data: dict[str, Any] = dict(verdict)
        if gate:
            self._gated = True
            self._exits.add(gate.exit_code)
            data["gate"] = gate.to_dict()
        self.show(data, "" if self._form == "json" else written(self._form, None, _report(result)))
        for problem in result.outages or _without_values(verdict):
            _warn(f"NOT MEASURED  {result.name}: {problem}")
            self._exits.add(Exit.INCOMPLETE)

    def add_removed_evals(self, store: Store) -> None:
        """Name the evals that a ref has and the project lacks. They block only a gated sweep."""
        from oryxeval.history.removed import refs_of, removed_evals

        runs = list(map(store.run, self._runs))
        if not any(removed_evals(store, ref, runs) for ref in set().union(*map(refs_of, runs))):
            return
        from oryxeval.gating.deciding import removed_gates  # it loads the statistics

        for gate in removed_gates(store, runs):
            for item in gate.decisions:
                _warn(f"{item.state}  {gate.name}: {' '.join(item.reasons)}")
            if self._gated:
                self._exits.add(gate.exit_code)

    def __exit__(self, kind: Any, error: Any, trace: Any) -> bool | None:
        if isinstance(error, OryxError) and Exit.FAILED in self._exits:
            error.exit_code = Exit.FAILED  # whatever went wrong later, a gate has failed
        return super().__exit__(kind, error, trace)

    def exit_if_blocked(self) -> None:
        if any(self._exits):
            from oryxeval.verdict.gate import worst_exit

            sys.exit(worst_exit(self._exits))


def _report(result: EvalResult) -> list[Block]:
    """The verdict or, if a single case was picked, that case in full and the conclusion."""
    stored, document = result._stored, document_of(result)
    if not stored or stored.verdict["cases"] > 1 or "partial" not in stored.verdict:
        return document
    from oryxeval.history.case_reports import case_reports
    from oryxeval.render.cases import cases_document

    ending = [block for block in document if isinstance(block, Conclusion)]
    return [*cases_document(*case_reports(stored)), *ending, *document[-1:] * bool(result.gate)]


def _without_values(verdict: Verdict) -> list[str]:
    """A sentence if the main metric has no value on any row, as when a scorer gives None."""
    primary = verdict["primary"]
    if primary is None or is_measured(primary):
        return []
    return [f"No row has a value for {primary['label']}."]


def _warn(text: str) -> None:
    click.echo(terminal(text), err=True)
