"""`oryx diff`, `oryx log` and `oryx bisect`: results along git's history."""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import Any

import click

from oryxeval.commands.options import current_store, format_option, measuring_options, overrides
from oryxeval.commands.printing import echo, written
from oryxstore.errors import Exit, IncompleteError

eval_option = click.option("--eval", "name", metavar="NAME", help="Only this eval.")
arm_option = click.option("--arm", metavar="NAME", help="Only this arm.")
metric_option = click.option(
    "--metric", metavar="LABEL", help="A guardrail or another metric, in place of the primary one."
)
file_option = click.option(
    "--file",
    "files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The eval file to run, if it is not configured and was never swept.",
)


@click.command()
@click.argument("versions", nargs=-1, metavar="[A [B] | A..B | A...B]")
@eval_option
@click.option("--case", metavar="NAME", help="Show where this case's conversations part.")
@click.option("--patch", is_flag=True, help="Show how the prompts changed.")
@click.option("--fail-on-regression", is_flag=True, help="Exit 1 on a drop or a broken guardrail.")
@click.option("--run", is_flag=True, help="Measure what is missing, after a bill.")
@file_option
@measuring_options
@format_option("text", "markdown", "json")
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
    """Compare the stored results of two commits or runs.

    A is HEAD and B the working tree unless given. A...B starts from their merge base.
    """
    if not run:
        _travel_light()
    if case is not None:
        if patch or fail_on_regression or run or files or overrides(flags):
            raise click.UsageError("--case goes only with --eval and --format.")
        from oryxeval.history.case_sides import case_diff
        from oryxeval.render.case_diff import case_diff_document

        sides = case_diff(current_store(), versions, case, name)
        echo(form, sides, case_diff_document(sides), level=3)
        return
    from oryxeval.history.diff import diff, what_is_lacking
    from oryxeval.render.history_diff import diff_document
    from oryxstore.project import Project

    options = overrides(flags)
    if run:
        from oryxeval.history.filling import diff_after_running

        found = diff_after_running(Project.find(), versions, files, name, options, patch)
    elif files or options.keys() - {"confirm"}:
        raise click.UsageError("--file and the options of a sweep go with --run.")
    else:
        found = diff(Project.find(), versions, name, patch)
    echo(form, found, diff_document(found), level=3)
    if fail_on_regression and found["regression"]:
        sys.exit(Exit.FAILED)
    if lack := what_is_lacking(found, fail_on_regression):
        cure = "" if run else " Add --run to measure both sides, after a bill."
        raise IncompleteError(lack + cure)


@click.command()
@click.argument("start", default="HEAD", metavar="[REF | A..B]")
@eval_option
@arm_option
@metric_option
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(1),
    default=1000,
    show_default=True,
    help="Commits to show.",
)
@format_option("text", "markdown", "json")
def log(
    start: str, name: str | None, arm: str | None, metric: str | None, limit: int, form: str
) -> None:
    """Show a metric along the history, one line a commit."""
    from oryxeval.history.log import metric_log
    from oryxeval.render.history import log_document
    from oryxstore.project import Project

    found = metric_log(Project.find(), start, name, arm, metric, limit)
    page = written(form, found, log_document(found), level=3)
    (click.echo if form == "json" else click.echo_via_pager)(page)


@click.command()
@click.argument("good")
@click.argument("bad")
@click.option("--eval", "name", metavar="NAME", help="The eval, if there are several.")
@click.option("--arm", metavar="NAME", help="The arm. By default, the one that fell furthest.")
@metric_option
@file_option
@measuring_options
@format_option("text", "json")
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
    """Find the first commit after GOOD that is worse, outside noise.

    Each version runs on today's cases and scorers. Exits 3 if BAD does not show as worse.
    """
    from oryxeval.history.bisect import bisect
    from oryxeval.render.history import bisection_document
    from oryxstore.project import Project

    found = bisect(Project.find(), good, bad, files, name, arm, metric, overrides(flags))
    echo(form, found, bisection_document(found))
    if found["outcome"] == "not worse":
        sys.exit(Exit.NOT_ENOUGH_EVIDENCE)


def _travel_light() -> None:
    """For a short command that runs no user code. Starting and ending are most of its cost."""
    # numpy and scipy each start threads that spin, waiting for matrices that never come.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # spares Python a last walk over every imported object
