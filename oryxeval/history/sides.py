"""The two things that `oryx diff` compares, and which of their results stand for them."""

import itertools
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from oryxeval.history.conditions import Conditions
from oryxeval.history.results import Matcher, Measured, measurements, selected, swept
from oryxeval.history.versions import Trees, Version, WorkingTree
from oryxeval.identity import probes
from oryxeval.verdict.pairs import is_preference
from oryxstore.errors import InputError
from oryxstore.git import GitError
from oryxstore.keys import Key
from oryxstore.records import Run
from oryxstore.store import Store


class NamedRun:
    """A run that was asked for by id. It stands for itself, whatever it was run on."""

    sha = None

    def __init__(self, run: Run, trees: Trees) -> None:
        self.run, self.label = run, f"run {run.id[:8]}"
        self._trees = trees

    @property
    def results(self) -> list[Measured]:
        arms = [arm for arm in self.run.arms if not arm.ref] or self.run.arms
        return [Measured(self.run, arm) for arm in arms]

    def read(self, name: str) -> bytes | None:
        """Runs keep digests, not files, so the content has to be found where it still is."""
        wanted = {(s.kind, s.digest) for m in self.results for s in m.sources if s.name == name}
        if all(digest == probes.MISSING for _, digest in wanted):
            return None
        for ref in (None, self.run.commit, "HEAD"):
            with suppress(GitError):
                version = self._trees.named(ref) if ref else WorkingTree(self._trees.project)
                if all(digest in (version.digests(kind, name) or ()) for kind, digest in wanted):
                    return version.read(name)
        raise LookupError(name)


Side = Version | NamedRun


class Resolver(Trees):
    """Turns the words of a command line into sides."""

    def __init__(self, store: Store) -> None:
        super().__init__(store.project)
        self._store = store

    def sides(self, words: Sequence[str]) -> tuple[Side, Side]:
        """From `[A [B]]`, `A..B` or `A...B`."""
        if len(words) > 2 or (len(words) == 2 and ".." in "".join(words)):
            raise InputError("Give two commits as A B, A..B or A...B.")
        if len(words) == 1 and ".." in words[0]:
            first, dots, second = re.split(r"(\.\.\.?)", words[0], maxsplit=1)
            words = [first or "HEAD", second or "HEAD"]
            if dots == "...":
                base = self.git.merge_base(*map(self.git.resolve, words))
                return self.at(base, f"merge base with {words[0]}"), self._side(words[1])
        before = self._side(words[0] if words else "HEAD")
        return before, self._side(words[1]) if words[1:] else WorkingTree(self.project)

    def _side(self, word: str) -> Side:
        try:
            return self.named(word)
        except GitError as not_a_commit:
            if not re.fullmatch(r"[0-9a-fA-F]{4,32}", word):
                raise
            try:
                return NamedRun(self._store.run(word), self)
            except InputError as not_a_run:
                raise InputError(f"{not_a_commit}\n{not_a_run}") from None


def results_of(side: Side, stored: Sequence[Measured]) -> list[Measured]:
    """The results that stand for a side. Imported ones do only if it has no others."""
    if isinstance(side, NamedRun):
        return side.results
    found = list(Matcher(stored).belonging_to(side))
    return swept(found) or found


def evals_of(
    sides: Sequence[Side], runs: Sequence[Run], eval: str | None, **which: Any
) -> dict[str, list[Measured]]:
    """The results of each eval to compare: that of a named run, else those that `--eval` asks for.

    `which` goes to `measurements`.
    """
    versions = [side for side in reversed(sides) if not isinstance(side, NamedRun)]
    groups = measurements(runs, versions, **which)
    for run in (side.run for side in reversed(sides) if isinstance(side, NamedRun)):
        own = (name for name in groups if any(m.run.id == run.id for m in groups[name]))
        return {(name := next(own, run.title)): groups.get(name, [])}
    return {name: groups[name] for name in selected(groups, eval)}


class Chosen(NamedTuple):
    """The two results that stand for an arm. They are one if it fits both sides."""

    before: Measured
    after: Measured
    unlike: list[str]
    """What differs between them and is in no commit."""


def choose(
    store: Store,
    old: Mapping[str, Sequence[Measured]],
    new: Mapping[str, Sequence[Measured]],
    keeps: Callable[[str], bool],
) -> dict[str, Chosen]:
    """The results to compare, for each arm that both sides have. `keeps` is as in `Conditions`."""
    shared = {arm: _fitting_both(old[arm], new[arm]) for arm in new if arm in old}
    chosen = {arm: Chosen(both, both, []) for arm, both in shared.items() if both}
    if changed := [arm for arm in shared if arm not in chosen]:
        results = [measured for arm in changed for measured in (*old[arm], *new[arm])]
        has_choice = len(results) > 2 * len(changed)
        sets = store.case_sets(m.arm.sheet for m in results) if has_choice else {}
        conditions = Conditions(store, results, keeps)
        for arm in changed:
            pair = _best_pair(old[arm], new[arm], sets, conditions)
            chosen[arm] = Chosen(*pair, conditions.between(*pair))
    return {arm: chosen[arm] for arm in shared}


def _fitting_both(before: Sequence[Measured], after: Sequence[Measured]) -> Measured | None:
    """The newest result that fits both sides. Then nothing changed, and two would show only noise.

    A part of the cases is no proof of that: the others may read other files.
    """
    whole = {measured.id for measured in before if measured.is_whole}
    shared = (measured for measured in after if measured.id in whole)
    return max(shared, key=lambda measured: measured.run.created, default=None)


def _best_pair(
    before: Sequence[Measured],
    after: Sequence[Measured],
    case_sets: Mapping[Key, object],
    conditions: Conditions,
) -> tuple[Measured, Measured]:
    """Several runs may fit a version. Take the pair that compares best, then the newest."""

    def kind(measured: Measured) -> Hashable:
        run, arm = measured
        made = arm.scope, frozenset(conditions.of(measured).items())
        return made, tuple(run.scorers.items()), case_sets.get(arm.sheet), measured.is_whole

    def newest_of_each_kind(results: Sequence[Measured]) -> list[Measured]:
        return list({kind(measured): measured for measured in reversed(results)}.values())

    def merit(pair: tuple[Measured, Measured]) -> tuple[int, ...]:
        old, new = pair
        shared = old.run.scorers.keys() & new.run.scorers.keys()
        scores = new.run.spec["scores"]
        if old.is_imported or new.is_imported:  # one import may have been renamed to fit
            return len(shared), old.is_whole + new.is_whole, new.run.created, old.run.created
        return (
            not conditions.between(old, new),
            # A preference is only comparable within the run that judged one beside the other.
            old.run.id == new.run.id and any(is_preference(name, scores) for name in scores),
            all(old.run.scorers[label] == new.run.scorers[label] for label in shared),
            old.run.scorers == new.run.scorers and old.is_whole and new.is_whole,
            old.is_whole + new.is_whole,
            case_sets.get(old.arm.sheet) == case_sets.get(new.arm.sheet),
            new.run.created,
            old.run.created,
        )

    by_run = {old.run.id: old for old in before}
    together = [(by_run[new.run.id], new) for new in after if new.run.id in by_run]
    apart = itertools.product(newest_of_each_kind(before), newest_of_each_kind(after))
    return max(itertools.chain(together, apart), key=merit)
