"""What the commands have in common: their store, their flags as options, and printing a result."""

import json
import shutil
import sys
from collections.abc import Iterable
from typing import Any

import click

from oryxeval.engine.events import listen
from oryxeval.engine.selection import Selection
from oryxeval.escape import terminal
from oryxeval.render.console import Console
from oryxeval.render.document import Block
from oryxeval.render.writers import as_markdown, as_text
from oryxstore.project import Project
from oryxstore.store import Store

_SELECTION = ("case", "where", "failed", "sample", "limit")

listen(Console())


def current_store() -> Store:
    return Store(Project.find())


def overrides(flags: dict[str, Any]) -> dict[str, Any]:
    """The engine's options that these flags set."""
    given = {
        name: value
        for name, value in flags.items()
        if value not in (None, ()) and value is not False
    }
    if given.pop("yes", False):
        given["confirm"] = False
    if picking := {name: given.pop(name) for name in _SELECTION if name in given}:
        given["selection"] = Selection(**picking)
    return given


def written(form: str, data: object, document: Iterable[Block], level: int = 2) -> str:
    """`data` is the result for JSON. `level` is that of the headings in Markdown."""
    if form == "json":
        return json.dumps(data, indent=2)
    if form == "markdown":
        return as_markdown(list(document), level)
    return as_text(document, shutil.get_terminal_size().columns if sys.stdout.isatty() else None)


def echo(form: str, data: object, document: Iterable[Block], level: int = 2) -> None:
    click.echo(written(form, data, document, level))


def echo_lines(*lines: str, form: str = "text", data: object = None) -> None:
    """As `echo`, for a result that is a few lines of text."""
    click.echo(json.dumps(data, indent=2) if form == "json" else "\n".join(map(terminal, lines)))
