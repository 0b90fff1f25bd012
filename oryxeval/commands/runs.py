"""`oryx runs`, `show` and `view`: stored runs, without the code that made them."""

import os
from pathlib import Path

import click

from oryxeval.commands.shared import current_store, echo, echo_lines
from oryxeval.engine.stored import StoredRun, find_run
from oryxeval.history.case_reports import case_reports, run_with
from oryxeval.history.commits import commit_of, commits_of
from oryxeval.render.cases import cases_document, failures_document
from oryxeval.render.runs import run_document, run_summary, run_title, runs_document


def runs(name: str | None, limit: int, form: str) -> None:
    store = current_store()
    found = store.runs(eval=name, limit=limit)
    commits = commits_of(store, found)
    if store.labels():
        found = [run._replace(verdict=dict(StoredRun(store, run).verdict)) for run in found]
    listed = [(run, next(iter(commits[run.id, None]), None)) for run in found]
    echo(form, [run_summary(*each) for each in listed], runs_document(listed))


def show(
    run: str | None,
    failed: bool,
    cases: tuple[str, ...],
    arms: tuple[str, ...],
    limit: int,
    form: str,
) -> None:
    if arms and not (failed or cases):
        raise click.UsageError("--arm goes with --failed or --case.")
    store = current_store()
    stored = run_with(store, cases) if cases and not run else find_run(store, run)
    commit, verdict = commit_of(store, stored.run), stored.verdict
    summary = run_summary(stored.run, commit)
    if not (failed or cases):
        data = {**verdict, **summary, "arms": verdict["arms"]}
        return echo(form, data, run_document(stored.run, commit, verdict))
    reports, total = case_reports(stored, cases, arms, failed, limit)
    file = stored.run.file and os.path.relpath(store.project.root / stored.run.file)
    body = (
        failures_document(reports, total, len(verdict["arms"]), file)
        if failed
        else cases_document(reports, total)
    )
    data = {**summary, "matching": total, "cases": reports}
    return echo(form, data, [run_title(stored.run, commit, verdict), *body])


def view(
    runs: tuple[str, ...], name: str | None, output: Path | None, opening: bool, form: str
) -> None:
    from oryxeval.render.html.view import view as write  # it loads Jinja and the statistics

    path = str(write(*runs, eval=name, path=output, open=opening))
    echo_lines(path, form=form, data={"path": path})
