"""What several commands share: options, and the store that they work on."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from oryxstore.store import Store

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
_SELECTION = ("case", "where", "failed", "sample", "limit")


def measuring_options(command: F) -> F:
    for option in reversed(_RUN_OPTIONS):
        command = option(command)
    return command


def run_options(command: F) -> F:
    for option in reversed(_SWEEP_OPTIONS):
        command = option(command)
    return measuring_options(command)


def overrides(flags: dict[str, Any]) -> dict[str, Any]:
    """The engine's options that these flags set."""
    given = {
        name: value
        for name, value in flags.items()
        if value not in (None, ()) and value is not False
    }
    if given.pop("yes", False):
        given["confirm"] = False
    if picking := {name: given.pop(name) for name in _SELECTION if name in given}:
        from oryxeval.engine.selection import Selection

        given["selection"] = Selection(**picking)
    return given


def current_store() -> "Store":
    from oryxstore.project import Project
    from oryxstore.store import Store

    return Store(Project.find())
