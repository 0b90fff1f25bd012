"""`oryx query`: SQL over every stored run."""

import io
import json
import sys
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from oryxeval.render.tables import markdown_lines, text_table
from oryxeval.spreadsheet import write_rows
from oryxstore.project import Project
from oryxstore.query import Matches, as_data, as_text, columns_of_views, to_parquet
from oryxstore.store import Store
from oryxstore.views import VIEWS

CELL_WIDTH = 80


def query(sql: str | None, form: str, output: Path | None) -> None:
    store = Store(Project.find())
    sql = sys.stdin.read() if sql == "-" else sql
    if output:
        if sql is None or output.suffix != ".parquet" or form != "table":
            raise click.UsageError(
                "--output takes SQL and a file ending in .parquet. "
                "For another form, use --format and redirect the output."
            )
        to_parquet(store, sql, _commits, output)
        click.echo(f"Wrote {click.format_filename(output)}", err=True)
    elif sql is None:
        _print_views(columns_of_views(store), form)
    elif form == "json":
        _print(*as_data(store, sql, _commits), form)
    else:
        _print(*as_text(store, sql, _commits, CELL_WIDTH + 1 if form == "table" else None), form)


def _commits(store: Store) -> Matches:
    from oryxeval.history.commits import commits_of  # it loads dulwich, which few queries need

    return commits_of(store)


def _print(columns: Sequence[str], rows: Iterable[Sequence[Any]], form: str) -> None:
    if form == "json":
        sys.stdout.write("[")
        for at, row in enumerate(rows):
            sys.stdout.write(",\n " * bool(at) + json.dumps(dict(zip(columns, row, strict=True))))
        click.echo("]")
    elif form == "csv":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(newline="")  # or Windows would end each row with \r\r\n
        write_rows(columns, rows, sys.stdout)
    elif form == "markdown":
        sys.stdout.writelines(f"{line}\n" for line in markdown_lines(columns, rows))
    else:
        click.echo(text_table(columns, (list(map(_shortened, row)) for row in rows)))
        if any(cell != _shortened(cell) for row in rows for cell in row):
            click.echo("Long values were shortened. --format csv or json has them whole.", err=True)


def _shortened(cell: str | None) -> str | None:
    return cell[: CELL_WIDTH - 1] + "…" if cell and len(cell) > CELL_WIDTH else cell


def _print_views(views: dict[str, dict[str, str]], form: str) -> None:
    if form != "table":
        rows = [(view, *column) for view, columns in views.items() for column in columns.items()]
        _print(("view", "column", "type"), rows, form)
        return
    for view, columns in views.items():
        click.echo(f"{view}: {VIEWS[view]}")
        click.echo(textwrap.indent(textwrap.fill(", ".join(columns), 96), "    "))
