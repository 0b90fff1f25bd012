"""A `TaskEval` that overrides `_evaluate()` or `_to_frame()`.

With a `case()`, the engine makes and stores the calls, and the two methods score them. Without
one, the two methods are the whole run, and each row of their table is stored as an output.
"""

import inspect
import threading
from collections import Counter
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Protocol

from oryxeval.engine.current import current_case
from oryxeval.engine.failures import Failure
from oryxeval.engine.plan import ArmPlan
from oryxeval.engine.table import CaseTable
from oryxeval.engine.threads import run_sync
from oryxeval.identity import PartlyKeyed
from oryxstore.errors import InputError, OryxError

if TYPE_CHECKING:
    from pandas import DataFrame

Rows = dict[tuple[str, int], dict[str, Any]]
"""A table's rows, by the case's name and the repeat."""


class RunnerError(OryxError):
    """Another runner raised, or gave an error or no row for a case."""


class _Task(Protocol):
    """What a runner uses of its `TaskEval`."""

    _stored: tuple[Any, Any] | None

    def _evaluate(self) -> Any: ...
    def _to_frame(self, report: Any) -> "DataFrame": ...


class _Methods(PartlyKeyed):
    """Only the two methods count in the key, with whatever they reach."""

    _unkeyed = ("_task", "_lock", "_rounds", "_turns")
    __name__ = "runner"

    def __init__(self, task: _Task) -> None:
        self._task = task
        self._methods = [own for own in (task._evaluate, task._to_frame) if _is_users(own)]

    def _rows(self) -> Rows:
        report = self._task._evaluate()
        if inspect.isawaitable(report):
            report = run_sync(report)
        return _by_place(self._task._to_frame(report))


class ScoringRunner(_Methods):
    """Scores all of an arm's stored outputs at once."""

    def __call__(self, arm: ArmPlan, table: CaseTable) -> Rows:
        from oryxeval.engine.analyses import report_of  # it loads pydantic-evals

        self._task._stored = report_of(arm), table
        try:
            return self._rows()
        except OryxError:
            raise
        except Exception as error:
            frames = Failure.of(error).frames
            raise RunnerError(
                f"{type(self._task).__name__} could not score its stored outputs:\n{frames}"
            ) from None


class WholeRunner(_Methods):
    """Answers for one case at a time, from one run of the runner for each repeat."""

    def __init__(self, task: _Task) -> None:
        super().__init__(task)
        self._lock = threading.Lock()
        self._rounds: list[Future[Rows]] = []
        self._turns: Counter[str] = Counter()

    def __call__(self, inputs: Any) -> dict[str, Any]:
        name = current_case().id
        with self._lock:
            turn = self._turns[name]
            self._turns[name] += 1
            if turn == len(self._rounds):
                self._rounds.append(self._round())
        row = self._rounds[turn].result().get((name, 0), {"error": "no row for this case"})
        if row.get("error"):
            raise RunnerError(row["error"])
        return {key: value for key, value in row.items() if key not in ("arm", "error")}

    def _round(self) -> Future[Rows]:
        """A failure is kept too, or each case would set off the whole run again."""
        outcome: Future[Rows] = Future()
        try:
            rows = self._rows()
            if any(rep for _, rep in rows):
                raise InputError("_to_frame() must give one row a case: each repeat runs it anew.")
            outcome.set_result(rows)
        except Exception as error:
            outcome.set_exception(error)
        return outcome


def frame_of(report: Any) -> "DataFrame":
    """From a pydantic-evals report, or from anything that pandas takes for a table."""
    from pandas import DataFrame

    if not hasattr(report, "failures"):
        return DataFrame(report)
    rows = [
        {"case_name": case.source_case_name or case.name, "output": case.output}
        | {
            name: result.value
            for results in (case.assertions, case.scores, case.labels)
            for name, result in results.items()
        }
        for case in report.cases
    ]
    rows += [
        {"case_name": case.source_case_name or case.name, "error": case.error_message}
        for case in report.failures
    ]
    return DataFrame(rows)


def _by_place(table: Any) -> Rows:
    from pandas import DataFrame

    frame = DataFrame(table)
    if "case_name" not in frame and len(frame):
        raise InputError("_to_frame() must give a table with a case_name column.")
    seen: Counter[str] = Counter()
    rows = {}
    for record in frame.astype(object).where(frame.notna(), None).to_dict("records"):
        row = {str(column): value for column, value in record.items()}
        name = str(row.pop("case_name"))
        place = name, int(row.pop("rep", seen[name]))
        if place in rows:
            raise InputError(f"_to_frame() gave two rows for case {name!r}, repeat {place[1]}.")
        rows[place] = row
        seen[name] += 1
    return rows


def _is_users(method: Any) -> bool:
    return not method.__module__.startswith("oryxeval.")
