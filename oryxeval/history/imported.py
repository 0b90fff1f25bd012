"""Setting an imported result beside another, though another tool typed and scored its cases."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from oryxeval.history.results import Measured
from oryxeval.verdict.metric import Metric, Spec
from oryxstore.keys import Key
from oryxstore.records import Case, Row


def on_cases_of(rows: Sequence[Row], others: Sequence[Row]) -> list[Row]:
    """The rows, with each case replaced by the case of `others` that has the same inputs.

    Metadata is not compared, since tools add their own. A case whose expected value differs takes
    only the other's key, and so counts as edited.
    """
    free: dict[str, dict[str, Case]] = {}
    for case in _cases(others):
        free.setdefault(_comparable(case.inputs), {})[case.name] = case
    cases = [(case, free.get(_comparable(case.inputs), {})) for case in _cases(rows)]
    twins: dict[Key, Case] = {}
    # Among cases with equal inputs, namesakes go together and the rest go in order.
    for case, candidates in sorted(cases, key=lambda each: each[0].name not in each[1]):
        if candidates:
            twin = candidates.pop(case.name if case.name in candidates else next(iter(candidates)))
            answers = {_comparable(each.expected) for each in (case, twin) if each.expected}
            twins[case.key] = twin if len(answers) < 2 else case._replace(key=twin.key)
    # A case with no twin must not keep a key that another case has just taken.
    return [
        row._replace(case=twins.get(row.case.key) or row.case._replace(key=b"?" + row.case.key))
        for row in rows
    ]


def _cases(rows: Sequence[Row]) -> list[Case]:
    return list({row.case.key: row.case for row in rows}.values())


def _comparable(stored: str) -> str:
    """Equal for values that differ only in types, the order of fields, or a lone field's name."""

    def as_text(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: as_text(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(as_text, value))
        return value if isinstance(value, str) else json.dumps(value)

    value = json.loads(stored)
    if isinstance(value, dict) and len(value) == 1:
        (value,) = value.values()
    return json.dumps(as_text(value), sort_keys=True)


def unshared_scores(spec: Spec, before: Measured, after: Measured) -> list[str]:
    """The scores that the metrics read, and one side lacks."""
    shared = set(before.run.spec["scores"]) & set(after.run.spec["scores"])
    read = [name for name in spec.scores if spec.metric is None or name in spec.columns]
    return [name for name in read if name not in shared]


def without_scores(spec: Spec, names: Sequence[str]) -> Spec:
    """The spec less the guardrails and further metrics that read these scores."""

    def kept(metrics: Sequence[Metric]) -> tuple[Metric, ...]:
        return tuple(metric for metric in metrics if Spec("", metric).columns.isdisjoint(names))

    scores = tuple(name for name in spec.scores if name not in names)
    return replace(spec, guardrails=kept(spec.guardrails), others=kept(spec.others), scores=scores)


def scored_apart(before: Sequence[Row], after: Sequence[Row], score: str) -> list[str]:
    """The cases in which the very same output got another score. The rows are paired already."""

    def results(rows: Sequence[Row]) -> dict[tuple[str, str], set[Any]]:
        found: dict[tuple[str, str], set[Any]] = defaultdict(set)
        for row in (row for row in rows if row.output.value not in (None, "null")):
            for given in (json.loads(each.results) for each in row.scores if each.results):
                if given.get(score) is not None:
                    found[row.case.name, str(row.output.value)].add(given[score])
        return found

    old, new = results(before), results(after)
    apart = (output for output in new if output in old and old[output].isdisjoint(new[output]))
    return list(dict.fromkeys(name for name, _ in apart))
