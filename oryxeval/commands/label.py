"""`oryx label export` and `oryx label import`."""

import json
import shlex
from pathlib import Path

import click

from oryxeval.commands.shared import current_store
from oryxeval.engine.stored import find_run
from oryxeval.escape import terminal
from oryxeval.labels.exporting import export_labels
from oryxeval.labels.importing import import_labels
from oryxeval.verdict.numbers import count
from oryxstore.git import user_name
from oryxstore.project import Project


def export(
    run: str | None,
    output: Path,
    cases: int,
    names: tuple[str, ...],
    seed: int,
    by: str | None,
    form: str,
) -> None:
    done = export_labels(find_run(current_store(), run), output, cases, names, seed, _labeller(by))
    drawn = count(done.cases, "random case")
    if form == "json":
        click.echo(json.dumps(done._asdict(), indent=2))
    elif not done.outputs:
        click.echo(f"The outputs of {drawn} all have labels, so nothing was written.")
    else:
        earlier = f", leaving out {done.already_labelled:,} with labels" * bool(
            done.already_labelled
        )
        same_person = terminal(f" --by {shlex.quote(by)}") if by else ""
        rows, how = ("pair", " with A, B or tie,") if done.pairs else ("output", "")
        click.echo(
            f"Wrote {count(done.outputs, rows)} of {drawn} to {output}{earlier}.\n"
            f"Fill in {terminal(', '.join(done.columns))}{how} from the top down, "
            f"then run `oryx label import {output}{same_person}`."
        )


def import_(file: Path, by: str | None, form: str) -> None:
    done = import_labels(current_store(), file, _labeller(by))
    if form == "json":
        click.echo(json.dumps(done._asdict(), indent=2))
    else:
        whose = terminal(f" by {done.author}") if done.author else ""
        click.echo(
            f"Stored {count(done.new, 'new label')}{whose} · changed {done.changed:,} · "
            f"unchanged {done.unchanged:,} · {count(done.blank, 'row')} left blank"
        )
        for sentence in done.agreement:
            click.echo(terminal(sentence))


def _labeller(by: str | None) -> str | None:
    return (by or "").strip() or user_name(Project.find().root)
