"""`oryx plan`."""

import math
from typing import Any

import click

from oryxeval.commands.options import current_store, format_option
from oryxeval.commands.printing import echo


def share(text: str) -> float:
    """A share between 0 and 1, written as 0.1, 10% or 10pp."""
    figure = text.removesuffix("%").removesuffix("pp")
    try:
        value = float(figure) / (1 if figure == text else 100)
    except ValueError:
        value = math.nan
    if not 0.0001 <= value < 1:
        raise click.BadParameter(f"{text!r} is not between 0.01% and 100%. Write 10% or 0.1.")
    return value


@click.command()
@click.argument("run", required=False)
@click.option("--gap", "gaps", type=share, multiple=True, help="A gap worth finding, as 10%.")
@click.option("--budget", "budgets", type=share, multiple=True, help="A guardrail's budget.")
@click.option("--rate", type=share, help="Assume this pass rate, not a run's variance.")
@click.option("--arms", type=click.IntRange(2, 1000), help="Arms to compare.")
@click.option("--repeats", type=click.IntRange(1, 1000), help="Calls for each case and arm.")
@click.option("--cost-per-call", type=click.FloatRange(0, 1e6), help="In dollars.")
@format_option("text", "json")
def plan(run: str | None, form: str, **asked: Any) -> None:
    """Say how many cases a gap and a guardrail need, and what they cost.

    What is not given comes from RUN, or from the latest run if there is one.
    """
    from oryxeval.render.sizing import sizing_document
    from oryxeval.verdict.sizing import size_up

    store = current_store()
    size = size_up(store.run(run) if run else store.latest(), **asked)
    echo(form, size, sizing_document(size))
