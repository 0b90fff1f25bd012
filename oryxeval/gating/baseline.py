"""`oryx gate --against REF`: a run beside the results that the store holds for a commit."""

from collections.abc import Sequence

from oryxeval.engine.stored import StoredRun
from oryxeval.engine.table import CaseTable
from oryxeval.history.baseline import compare_with_ref
from oryxeval.verdict.metric import Spec
from oryxstore.errors import IncompleteError


def beside_ref(stored: StoredRun, ref: str, metrics: Sequence[str]) -> tuple[CaseTable, Spec]:
    table, spec, since = compare_with_ref(stored, ref, metrics)
    if since["is_new"]:
        raise IncompleteError(f"{stored.run.eval} is new since {ref}, so it has no baseline.")
    return table, spec
