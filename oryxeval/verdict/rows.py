"""Which arm and case each row belongs to, and which rows count."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from oryxeval.stats.intervals import ALPHA, Confidence, Flags, Floats, Ints
from oryxeval.verdict.columns import Columns, Table
from oryxeval.verdict.metric import Spec, require
from oryxeval.verdict.types import Comparison
from oryxstore.errors import InputError

ABOUT_A_ROW = ("arm", "case_name", "rep", "error", "score_error", "holdout", "synthetic")
"""The columns that a verdict reads whatever its metrics are."""

_EARLY_SHARE = 0.2
"""Of the error rate, the part that early stopping spends on its looks."""
_EARLY_SHARE_AMONG_MANY = 0.6
"""The same for claims among all pairs of many arms, which are what drops an arm."""


class Rows:
    """A per-case table, indexed for a verdict.

    Arms and cases are numbers: positions in `arms` and `case_names`. `arm`, `case` and the flags
    have an entry for each row. `headline` is the rows that the main figures rest on.
    """

    def __init__(self, table: Table, spec: Spec, alpha: float = ALPHA) -> None:
        self.columns = columns = Columns(table)
        self.spec = spec
        self.alpha = alpha
        self.arm, arms = self._identify("arm")
        self.case, self.case_names = self._identify("case_name")
        self.arms = list(map(str, arms))
        self.held_out = columns.flags("holdout")
        self.run = ~self.held_out
        self.synthetic = columns.flags("synthetic") & self.run
        self.headline = self.run & ~self.synthetic
        self.errored = columns.filled("error") & self.run
        self.scorer_failed = columns.filled("score_error") & self.run
        self.raised = self.errored | self.scorer_failed

    def _identify(self, column: str) -> tuple[Ints, list[object]]:
        require(column, self.columns.names, "A per-case table needs the column")
        codes, names = self.columns.codes(column)
        if None in names:
            raise InputError(f"Some rows have no {column!r}. Fill it in on every row.")
        return codes, names

    def position(self, arm: object) -> int:
        require(str(arm), self.arms, "You named the arm")
        return self.arms.index(str(arm))

    def sides(self, comparison: Comparison) -> tuple[int, int]:
        """The two arms that a comparison is of."""
        return self.position(comparison["arm"]), self.position(comparison["against"])

    @property
    def scores(self) -> list[str]:
        """The evaluators' columns that can be averaged."""
        return [x for x in self.spec.scores if x in self.columns and self.columns.is_numeric(x)]

    @cached_property
    def baseline(self) -> int | None:
        name = self.spec.baseline_among(self.arms) if self.arms else None
        return None if name is None else self.position(name)

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """Each arm that has a baseline, with that baseline."""
        if self.spec.pairs:
            return [(self.position(arm), self.position(other)) for arm, other in self.spec.pairs]
        if self.baseline is None:
            return []
        return [(arm, self.baseline) for arm in range(len(self.arms)) if arm != self.baseline]

    @property
    def candidates(self) -> list[int]:
        """The arms that are not baselines."""
        baselines = {other for _, other in self.pairs}
        return [arm for arm in range(len(self.arms)) if arm not in baselines]

    def by_arm(self, chosen: Flags) -> list[Ints]:
        """The positions of the chosen rows in each arm."""
        positions = np.flatnonzero(chosen)
        arms = self.arm[positions]
        return [positions[arms == arm] for arm in range(len(self.arms))]

    def per_case(self, positions: Ints, values: Floats | None = None) -> Floats:
        """For every case, how many of these rows it has, or the sum of their values."""
        weights = None if values is None else values[positions]
        return np.bincount(self.case[positions], weights, len(self.case_names)).astype(float)

    def cases_among(self, chosen: Flags | Ints) -> Flags:
        """For every case, whether it has one of these rows."""
        return np.bincount(self.case[chosen], minlength=len(self.case_names)) > 0

    def count_cases(self, chosen: Flags | Ints) -> int:
        return int(self.cases_among(chosen).sum())

    @cached_property
    def cases(self) -> int:
        return self.count_cases(self.run)

    @cached_property
    def repeats(self) -> int:
        return max((int(self.per_case(arm).max()) for arm in self.by_arm(self.run)), default=0)

    @property
    def stopped_early(self) -> bool:
        return self.spec.planned_cases is not None and self.cases < self.spec.planned_cases

    @cached_property
    def cases_run(self) -> list[int]:
        """How many cases each arm ran."""
        return list(map(self.count_cases, self.by_arm(self.run)))

    @cached_property
    def dropped(self) -> list[int]:
        """The arms that early stopping left off while others went on."""
        if self.spec.planned_cases is None:
            return []
        return [arm for arm, cases in enumerate(self.cases_run) if cases < max(self.cases_run)]

    def confidence(self, arms: Iterable[int] = (), claims: int = 1) -> Confidence:
        """The error rate that each of several claims about these arms may have.

        Under early stopping, the looks and the test at the last case share the error rate.
        """
        if self.spec.planned_cases is None:
            return Confidence(self.alpha).shared_by(claims)
        early = _EARLY_SHARE_AMONG_MANY if claims > 1 and not self.pairs else _EARLY_SHARE
        if self.stopped_early or any(arm in self.dropped for arm in arms):
            return Confidence(self.alpha * early, anytime=True).shared_by(claims)
        return Confidence(self.alpha * (1 - early)).shared_by(claims)
