"""`oryx plan`."""

from typing import Any

from oryxeval.commands.shared import current_store, echo
from oryxeval.render.sizing import sizing_document
from oryxeval.verdict.sizing import size_up


def plan(run: str | None, form: str, **asked: Any) -> None:
    store = current_store()
    size = size_up(store.run(run) if run else store.latest(), **asked)
    echo(form, size, sizing_document(size))
