"""`oryx gate`."""

import sys
from pathlib import Path

import click

from oryxeval.commands.options import current_store, format_option


@click.command()
@click.argument("run", required=False)
@click.option(
    "--policy",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Hold every eval to these rules, in place of its own policy.",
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
    from oryxeval.engine.stored import find_run
    from oryxeval.gating import last_sweep
    from oryxeval.gating.deciding import gate_of
    from oryxeval.gating.policies import load_policy, policy_for
    from oryxeval.render.gates import gates_page
    from oryxeval.verdict.gate import worst_exit

    # An unset shell variable must not turn into some other run.
    if "" in (run, against, name):
        raise click.UsageError("RUN, --against and --eval cannot be empty.")
    if run and name:
        raise click.UsageError("Give RUN or --eval, not both.")
    store = current_store()
    rules = load_policy(policy) if policy else None
    runs = [find_run(store, run)] if run else last_sweep.current_runs(store, name)
    if run and (reasons := last_sweep.shortcomings(runs[0])):
        click.echo(f"Note: this run is not the project as it is now: {reasons}.", err=True)
    gates = {
        each.run.id: gate_of(each, rules or policy_for(each.run, store.project), against)
        for each in runs
    }
    click.echo(gates_page(gates, form))
    sys.exit(worst_exit(each.exit_code for each in gates.values()))
