"""The conclusion: who leads, whether anything counts against it, and the sentences that say so."""

from collections.abc import Iterator
from typing import NamedTuple

from oryxeval.verdict import numbers
from oryxeval.verdict.alarms import shrank
from oryxeval.verdict.compare import all_better
from oryxeval.verdict.labels import shows_no_signal
from oryxeval.verdict.numbers import best_estimate, typically
from oryxeval.verdict.relation import relation
from oryxeval.verdict.types import ArmScore, Comparison, Outcome, Reading, Verdict
from oryxstore.errors import InputError


class Finding(NamedTuple):
    outcome: Outcome
    lines: list[str]
    clean: bool = False


def score_of(reading: Reading, arm: str) -> ArmScore:
    return next(score for score in reading["arms"] if score["arm"] == arm)


def closest(comparisons: list[Comparison]) -> Comparison:
    """The comparison that stands most in the way of a win."""
    return min(comparisons, key=lambda item: (item["state"] == "better", abs(item["value"] or 0)))


class Summary:
    """Writes the conclusion. `size` is a phrase such as "22 cases × 3 reps"."""

    def __init__(self, primary: Reading, guardrails: list[Reading], size: str) -> None:
        self.primary = primary
        self.guardrails = guardrails
        self.size = size
        self.comparisons = primary["comparisons"]

    def conclude(self, leader: str, has_baseline: bool) -> Finding:
        if not self.comparisons:
            return self._single(leader)
        if has_baseline:
            return self._against_baseline(leader)
        return self._win(leader) if all_better(self.comparisons) else self._no_winner()

    def _single(self, arm: str) -> Finding:
        label, unit = self.primary["label"], self.primary["unit"]
        score = best_estimate(score_of(self.primary, arm))
        line = f"{label} is {numbers.value_with_interval(score, unit)}"
        corrected = "" if "arm" in score else ", corrected for judge error"
        objections = self.objections(arm, [])
        rest = f" It {_listed(objections)}." if objections else self._guardrails_hold()
        return Finding("single arm", [f"{line}{corrected}.{rest}"], not objections)

    def _win(self, arm: str) -> Finding:
        nearest = closest(self.comparisons)
        gap = numbers.gap_of(nearest, self.primary["unit"])
        rivals = [item["against"] for item in self.comparisons]
        rival = rivals[0]
        if len(rivals) > 1:
            rival, gap = "every other arm", f"{gap} over {nearest['against']}"
        lead = f"{rival} on {self.primary['label']}{typically(self.primary)} ({gap}, outside noise)"
        if objections := self.objections(arm, rivals):
            line = f"{arm} is ahead of {lead}. But it {_listed(objections)}. Not a clean win."
            return Finding("win", [line])
        return Finding("win", [f"{arm} wins: it beats {lead}.{self._guardrails_hold()}"], True)

    def _no_winner(self) -> Finding:
        line = f"{self.gap(closest(self.comparisons))} No arm can be named best."
        breaches = [self._breaches(score["arm"]) for score in self.primary["arms"]]
        return Finding("no winner", [line, *filter(None, breaches)])

    def _against_baseline(self, leader: str) -> Finding:
        lines, clean = [], False
        for item in self.comparisons:
            arm, line = item["arm"], self.gap(item)
            if item["state"] != "better":
                lines.append(f"{line} {self._breaches(arm)}".rstrip())
            elif objections := self.objections(arm, [item["against"]]):
                lines.append(f"{line} But it {_listed(objections)}. Not a clean win.")
            else:
                lines.append(line + self._guardrails_hold())
                clean = clean or arm == leader
        baselines = dict.fromkeys(item["against"] for item in self.comparisons)
        return Finding("baseline", [*lines, *filter(None, map(self._breaches, baselines))], clean)

    def gap(self, item: Comparison) -> str:
        pair = f"{item['arm']} vs {item['against']} on {self.primary['label']}"
        if item["state"] == "not measured":
            return f"{pair}: NOT MEASURED, as no case has a value in both."
        standing = {
            "inside noise": f"inside noise at {self.size}",
            "unproven": "but missing rows could account for it",
        }.get(item["state"], f"{item['state']}{typically(self.primary)}, outside noise")
        return f"{pair}: {numbers.gap_with_interval(item, self.primary['unit'])}, {standing}."

    def budgets(self) -> Iterator[tuple[Reading, str]]:
        """Each metric that has a budget, and what to call that budget."""
        for reading in (self.primary, self.primary["coverage"]):
            if reading and reading["budget"] is not None:
                yield reading, f"the {reading['label']} budget"
        for reading in self.guardrails:
            yield reading, f"the {reading['label']} guardrail"

    def _breaches(self, arm: str) -> str:
        broken = [
            _budget_objection(reading, name, arm)
            for reading, name in self.budgets()
            if score_of(reading, arm)["budget"] == "over"
        ]
        return f"{arm} {_listed(broken)}." if broken else ""

    def objections(self, arm: str, rivals: list[str]) -> list[str]:
        """What keeps an arm from a clean win, as phrases that follow the word "it"."""
        found = [
            _budget_objection(reading, name, arm)
            for reading, name in self.budgets()
            if score_of(reading, arm)["budget"] != "within"
        ]
        own = score_of(self.primary, arm)["n"]
        most = max((score_of(self.primary, rival)["n"] for rival in rivals), default=own)
        if shrank(own, most):
            found.append(f"was measured on fewer rows ({own:,} against {most:,})")
        if (coverage := self.primary["coverage"]) and any(
            item["arm"] == arm and item["state"] == "worse" for item in coverage["comparisons"]
        ):
            found.append(f"is worse on {coverage['label']}")
        by_labels = self.comparisons and all(item["uncorrected"] for item in self.comparisons)
        for reading in self.guardrails if by_labels else [self.primary, *self.guardrails]:
            if any(shows_no_signal(score_of(reading, name)["judge"]) for name in (arm, *rivals)):
                found.append(f"rests on a judge of {reading['label']} that shows no signal")
        return found

    def _guardrails_hold(self) -> str:
        limit = max(map(typically, self.guardrails), default="")
        if len(self.guardrails) == 1:
            return f" The {self.guardrails[0]['label']} guardrail holds{limit}."
        return f" Every guardrail holds{limit}." if self.guardrails else ""


def shortfalls(verdict: Verdict) -> list[str]:
    """Why a run without a policy does not pass: an unproven budget, or a drop from a baseline."""
    primary, leader = verdict["primary"], verdict["leader"]
    if primary is None or leader is None:
        return [verdict["summary"]]
    summary = Summary(primary, verdict["guardrails"], "")
    gaps = primary["comparisons"] if verdict["outcome"] == "baseline" else []
    if not gaps and not any(summary.budgets()):
        raise InputError(
            "assert_passes() has nothing to check. "
            "Give the eval a policy, a baseline, or a metric with a budget."
        )
    # The interval is that of the measured rows, so a drop that is unproven fails too.
    found = [
        summary.gap(item)
        for item in gaps
        if relation(item, primary["higher_is_better"]) in ("worse", "not measured")
    ]
    for arm in [item["arm"] for item in gaps] or [leader]:
        if objections := summary.objections(arm, []):
            found.append(f"{arm} {_listed(objections)}.")
    return found


def _budget_objection(reading: Reading, name: str, arm: str) -> str:
    score = score_of(reading, arm)
    estimate, unit, budget = best_estimate(score), reading["unit"], reading["budget"] or 0.0
    value, limit = estimate["value"], numbers.exact(budget, unit)
    if value is None:
        return f"has no measurement for {name}"
    if score["budget"] == "over":
        sign = "<" if reading["higher_is_better"] else ">"
        return f"breaks {name} ({numbers.apart(value, budget, unit)} {sign} {limit})"
    return f"leaves {name} unproven ({numbers.value_with_interval(estimate, unit)} against {limit})"


def _listed(phrases: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
