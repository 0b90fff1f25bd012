"""`oryx import`: results from before a team used oryx."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from oryxeval.commands.shared import current_store, echo_lines
from oryxeval.importing.options import ImportOptions
from oryxeval.importing.recording import Imported, import_runs
from oryxeval.verdict.numbers import count


def import_(files: tuple[Path, ...], dry_run: bool, form: str, **given: Any) -> None:
    # An unset shell variable must not pass for "as the file says".
    if "" in (given["eval"], given["arm"], given["commit"]):
        raise click.UsageError("--eval, --arm and --commit cannot be empty.")
    options = ImportOptions(**given)
    store, summaries = current_store(), []
    for file in files:
        for each in import_runs(store, file, options, dry_run):
            summaries.append(summary := _summary(each))
            if form == "text":
                echo_lines(*_lines(summary, dry_run))
    if form == "json":
        echo_lines(form=form, data=summaries)
    elif not dry_run:
        click.echo(f"See it with `oryx show {summaries[-1]['run'][:8]}`.")


def _summary(imported: Imported) -> dict[str, Any]:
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
