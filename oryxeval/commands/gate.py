"""`oryx gate`."""

import sys
from pathlib import Path

import click

from oryxeval.commands.shared import current_store
from oryxeval.engine.stored import find_run
from oryxeval.gating import last_sweep
from oryxeval.gating.policies import load_policy
from oryxeval.gating.suite import gate_suite
from oryxeval.render.comment import refusal_comment, suite_comment
from oryxeval.render.gates import suite_document, suite_json
from oryxeval.render.junit import as_junit
from oryxeval.render.writers import as_text
from oryxstore.errors import OryxError


def gate(
    run: str | None, policy: Path | None, against: str | None, name: str | None, form: str
) -> None:
    # An unset shell variable must not turn into some other run.
    if "" in (run, against, name):
        raise click.UsageError("RUN, --against and --eval cannot be empty.")
    if run and name:
        raise click.UsageError("Give RUN or --eval, not both.")
    store = current_store()
    if run and (reasons := last_sweep.shortcomings(find_run(store, run))):
        click.echo(f"Note: this run is not the project as it is now: {reasons}.", err=True)
    # Markdown and XML are for other programs, which expect UTF-8 whatever the locale.
    try:
        suite = gate_suite(store, run, name, load_policy(policy) if policy else None, against)
    except OryxError as error:
        if form == "markdown":
            spent = None if run else last_sweep.spending(store.project)
            click.echo(refusal_comment(error, spent).encode(), nl=False)
        raise
    if form == "markdown":
        click.echo(suite_comment(suite).encode(), nl=False)
    elif form == "junit":
        click.echo(as_junit(suite_document(suite)).encode(), nl=False)
    else:
        click.echo(suite_json(suite) if form == "json" else as_text(suite_document(suite)))
    sys.exit(suite.exit_code)
