"""The `oryx` command: every subcommand's options and help.

What a subcommand does is in a module of this package, which loads only when it runs. Help thus
loads no heavy library.
"""

import os
from importlib import import_module
from typing import Any

import click

from oryxeval.commands.exits import clean_exit
from oryxeval.commands.options import (
    FILE,
    against_option,
    by_option,
    eval_option,
    file_option,
    files_argument,
    format_option,
    measuring_options,
    metric_option,
    rename_option,
    run_options,
    share,
    yes_option,
)
from oryxstore.bulk import in_bulk
from oryxstore.exiting import exit_quickly


def _load(module: str) -> Any:
    return import_module(f"oryxeval.commands.{module}")


def _start_baselines(refs: tuple[str, ...]) -> None:
    """Start a process for each ref now, so that it does its imports while this one does."""
    if refs:
        from oryxeval.workers.pipes import CHECKOUT, started_early

        click.get_current_context().with_resource(started_early(CHECKOUT, len(refs)))


class Oryx(click.Group):
    def __call__(self, *args: Any, **options: Any) -> Any:
        """Where the program starts. A test that invokes a command does not pass here."""
        exit_quickly()
        return super().__call__(*args, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of this file, which is that of use."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        with clean_exit(), in_bulk():
            return super().invoke(ctx)


@click.group("oryx", cls=Oryx, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="oryxeval")
def main() -> None:
    """I changed a prompt: is it better?"""


@main.command()
@click.argument("name")
def init(**given: Any) -> None:
    """Start an eval in evals/NAME/ that runs as it stands, with no key. Overwrites nothing."""
    _load("init").init(**given)


@main.command()
@click.argument("run", required=False)
@click.option("--gap", "gaps", type=share, multiple=True, help="A gap worth finding, as 10%.")
@click.option("--budget", "budgets", type=share, multiple=True, help="A guardrail's budget.")
@click.option("--rate", type=share, help="Assume this pass rate, not a run's variance.")
@click.option("--arms", type=click.IntRange(2, 1000), help="Arms to compare.")
@click.option("--repeats", type=click.IntRange(1, 1000), help="Calls for each case and arm.")
@click.option("--cost-per-call", type=click.FloatRange(0, 1e6), help="In dollars.")
@format_option("text", "json")
def plan(**given: Any) -> None:
    """Say how many cases a gap and a guardrail need, and what they cost.

    What is not given comes from RUN, or from the latest run if there is one.
    """
    _load("plan").plan(**given)


@main.group()
def cases() -> None:
    """Check a case file before paying for a sweep."""


@cases.command()
@click.argument("file", type=FILE)
@click.option("--inputs", multiple=True, metavar="COLUMN", help="A column of inputs. Repeatable.")
@click.option("--expected", metavar="COLUMN", help="The column of expected values.")
@rename_option("Rename a column.")
@click.option("--name-col", default="name", metavar="COLUMN", help="The column of names, or ''.")
@click.option("--no-files", is_flag=True, help="Take a leading @ as text, not as a file's name.")
@click.option("--columns", metavar="A,B,...", help="Names for a table that has no header.")
@click.option("--at", metavar="KEY.KEY", help="Where the list of cases is, in JSON or YAML.")
@click.option("--sheet", metavar="NAME", help="The sheet to read, in a workbook.")
@click.option("--encoding", metavar="NAME", help="The text encoding, if it is misdetected.")
@click.option(
    "--prompts",
    multiple=True,
    metavar="GLOB",
    help="Files to search for case text. By default: templates, files with 'prompt' in their "
    "path, and text and code beside FILE.",
)
@format_option("text", "json")
def check(**given: Any) -> None:
    """Report how a case file is read, and its faults.

    It shows routing, duplicates, empty inputs, label balance and cases quoted in prompts.
    Exits 1 if a case is quoted in a prompt without being held out, or if equal inputs have
    different expected values.
    """
    _load("cases").check(**given)


@main.command()
@files_argument
@against_option
@run_options
@click.option("--scheduler", "executor", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--dry-run", is_flag=True, help="Print the bill and stop.")
@click.option("--adopt", is_flag=True, help="Keep the last outputs: the change was harmless.")
@format_option("text", "markdown", "json")
def sweep(**given: Any) -> None:
    """Run eval files and print each verdict.

    FILES are Python scripts. The default is the list in .oryx/config.toml.
    """
    _start_baselines(given["against"])
    _load("sweep").sweep(**given)


@main.command()
@files_argument
@against_option
@click.option("--verbose", "-v", is_flag=True, help="List all that each arm depends on.")
@format_option("text", "json")
def status(**given: Any) -> None:
    """Show what a sweep would run and why, without a call."""
    _start_baselines(given["against"])
    _load("sweep").status(**given)


@main.command()
@click.option("--eval", "name", metavar="NAME", help="Only the runs of this eval.")
@click.option("--limit", "-n", type=click.IntRange(1), default=30, show_default=True)
@format_option("text", "markdown", "json")
def runs(**given: Any) -> None:
    """List stored runs, newest first."""
    _load("runs").runs(**given)


@main.command()
@click.argument("run", required=False)
@click.option("--failed", is_flag=True, help="List the failing cases, and why each fails.")
@click.option(
    "--case",
    "cases",
    metavar="NAME",
    multiple=True,
    help="Print all of a case on each arm. Takes a glob. Repeatable.",
)
@click.option("--arm", "arms", metavar="NAME", multiple=True, help="Only this arm's calls.")
@click.option(
    "--limit", "-n", type=click.IntRange(1), default=20, show_default=True, help="Cases to print."
)
@format_option("text", "markdown", "json")
def show(**given: Any) -> None:
    """Print a stored verdict, its failing cases, or one case in full.

    RUN is the start of a run's id. The default is the latest, or the latest that has the case.
    """
    _load("runs").show(**given)


@main.command()
@click.argument("runs", nargs=-1, metavar="[RUN | A B]")
@click.option("--eval", "name", metavar="NAME", help="Which eval, where there are several.")
@click.option(
    "--output",
    "-o",
    type=FILE,
    help="Write the page here, instead of under .oryx/local/views/.",
)
@click.option("--open/--no-open", "opening", default=True, help="Open the page in a browser.")
@format_option("text", "json")
def view(**given: Any) -> None:
    """Write a run as one HTML file, and open it.

    RUN, A and B are run ids or git refs. With none, it shows the latest run; with two, how B
    differs from A. It prints the file's path and makes no model call.
    """
    _load("runs").view(**given)


@main.command(context_settings={"ignore_unknown_options": True})  # SQL may open with `--`
@click.argument("sql", required=False)
@format_option("table", "csv", "json", "markdown")
@click.option("--output", "-o", type=FILE, help="Write the result to this Parquet file.")
def query(**given: Any) -> None:
    """Run SQL on the stored results.

    With no SQL, list the views and their columns. With -, read the SQL from standard input.

    \b
    oryx query "SELECT arm, avg(scores['correct']) FROM results GROUP BY arm"
    """
    _load("query").query(**given)


@main.command()
@click.argument("versions", nargs=-1, metavar="[A [B] | A..B | A...B]")
@eval_option
@click.option("--case", metavar="NAME", help="Show where this case's conversations part.")
@click.option("--patch", is_flag=True, help="Show how the prompts changed.")
@click.option("--fail-on-regression", is_flag=True, help="Exit 1 on a drop or a broken guardrail.")
@click.option("--run", is_flag=True, help="Measure what is missing, after a bill.")
@file_option
@measuring_options
@format_option("text", "markdown", "json")
def diff(**given: Any) -> None:
    """Compare the stored results of two commits or runs.

    A is HEAD and B the working tree unless given. A...B starts from their merge base.
    """
    if not given["run"]:
        # numpy and scipy each start threads that spin, waiting for matrices that never come.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _load("history").diff(**given)


@main.command()
@click.argument("start", default="HEAD", metavar="[REF | A..B]")
@eval_option
@click.option("--arm", metavar="NAME", help="Only this arm.")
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
def log(**given: Any) -> None:
    """Show a metric along the history, one line a commit."""
    _load("history").log(**given)


@main.command()
@click.argument("good")
@click.argument("bad")
@click.option("--eval", "name", metavar="NAME", help="The eval, if there are several.")
@click.option("--arm", metavar="NAME", help="The arm. By default, the one that fell furthest.")
@metric_option
@file_option
@measuring_options
@format_option("text", "json")
def bisect(**given: Any) -> None:
    """Find the first commit after GOOD that is worse, outside noise.

    Each version runs on today's cases and scorers. Exits 3 if BAD does not show as worse.
    """
    _load("history").bisect(**given)


@main.command()
@click.argument("run", required=False)
@click.option(
    "--policy",
    type=FILE,
    help="Hold every eval to these rules, in place of its own policy.",
)
@click.option("--against", metavar="REF", help="Compare with the stored results of a git ref.")
@click.option("--eval", "name", metavar="NAME", help="Only this eval of the last sweep.")
@format_option("text", "markdown", "json", "junit")
def gate(**given: Any) -> None:
    """Decide each eval's release policy on stored results. Makes no call.

    RUN is the start of a run's id. The default is every eval of the last sweep, which must have
    finished and must match the files as they are now.

    --format markdown writes one pull-request comment for all of them.

    Exits 0 if it passed, 1 if it failed, 3 for too little evidence, 4 for manual review and 5 for
    missing results.
    """
    _load("gate").gate(**given)


@main.group()
def label() -> None:
    """Have people label outputs, to check and correct a judge."""


@label.command()
@click.argument("run", required=False)
@click.option(
    "--output", "-o", type=FILE, default="labels.xlsx", show_default=True, help=".xlsx or .csv"
)
@click.option(
    "--cases", "-n", type=click.IntRange(1), default=100, show_default=True, help="Cases to draw."
)
@click.option(
    "--name",
    "names",
    multiple=True,
    help="What to call the labels. Repeatable. By default, the metrics' human=, or 'human'.",
)
@click.option("--seed", type=int, default=0, help="Another seed draws another sample.")
@by_option
@format_option("text", "json")
def export(**given: Any) -> None:
    """Write a sample of outputs for people to label.

    They are drawn at random from RUN (default: the latest), and are blind to arm and judge.
    """
    _load("label").export(**given)


@label.command("import")
@click.argument("file", type=FILE)
@by_option
@format_option("text", "json")
def import_sheet(**given: Any) -> None:
    """Store the labels in FILE against the exact outputs that it shows."""
    _load("label").import_(**given)


@main.command("import")
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option("--eval", metavar="NAME", help="The eval's name. Runs that share it share a history.")
@click.option("--arm", metavar="NAME", help="A name for the file's only arm.")
@click.option("--commit", metavar="REF", help="The commit that gave these results.")
@click.option("--date", metavar="YYYY-MM-DD", help="When they were made.")
@click.option(
    "--input", "inputs", metavar="NAME", multiple=True, help="A column of inputs. Repeatable."
)
@click.option(
    "--score",
    "scores",
    metavar="NAME",
    multiple=True,
    help="A score to keep. Repeatable: the first one decides the verdict.",
)
@click.option(
    "--lower-is-better", metavar="NAME", multiple=True, help="A score for which less is better."
)
@rename_option("Rename a table's column, or another tool's score or arm.")
@click.option("--repeats", is_flag=True, help="Rows with the same case and arm are repeats.")
@click.option("--dry-run", is_flag=True, help="Show what would be stored, and store nothing.")
@format_option("text", "json")
def import_(**given: Any) -> None:
    """Bring earlier results into the store.

    Each file is an Inspect log (.eval or .json), promptfoo's JSON output, or a table with one row
    for each call (CSV, JSONL, Parquet). The options override what a file says. Importing it again
    adds nothing, and no sweep takes an imported result for a call of its own.
    """
    _load("importing").import_(**given)


@main.command()
@click.argument("remote", required=False)
@format_option("text", "json")
def push(**given: Any) -> None:
    """Send results to a shared folder or bucket.

    REMOTE is a folder or an s3://, gs:// or az:// address. The default is `remote` in
    .oryx/config.toml.
    """
    _load("store").push(**given)


@main.command()
@click.argument("remote", required=False)
@format_option("text", "json")
def pull(**given: Any) -> None:
    """Fetch results from a shared folder or bucket.

    Damaged files of this store are restored too. REMOTE is as for `oryx push`.
    """
    _load("store").pull(**given)


@main.command()
@format_option("text", "json")
def verify(**given: Any) -> None:
    """Check every stored file, and that each run has its records.

    Exits 1 if anything is damaged or missing.
    """
    _load("store").verify(**given)


@main.command()
@click.option(
    "--before",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    help="Remove the runs made before this day (UTC), and results that no other run uses.",
)
@click.option("--eval", "name", help="Remove this eval's runs. With --before, only its older ones.")
@click.option("--damaged", is_flag=True, help="Remove damaged files, and runs that lack records.")
@click.option("--dry-run", is_flag=True, help="Show what would go, and change nothing.")
@yes_option
def gc(**given: Any) -> None:
    """Free checkouts and temporary files, and merge small segments.

    Paid results go only by a rule that you give, after it is shown what would go.
    """
    _load("store").gc(**given)
