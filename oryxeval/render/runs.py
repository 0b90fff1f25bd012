"""Stored runs: a list of them, or one with its verdict."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, cast

from oryxeval.render import escape
from oryxeval.render.markdown import verdict_markdown
from oryxeval.render.tables import markdown_table, text_table
from oryxeval.render.text import verdict_text
from oryxeval.verdict.numbers import count, value_of
from oryxeval.verdict.types import Verdict
from oryxstore.records import Run

_ARMS_SHOWN = 4
_DEPARTURES = ("limit", "repeats", "adopted")


def runs_listing(runs: Sequence[Run], form: str) -> str:
    if form == "json":
        return json.dumps([_summary(run) for run in runs], indent=2)
    if not runs:
        return "No runs yet. Make one with `oryx sweep`."
    rows = [(run.id[:8], _when(run), run.eval, _where(run), _headline(run)) for run in runs]
    table = markdown_table if form == "markdown" else text_table
    return table(("run", "when", "eval", "commit", "result"), rows)


def run_page(run: Run, verdict: Verdict, form: str) -> str:
    if form == "json":
        return json.dumps({**verdict, **_summary(run), "arms": verdict["arms"]}, indent=2)
    line = provenance(run)
    if form == "markdown":
        return f"{verdict_markdown(verdict).rstrip()}\n\n{escape.markdown(line)}"
    return f"{escape.terminal(line)}\n{verdict_text(verdict)}"


def provenance(run: Run) -> str:
    facts = [f"run {run.id[:8]}", _when(run), _where(run)]
    if adopted := run.notes.get("adopted"):
        facts.append(f"{count(sum(adopted.values()), 'output')} adopted from earlier code")
    return " · ".join(filter(None, facts))


def _summary(run: Run) -> dict[str, Any]:
    return {
        "run": run.id,
        "eval": run.eval,
        "file": run.file,
        "created": datetime.fromtimestamp(run.created / 1000, UTC).isoformat(timespec="seconds"),
        "commit": run.commit,
        "branch": run.branch,
        "dirty": run.dirty,
        "arms": [arm.name for arm in run.arms],
        "cells": {arm.name: arm.cell.hex() for arm in run.arms},
        "departures": {name: run.notes[name] for name in _DEPARTURES if name in run.notes},
        "summary": run.verdict.get("summary"),
    }


def _when(run: Run) -> str:
    return f"{datetime.fromtimestamp(run.created / 1000):%Y-%m-%d %H:%M}"


def _where(run: Run) -> str:
    parts = (run.commit and run.commit[:7], run.branch, run.dirty and "(dirty)")
    return " ".join(str(part) for part in parts if part)


def _headline(run: Run) -> str:
    reading = cast(Verdict, run.verdict).get("primary")
    if not reading:
        return count(len(run.arms), "arm")
    arms = [f"{arm['arm']} {value_of(arm, reading['unit'])}" for arm in reading["arms"]]
    shown = arms[:_ARMS_SHOWN] + ["…"] * (len(arms) > _ARMS_SHOWN)
    return f"{reading['label']}: {', '.join(shown)}"
