"""`oryx runs` and `oryx show`: stored runs, without the code that made them."""

import click

from oryxeval.commands.options import current_store, format_option
from oryxeval.commands.printing import echo


@click.command()
@click.option("--eval", "name", metavar="NAME", help="Only the runs of this eval.")
@click.option("--limit", "-n", type=click.IntRange(1), default=30, show_default=True)
@format_option("text", "markdown", "json")
def runs(name: str | None, limit: int, form: str) -> None:
    """List stored runs, newest first."""
    from oryxeval.engine.stored import StoredRun
    from oryxeval.history.commits import commits_of
    from oryxeval.render.runs import run_summary, runs_document

    store = current_store()
    found = store.runs(eval=name, limit=limit)
    commits = commits_of(store, found)
    if store.labels():
        found = [run._replace(verdict=dict(StoredRun(store, run).verdict)) for run in found]
    listed = [(run, next(iter(commits[run.id, None]), None)) for run in found]
    echo(form, [run_summary(*each) for each in listed], runs_document(listed))


@click.command()
@click.argument("run", required=False)
@format_option("text", "markdown", "json")
def show(run: str | None, form: str) -> None:
    """Print a stored verdict. RUN is the start of a run's id; the default is the latest."""
    from oryxeval.engine.stored import find_run
    from oryxeval.history.commits import commit_of
    from oryxeval.render.runs import run_document, run_summary

    stored = find_run(current_store(), run)
    commit, verdict = commit_of(stored.store, stored.run), stored.verdict
    data = {**verdict, **run_summary(stored.run, commit), "arms": verdict["arms"]}
    echo(form, data, run_document(stored.run, commit, verdict))
