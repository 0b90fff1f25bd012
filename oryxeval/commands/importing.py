"""`oryx import`: results from before a team used oryx."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from oryxeval.commands.options import current_store, format_option
from oryxeval.escape import terminal

if TYPE_CHECKING:
    from oryxeval.importing.recording import Imported


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--eval", metavar="NAME", help="The eval's name. Runs that share it share a history.")
@click.option("--arm", metavar="NAME", help="A name for the file's only arm.")
@click.option("--commit", metavar="REF", help="The commit that gave these results.")
@click.option("--date", metavar="YYYY-MM-DD", help="When they were made.")
@click.option(
    "--input", "inputs", metavar="NAME", multiple=True, help="A column of inputs. Repeatable."
)
@click.option(
    "--score",
    "scores",
    metavar="NAME",
    multiple=True,
    help="A score to keep. Repeatable: the first one decides the verdict.",
)
@click.option(
    "--lower-is-better", metavar="NAME", multiple=True, help="A score for which less is better."
)
@click.option(
    "--rename",
    "renames",
    metavar="OLD=NEW",
    multiple=True,
    help="Rename a table's column, or another tool's score or arm. Repeatable.",
)
@click.option("--repeats", is_flag=True, help="Rows with the same case and arm are repeats.")
@click.option("--dry-run", is_flag=True, help="Show what would be stored, and store nothing.")
@format_option("text", "json")
def import_(
    files: tuple[Path, ...], renames: tuple[str, ...], dry_run: bool, form: str, **given: Any
) -> None:
    """Bring earlier results into the store.

    Each file is an Inspect log (.eval or .json), promptfoo's JSON output, or a table with one row
    for each call (CSV, JSONL, Parquet). The options override what a file says. Importing it again
    adds nothing, and no sweep takes an imported result for a call of its own.
    """
    from oryxeval.importing.options import ImportOptions
    from oryxeval.importing.recording import import_runs

    # An unset shell variable must not pass for "as the file says".
    if "" in (given["eval"], given["arm"], given["commit"]):
        raise click.UsageError("--eval, --arm and --commit cannot be empty.")
    pairs = [rename.rpartition("=") for rename in renames]
    if not all(old and new for old, _, new in pairs):
        raise click.UsageError("--rename takes OLD=NEW, as in --rename model=arm.")
    options = ImportOptions(rename={old: new for old, _, new in pairs}, **given)
    store, summaries = current_store(), []
    for file in files:
        for each in import_runs(store, file, options, dry_run):
            summaries.append(summary := _summary(each))
            if form == "text":
                click.echo("\n".join(map(terminal, _lines(summary, dry_run))))
    if form == "json":
        click.echo(json.dumps(summaries, indent=2))
    elif not dry_run:
        click.echo(f"See it with `oryx show {summaries[-1]['run'][:8]}`.")


def _summary(imported: "Imported") -> dict[str, Any]:
    run, verdict = imported.stored.run, imported.stored.verdict
    return {
        "run": run.id,
        "new": imported.is_new,
        "eval": run.eval,
        "imported": run.imported,
        "created": datetime.fromtimestamp(run.created / 1000, UTC).isoformat(timespec="seconds"),
        "commit": run.commit,
        "arms": verdict["arms"],
        "cases": verdict["cases"],
        "repeats": verdict["repeats"],
        "errors": sum(verdict["errors"].values()),
        "scores": list(run.scorers),
        "warnings": [*run.notes["remarks"], *imported.warnings],
    }


def _lines(run: dict[str, Any], dry_run: bool) -> list[str]:
    from oryxeval.verdict.numbers import count

    verb = "Already imported" if not run["new"] else "Would import" if dry_run else "Imported"
    origin = [run["imported"], run["created"][:10], run["commit"] and run["commit"][:7]]
    size = f"{count(run['cases'], 'case')} × {count(run['repeats'], 'rep')}"
    facts = [
        size + f", {count(run['errors'], 'failed call')}" * bool(run["errors"]),
        f"arms: {', '.join(run['arms'])}",
        f"scores: {', '.join(run['scores']) or 'none'}",
    ]
    return [
        f"{verb} {run['eval']} as run {run['run'][:8]}, from {' · '.join(filter(None, origin))}",
        *(f"  {line}" for line in (" · ".join(facts), *run["warnings"])),
    ]
