"""Human labels beside a judge's column.

A label describes one output. Labels made on each arm's own outputs correct that arm, and the
gaps between arms. A column from the case file repeats on every arm and repeat, but can describe
only one of them: it is taken for the first repeat of the baseline, or else of the first arm.
"""

from collections.abc import Iterator

import numpy as np

from oryxeval.stats import judges
from oryxeval.stats.intervals import Confidence, Estimate, Flags, Floats, Ints, mean_interval
from oryxeval.verdict.columns import Columns
from oryxeval.verdict.labellers import agreements, column_by
from oryxeval.verdict.measure import ColumnMeasure, Measure, stored
from oryxeval.verdict.pairs import LABELS, TIE
from oryxeval.verdict.preference import PreferenceMeasure, longer_won
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.scale import UNIT
from oryxeval.verdict.types import JudgeCheck
from oryxstore.errors import InputError


class Labels:
    """People's answers on some of the rows that a judge scored, and the corrections they give."""

    def __init__(self, judged: ColumnMeasure, column: str) -> None:
        self.judged = judged
        self.column = column
        self.rows = judged.rows
        self.described: int | None = None
        """The one arm that case-file labels describe. None for labels on outputs."""
        self.human, present = self._read()
        self.labelled = [used[present[used]] for used in judged.used]
        self.alignments = [
            judges.alignment(judged.values[positions], self.human[positions])
            for positions in self.labelled
        ]

    def _read(self) -> tuple[Floats, Flags]:
        """Each row's label, and the rows whose label describes their output."""
        rows = self.rows
        human = answers(rows.columns, self.column)
        answers(rows.columns, str(self.judged.metric.column))
        present = ~np.isnan(human)
        if self.column not in rows.spec.labelled and _same_throughout_a_case(rows, human):
            self.described = rows.baseline or 0
            present &= _first_repeat(rows, self.described)
        return human, present

    def check(self, arm: int, confidence: Confidence) -> JudgeCheck | None:
        """How well the judge agrees with people on an arm, and the arm's corrected value."""
        source = arm if self.described is None else self.described
        tpr, tnr, kappa, agreement, n, informative = self.alignments[source]
        judged = self.judged.level(self.judged.used[arm], confidence)
        if not n or not judged:
            return None
        corrected = None
        if informative and source == arm:
            corrected = stored(self._corrected(judged, arm, confidence))
        elif informative and tpr is not None and tnr is not None:
            corrected = stored(Estimate(judges.assuming_errors(judged.value, tpr, tnr), None, None))
        check = JudgeCheck(
            labels=n,
            tpr=tpr,
            tnr=tnr,
            kappa=kappa,
            agreement=agreement,
            informative=informative,
            corrected=corrected,
            on_outputs=self.described is None,
            assumed=source != arm,
        )
        if shows_no_signal(check) and self.described is None and not isinstance(self, PairLabels):
            _, human = self._answers(arm, self._cases(arm))
            check["labels_alone"] = stored(mean_interval(human, UNIT, confidence))
        return check

    def _corrected(self, judged: Estimate, arm: int, confidence: Confidence) -> Estimate:
        return judges.corrected(judged, *self._answers(arm, self._cases(arm)), UNIT, confidence)

    def gap(
        self, judged: Estimate, arm: int, other: int, confidence: Confidence
    ) -> Estimate | None:
        """The corrected gap. None unless some case is labelled in both arms."""
        cases = self._cases(arm) & self._cases(other)
        if not cases.any():
            return None
        judge, human = np.subtract(self._answers(arm, cases), self._answers(other, cases))
        return judges.corrected(judged, judge, human, (-1.0, 1.0), confidence)

    def case_values(self, arm: int, cases: Flags) -> Floats:
        """An arm's value on each of these cases. A label on an output overrules the judge."""
        judged = self.judged
        if self.described is not None:
            return judged.case_values(arm, cases)
        values = np.where(np.isnan(self.human), judged.values, self.human)
        return self.rows.per_case(judged.used[arm], values)[cases] / judged.counts[arm][cases]

    def agreement_notes(self) -> Iterator[str]:
        """How well the labellers agree, where several labelled the same outputs."""
        columns, prefix = self.rows.columns, column_by(self.column, "")
        own = [name for name in columns.names if str(name).startswith(prefix)]
        given = {name.removeprefix(prefix): columns.cells(name) for name in own}
        return agreements(given, self.column, "rows")

    def _cases(self, arm: int) -> Flags:
        return self.rows.cases_among(self.labelled[arm])

    def _answers(self, arm: int, cases: Flags) -> tuple[Floats, Floats]:
        """The judge's and people's mean answer on each of these cases, over its labelled rows."""
        positions = self.labelled[arm]
        counts = self.rows.per_case(positions)[cases]
        return (
            self.rows.per_case(positions, self.judged.values)[cases] / counts,
            self.rows.per_case(positions, self.human)[cases] / counts,
        )


class PairLabels(Labels):
    """People's own preferences, each on one arm's output beside the baseline's."""

    judged: PreferenceMeasure

    def _read(self) -> tuple[Floats, Flags]:
        cells = self.rows.columns.cells(self.column)
        human = np.array([LABELS.get(str(cell), np.nan) for cell in cells])
        return human, ~np.isnan(human) & self.judged.asked

    def _corrected(self, judged: Estimate, arm: int, confidence: Confidence) -> Estimate:
        return self._lead(judged.plus(-TIE), arm, confidence).plus(TIE)

    def gap(
        self, judged: Estimate, arm: int, other: int, confidence: Confidence
    ) -> Estimate | None:
        """None unless one arm is the baseline, and the other has labels."""
        if self.judged.is_baseline(other) and len(self.labelled[arm]):
            return self._lead(judged, arm, confidence)
        if self.judged.is_baseline(arm) and len(self.labelled[other]):
            return self._lead(judged.times(-1), other, confidence).times(-1)
        return None

    def _lead(self, judged: Estimate, arm: int, confidence: Confidence) -> Estimate:
        """An arm's corrected gap to its baseline.

        People label only pairs that the judge was shown. The others, such as equal outputs, are
        beyond dispute, and join the sample in the share that they have of all the rows.
        """
        judge, human = self._answers(arm, self._cases(arm))
        used = self.judged.used[arm]
        plain = np.sort(self.judged.values[used[~self.judged.asked[used]]])
        number = round(len(human) * len(plain) / (len(used) - len(plain)))
        drawn = plain[((np.arange(number) + 0.5) * len(plain) / max(1, number)).astype(int)]
        judge, human = (2 * np.concatenate([own, drawn]) - 1 for own in (judge, human))
        return judges.corrected(judged.times(2), judge, human, (-1.0, 1.0), confidence).times(0.5)

    def length_notes(self) -> Iterator[str]:
        """Whether people choose the longer text as often as the judge does."""
        for name, positions in zip(self.rows.arms, self.labelled, strict=True):
            people, judge = (
                longer_won(*self.judged.by_length(positions, values))
                for values in (self.human, self.judged.values)
            )
            if people and judge:
                yield f"On the labelled pairs of {name}, people {people}. The judge {judge}."


def labels_for(measure: Measure) -> Labels | None:
    """None unless the metric names human labels, and some have come."""
    column = measure.metric.human
    if not (isinstance(measure, ColumnMeasure) and column and column in measure.rows.columns):
        return None
    labels = (PairLabels if isinstance(measure, PreferenceMeasure) else Labels)(measure, column)
    return labels if any(map(len, labels.labelled)) else None


def shows_no_signal(judge: JudgeCheck | None) -> bool:
    """Whether a judge was seen to err, and not seen to do better than chance."""
    return judge is not None and not judge["informative"] and judge["agreement"] != 1


def answers(columns: Columns, column: str) -> Floats:
    """A column of yes and no, as 1 and 0. Any other value is refused."""
    values = columns.numbers(column)
    if len(strays := values[(values != 0) & (values != 1) & ~np.isnan(values)]):
        raise InputError(
            f"Judges are checked on true and false, but the column {column!r} holds "
            f"{strays[0]:g}. Turn the score into a yes or no."
        )
    return values


def _same_throughout_a_case(rows: Rows, human: Floats) -> bool:
    marks, cases = np.nan_to_num(human, nan=-1)[~rows.errored], rows.case[~rows.errored]
    last = np.empty(len(rows.case_names))
    last[cases] = marks
    return bool((last[cases] == marks).all())


def _first_repeat(rows: Rows, arm: int) -> Flags:
    positions: Ints = np.flatnonzero(rows.arm == arm)
    if "rep" in rows.columns:
        positions = positions[np.argsort(rows.columns.numbers("rep")[positions], kind="stable")]
    first = np.zeros(rows.columns.size, bool)
    first[positions[np.unique(rows.case[positions], return_index=True)[1]]] = True
    return first
