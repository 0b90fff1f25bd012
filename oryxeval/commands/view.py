"""`oryx view`: a run, or two, as a page in the browser."""

import json
from pathlib import Path

import click

from oryxeval.render.html.view import view as write


def view(
    runs: tuple[str, ...], name: str | None, output: Path | None, opening: bool, form: str
) -> None:
    path = write(*runs, eval=name, path=output, open=opening)
    click.echo(json.dumps({"path": str(path)}) if form == "json" else path)
