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
from oryxeval.render.gates import refusal_json, suite_document, suite_json
from oryxeval.render.junit import as_junit, refusal_junit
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
    try:
        if run and (reasons := last_sweep.shortcomings(find_run(store, run))):
            click.echo(f"Note: this run is not the project as it is now: {reasons}.", err=True)
        suite = gate_suite(store, run, name, load_policy(policy) if policy else None, against)
    except OryxError as error:
        # CI looks for a report whatever happened, and an earlier one may have said "passed".
        spent = None if run else last_sweep.spending(store.project)
        if form == "markdown":
            _echo_utf8(refusal_comment(error, spent))
        elif form == "junit":
            _echo_utf8(refusal_junit(error))
        elif form == "json":
            click.echo(refusal_json(error, spent))
        raise
    if form == "markdown":
        _echo_utf8(suite_comment(suite))
    elif form == "junit":
        _echo_utf8(as_junit(suite_document(suite)))
    else:
        click.echo(suite_json(suite) if form == "json" else as_text(suite_document(suite)))
    sys.exit(suite.exit_code)


def _echo_utf8(report: str) -> None:
    """Markdown and XML are for other programs, which expect UTF-8 whatever the locale."""
    click.echo(report.encode(), nl=False)
