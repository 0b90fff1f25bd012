"""`oryx query`, `oryx show` and `oryx import`, from Python. None of them runs an eval's code."""

import logging
from collections.abc import Mapping, Sequence
from datetime import date as Date
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from oryxeval.api.result import EvalResult
from oryxeval.engine.stored import find_run
from oryxeval.history.commits import commits_of
from oryxstore.bulk import in_bulk
from oryxstore.lists import listed
from oryxstore.project import Project
from oryxstore.query import as_arrow
from oryxstore.store import Store

if TYPE_CHECKING:
    from pandas import DataFrame

_log = logging.getLogger("oryx")


def query(sql: str) -> "DataFrame":
    """The answer to SQL over the store's views, as in `oryx query`."""
    table = as_arrow(Store(Project.find()), sql, commits_of)
    return cast("DataFrame", table.to_pandas(maps_as_pydicts="strict"))


def load_run(id: str | None = None) -> EvalResult:
    """A stored run, by the start of its id. By default the latest, as in `oryx show`."""
    return EvalResult.of(find_run(Store(Project.find()), id), Path.cwd())


def import_results(
    source: Any,
    *,
    eval: str | None = None,
    arm: str | None = None,
    commit: str | None = None,
    date: str | Date | None = None,
    inputs: str | Sequence[str] = (),
    scores: str | Sequence[str] = (),
    lower_is_better: str | Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    repeats: bool = False,
) -> list[EvalResult]:
    """Store earlier results as runs, and give one result for each. Doing it again adds nothing.

    Args:
        source: A pydantic-evals report; the path of an Inspect log, of promptfoo's JSON output or
            of a table of results; or such a table as a DataFrame or a list of dicts.
        eval: The eval's name, if not the one in the source. Runs that share it share a history.
        arm: A name for the source's only arm.
        commit: The commit that gave these results, if not the one in the source.
        date: When they were made, if not as the source says.
        inputs: The columns or variables that are a case's inputs.
        scores: The scores to keep. The first one decides the verdict.
        lower_is_better: The scores for which less is better.
        rename: New names for a table's columns, or for another tool's scores and arms.
        repeats: Whether a table's rows with the same case and arm are repeats.
    """
    from oryxeval.importing.options import ImportOptions  # `query` is spared pydantic and numpy
    from oryxeval.importing.recording import import_runs

    names = listed(inputs), listed(scores), listed(lower_is_better)
    options = ImportOptions(eval, arm, commit, date, *names, rename or {}, repeats)
    with in_bulk():
        done = import_runs(Store(Project.find()), source, options)
    for warning in dict.fromkeys(warning for each in done for warning in each.warnings):
        _log.warning("%s", warning)
    return [EvalResult.of(each.stored, Path.cwd()) for each in done]
