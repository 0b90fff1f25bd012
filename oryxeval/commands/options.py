"""The options that several commands share, and the types of their values."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def format_option(*forms: str) -> Callable[[F], F]:
    """`--format`, passed as `form`. The first form is the default."""
    return click.option(
        "--format",
        "form",
        type=click.Choice(forms),
        default=forms[0],
        show_default=True,
        help="How to print the result.",
    )


FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

files_argument = click.argument("files", nargs=-1, type=EXISTING_FILE)
against_option = click.option(
    "--against",
    metavar="REF",
    multiple=True,
    help="Add a baseline: the code and prompts at a git ref. Repeatable.",
)
eval_option = click.option("--eval", "name", metavar="NAME", help="Only this eval.")
metric_option = click.option(
    "--metric", metavar="LABEL", help="A guardrail or another metric, in place of the primary one."
)
file_option = click.option(
    "--file",
    "files",
    multiple=True,
    type=EXISTING_FILE,
    help="The eval file to run, if it is not configured and was never swept.",
)
by_option = click.option(
    "--by", metavar="NAME", help="Who gives the labels. By default, git's user name."
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Go ahead without asking.")

# What `oryx sweep` and `ev.cli` both take. An option left out leaves the eval's own value.
_RUN_OPTIONS = [
    click.option("--repeats", type=click.IntRange(1), help="Calls for each case and arm."),
    click.option("--concurrency", type=click.IntRange(1), help="The most calls at once."),
    click.option("--limit", type=click.IntRange(1), help="Run only the first N cases."),
    click.option("--max-calls", type=click.IntRange(0), help="Stop an eval at this many calls."),
    click.option("--max-cost", type=click.FloatRange(0), help="Stop an eval at this cost."),
    yes_option,
]
_SWEEP_OPTIONS = [
    click.option("--case", metavar="GLOB", multiple=True, help="Only cases so named. Repeatable."),
    click.option(
        "--where", metavar="COLUMN=VALUE", multiple=True, help="Only such cases. Repeatable."
    ),
    click.option("--failed", is_flag=True, help="Only the cases that failed when last run."),
    click.option(
        "--sample",
        metavar="N",
        type=click.IntRange(1),
        help="Only N random cases, always the same.",
    ),
    click.option("--reset", is_flag=True, help="Call again, whatever is stored."),
    click.option("--rescore", is_flag=True, help="Score the stored outputs again."),
    click.option("--recheck", is_flag=True, help="Re-check every stored call."),
]


def rename_option(help: str) -> Callable[[F], F]:
    """`--rename OLD=NEW`, passed as a dict."""

    def parsed(_context: object, _option: object, given: tuple[str, ...]) -> dict[str, str]:
        pairs = [each.rpartition("=") for each in given]
        if not all(old and new for old, _, new in pairs):
            raise click.UsageError("--rename takes OLD=NEW, as in --rename category=expected.")
        return {old: new for old, _, new in pairs}

    return click.option(
        "--rename", metavar="OLD=NEW", multiple=True, callback=parsed, help=f"{help} Repeatable."
    )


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


def measuring_options(command: F) -> F:
    for option in reversed(_RUN_OPTIONS):
        command = option(command)
    return command


def run_options(command: F) -> F:
    for option in reversed(_SWEEP_OPTIONS):
        command = option(command)
    return measuring_options(command)
