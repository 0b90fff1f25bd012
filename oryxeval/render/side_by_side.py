"""Every arm's output for the cases worth reading, as Markdown from a Jinja template."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined, TemplateError

from oryxeval import escape
from oryxeval.verdict.columns import Table
from oryxeval.verdict.disagreement import notable_cases
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.rows import Rows
from oryxstore.errors import InputError
from oryxstore.lists import grouped

TEMPLATE = """\
# {{ name | md }}: side by side

{{ cases | length }} of {{ total }} cases{{ ": " ~ selection if selection }}.
{% for case in cases %}

## {{ case.name | md }}
{% for part in ["inputs", "expected"] if case[part] is not none %}

{{ part | capitalize }}:

{{ case[part] | fenced }}
{% endfor %}
{% for row in case.rows %}

### {{ row.arm | md }}{{ ", repeat " ~ row.repeat if row.repeat > 1 }}
{% if row.error %}

The call failed:

{{ row.error | fenced }}
{% elif row.output is not none %}

{{ row.output | fenced }}
{% endif %}
{% for column, value in row.scores.items() %}
{% if loop.first %}

{% endif %}
- {{ column | md }}: {{ "not measured" if value is none else value | md }}
{% endfor %}
{% endfor %}
{% endfor %}
"""
_ABOUT_THE_CASE = ("arm", "case_name", "rep", "error", "inputs", "holdout", "synthetic")


def side_by_side(
    table: Table,
    spec: Spec,
    outputs: Sequence[Any] | None = None,
    every_case: bool = False,
    template: str = TEMPLATE,
) -> str:
    """Fill in the template. `outputs` has each row's whole output, if the table split them up."""
    rows = Rows(table, spec)
    notable = notable_cases(rows)
    if every_case:
        chosen, selection = np.ones_like(notable.errored), ""
    elif len(rows.arms) > 1:
        chosen, selection = notable.disagree | notable.errored, "arms disagree, or a call failed"
    else:
        chosen, selection = notable.wrong | notable.errored, "a check or a call failed"
    reader = _CaseReader(rows, notable.columns, outputs)
    positions = np.flatnonzero(chosen[rows.case] & rows.run).tolist()
    by_case = grouped(positions, lambda at: rows.case[at])
    environment = Environment(
        undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters.update(md=escape.markdown, fenced=_fenced)
    try:
        return environment.from_string(template).render(
            name=spec.name,
            arms=rows.arms,
            total=rows.cases,
            selection=selection and f"those where {selection}",
            cases=[reader.case(positions) for positions in by_case.values()],
        )
    except TemplateError as error:
        raise InputError(f"The side-by-side template cannot be used: {error}") from None


class _CaseReader:
    def __init__(self, rows: Rows, read: list[str], outputs: Sequence[Any] | None) -> None:
        self.rows = rows
        self.read = read
        self.outputs = outputs
        self.cells = {name: rows.columns.cells(name) for name in rows.columns.names}
        scores = [name for name in dict.fromkeys([*read, *rows.spec.scores]) if name in self.cells]
        remarks = [*(f"{name}_reason" for name in scores), "score_error"]
        self.scores = [*scores, *(name for name in remarks if name in self.cells)]
        self.expected = [name for name in self.cells if str(name).startswith("expected.")]
        taken = {*_ABOUT_THE_CASE, "expected", *self.expected, *self.scores}
        self.rest = [name for name in self.cells if name not in taken]

    def case(self, positions: list[int]) -> dict[str, Any]:
        first = positions[0]
        fields = {name.removeprefix("expected."): self.cells[name][first] for name in self.expected}
        return {
            "name": self.cells["case_name"][first],
            "inputs": self._cell("inputs", first),
            "expected": fields or self._cell("expected", first),
            "rows": [
                row for arm in range(len(self.rows.arms)) for row in self._repeats(arm, positions)
            ],
        }

    def _repeats(self, arm: int, positions: list[int]) -> list[dict[str, Any]]:
        """The first repeat, and each later one with an outcome not yet shown."""
        shown: dict[str, dict[str, Any]] = {}
        own = (position for position in positions if self.rows.arm[position] == arm)
        for repeat, position in enumerate(own, 1):
            error = self._cell("error", position) or None
            scores = {
                name: value
                for name in ([] if error else self.scores)
                if (value := self.cells[name][position]) is not None or name in self.read
            }
            row = {"arm": self.rows.arms[arm], "repeat": repeat, "error": error, "scores": scores}
            outcome = repr([bool(error), *map(scores.get, self.read)])
            shown.setdefault(outcome, row | {"output": self._output(position)})
        return list(shown.values())

    def _output(self, position: int) -> Any:
        if self.outputs is not None:
            return self.outputs[position]
        if "output" in self.cells:
            return self.cells["output"][position]
        return {str(name): self.cells[name][position] for name in self.rest} or None

    def _cell(self, column: str, position: int) -> Any:
        return self.cells[column][position] if column in self.cells else None


def _fenced(value: Any) -> str:
    if isinstance(value, dict) and any("\n" in x for x in value.values() if isinstance(x, str)):
        # JSON would fold a long reply into one line of \n.
        return escape.fenced("\n\n".join(f"{key}:\n{item}" for key, item in value.items()))
    if isinstance(value, dict | list):
        return escape.fenced(json.dumps(value, indent=2, ensure_ascii=False, default=str), "json")
    return escape.fenced(value)
