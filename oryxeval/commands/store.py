"""Sharing and upkeep: `oryx push`, `pull`, `verify` and `gc`."""

import sys
from dataclasses import asdict
from datetime import UTC, datetime

import click

from oryxeval.commands.shared import current_store, echo_lines
from oryxeval.render.phrases import first_few
from oryxeval.verdict.numbers import count
from oryxstore import garbage, sync
from oryxstore.errors import Exit, InputError
from oryxstore.garbage import Removal
from oryxstore.remote import find_remote
from oryxstore.sync import Transfer
from oryxstore.verify import verify as check

_RUNS_LISTED = 20


def push(remote: str | None, form: str) -> None:
    store = current_store()
    done = sync.push(store, find_remote(store.project, remote))
    _report(done, form, "Pushed", "to", "Run `oryx verify`.")


def pull(remote: str | None, form: str) -> None:
    store = current_store()
    done = sync.pull(store, find_remote(store.project, remote))
    cure = "Delete these from the remote, then `oryx push` from a store that has their results."
    _report(done, form, "Pulled", "from", cure)


def verify(form: str) -> None:
    store = current_store()
    found = check(store)
    files, runs = count(found.files, "file"), count(found.runs, "run")
    lines = [f"{files} and {runs}: {'none damaged' if found.without_requests else 'all intact'}."]
    if not found.ok:
        lacking = [f"run {id[:8]} ({eval}) lacks records" for id, eval in found.incomplete.items()]
        lines = [
            *(f"{store.objects.folder / path}: {fault}" for path, fault in found.damaged.items()),
            *first_few(lacking, _RUNS_LISTED, "  "),
            f"{len(found.damaged)} of {files} damaged, {len(lacking)} of {runs} incomplete. "
            "The rest is usable.",
            "`oryx pull` restores what a remote has. `oryx gc --damaged` gives up on the rest.",
        ]
    if found.without_requests:
        lines.append(
            f"The requests behind {count(found.without_requests, 'result')} are missing. Verdicts "
            "stand, but those conversations cannot be shown or replayed. `oryx pull` restores what "
            "a remote has."
        )
    echo_lines(*lines, form=form, data={"ok": found.ok} | found._asdict())
    sys.exit(Exit.OK if found.ok else Exit.FAILED)


def gc(before: datetime | None, name: str | None, damaged: bool, dry_run: bool, yes: bool) -> None:
    store = current_store()
    size = garbage.size_of(store.objects.home)
    if damaged and (before or name):
        raise click.UsageError("Use --damaged on its own.")
    if damaged or before or name:
        cutoff = int(before.replace(tzinfo=UTC).timestamp() * 1000) if before else None
        removal = (
            garbage.plan_repair(store) if damaged else garbage.plan_removal(store, cutoff, name)
        )
        if _show(removal) and not dry_run:
            _confirm(yes)
            garbage.remove(store, removal)
    if dry_run:
        click.echo("Dry run: nothing was changed.")
        return
    if not garbage.tidy(store):
        click.echo("Checkouts were kept, because another process is using them.")
    left = garbage.size_of(store.objects.home)
    click.echo(f"Freed {_size(max(0, size - left))}. The store takes {_size(left)}.")


def _report(done: Transfer, form: str, verb: str, way: str, cure: str) -> None:
    moved = f"{count(done.runs, 'run')} ({count(done.files, 'file')}, {_size(done.bytes)})"
    lines = [f"{verb} {moved if done.files else 'nothing new'} {way} {done.remote}."]
    lines += [f"Restored objects/{path}" for path in done.repaired]
    lines += [f"Skipped objects/{path}: {fault}" for path, fault in done.skipped.items()]
    echo_lines(*lines, form=form, data=asdict(done))
    if done.skipped:
        click.echo(cure, err=True)
        sys.exit(Exit.FAILED)


def _show(removal: Removal) -> bool:
    """Say what would go, and whether that is anything."""
    if not removal.rows and not removal.files:
        click.echo("Nothing matches.")
        return False
    runs = [
        f"  run {id[:8]}  {datetime.fromtimestamp(at / 1000, UTC):%Y-%m-%d}  {name}"
        for id, name, at in removal.runs
    ]
    rows = removal.counts()
    echo_lines(
        "To be removed from this store:",
        *(f"  objects/{path}" for path in removal.files),
        *first_few(runs, _RUNS_LISTED, "  "),
        f"  in all: {count(rows['runs'], 'run')}, {count(rows['outputs'], 'paid output')} "
        f"and {count(rows['scores'], 'score')}"
        + (f", with {count(rows['requests'], 'paid request')}" if rows["requests"] else ""),
    )
    return True


def _confirm(yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise InputError("Nothing was removed. Add --yes to go ahead.")
    click.confirm("Remove them?", abort=True, err=True)


def _size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:,.0f} kB"
