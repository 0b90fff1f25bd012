"""Stored runs: a list of them, or one with its verdict."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, cast

from oryxeval.render.document import Block, Folded, Paragraph, Table, Title
from oryxeval.render.phrases import size, some_cases
from oryxeval.render.verdicts import verdict_document
from oryxeval.verdict.numbers import best_estimate, count, value_of
from oryxeval.verdict.types import Verdict
from oryxstore.records import Run

_ARMS_SHOWN = 4
_DEPARTURES = ("partial", "limit", "repeats", "adopted")


def runs_document(runs: Sequence[tuple[Run, str | None]]) -> list[Block]:
    """A table of runs, each given with the commit that holds its content, if one does."""
    if not runs:
        return [Paragraph("No runs yet. Make one with `oryx sweep`.")]
    rows = [
        (run.id[:8], _when(run), _by(run), run.eval, _where(run, commit), _headline(run))
        for run, commit in runs
    ]
    return [Table(("run", "when", "by", "eval", "commit", "result"), rows)]


def run_document(run: Run, commit: str | None, verdict: Verdict) -> list[Block]:
    line = provenance(run, commit)
    return [Folded([line], []), *verdict_document(verdict, run.id), Folded([], [Paragraph(line)])]


def run_title(run: Run, commit: str | None, verdict: Verdict) -> Block:
    return Title(f"{verdict['name']} · {size(verdict)}", [Paragraph(provenance(run, commit))])


def provenance(run: Run, commit: str | None) -> str:
    facts = [
        f"run {run.id[:8]}",
        _when(run),
        _where(run, commit),
        run.author and f"by {run.author}",
        run.imported and f"imported from {run.imported}",
    ]
    if adopted := run.notes.get("adopted"):
        facts.append(f"{count(sum(adopted.values()), 'output')} adopted from earlier code")
    return " · ".join(filter(None, facts))


def run_summary(run: Run, commit: str | None) -> dict[str, Any]:
    return {
        "run": run.id,
        "eval": run.eval,
        "file": run.file,
        "created": datetime.fromtimestamp(run.created / 1000, UTC).isoformat(timespec="seconds"),
        "author": run.author,
        "imported": run.imported,
        "commit": commit,
        "head": run.commit,
        "branch": run.branch,
        "dirty": run.dirty,
        "arms": [arm.name for arm in run.arms],
        "cells": {arm.name: arm.cell.hex() for arm in run.arms},
        "departures": {name: run.notes[name] for name in _DEPARTURES if name in run.notes},
        "summary": run.verdict.get("summary"),
    }


def _by(run: Run) -> str:
    return "imported" if run.imported else run.author or ""


def _when(run: Run) -> str:
    return f"{datetime.fromtimestamp(run.created / 1000):%Y-%m-%d %H:%M}"


def _where(run: Run, commit: str | None) -> str:
    uncommitted = run.commit and f"uncommitted, on {run.commit[:7]}"
    return " ".join(filter(None, [commit[:7] if commit else uncommitted, run.branch]))


def _headline(run: Run) -> str:
    reading = cast(Verdict, run.verdict).get("primary")
    if not reading:
        return count(len(run.arms), "arm")
    arms = [
        f"{arm['arm']} {value_of(best_estimate(arm), reading['unit'])}" for arm in reading["arms"]
    ]
    shown = arms[:_ARMS_SHOWN] + ["…"] * (len(arms) > _ARMS_SHOWN)
    partial = run.notes.get("partial")
    cases = f" ({some_cases(run.verdict['cases'], partial['of'])})" if partial else ""
    return f"{reading['label']}: {', '.join(shown)}{cases}"
