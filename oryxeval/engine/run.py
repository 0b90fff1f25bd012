"""One eval from start to finish: plan, bill, call, score, record."""

import sys
from typing import TYPE_CHECKING, Any

from oryxeval.engine.billing import bill_for
from oryxeval.engine.definition import Eval
from oryxeval.engine.plan import Plan
from oryxeval.engine.progress import tell
from oryxeval.engine.recording import record
from oryxeval.engine.scorer import is_report_evaluator
from oryxeval.engine.stored import StoredRun
from oryxeval.render.bill import bill_text
from oryxeval.verdict.numbers import count
from oryxstore.bulk import in_bulk
from oryxstore.errors import IncompleteError

if TYPE_CHECKING:
    from oryxeval.engine.stopping import Stopping


class Sweep:
    """Making one plans it and calls nothing. `bill` says what `run` or `arun` would pay for."""

    @in_bulk()
    def __init__(self, definition: Eval, notes: dict[str, Any] | None = None) -> None:
        self.plan = plan = Plan(definition)
        self._notes = dict(notes or {})
        self._analysts = list(filter(is_report_evaluator, definition.evaluators))
        self._analyses: dict[str, list[dict[str, Any]]] = {}
        self._stopping: Stopping | None = None
        if plan.options.adopt:
            from oryxeval.engine.adoption import adopt

            if adopted := adopt(plan):
                self._notes["adopted"] = adopted
                tell(f"Adopted {count(sum(adopted.values()), 'stored output')}.")
        if plan.options.early_stop:
            from oryxeval.engine import stopping

            self._stopping = stopping.Stopping(plan)
            self._stopping.advance()
        self.bill = bill_for(plan)

    @in_bulk()
    def run(self) -> StoredRun:
        self._agree()
        if self._analysts or self.plan.pending():  # a cached sweep needs no event loop
            from oryxeval.engine.threads import run_sync

            run_sync(self._work())
        self._score_whole_arms()
        return record(self.plan, self._analyses, self._notes)

    async def arun(self) -> StoredRun:
        self._agree()
        await self._work()
        if self.plan.eval.runner:  # it may start an event loop of its own
            import asyncio

            await asyncio.to_thread(self._score_whole_arms)
        return record(self.plan, self._analyses, self._notes)

    def _score_whole_arms(self) -> None:
        if self.plan.eval.runner:
            from oryxeval.engine.runner import score_arms

            score_arms(self.plan, self.plan.eval.runner)

    def _agree(self) -> None:
        tell(bill_text(self.bill))
        if paid := self.bill["new"] + self.bill["judge_calls"]:
            agree(f"Make {count(paid, 'call')}?", self.plan.options.confirm)

    async def _work(self) -> None:
        if self.plan.pending():
            from oryxeval.engine.execution import execute

            await execute(self.plan, self._stopping)
        if self._analysts:
            from oryxeval.engine.analyses import analyse

            for lane in self.plan.lanes:
                self._analyses[lane.arm.name] = await analyse(self.plan, lane, self._analysts)


def agree(question: str, confirm: bool | None) -> None:
    """Raise unless the user says yes. With `confirm` None, only a terminal is asked."""
    if confirm is None:
        confirm = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
    if confirm:
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        try:
            answer = input()
        except EOFError:
            answer = ""
        if answer.strip().lower() not in ("y", "yes"):
            raise IncompleteError("Not confirmed, so no call was made.")
