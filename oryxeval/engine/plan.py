"""What an eval needs, and how much of it the store already holds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from oryxeval.engine.caller import Caller, LocalCaller
from oryxeval.engine.definition import Arm, Eval
from oryxeval.engine.items import Item, is_held_out, prepare, refuse_reserved_columns
from oryxeval.engine.scorer import Scorer, is_report_evaluator
from oryxeval.engine.table import CaseTable, case_table
from oryxeval.identity import probes
from oryxeval.identity.fingerprint import Fingerprinter
from oryxeval.identity.reads import Checker
from oryxstore.errors import InputError
from oryxstore.keys import Key, digest
from oryxstore.records import Output, Read, Row, Score
from oryxstore.secrets import Scrubber
from oryxstore.store import Store
from oryxstore.values import Classes

if TYPE_CHECKING:
    from oryxeval.engine.budget import Budget


def output_key(scope: Key, item: Item, rep: int) -> Key:
    return digest(scope, item.record.key, rep)


def score_key(output: Output, item: Item, scorer: Scorer) -> Key:
    return digest(output.id, item.record.truth, scorer.key)


def dependencies_among(reads: Iterable[Read]) -> list[tuple[str, str, str]]:
    """The kind, name and digest of each thing read, without the tracker's own bookkeeping."""
    found = {(read.kind, read.name, read.digest) for read in reads}
    return sorted(each for each in found if each[0] not in probes.BOOKKEEPING)


def standing_reads(store: Store, records: Iterable[Output | Score]) -> dict[int, list[Read]]:
    """The groups of reads behind these records, less those that are lost or no longer hold."""
    checker = Checker(store.project)
    groups = store.reads({record.reads for record in records} - {0})
    return {0: []} | {group: reads for group, reads in groups.items() if not checker.stale(reads)}


@dataclass(slots=True, eq=False)
class Slot:
    """The place of one result: an arm, a case and a repeat."""

    lane: "Lane"
    item: Item
    rep: int
    key: Key
    scorers: Sequence[Scorer]
    output: Output | None = None
    scores: list[Score | None] = field(default_factory=list)
    """One for each scorer."""
    passed_over: Output | None = None
    """The newest stored record with this key, if none could be reused."""

    @property
    def done(self) -> bool:
        output = self.output
        return output is not None and (output.error is not None or None not in self.scores)

    def row(self) -> Row:
        assert self.output is not None
        return Row(self.item.record, self.rep, self.output, tuple(filter(None, self.scores)))


class Lane:
    """One arm's share of the plan."""

    def __init__(self, arm: Arm, caller: Caller, classes: Classes) -> None:
        self.arm = arm
        self.caller = caller
        self.classes = classes
        self.scope = caller.fingerprint.key
        self.slots: list[Slot] = []
        self.outputs: list[Output] = []
        self.scores: list[Score] = []
        """With `outputs`, all that the store holds under this scope, whether or not it stands."""
        self.stale: dict[int, list[str]] = {}
        """For each stored group of reads, what has changed since."""


class Plan:
    def __init__(self, definition: Eval) -> None:
        self.eval = definition
        self.options = definition.options
        self.budget: Budget | None = None
        """What was paid, once calls have begun."""
        self.store = Store(definition.project)
        self.scrubber = Scrubber()
        self._fingerprinter = Fingerprinter(definition.project, self.scrubber)
        self._scorers: dict[int, Scorer] = {}

        definition.spec.baseline_among([arm.name for arm in definition.arms])
        cases = definition.cases.rows
        refuse_reserved_columns(cases, definition.axes)
        active = [case for case in cases if not is_held_out(case)]
        if not active:
            raise InputError(f"{definition.name}: every case is held out, so none can run.")
        self.held_out = len(cases) - len(active)
        active = active[: self.options.limit]

        types = list(dict.fromkeys(type(case.inputs) for case in active))
        self.lanes = [self._lane(arm, types) for arm in definition.arms]
        shared = self._scorers_of(definition.evaluators)
        self.items = prepare(active, self.scrubber)
        if self.options.early_stop:  # an order that is random, yet the same on every run
            self.items.sort(key=lambda item: digest("order", item.record.key))
        for item in self.items:
            own = item.case.evaluators
            scorers = shared + self._scorers_of(own) if own else shared
            for lane in self.lanes:
                lane.slots += [
                    Slot(lane, item, rep, output_key(lane.scope, item, rep), scorers)
                    for rep in range(self.options.repeats)
                ]
        self.scorers = list(self._scorers.values())
        self.traced = any(scorer.needs_trace for scorer in self.scorers)
        self.ranges = {each.label: each.score_range for each in self.scorers if each.score_range}
        self.planned_cases = len(self.items)
        self.labels = self.store.labels()
        self.look_up()

    def _lane(self, arm: Arm, input_types: list[type]) -> Lane:
        caller = arm.caller or LocalCaller(self._fingerprinter, arm, input_types)
        return Lane(arm, caller, Classes(caller.fingerprint.modules))

    def scorer_for(self, evaluator: Any) -> Scorer:
        return Scorer(self._fingerprinter, evaluator, self.eval.scorer_version)

    def _scorers_of(self, evaluators: Iterable[Any]) -> list[Scorer]:
        wanted = [each for each in evaluators if not is_report_evaluator(each)]
        for each in wanted:
            if id(each) not in self._scorers:
                self._scorers[id(each)] = self.scorer_for(each)
        return [self._scorers[id(each)] for each in wanted]

    def look_up(self) -> None:
        """Fill each slot with the newest stored records that still hold."""
        self.last_removal = self.store.last_removal()
        self.revision = self.store.revision()
        scopes = {lane.scope for lane in self.lanes}
        outputs = self.store.outputs(scopes, traces=self.traced)
        self.scores = self.store.scores(scopes) if outputs and self.scorers else []
        groups = {record.reads for records in (outputs, self.scores) for record in records}
        self.reads: dict[int, list[Read]] = {0: [], **self.store.reads(groups - {0})}

        outputs_of, scores_of = _by("scope", outputs), _by("scope", self.scores)
        for lane in self.lanes:
            lane.outputs = outputs_of.get(lane.scope, [])
            lane.scores = scores_of.get(lane.scope, [])
            lane.stale = self._check({output.reads for output in lane.outputs}, lane.caller)
            candidates = _by("key", [] if self.options.reset else lane.outputs)
            for slot in lane.slots:
                self._find_output(slot, candidates.get(slot.key, ()))
        self.stale_scores = self._check(
            {score.reads for score in self.scores}, Checker(self.eval.project)
        )
        self._standing_scores: dict[Key, dict[int, Score]] = {}
        for score in self.scores:
            if not self.stale_scores[score.reads]:
                self._standing_scores.setdefault(score.scorer, {})[score.reads] = score
        self._find_scores()

    def _check(self, groups: set[int], checker: Caller | Checker) -> dict[int, list[str]]:
        return {
            group: checker.stale(self.reads[group])
            if group in self.reads
            else ["the list of what it read is missing"]
            for group in groups
        }

    def _find_output(self, slot: Slot, candidates: Sequence[Output]) -> None:
        slot.output = slot.passed_over = None
        for output in reversed(candidates):
            if _holds(output, slot, slot.lane.stale) and not (self.traced and output.trace is None):
                slot.output = output
                return
        if candidates:
            slot.passed_over = candidates[-1]

    def _find_scores(self) -> None:
        scores = _by("key", [] if self.options.rescore else self.scores)
        for slot in self.slots():
            slot.scores = [None] * len(slot.scorers)
            if slot.output is None:
                continue
            for at, scorer in enumerate(slot.scorers):
                for score in reversed(scores.get(score_key(slot.output, slot.item, scorer), ())):
                    if _holds(score, slot, self.stale_scores):
                        slot.scores[at] = score
                        break

    def slots(self) -> Iterator[Slot]:
        """Every slot, with the arms interleaved so that drift and outages touch them alike."""
        for across in zip(*(lane.slots for lane in self.lanes), strict=True):
            yield from across

    def pending(self) -> list[Slot]:
        return [slot for slot in self.slots() if not slot.done]

    def reads_of(self, records: Iterable[Output | Score | None]) -> list[Read]:
        groups = sorted({record.reads for record in records if record})
        return [read for group in groups for read in self.reads.get(group, ())]

    def earlier_reads(self, owner: Lane | Scorer) -> list[Read]:
        """What the stored records of an arm or a scorer read, if they still stand."""
        if isinstance(owner, Lane):
            return self.reads_of(slot.output for slot in owner.slots)
        return self.reads_of(self._standing_scores.get(owner.key, {}).values())

    def keep_first(self, cases: int) -> None:
        del self.items[cases:]
        for lane in self.lanes:
            del lane.slots[cases * self.options.repeats :]

    def table(self, rows: Mapping[str, Sequence[Row]]) -> CaseTable:
        axes = {lane.arm.name: lane.arm.labels for lane in self.lanes}
        return case_table(rows, axes, [scorer.label for scorer in self.scorers], self.labels)


def _holds(record: Output | Score, slot: Slot, stale: Mapping[int, list[str]]) -> bool:
    return (
        record.error is None
        and not stale.get(record.reads)
        and record.named in (None, slot.item.case.name)
    )


def _by(field_name: str, records: Iterable[Any]) -> dict[Key, list[Any]]:
    found: dict[Key, list[Any]] = {}
    for record in records:
        found.setdefault(getattr(record, field_name), []).append(record)
    return found
