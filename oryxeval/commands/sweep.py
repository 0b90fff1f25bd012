"""`oryx sweep` and `oryx status`."""

from pathlib import Path
from typing import Any

import click

from oryxeval.commands.options import format_option, overrides, run_options

files_argument = click.argument(
    "files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
against_option = click.option(
    "--against",
    metavar="REF",
    multiple=True,
    help="Add a baseline: the code and prompts at a git ref. Repeatable.",
)


@click.command()
@files_argument
@against_option
@run_options
@click.option("--scheduler", "executor", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--dry-run", is_flag=True, help="Print the bill and stop.")
@click.option("--adopt", is_flag=True, help="Keep the last outputs: the change was harmless.")
@format_option("text", "markdown", "json")
def sweep(
    files: tuple[Path, ...], against: tuple[str, ...], dry_run: bool, form: str, **flags: Any
) -> None:
    """Run eval files and print each verdict.

    FILES are Python scripts. The default is the list in .oryx/config.toml.
    """
    from oryxeval.commands.hosting import print_bills, print_verdicts

    if flags["adopt"] and (dry_run or flags["reset"]):
        raise click.UsageError("--adopt goes with neither --dry-run nor --reset.")
    (print_bills if dry_run else print_verdicts)(files, overrides(flags), against, form)


@click.command()
@files_argument
@against_option
@click.option("--verbose", "-v", is_flag=True, help="List all that each arm depends on.")
@format_option("text", "json")
def status(files: tuple[Path, ...], against: tuple[str, ...], verbose: bool, form: str) -> None:
    """Show what a sweep would run and why, without a call."""
    from oryxeval.commands.hosting import print_bills

    print_bills(files, {}, against, form, verbose)
