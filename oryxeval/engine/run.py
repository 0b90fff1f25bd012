"""One eval from start to finish: plan, bill, call, score, record."""

import asyncio
from typing import TYPE_CHECKING, Any

from oryxeval.engine.adoption import adopt
from oryxeval.engine.billing import bill_for
from oryxeval.engine.definition import Eval
from oryxeval.engine.events import agree, listener, tell
from oryxeval.engine.plan import Plan
from oryxeval.engine.recent_runs import RecentRuns
from oryxeval.engine.recheck import recheck
from oryxeval.engine.recording import record
from oryxeval.engine.runner import score_arms
from oryxeval.engine.scorer import is_report_evaluator
from oryxeval.engine.stand_ins import StandIns
from oryxeval.engine.stored import StoredRun
from oryxeval.engine.threads import run_sync
from oryxeval.requests.claims import Spent
from oryxeval.verdict.numbers import count
from oryxstore.bulk import in_bulk

if TYPE_CHECKING:
    from oryxeval.engine.stopping import Stopping


class Sweep:
    """Making one plans it and calls nothing. `bill` says what `run` or `arun` would pay for."""

    @in_bulk()
    def __init__(self, definition: Eval, notes: dict[str, Any] | None = None) -> None:
        self.plan = plan = Plan(definition)
        self._notes = dict(notes or {})
        if plan.partial:
            limit = plan.options.selection.limit
            self._notes |= {"partial": plan.partial} | ({"limit": limit} if limit else {})
        self._analysts = list(filter(is_report_evaluator, definition.evaluators))
        self._analyses: dict[str, list[dict[str, Any]]] = {}
        self._stopping: Stopping | None = None
        if plan.options.adopt and (adopted := adopt(plan)):
            self._notes["adopted"] = adopted
            tell(f"Adopted {count(sum(adopted.values()), 'stored output')}.")
        self._recent = RecentRuns(plan)
        self._follow_early_stop()
        self.bill = bill_for(plan, self._recent)

    @in_bulk()
    def run(self) -> StoredRun:
        if self._needs_recheck():
            run_sync(self._recheck())
        self._agree()
        if self._analysts or self.plan.pending():
            run_sync(self._work())
        self._score_whole_arms()
        return record(self.plan, self._analyses, self._notes)

    async def arun(self) -> StoredRun:
        if self._needs_recheck():
            await self._recheck()
        self._agree()
        await self._work()
        if self.plan.eval.runner:  # it may start an event loop of its own
            await asyncio.to_thread(self._score_whole_arms)
        return record(self.plan, self._analyses, self._notes)

    @property
    def spent(self) -> Spent:
        """What has been paid so far."""
        return self.plan.spent

    def _needs_recheck(self) -> bool:
        plan = self.plan
        if not plan.options.requests.replay:
            return False
        self._stand_ins = StandIns(plan, self._recent)
        return any(arm.recheckable() for arm in plan.arms)

    async def _recheck(self) -> None:
        plan, standing_in = self.plan, self._stand_ins.arms
        changed = await recheck(plan, standing_in)
        self._stand_ins.withdraw([arm for arm in standing_in if arm.change])
        if changed:
            plan.lay_out()  # an early stop may have cut it short, on outputs now stale
            self._follow_early_stop()
        self.bill = bill_for(plan, self._recent)

    def _score_whole_arms(self) -> None:
        if self.plan.eval.runner:
            score_arms(self.plan, self.plan.eval.runner)

    def _follow_early_stop(self) -> None:
        if self.plan.options.early_stop:
            from oryxeval.engine import stopping

            self._stopping = stopping.Stopping(self.plan)
            self._stopping.advance()

    def _agree(self) -> None:
        listener().billed(self.bill)
        if paid := self.bill["new"] + self.bill["judge_calls"]:
            agree(f"Make {count(paid, 'call')}?", self.plan.options.confirm)

    async def _work(self) -> None:
        if self.plan.pending():
            from oryxeval.engine.execution import execute

            try:
                await execute(self.plan, self._stopping)
            finally:
                listener().paid(self.spent)
        if self._analysts:
            from oryxeval.engine.analyses import analyse

            for arm in self.plan.arms:
                self._analyses[arm.name] = await analyse(self.plan, arm, self._analysts)
