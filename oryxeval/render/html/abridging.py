"""A run with more calls than a page lists, cut down to the cases that are most worth reading.

The run is read a batch at a time, and only its scores and figures are kept. Those choose the
cases, whose rows are then read again.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from oryxeval.engine.stored import StoredRun
from oryxeval.engine.table import CaseTable
from oryxeval.render.html import cases
from oryxeval.render.html.marks import Marks
from oryxeval.verdict import pairs
from oryxeval.verdict.disagreement import notable_cases
from oryxeval.verdict.metric import AMOUNTS, Spec
from oryxeval.verdict.rows import ABOUT_A_ROW, Rows
from oryxeval.verdict.types import Reading
from oryxstore.records import Row

_BATCH = 12_500  # rows


class Abridged(NamedTuple):
    rows: dict[str, list[Row]]
    """By arm, those that the page lists."""
    table: CaseTable
    """Of those rows."""
    figures: CaseTable
    """The scores, costs and times of all rows."""


def abridged(stored: StoredRun, readings: Sequence[Reading]) -> Abridged:
    spec = stored.spec
    everything = {arm.name: range(stored.store.row_count(arm.sheet)) for arm in stored.run.arms}
    if sum(map(len, everything.values())) <= cases.MOST_CALLS:
        return Abridged(stored.rows, stored.table, stored.table)
    scores = [*spec.columns, *spec.scores]
    columns = {*ABOUT_A_ROW, *AMOUNTS, *scores, *map(pairs.orders_column, scores)}
    figures, outputs = CaseTable(), list[int | None]()
    for batch in _batches(stored, everything):
        _extend(figures, batch.table, columns)
        outputs += output_hashes(batch.rows)

    names, marks = figures["case_name"], Marks(figures, spec, readings)
    listed = {*cases.most_interesting(names, figures, marks, disagreements(figures, spec, outputs))}
    chosen = {}
    for arm in everything:
        own = (name for name, of in zip(names, figures["arm"], strict=True) if of == arm)
        chosen[arm] = [at for at, name in enumerate(own) if name in listed]

    found = Abridged({arm: [] for arm in chosen}, CaseTable(), figures)
    for batch in _batches(stored, chosen):
        _extend(found.table, batch.table, columns | {f"{name}_reason" for name in scores})
        for arm, rows in batch.rows.items():
            found.rows[arm] += rows
    return found


def output_hashes(rows: Mapping[str, Sequence[Row]]) -> Iterator[int | None]:
    """A number for each row, equal where outputs are equal. None for a call that failed."""
    values = (row.output.value for own in rows.values() for row in own)
    return (None if value is None else hash(value) for value in values)


def disagreements(table: CaseTable, spec: Spec, outputs: Iterable[int | None]) -> set[str]:
    """The cases on which arms differ: in what the verdict reads or, failing that, in outputs."""
    if spec.complete:
        rows = Rows(table.blanks(spec.columns) | table, spec)
        if (notable := notable_cases(rows)).columns:
            return set(map(str, compress(rows.case_names, notable.disagree)))
    calls = zip(table["case_name"], table["arm"], outputs, strict=True)
    given = {(name, arm, output) for name, arm, output in calls if output is not None}
    # Arms agree on a case when each of its outputs came from all of them.
    arms = Counter(name for name, _ in {(name, arm) for name, arm, _ in given})
    givers = Counter((name, output) for name, _, output in given)
    return {name for (name, _), count in givers.items() if count < arms[name]}


def _batches(stored: StoredRun, positions: Mapping[str, Sequence[int]]) -> Iterator[StoredRun]:
    """The rows at each arm's `positions`, as runs that hold only a few of them."""
    for arm in stored.run.arms:
        own = positions[arm.name]
        for start in range(0, len(own), _BATCH):
            rows = stored.store.rows(arm.sheet, positions=own[start : start + _BATCH])
            yield StoredRun(stored.store, stored.run, rows={arm.name: rows})


def _extend(table: CaseTable, more: CaseTable, columns: set[str]) -> None:
    """Add the rows of `more`, with only these columns and the labels. Either may lack some."""
    before, blank = len(table.get("arm", ())), [None] * len(more["arm"])
    table.labelled += [name for name in more.labelled if name not in table.labelled]
    for name in {*columns, *table.labelled} & {*table, *more}:
        table.setdefault(name, [None] * before).extend(more.get(name, blank))
