"""`oryx bisect`."""

import sys
from pathlib import Path
from typing import Any

from oryxeval.commands.shared import echo, overrides
from oryxeval.history.bisect import bisect as search
from oryxeval.render.history import bisection_document
from oryxstore.errors import Exit
from oryxstore.project import Project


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
    found = search(Project.find(), good, bad, files, name, arm, metric, overrides(flags))
    echo(form, found, bisection_document(found))
    if found["outcome"] == "not worse":
        sys.exit(Exit.NOT_ENOUGH_EVIDENCE)
