"""`oryx cases check`."""

from pathlib import Path
from typing import Any

from oryxeval.cases.files import FileContent
from oryxeval.cases.leaks import likely_prompts, named_prompts
from oryxeval.cases.load import load
from oryxeval.cases.review import has_faults, review
from oryxeval.cases.routing import ColumnOptions
from oryxeval.cases.sheet import ReadOptions
from oryxeval.commands.shared import echo
from oryxeval.render.case_review import review_document
from oryxstore.errors import Exit
from oryxstore.project import Project


def check(
    file: Path,
    inputs: tuple[str, ...],
    expected: str | None,
    rename: dict[str, str],
    name_col: str,
    no_files: bool,
    columns: str | None,
    prompts: tuple[str, ...],
    form: str,
    **reading: Any,
) -> None:
    loaded = load(
        file,
        ColumnOptions(inputs or None, expected, name_col or None, rename),
        ReadOptions(columns.split(",") if columns else None, **reading),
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
