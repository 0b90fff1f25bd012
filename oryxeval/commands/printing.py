"""A command's result on stdout, in the form that `--format` names."""

import json
import shutil
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from oryxeval.render.document import Block


def written(form: str, data: object, document: "Iterable[Block]", level: int = 2) -> str:
    """`data` is the result for JSON. `level` is that of the headings in Markdown."""
    from oryxeval.render.writers import as_markdown, as_text

    if form == "json":
        return json.dumps(data, indent=2)
    if form == "markdown":
        return as_markdown(list(document), level)
    return as_text(document, shutil.get_terminal_size().columns if sys.stdout.isatty() else None)


def echo(form: str, data: object, document: "Iterable[Block]", level: int = 2) -> None:
    click.echo(written(form, data, document, level))
