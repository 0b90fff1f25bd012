"""Scoring a whole arm at once, by code that gives a table rather than one result a call.

The table's new columns are stored as one more score on each output. They may depend on any of the
arm's records, so their keys cover them all.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from oryxeval.engine.plan import ArmPlan, Plan
from oryxeval.engine.scorer import Scorer
from oryxeval.engine.table import CaseTable
from oryxeval.engine.tracked import tracked
from oryxeval.identity import Freshness
from oryxstore import secrets
from oryxstore.errors import InputError
from oryxstore.keys import Key, digest
from oryxstore.records import Score, new_id, now
from oryxstore.values import encode

Place = tuple[str, int]
"""A case's name and a repeat."""


class Runner(Protocol):
    """Is fingerprinted as a scorer is."""

    def __call__(self, arm: ArmPlan, table: CaseTable) -> Mapping[Place, dict[str, Any]]: ...


def score_arms(plan: Plan, runner_for: Callable[[Mapping[str, Any]], Runner]) -> None:
    for arm in plan.arms:
        # A baseline from git may have had other parameters, and is scored as today's arm is.
        today = {twin: arm for arm, twin in plan.eval.spec.pairs}.get(arm.name, arm.name)
        runner = runner_for(next(each.params for each in plan.eval.arms if each.name == today))
        scorer = plan.scorer_for(runner)
        rows = [slot.row() for slot in arm.slots]
        seen = [(*r.case[1:3], r.output.id, [score.id for score in r.scores]) for r in rows]
        batch = digest(scorer.key, seen)
        keys = [digest(batch, row.output.id) for row in rows]
        scores = _stored(plan, arm, keys) or _made(plan, arm, keys, runner, scorer)
        for slot, score in zip(arm.slots, scores, strict=True):
            slot.scores.append(score)
        plan.scorers.append(scorer)


def _stored(plan: Plan, arm: ArmPlan, keys: Sequence[Key]) -> list[Score]:
    wanted = set() if plan.options.rescore else set(keys)
    scores = [score for score in plan.store.scores([arm.scope]) if score.key in wanted]
    holds = Freshness(plan.store, scores).holds
    found = {score.key: score for score in scores if holds(score)}
    return [found[key] for key in keys] if len(found) == len(keys) else []


def _made(
    plan: Plan, arm: ArmPlan, keys: Sequence[Key], runner: Runner, scorer: Scorer
) -> list[Score]:
    rows = [slot.row() for slot in arm.slots]
    seen = [row._replace(output=secrets.revealed(row.output) or row.output) for row in rows]
    table = plan.table({arm.name: seen})
    with plan.store.journal() as journal:
        with tracked(plan.eval.project, scorer.fingerprint, journal.append) as call:
            given = runner(arm, table)
        scores = []
        for key, row, results in zip(keys, rows, _additions(plan, table, given), strict=True):
            text = secrets.hide(encode(results, "the table's row")[0])
            about = row.output.id, scorer.key, scorer.label
            scores.append(Score(new_id(), arm.scope, key, call.group, now(), 0.0, *about, text))
            journal.append(scores[-1])
    return scores


def _additions(
    plan: Plan, table: CaseTable, given: Mapping[Place, dict[str, Any]]
) -> list[dict[str, Any]]:
    """For each row, what the runner's table holds that ours does not."""
    places = list(zip(table["case_name"], table["rep"], strict=True))
    for name, rep in sorted(given.keys() - set(places))[:1]:
        raise InputError(
            f"_to_frame() gave a row for case {name!r}, repeat {rep}, which has no stored output. "
            "Score `self.outputs`, and name each row in a case_name column."
        )
    rows = [given.get(place, {}) for place in places]
    kept = {name for row in rows for name in row if name in table}
    if kept & plan.eval.spec.columns and any(
        not row and error is None for row, error in zip(rows, table["error"], strict=True)
    ):
        raise InputError("_to_frame() dropped rows. To leave rows out, use Metric(where=...).")
    same = {"arm", "error"} | {
        name
        for name in kept
        if all(not row or _is_same(row.get(name), table[name][at]) for at, row in enumerate(rows))
    }
    return [{k: v for k, v in row.items() if k not in same and v is not None} for row in rows]


def _is_same(one: Any, other: Any) -> bool:
    if one is None or one is other:  # a DataFrame cannot tell NaN from nothing
        return one is other or other != other
    return bool(json.loads(encode(one)[0]) == json.loads(encode(other)[0]))
