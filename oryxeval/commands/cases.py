"""`oryx cases check`."""

from pathlib import Path

import click

from oryxeval.commands.options import format_option
from oryxeval.commands.printing import echo
from oryxstore.errors import Exit, InputError


@click.group()
def cases() -> None:
    """Check a case file before paying for a sweep."""


@cases.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--inputs", multiple=True, metavar="COLUMN", help="A column of inputs. Repeatable.")
@click.option("--expected", metavar="COLUMN", help="The column of expected values.")
@click.option("--rename", multiple=True, metavar="OLD=NEW", help="Rename a column. Repeatable.")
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
def check(
    file: Path,
    inputs: tuple[str, ...],
    expected: str | None,
    rename: tuple[str, ...],
    name_col: str,
    no_files: bool,
    columns: str | None,
    at: str | None,
    sheet: str | None,
    encoding: str | None,
    prompts: tuple[str, ...],
    form: str,
) -> None:
    """Report routing, duplicates, empty inputs, label balance and cases quoted in prompts.

    Exits 1 if a case is quoted in a prompt without being held out, or if equal inputs have
    different expected values.
    """
    # Here, so that `oryx --help` need not load the library.
    from oryxeval.cases.files import FileContent
    from oryxeval.cases.leaks import likely_prompts, named_prompts
    from oryxeval.cases.load import load
    from oryxeval.cases.review import has_faults, review
    from oryxeval.cases.routing import ColumnOptions
    from oryxeval.cases.sheet import ReadOptions
    from oryxeval.render.case_review import review_document
    from oryxstore.project import Project

    if not all("=" in pair for pair in rename):
        raise InputError("--rename takes OLD=NEW, such as --rename category=expected.")
    renames = dict(pair.rsplit("=", 1) for pair in rename)
    loaded = load(
        file,
        ColumnOptions(inputs or None, expected, name_col or None, renames),
        ReadOptions(columns.split(",") if columns else None, at, sheet, encoding),
        not no_files,
    )
    project = Project.find(file)
    own = {path.resolve() for path in loaded.cases.files}
    paths = (
        named_prompts(prompts) if prompts else likely_prompts(project.root, file.resolve().parent)
    )
    texts = {
        project.name_of(path): FileContent.read(path).content.decode(errors="replace")
        for path in paths
        if path.resolve() not in own
    }
    found = review(loaded, texts)
    echo(form, found, review_document(found))
    if has_faults(found):
        raise SystemExit(Exit.FAILED)
