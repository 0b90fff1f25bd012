"""`oryx label export` and `oryx label import`."""

import json
import shlex
from pathlib import Path

import click

from oryxeval.commands.options import current_store, format_option
from oryxeval.escape import terminal
from oryxeval.verdict.numbers import count

_SHEET = click.Path(dir_okay=False, path_type=Path)
_by_option = click.option(
    "--by", metavar="NAME", help="Who gives the labels. By default, git's user name."
)


@click.group()
def label() -> None:
    """Have people label outputs, to check and correct a judge."""


@label.command()
@click.argument("run", required=False)
@click.option(
    "--output", "-o", type=_SHEET, default="labels.xlsx", show_default=True, help=".xlsx or .csv"
)
@click.option(
    "--cases", "-n", type=click.IntRange(1), default=100, show_default=True, help="Cases to draw."
)
@click.option(
    "--name",
    "names",
    multiple=True,
    help="What to call the labels. Repeatable. By default, the metrics' human=, or 'human'.",
)
@click.option("--seed", type=int, default=0, help="Another seed draws another sample.")
@_by_option
@format_option("text", "json")
def export(
    run: str | None,
    output: Path,
    cases: int,
    names: tuple[str, ...],
    seed: int,
    by: str | None,
    form: str,
) -> None:
    """Write a random sample of RUN's outputs (default: the latest), blind to arm and judge."""
    from oryxeval.engine.stored import find_run
    from oryxeval.labels.exporting import export_labels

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


@label.command("import")
@click.argument("file", type=_SHEET)
@_by_option
@format_option("text", "json")
def import_(file: Path, by: str | None, form: str) -> None:
    """Store the labels in FILE against the exact outputs that it shows."""
    from oryxeval.labels.importing import import_labels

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
    from oryxstore.git import user_name
    from oryxstore.project import Project

    return (by or "").strip() or user_name(Project.find().root)
