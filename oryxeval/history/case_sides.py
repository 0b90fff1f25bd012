"""`oryx diff --case`: one case's calls at two versions of the project."""

import shlex
from collections.abc import Iterable, Sequence
from typing import TypedDict

from oryxeval.engine.stored import StoredRun
from oryxeval.history.case_reports import CallReport, CaseReport, case_reports
from oryxeval.history.results import Measured
from oryxeval.history.sides import Resolver, evals_of, results_of
from oryxstore.errors import IncompleteError
from oryxstore.keys import Key
from oryxstore.store import Store


class CasePair(TypedDict):
    eval: str
    arm: str
    before: CaseReport
    after: CaseReport
    """Each has one call: a repeat that the two sides did differently on, if there is one."""


class CaseDiff(TypedDict):
    before: str
    after: str
    arms: list[CasePair]


def case_diff(store: Store, words: Sequence[str], case: str, eval: str | None) -> CaseDiff:
    """Any stored run of the case will do, even a run of that case alone."""
    with Resolver(store) as resolver:
        sides = resolver.sides(words)
        pairs: list[CasePair] = []
        lacking = list(sides)
        for title, stored in evals_of(sides, store.runs(), eval, picked_out=True).items():
            old, new = found = [_by_arm(store, results_of(x, stored), case) for x in sides]
            lacking = [x for x, arms in zip(sides, found, strict=True) if x in lacking and not arms]
            if len(old) == len(new) == 1:  # the only arm may have been renamed
                old = dict(zip(new, old.values(), strict=True))
            pairs += [_pair(title, arm, old[arm], new[arm]) for arm in new if arm in old]
    if not pairs:
        where = " or ".join(side.label for side in lacking) or "one arm on both sides"
        refs = "".join(f" --against {side.sha[:7]}" for side in lacking if side.sha)
        raise IncompleteError(
            f"No run of the case {case!r} is stored for {where}. "
            f"To make one: `oryx sweep --case {shlex.quote(case)}{refs}`."
        )
    return CaseDiff(before=sides[0].label, after=sides[1].label, arms=pairs)


def _by_arm(store: Store, results: Iterable[Measured], case: str) -> dict[str, CaseReport]:
    """From the newest result of each arm that has the case."""
    found: dict[str, CaseReport] = {}
    searched: set[Key] = set()
    runs: dict[str, StoredRun] = {}
    for measured in results:
        run, arm = measured
        if measured.name in found or arm.sheet in searched:
            continue
        stored = runs.setdefault(run.id, StoredRun(store, run))
        if any(row.case.name == case for row in stored.rows[arm.name]):
            (found[measured.name],), _ = case_reports(stored, [case], [arm.name])
        else:
            searched.add(arm.sheet)
    return found


def _pair(eval: str, arm: str, before: CaseReport, after: CaseReport) -> CasePair:
    def difference(calls: tuple[CallReport, CallReport]) -> tuple[bool, bool]:
        old, new = calls
        return old["failing"] != new["failing"], old["output"] != new["output"]

    old, new = max(zip(before["calls"], after["calls"], strict=False), key=difference)
    return CasePair(
        eval=eval, arm=arm, before=before | {"calls": [old]}, after=after | {"calls": [new]}
    )
