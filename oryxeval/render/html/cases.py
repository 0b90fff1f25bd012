"""The list of cases that the page's script searches, sorts and draws.

Each case is listed with its scores. `contents.py` then adds its text, while there is room.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Container, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, NotRequired, TypedDict, TypeVar

from oryxeval import escape
from oryxeval.engine.table import CaseTable
from oryxeval.render.html.marks import Mark, Marks
from oryxeval.render.html.texts import Fields
from oryxeval.verdict.columns import Columns
from oryxeval.verdict.details import slice_name
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.types import Reading, Slice
from oryxstore.records import Case, Row

T = TypeVar("T")

MOST_CALLS = 50_000
_MOST_SLICES = 200
_EDITED = "not compared: its expected value or metadata was edited"


class ArmColumn(NamedTuple):
    """A column of outputs: an arm or, in a comparison, one side of an arm."""

    name: str
    label: str
    hue: str
    arm: str
    run: str


class CaseFilter(NamedTuple):
    name: str
    """What stands for it in the address."""
    label: str
    cases: Mapping[str | None, Collection[str]]
    """Names of cases, by the arm that they pass it on, or under None if that is all arms."""


class TurnView(TypedDict):
    kind: str
    text: int
    tool: NotRequired[str]
    attachments: NotRequired[list[int]]
    usage: NotRequired[str]


class CallView(TypedDict):
    repeat: int
    marks: list[Mark]
    numbers: list[float | None]
    """In the order of `Marks.sortable`."""
    failed: bool
    """The call or a scorer raised."""
    output: NotRequired[Fields]
    errors: NotRequired[Fields]
    reasons: NotRequired[Fields]
    turns: NotRequired[list[TurnView]]
    """Absent, like the rest below, if the page had no room for it."""
    usage: NotRequired[str]
    frames: NotRequired[int]
    attributes: NotRequired[Fields]
    artifacts: NotRequired[Fields]


class CaseView(TypedDict):
    id: str
    """Its name, numbered if another case has that too. The address uses it."""
    name: str
    tags: list[str]
    filters: list[tuple[str, str | None]]
    """The filters that it passes, each with the arm that it passes on."""
    slices: list[int]
    """Positions in `CaseList.slices`."""
    calls: list[list[CallView]]
    """By column."""
    given: NotRequired[Fields]
    images: NotRequired[list[str]]


class ListedCall(NamedTuple):
    view: CallView
    row: Row
    position: int
    """In the table."""


class ListedCase(NamedTuple):
    view: CaseView
    case: Case
    calls: list[ListedCall]


class CaseList:
    """The cases that a page lists, paired across its columns by their inputs."""

    def __init__(
        self,
        columns: Mapping[ArmColumn, Sequence[Row]],
        table: CaseTable,
        spec: Spec,
        readings: Sequence[Reading],
        filters: Sequence[CaseFilter],
        reported: Sequence[Slice],
    ) -> None:
        """`table` has a line for each row, column after column."""
        self.columns, self.filters = list(columns), filters
        self.marks = Marks(table, spec, readings)
        rows = [(column, row) for column, own in enumerate(columns.values()) for row in own]
        described = {row.case.key: row.case for _, row in rows}
        filtered = {name for each in filters for own in each.cases.values() for name in own}
        keys = [row.case.key for _, row in rows]
        ranked = dict.fromkeys(most_interesting(keys, table, self.marks, filtered))
        self.left_out = len(described) - len(ranked)

        listed = {key: self._listed(case) for key, case in described.items() if key in ranked}
        self.views = [each.view for each in listed.values()]
        self.by_interest = [listed[key] for key in ranked]
        """The order in which cases get their text."""
        _number_namesakes(self.views)
        self.slices, slices_of_rows = _slices(table, spec, reported)
        for position, (column, row) in enumerate(rows):
            if each := listed.get(row.case.key):
                self._add_call(each, column, row, position)
                own = {codes[position] for codes in slices_of_rows} | {*each.view["slices"]}
                each.view["slices"] = sorted(code for code in own if code is not None)

    def _listed(self, case: Case) -> ListedCase:
        name = escape.terminal(case.name)
        passed = [
            (escape.terminal(each.name), arm and escape.terminal(arm))
            for each in self.filters
            for arm, names in each.cases.items()
            if case.name in names
        ]
        calls: list[list[CallView]] = [[] for _ in self.columns]
        view = CaseView(id=name, name=name, tags=[], filters=passed, slices=[], calls=calls)
        return ListedCase(view, case, [])

    def _add_call(self, listed: ListedCase, column: int, row: Row, position: int) -> None:
        call = CallView(
            repeat=row.rep + 1,
            marks=self.marks.tags(position) if row.output.error is None else [],
            numbers=self.marks.numbers(position),
            failed=self.marks.failed(position),
        )
        listed.view["calls"][column].append(call)
        listed.calls.append(ListedCall(call, row, position))
        if row.case.truth != listed.case.truth:
            listed.view["tags"] = [_EDITED]


def most_interesting(
    cases: Sequence[T], table: Mapping[str, list[Any]], marks: Marks, filtered: Container[str]
) -> list[T]:
    """The cases that there is room to list: errors and `filtered` names first, then misses.

    `cases` identifies the case of each row of the table.
    """
    ranks: dict[T, int] = {}
    calls = Counter(cases)
    for row, (case, name) in enumerate(zip(cases, table["case_name"], strict=True)):
        rank = 0 if name in filtered or marks.failed(row) else 1 if marks.is_miss(row) else 2
        ranks[case] = min(rank, ranks.get(case, rank))
    ranked = sorted(ranks, key=ranks.__getitem__)
    totals = list(accumulate(calls[case] for case in ranked))
    return ranked[: max(1, bisect_right(totals, MOST_CALLS))]


def _number_namesakes(views: Sequence[CaseView]) -> None:
    """Make ids unique where an edited input left two cases of one name. The later keeps its id."""
    seen: Counter[str] = Counter()
    for view in reversed(views):
        seen[view["name"]] += 1
        if (nth := seen[view["name"]]) > 1:
            view["id"] += f" ({nth})"


def _slices(
    table: Mapping[str, list[Any]], spec: Spec, reported: Sequence[Slice]
) -> tuple[list[str], list[list[int | None]]]:
    """The slices to choose from, as `column=value`, and by column each row's position in those.

    Of a column with too many, only those that the verdict reports are kept.
    """
    columns = Columns(table)
    positions: dict[str, int] = {}
    of_rows = []
    for column in filter(columns.__contains__, spec.slices):
        codes, values = columns.codes(column)
        names = [f"{column}={slice_name(value)}" for value in values]
        kept = [f"{column}={item['value']}" for item in reported if item["column"] == column]
        for name in sorted(kept + names if len(names) <= _MOST_SLICES else kept):
            positions.setdefault(name, len(positions))
        of_rows.append([positions.get(names[code]) for code in codes.tolist()])
    return list(map(escape.terminal, positions)), of_rows
