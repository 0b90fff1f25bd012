"""`oryx bisect`: the first commit that is worse than a good one, outside noise.

Neighbouring commits that agree on everything the eval is known to depend on are one *version*, and
the search halves the versions. Each measurement reveals what that version depends on, so the
grouping is redone after every step, and is exact for the two versions that the search ends between.

A search makes several comparisons, which share the error rate. Being the first version that shows
as worse is not enough to be blamed, since a slow decline crosses that line somewhere: the version
must also be worse than the one before it. Otherwise the answer is the shortest range that is.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from oryxeval.engine.definition import Eval
from oryxeval.engine.errors import EvalFailureRateError
from oryxeval.engine.events import agree, tell
from oryxeval.history.against import baseline_at, beside, counterpart
from oryxeval.history.filling import each_eval, sweep_of, todays_files
from oryxeval.history.pairing import UNPROVEN_DROP, Pair, is_unproven_drop
from oryxeval.history.results import Measured
from oryxeval.history.types import Bisection, Candidate, Probe
from oryxeval.history.versions import Subject, Tree, Trees, changed
from oryxeval.verdict.metric import require
from oryxeval.verdict.numbers import count, money
from oryxeval.verdict.types import Comparison, Reading
from oryxeval.workers.checkout.arms import CheckoutError
from oryxstore.errors import IncompleteError, InputError
from oryxstore.project import Project
from oryxstore.store import Store


def bisect(
    project: Project,
    good: str,
    bad: str,
    files: Sequence[Path] = (),
    eval: str | None = None,
    arm: str | None = None,
    metric: str | None = None,
    options: Mapping[str, Any] = {},
) -> Bisection:
    """Find the commit between `good` and `bad` at which the metric fell."""
    store = Store(project)
    seen: list[str] = []
    found: list[Bisection] = []
    with Trees(project) as trees:
        commits = list(map(trees.at, trees.git.path(*map(trees.git.resolve, (good, bad)))))
        if len(commits) < 2:
            raise InputError(f"{good} and {bad} are the same commit.")
        files = todays_files(store, files, eval)
        if eval is None:
            each_eval(files, lambda definition: seen.append(definition.title))
            if len(set(seen)) != 1:
                raise InputError(
                    f"Choose an eval with --eval. There are: {', '.join(seen) or 'none'}."
                )
            eval = seen[0]

        def search(definition: Eval) -> None:
            seen.append(definition.title)
            if definition.title == eval and not found:
                found.append(_Search(store, definition, commits, options, metric).run(arm))

        each_eval(files, search)
    require(eval, seen, "--eval names the eval")
    return found[0]


class _Search:
    """One search. A commit goes by its position in the range, where the good one is 0."""

    def __init__(
        self,
        store: Store,
        definition: Eval,
        commits: list[Tree],
        options: Mapping[str, Any],
        metric: str | None,
    ) -> None:
        self._store, self._eval, self._commits, self._label = store, definition, commits, metric
        self._options = replace(definition.options, **options)
        self._overrides = {**options, "confirm": False}
        self._cases = set(map(store.project.name_of, definition.cases.files))
        self._last = len(commits) - 1
        self._most_versions = 2 + math.ceil(math.log2(self._last))
        self._results: dict[int, dict[str, Measured]] = {}
        """For each commit that was tried, by arm. Empty where the eval cannot run."""
        self._spec = definition.spec
        self._calls, self._spent = 0, 0.0
        self._arm, self._claims = "", 1

    def run(self, arm: str | None) -> Bisection:
        definition = self._eval
        arms = [each.name for each in definition.arms]
        if arm is not None:
            require(arm, arms, "--arm names the arm")
            arms = [arm]
        if self._label and definition.spec.metric:
            labels = [metric.label for metric in definition.spec.metrics()]
            require(self._label, labels, "--metric names the metric")
        self._bill(len(arms))
        for end in (0, self._last):
            self._measure(end, arms)
        whole = self._choose_arm(arms)
        if whole["state"] != "worse":
            if is_unproven_drop({**self._reading(0, self._last), "comparisons": [whole]}):
                raise IncompleteError(UNPROVEN_DROP)
            return self._report(None, whole)
        steps = math.ceil(math.log2(max(1, len(self._versions()) - 1)))
        self._claims = steps + 1
        fine, worse = self._narrow()
        for start in sorted((at for at in self._measured() if 0 < at <= fine), reverse=True):
            if (drop := self._gap(start, worse))["state"] == "worse":
                return self._report((start, worse), drop)
        return self._report((0, worse), whole if worse == self._last else self._gap(0, worse))

    def _bill(self, arms: int) -> None:
        """Say what the whole search may cost, and ask once."""
        plan = sweep_of(self._eval, self._overrides).plan
        each = len(plan.items) * plan.options.repeats
        most = self._most_versions
        calls = (most + 2 * (arms - 1)) * each
        lines = [
            f"{self._eval.title} · bisecting {count(self._last, 'commit')}",
            f"  up to {count(most, 'version')} of {count(each, 'call')}"
            + (f", and {count(arms - 1, 'more arm')} at each end" if arms > 1 else "")
            + f" = {count(calls, 'call')}"
            + (", with their judge calls" if any(s.is_judge for s in plan.scorers) else ""),
            "  stored results are free, and so are commits that change nothing the eval uses",
        ]
        if (price := plan.options.cost_per_call) is not None:
            lines.append(f"  estimated cost: up to {money(calls * price)}")
        tell(*lines)
        agree(f"Make up to {count(calls, 'call')}?", self._options.confirm)

    def _measure(self, at: int, arms: Sequence[str]) -> None:
        with baseline_at(self._eval, self._commits[at]) as baseline:
            twins = {name: counterpart(self._eval, baseline, name) for name in arms}
            spec = replace(self._eval.spec, baseline=None)
            own = list({twin.name: twin for twin in twins.values()}.values())
            there = replace(self._eval, arms=own, spec=spec)
            sweep = sweep_of(beside(there, [baseline]), self._within_caps())
            try:
                stored = sweep.run()
            finally:
                self._calls += sweep.plan.budget.calls
                self._spent += sweep.plan.budget.spent
        recorded = {arm.name: Measured(stored.run, arm) for arm in stored.run.arms}
        self._results[at] = {name: recorded[twin.name] for name, twin in twins.items()}
        self._spec = stored.spec

    def _subjects(self) -> set[Subject]:
        """All that the arm was seen to depend on. Today's cases are used throughout."""
        return {
            (source.kind, source.name)
            for results in self._results.values()
            for source in (results[self._arm].sources if results else ())
            if source.name not in self._cases or source.role == "prompt"
        }

    def _versions(self) -> list[range]:
        subjects = self._subjects()
        steps = enumerate(pairwise(self._commits), 1)
        starts = [0, *(at for at, step in steps if changed(subjects, *step)), len(self._commits)]
        return [range(*ends) for ends in pairwise(starts)]

    def _within_caps(self) -> dict[str, Any]:
        """The caps hold for the search as a whole."""
        most_calls, most_cost = self._options.max_calls, self._options.max_cost
        return self._overrides | {
            "max_calls": None if most_calls is None else max(0, most_calls - self._calls),
            "max_cost": None if most_cost is None else max(0, most_cost - self._spent),
        }

    def _choose_arm(self, arms: list[str]) -> Comparison:
        """Follow the arm that fell furthest, and return its fall."""
        self._claims, falls = len(arms), {}
        for self._arm in arms:
            reading = self._reading(0, self._last)
            (gap,) = reading["comparisons"]
            change = (gap["value"] or 0) * (1 if reading["higher_is_better"] else -1)
            falls[self._arm] = (gap["state"] != "worse", change), gap
        self._arm = min(arms, key=lambda arm: falls[arm][0])
        return falls[self._arm][1]

    def _narrow(self) -> tuple[int, int]:
        """The last commit tried that does not show as worse, and the first that does."""
        fine, worse = 0, self._last
        while True:
            between = [v for v in self._versions() if fine < v.start and v.stop <= worse]
            untried = [v.start for v in between if not any(at in v for at in self._results)]
            if not untried or len(self._measured()) == self._most_versions:
                return fine, worse
            at = untried[len(untried) // 2]
            try:
                self._measure(at, [self._arm])
            except (CheckoutError, EvalFailureRateError) as error:
                tell(*f"Skipping {self._commits[at].sha[:7]}. {error}".splitlines())
                self._results[at] = {}
                continue
            state = self._gap(0, at)["state"]
            if state == "worse":
                worse = at
            elif state in ("inside noise", "better"):
                fine = at

    def _measured(self) -> list[int]:
        return sorted(at for at, results in self._results.items() if results)

    def _gap(self, before: int, after: int) -> Comparison:
        return self._reading(before, after)["comparisons"][0]

    def _reading(self, before: int, after: int) -> Reading:
        old, new = (self._results[at][self._arm] for at in (before, after))
        pair = Pair(self._store, old, new, self._spec)
        known = (*pair.metrics, *pair.spec.metrics()) if pair.counts["paired"] else ()
        metrics = {metric.label: metric for metric in known}
        if not metrics:
            raise IncompleteError("There is nothing to compare: give the eval a metric=.")
        self._label = self._label or next(iter(metrics))
        require(self._label, metrics, "--metric names the metric")
        return pair.reading(metrics[self._label], self._claims)

    def _report(self, span: tuple[int, int] | None, drop: Comparison) -> Bisection:
        commits, subjects = self._commits, self._subjects()
        candidates = [
            Candidate(commit=commits[at].sha, subject=commits[at].commit.subject, changed=names)
            for at in (range(span[0] + 1, span[1] + 1) if span else ())
            if (names := changed(subjects, commits[at - 1], commits[at]))
        ]
        if span and not candidates:
            raise IncompleteError(
                "The results differ, but no commit in the range changes a file that the eval uses. "
                "Something outside git must differ between the runs."
            )
        readings = {at: self._reading(0, at) for at in self._measured()}
        if not span or span == (0, self._last):
            readings[self._last]["comparisons"] = [drop]
        probes = [
            Probe(
                commit=commits[at].sha,
                subject=commits[at].commit.subject,
                score=readings[at]["arms"][1] if at in readings else None,
                against_good=readings[at]["comparisons"][0] if at and at in readings else None,
            )
            for at in sorted(self._results)
        ]
        return Bisection(
            eval=self._eval.title,
            arm=self._arm,
            metric=readings[0]["label"],
            unit=readings[0]["unit"],
            outcome="not worse" if not span else "range" if candidates[1:] else "commit",
            commit=candidates[0]["commit"] if len(candidates) == 1 else None,
            suspects=candidates,
            drop=drop,
            commits=self._last,
            probes=probes,
            calls=self._calls,
        )
