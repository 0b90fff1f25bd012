"""`oryx view`: a run, or two, as a page in the browser."""

import json
from pathlib import Path

import click

from oryxeval.commands.options import format_option


@click.command()
@click.argument("runs", nargs=-1, metavar="[RUN | A B]")
@click.option("--eval", "name", metavar="NAME", help="Which eval, where there are several.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the page here, instead of under .oryx/local/views/.",
)
@click.option("--open/--no-open", "opening", default=True, help="Open the page in a browser.")
@format_option("text", "json")
def view(
    runs: tuple[str, ...], name: str | None, output: Path | None, opening: bool, form: str
) -> None:
    """Write a run as one HTML file, and open it.

    RUN, A and B are run ids or git refs. With none, it shows the latest run; with two, how B
    differs from A. It prints the file's path and makes no model call.
    """
    from oryxeval.render.html.view import view as write

    path = write(*runs, eval=name, path=output, open=opening)
    click.echo(json.dumps({"path": str(path)}) if form == "json" else path)
