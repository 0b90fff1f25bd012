"""An eval's cases and scorers in brief, to tell how a commit's differ from today's."""

from typing import NamedTuple

from oryxeval.engine.definition import Eval
from oryxeval.engine.items import is_held_out, prepare
from oryxeval.engine.recording import scorer_versions
from oryxeval.engine.scorer import Scorer, is_report_evaluator
from oryxeval.identity import Fingerprinter
from oryxstore.records import Case


class Contents(NamedTuple):
    cases: list[Case]
    """Those that run, without the text of their inputs and metadata."""
    held_out: list[str]
    scorers: dict[str, str]
    """As in `Run.scorers`."""


def contents_of(definition: Eval) -> Contents:
    cases = definition.cases.rows
    fingerprinter = Fingerprinter(definition.project)
    items = prepare([case for case in cases if not is_held_out(case)])
    return Contents(
        [item.record._replace(inputs="", metadata=None) for item in items],
        [case.name for case in cases if is_held_out(case)],
        scorer_versions(
            Scorer(fingerprinter, evaluator, definition.scorer_version)
            for evaluator in definition.all_evaluators
            if not is_report_evaluator(evaluator)
        ),
    )
