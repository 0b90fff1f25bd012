"""`oryx runs` and `oryx show`: stored runs, without the code that made them."""

import click

from oryxeval.commands.options import current_store, format_option


@click.command()
@click.option("--eval", "name", metavar="NAME", help="Only the runs of this eval.")
@click.option("--limit", "-n", type=click.IntRange(1), default=30, show_default=True)
@format_option("text", "markdown", "json")
def runs(name: str | None, limit: int, form: str) -> None:
    """List stored runs, newest first."""
    from oryxeval.engine.stored import StoredRun
    from oryxeval.history.commits import commits_of
    from oryxeval.render.runs import runs_listing

    store = current_store()
    found = store.runs(eval=name, limit=limit)
    commits = commits_of(store, found)
    if store.labels():
        found = [run._replace(verdict=dict(StoredRun(store, run).verdict)) for run in found]
    click.echo(runs_listing([(r, next(iter(commits[r.id, None]), None)) for r in found], form))


@click.command()
@click.argument("run", required=False)
@format_option("text", "markdown", "json")
def show(run: str | None, form: str) -> None:
    """Print a stored verdict. RUN is the start of a run's id; the default is the latest."""
    from oryxeval.engine.stored import find_run
    from oryxeval.history.commits import commit_of
    from oryxeval.render.runs import run_page

    stored = find_run(current_store(), run)
    click.echo(run_page(stored.run, commit_of(stored.store, stored.run), stored.verdict, form))
