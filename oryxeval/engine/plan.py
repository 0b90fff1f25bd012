"""What an eval needs, and how much of it the store already holds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest
from operator import attrgetter
from typing import Any

from oryxeval.engine.caller import Caller
from oryxeval.engine.definition import ArmDefinition, Eval
from oryxeval.engine.items import Item, is_held_out, prepare, refuse_reserved_columns
from oryxeval.engine.local_caller import LocalCaller
from oryxeval.engine.scorer import Scorer, Shown, is_report_evaluator
from oryxeval.engine.selection import shuffled
from oryxeval.engine.table import CaseTable, case_table
from oryxeval.identity import Fingerprinter, Freshness, probes
from oryxeval.requests.budget import Budget
from oryxeval.requests.claims import Sender, nothing_spent
from oryxeval.verdict.numbers import count
from oryxstore import secrets
from oryxstore.errors import InputError
from oryxstore.keys import Key, digest, digester
from oryxstore.lists import grouped
from oryxstore.lookup import Found, Lookup
from oryxstore.records import Output, Read, Row, Score, eval_title, new_id
from oryxstore.store import Store
from oryxstore.values import Classes

MOST_CALLS = 2_000_000
"""In one sweep. Each takes about 3 kB of memory."""
_KEY, _SCOPE = attrgetter("key"), attrgetter("scope")
_output_key, _score_key = digester(Key, Key, int), digester(int, Key, Key)


def score_key(output: Output, item: Item, scorer: Scorer, baseline: Output | None = None) -> Key:
    key = _score_key(output.id, item.record.truth, scorer.key)
    return digest(key, baseline.id) if baseline and scorer.needs_baseline else key


def dependencies_among(reads: Iterable[Read]) -> list[tuple[str, str, str]]:
    """The kind, name and digest of each thing read, without the tracker's own bookkeeping."""
    found = {(read.kind, read.name, read.digest) for read in reads}
    return sorted(each for each in found if each[0] not in probes.BOOKKEEPING)


@dataclass(slots=True, eq=False)
class Slot:
    """The place of one result: an arm, a case and a repeat."""

    arm: "ArmPlan"
    item: Item
    rep: int
    key: Key
    scorers: Sequence[Scorer]
    position: int
    """Its place among its arm's slots."""
    output: Output | None = None
    scores: list[Score | None] = field(default_factory=list)
    """One for each scorer."""
    passed_over: Output | None = None
    """The newest stored record with this key, if none could be reused."""
    baseline: "Slot | None" = None
    """The baseline's slot for this case and repeat, if a scorer needs it. It may be this one."""

    @property
    def baseline_output(self) -> Output | None:
        return self.baseline.output if self.baseline else None

    @property
    def against(self) -> Key | None:
        """As in `Score`: the digest of what the baseline returned."""
        output = self.baseline_output
        return digest(output.value) if output and output.error is None else None

    def pays_for(self, scorer: Scorer) -> bool:
        """Whether a score asks a judge, as far as is known. Two equal outputs need none."""
        if not scorer.needs_baseline:
            return scorer.is_judge
        ours, theirs = self.output, self.baseline_output
        settled = ours and theirs and theirs.value in (None, ours.value)
        return scorer.is_judge and self.baseline is not self and not settled

    @property
    def done(self) -> bool:
        output = self.output
        return output is not None and (output.error is not None or None not in self.scores)

    @property
    def dropped(self) -> bool:
        """Whether early stopping has ended its arm before it."""
        return self.position >= len(self.arm.slots)

    def shown(self, conversation: Any = None) -> Shown:
        """What its scorers see."""
        seen = self.output and secrets.revealed(self.output)
        assert seen is not None  # the plan takes no output that it cannot give back
        baseline = self.baseline_output
        return Shown(seen, conversation, baseline and (secrets.revealed(baseline) or baseline))

    def row(self) -> Row:
        assert self.output is not None
        return Row(self.item.record, self.rep, self.output, tuple(filter(None, self.scores)))


def failed_before(slot: Slot) -> bool:
    """Such a slot goes last, so that one bad case cannot block a sweep for good."""
    return bool(slot.passed_over and slot.passed_over.error)


class ArmPlan:
    """One arm's share of the plan."""

    def __init__(self, definition: ArmDefinition, caller: Caller, classes: Classes) -> None:
        self.definition, self.name = definition, definition.name
        self.caller = caller
        self.classes = classes
        self.scope = caller.fingerprint.key
        self.slots: list[Slot] = []
        self.outputs: list[Output] = []
        self.scores: list[Score] = []
        """With `outputs`, the newest records under this scope, whether or not they still hold."""
        self.freshness: Freshness
        self.rechecked = 0
        self.voided = 0
        self.change: str | None = None
        """What a re-check found, at the time `voided`. Outputs from before then are stale."""

    def recheckable(self) -> list[Slot]:
        """The slots whose stored call can be run again without paying."""
        slots = self.slots if self.definition.recheckable else ()
        return [slot for slot in slots if slot.output and slot.output.requests]


class Plan:
    def __init__(self, definition: Eval) -> None:
        self.eval = definition
        self.options = definition.options
        self.spent = nothing_spent()
        options = self.options
        self.budget = Budget(options.max_calls, options.max_cost, options.cost_per_call)
        self.store = Store(definition.project)
        self._fingerprinter = Fingerprinter(
            definition.project, arms=[arm.params for arm in definition.arms if not arm.caller]
        )
        self._scorers: dict[int, Scorer] = {}
        self._name = definition.name
        self._scores_whole_arms = bool(definition.runner) or any(
            map(is_report_evaluator, definition.evaluators)
        )

        definition.spec.baseline_among([arm.name for arm in definition.arms])
        definition.spec.check_repeats(self.options.repeats)
        cases = definition.cases.rows
        refuse_reserved_columns(cases, definition.axes)
        active = [case for case in cases if not is_held_out(case)]
        if not active:
            raise InputError(f"{definition.name}: every case is held out, so none can run.")
        self.held_out = len(cases) - len(active)

        types = list(dict.fromkeys(type(case.inputs) for case in active))
        self.arms = [self._plan_for(arm, types) for arm in definition.arms]
        shared = self._scorers_of(definition.evaluators)
        self._scorers_of(each for case in active for each in case.evaluators)  # picked or not
        items, self.partial = options.selection.pick(prepare(active), self.store, definition.title)
        self._all_items = items
        _check_size(definition, len(items))
        if self.options.early_stop:
            items.sort(key=shuffled)
        self._scorers_by_item = [
            shared + self._scorers_of(own) if (own := item.case.evaluators) else shared
            for item in items
        ]
        self.scorers = list(self._scorers.values())
        self.traced = any(scorer.needs_trace for scorer in self.scorers)
        self.shows_conversations = any(scorer.reads_conversation for scorer in self.scorers)
        self._baselines = self._baseline_of_each_arm()
        self.ranges = {each.label: each.score_range for each in self.scorers if each.score_range}
        self.planned_cases = len(items)
        self.labels = self.store.labels()
        self.lay_out()

    @property
    def is_debugging(self) -> bool:
        """Its cases were picked out to be looked at, so a call that fails is a result to keep."""
        return bool(self.partial and self.partial["picked"])

    def lay_out(self) -> None:
        """Make a slot for every arm, case and repeat, and fill those that the store can."""
        self.items = list(self._all_items)
        places = [
            (item, rep, scorers)
            for item, scorers in zip(self.items, self._scorers_by_item, strict=True)
            for rep in range(self.options.repeats)
        ]
        for arm in self.arms:
            arm.slots = [
                Slot(
                    arm, item, rep, _output_key(arm.scope, item.record.key, rep), scorers, position
                )
                for position, (item, rep, scorers) in enumerate(places)
            ]
        for arm, baseline in self._baselines.items():
            for slot, other in zip(arm.slots, baseline.slots, strict=True):
                if any(scorer.needs_baseline for scorer in slot.scorers):
                    slot.baseline = other
        self.look_up()

    def _baseline_of_each_arm(self) -> dict[ArmPlan, ArmPlan]:
        """Empty unless a scorer compares two outputs."""
        scorer = next((scorer for scorer in self.scorers if scorer.needs_baseline), None)
        arms = {arm.name: arm for arm in self.arms}
        names = self.eval.spec.baseline_of_each(arms, scorer.label) if scorer else {}
        return {arms[name]: arms[baseline] for name, baseline in names.items()}

    def _plan_for(self, arm: ArmDefinition, input_types: list[type]) -> ArmPlan:
        caller = arm.caller or LocalCaller(self._fingerprinter, arm, input_types)
        return ArmPlan(arm, caller, Classes(caller.fingerprint.modules))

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
        lookup = Lookup(self.store, {arm.scope for arm in self.arms}, self.traced)
        found = self._stored_records(lookup)
        usable = grouped([] if self.options.reset else found.outputs, _KEY)
        scores = grouped([] if self.options.rescore else found.scores, _KEY)
        # Baselines go first, since their outputs are in the keys of other arms' scores.
        for arm in sorted(self.arms, key=lambda arm: self._baselines.get(arm) is not arm):
            for slot in arm.slots:
                self._fill(slot, usable.get(slot.key, ()), scores)
        pending = self.pending()
        others = lookup.passed_over(found) if pending else Found([], [])
        newest = {output.key: output for output in ([] if self.options.reset else others.outputs)}
        for slot in pending:
            if slot.output is None:
                slot.passed_over = newest.get(slot.key, slot.passed_over)
        outputs_of = grouped([*others.outputs, *found.outputs], _SCOPE)
        scores_of = grouped([*found.scores, *others.scores], _SCOPE)
        for arm in self.arms:
            arm.outputs, arm.scores = outputs_of.get(arm.scope, []), scores_of.get(arm.scope, [])

    def _stored_records(self, lookup: Lookup) -> Found:
        """Learn which groups of reads still hold, and load the records that rest on those."""
        outputs, self.scores = lookup.samples()
        self.score_freshness = Freshness(self.store, self.scores)
        self.reads = dict(self.score_freshness.reads)
        in_use = {scorer.key for scorer in self.scorers}
        scores = (score for score in self.scores if score.scorer in in_use)
        self._standing_scores = list(filter(self.score_freshness.holds, scores))
        outputs_of, standing = grouped(outputs, _SCOPE), list[Output]()
        for arm in self.arms:
            own = outputs_of.get(arm.scope, [])
            arm.freshness = Freshness(self.store, own, arm.caller.stale, arm.voided)
            self.reads |= arm.freshness.reads
            standing += filter(arm.freshness.holds, own)
        calls = sum(len(arm.slots) for arm in self.arms)
        return lookup.candidates(standing, self._standing_scores, calls)

    def why_not(self, slot: Slot, output: Output) -> list[str]:
        """Why a stored output cannot fill a slot that has its key; nothing if it can."""
        if self.traced and output.trace is None and output.error is None:
            return ["an evaluator needs traces, and none were stored"]
        return slot.arm.freshness.why_not(output, slot.item.case.name)

    def _fill(self, slot: Slot, outputs: Sequence[Output], scores: dict[Key, list[Score]]) -> None:
        slot.scores = [None] * len(slot.scorers)
        for output in reversed(outputs):
            if not self.why_not(slot, output):
                found = [self._score_of(slot, output, each, scores) for each in slot.scorers]
                # Whatever scores it must see what the function returned, credentials and all.
                to_score = None in found or self._scores_whole_arms or slot.baseline is slot
                if to_score and not secrets.revealed(output):
                    continue
                slot.output, slot.scores, slot.passed_over = output, found, None
                return
        slot.output, slot.passed_over = None, outputs[-1] if outputs else None

    def _score_of(
        self, slot: Slot, output: Output, scorer: Scorer, scores: dict[Key, list[Score]]
    ) -> Score | None:
        baseline = output if slot.baseline is slot else slot.baseline_output
        for score in reversed(scores.get(score_key(output, slot.item, scorer, baseline), ())):
            if self.score_freshness.holds(score, slot.item.case.name):
                return score
        return None

    def sender(self, slot: Slot, scorer: Scorer | None = None) -> Sender:
        """Names a new try of a slot's call, or of one of its scorers, to its requests."""
        options, item = self.options, slot.item
        return Sender(
            new_id(),
            self._name,
            slot.arm.name,
            item.case.name,
            _name_among(slot.scorers, scorer) if scorer else "call",
            item.record.key,
            slot.rep,
            options.reset or (options.rescore and scorer is not None),
            keeps_texts=self.shows_conversations and scorer is None,
        )

    def across(self, slot: Slot) -> Iterator[Slot]:
        """Every arm's slot for this case and repeat."""
        for arm in self.arms:
            yield from arm.slots[slot.position : slot.position + 1]

    def slots(self) -> Iterator[Slot]:
        """Every slot, with the arms interleaved so that drift and outages touch them alike."""
        for across in zip_longest(*(arm.slots for arm in self.arms)):
            yield from filter(None, across)

    def pending(self) -> list[Slot]:
        return [slot for slot in self.slots() if not slot.done]

    def reads_of(self, records: Iterable[Output | Score | None]) -> list[Read]:
        groups = sorted({record.reads for record in records if record})
        return [read for group in groups for read in self.reads.get(group, ())]

    def earlier_reads(self, of: ArmPlan | Scorer) -> list[Read]:
        """What the stored records of an arm or a scorer read, if they still stand."""
        if isinstance(of, ArmPlan):
            return self.reads_of(slot.output for slot in of.slots)
        return self.reads_of(score for score in self._standing_scores if score.scorer == of.key)

    def keep_first(self, cases: int) -> None:
        del self.items[cases:]
        for arm in self.arms:
            self.end_arm(arm, cases)

    def end_arm(self, arm: ArmPlan, cases: int) -> None:
        del arm.slots[cases * self.options.repeats :]

    def table(self, rows: Mapping[str, Sequence[Row]]) -> CaseTable:
        axes = {arm.name: arm.definition.labels for arm in self.arms}
        return case_table(rows, axes, [scorer.label for scorer in self.scorers], self.labels)


def _name_among(scorers: Sequence[Scorer], scorer: Scorer) -> str:
    """Two judges with one name are still two draws."""
    if len(scorers) == 1:
        return scorer.label
    earlier = takewhile(lambda each: each is not scorer, scorers)
    return eval_title(scorer.label, sum(each.label == scorer.label for each in earlier))


def _check_size(definition: Eval, cases: int) -> None:
    arms, repeats = len(definition.arms), definition.options.repeats
    if (calls := cases * arms * repeats) > MOST_CALLS:
        raise InputError(
            f"{definition.name}: {count(cases, 'case')} × {count(arms, 'arm')} × "
            f"{count(repeats, 'repeat')} is {calls:,} calls, and a sweep takes at most "
            f"{MOST_CALLS:,}. Use fewer repeats, or split the cases or the arms."
        )
