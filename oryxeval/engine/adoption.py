"""Keeping stored outputs across a change that the user vouches for."""

from oryxeval.engine.plan import Plan, Slot, score_key
from oryxeval.engine.recent_runs import RecentRuns
from oryxeval.identity import Checker
from oryxstore.records import Output, Read, Row, Score, new_id, now


def adopt(plan: Plan) -> dict[str, int]:
    """Copy each arm's last run into its empty slots, and count the copies by arm.

    The copies are filed under today's code and today's content of what the originals read, so the
    next real edit makes them stale like any other.
    """
    recent = RecentRuns(plan)
    counts: dict[str, int] = {}
    records: list[Output | Score | Read] = []
    for arm in plan.arms:
        empty = [slot for slot in arm.slots if slot.output is None]
        rows = {
            (row.case.key, row.rep): row
            for row in (recent.rows(arm, traces=True) if empty else ())
            if row.output.error is None
        }
        pairs = [
            (slot, row) for slot in empty if (row := rows.get((slot.item.record.key, slot.rep)))
        ]
        if not pairs or arm.caller.ref is not None:
            continue
        group = new_id()
        groups = plan.store.reads({row.output.reads for _, row in pairs} - {0})
        earlier = [read for old in groups.values() for read in old]
        reads = Checker(plan.eval.project).reread(group, earlier, arm.caller.fingerprint)
        records += reads
        for slot, row in pairs:
            records += _copy(slot, row, group if reads else 0)
        counts[arm.name] = len(pairs)
    if records:
        with plan.store.journal() as journal:
            for record in records:
                journal.append(record)
        plan.look_up()
    return counts


def _copy(slot: Slot, row: Row, group: int) -> list[Output | Score]:
    output = row.output._replace(
        id=new_id(), scope=slot.arm.scope, key=slot.key, reads=group, created=now()
    )
    earlier = {score.key: score for score in row.scores if score.error is None}
    scores = [
        score._replace(
            id=new_id(),
            scope=output.scope,
            key=score_key(output, slot.item, scorer),
            output=output.id,
        )
        for scorer in slot.scorers
        if (score := earlier.get(score_key(row.output, slot.item, scorer)))
    ]
    return [output, *scores]
