"""`oryx diff`, `log` and `bisect`: results along git's history."""

import sys
from pathlib import Path
from typing import Any

import click

from oryxeval.commands.shared import current_store, echo, overrides, written
from oryxeval.history.case_sides import case_diff
from oryxeval.history.diff import diff as find_diff
from oryxeval.history.diff import what_is_lacking
from oryxeval.history.log import metric_log
from oryxeval.render.case_diff import case_diff_document
from oryxeval.render.history import bisection_document, log_document
from oryxeval.render.history_diff import diff_document
from oryxstore.errors import Exit, IncompleteError
from oryxstore.project import Project


def diff(
    versions: tuple[str, ...],
    name: str | None,
    case: str | None,
    patch: bool,
    fail_on_regression: bool,
    run: bool,
    files: tuple[Path, ...],
    form: str,
    **flags: Any,
) -> None:
    if case is not None:
        if patch or fail_on_regression or run or files or overrides(flags):
            raise click.UsageError("--case goes only with --eval and --format.")
        sides = case_diff(current_store(), versions, case, name)
        echo(form, sides, case_diff_document(sides), level=3)
        return
    options = overrides(flags)
    if run:
        from oryxeval.history.filling import diff_after_running  # it loads the engine

        found = diff_after_running(Project.find(), versions, files, name, options, patch)
    elif files or options.keys() - {"confirm"}:
        raise click.UsageError("--file and the options of a sweep go with --run.")
    else:
        found = find_diff(Project.find(), versions, name, patch)
    echo(form, found, diff_document(found), level=3)
    if fail_on_regression and found["regression"]:
        sys.exit(Exit.FAILED)
    if lack := what_is_lacking(found, fail_on_regression):
        cure = "" if run else " Add --run to measure both sides, after a bill."
        raise IncompleteError(lack + cure)


def log(
    start: str, name: str | None, arm: str | None, metric: str | None, limit: int, form: str
) -> None:
    found = metric_log(Project.find(), start, name, arm, metric, limit)
    page = written(form, found, log_document(found), level=3)
    (click.echo if form == "json" else click.echo_via_pager)(page)


def bisect(
    good: str,
    bad: str,
    name: str | None,
    arm: str | None,
    metric: str | None,
    files: tuple[Path, ...],
    form: str,
    **flags: Any,
) -> None:
    from oryxeval.history.bisect import bisect as search  # it loads the engine

    found = search(Project.find(), good, bad, files, name, arm, metric, overrides(flags))
    echo(form, found, bisection_document(found))
    if found["outcome"] == "not worse":
        sys.exit(Exit.NOT_ENOUGH_EVIDENCE)
