"""`oryx gate`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from oryxeval.commands.options import format_option

if TYPE_CHECKING:
    from oryxstore.records import Run
    from oryxstore.store import Store


@click.command()
@click.argument("run", required=False)
@click.option(
    "--policy",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The rules. The default is `policy` in .oryx/config.toml.",
)
@click.option("--against", metavar="REF", help="Compare with the stored results of a git ref.")
@click.option("--eval", "name", metavar="NAME", help="Only this eval of the last sweep.")
@format_option("text", "markdown", "json", "junit")
def gate(
    run: str | None, policy: Path | None, against: str | None, name: str | None, form: str
) -> None:
    """Decide a release policy on stored results, without a call.

    RUN is the start of a run's id. The default is every eval of the last sweep, which must have
    finished and must match the files as they are now.

    Exits 0 if it passed, 1 if it failed, 3 for too little evidence, 4 for manual review and 5 for
    missing results.
    """
    from oryxeval.api.gating import configured_policy, gate_of, load_policy
    from oryxeval.engine.stored import StoredRun
    from oryxeval.render.gates import gates_page
    from oryxeval.verdict.gate import worst_exit
    from oryxstore.project import Project
    from oryxstore.store import Store

    # An unset shell variable must not turn into some other run.
    if "" in (run, against, name):
        raise click.UsageError("RUN, --against and --eval cannot be empty.")
    if run and name:
        raise click.UsageError("Give RUN or --eval, not both.")
    store = Store(Project.find())
    rules = load_policy(policy or configured_policy(store.project))
    runs = [_named(store, run)] if run else _last(store, name)
    gates = {each.id: gate_of(StoredRun(store, each), rules, against) for each in runs}
    click.echo(gates_page(gates, form))
    sys.exit(worst_exit(each.exit_code for each in gates.values()))


def _named(store: "Store", prefix: str) -> "Run":
    from oryxeval.api import last_sweep
    from oryxeval.render.escape import terminal

    run = store.run(prefix)
    if reasons := last_sweep.shortcomings(store.project, run):
        click.echo(
            terminal(f"Note: this run is not the project as it is now: {reasons}."), err=True
        )
    return run


def _last(store: "Store", name: str | None) -> "list[Run]":
    from oryxeval.api import last_sweep
    from oryxeval.render.escape import terminal
    from oryxeval.verdict.metric import require

    runs = last_sweep.runs(store)
    if name is not None:
        require(name, [run.eval for run in runs], "In the last sweep, --eval names the eval")
        runs = [run for run in runs if run.eval == name]
    for run in runs:
        if reasons := last_sweep.shortcomings(store.project, run):
            problem = f"The last run of {run.eval} is not the project as it is now ({reasons})"
            raise last_sweep.refusal(terminal(problem))
    return runs
