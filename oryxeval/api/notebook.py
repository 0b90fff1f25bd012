"""Reading the store from Python. Nothing here calls a model or runs an eval's code."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

from oryxeval.api.result import EvalResult
from oryxeval.engine.stored import find_run
from oryxeval.history.commits import commits_of
from oryxstore.project import Project
from oryxstore.query import as_arrow
from oryxstore.store import Store

if TYPE_CHECKING:
    from pandas import DataFrame


def query(sql: str) -> "DataFrame":
    """The answer to SQL over the store's views, as in `oryx query`."""
    table = as_arrow(Store(Project.find()), sql, commits_of)
    return cast("DataFrame", table.to_pandas(maps_as_pydicts="strict"))


def load_run(id: str | None = None) -> EvalResult:
    """A stored run, by the start of its id. By default the latest, as in `oryx show`."""
    return EvalResult.of(find_run(Store(Project.find()), id), Path.cwd())
