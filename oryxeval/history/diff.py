"""`oryx diff`: two versions of the project, compared from the store alone."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from oryxeval.engine.stored import StoredRun, left_out_by
from oryxeval.history.arm_diff import compared, new_entry, unchanged
from oryxeval.history.changes import patch
from oryxeval.history.conditions import Conditions
from oryxeval.history.imported_diff import note_imports
from oryxeval.history.pairing import UNPROVEN_DROP, Pair, is_unproven_drop, spec_of
from oryxeval.history.renames import EvalId, follow, may_declare
from oryxeval.history.results import Measured, measurements, selected, swept, why_no_results
from oryxeval.history.scores import with_passes
from oryxeval.history.sides import NamedRun, Resolver, Side, best_pair, fitting_both, results_of
from oryxeval.history.types import ArmDiff, Diff, Origin, Status
from oryxeval.history.versions import Tree, Version, WorkingTree
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.types import Verdict
from oryxstore.errors import InputError
from oryxstore.project import Project
from oryxstore.records import Run
from oryxstore.store import Store

_LACKING: dict[Status, str] = {
    "missing": "Results are missing.",
    "needs re-scoring": "The two sides need scoring alike.",
    "measured differently": "The two sides need measuring alike.",
}
_NAME_ARMS = "Arms are compared by name. `oryx import` names them with --arm or --rename."


def diff(
    project: Project, words: Sequence[str], eval: str | None = None, with_patch: bool = False
) -> Diff:
    """Compare the two commits or runs that `words` name, as on the command line."""
    store = Store(project)
    with Resolver(store) as resolver:
        return Differ(store, *resolver.sides(words), with_patch).diff(eval)


def is_settled(entry: ArmDiff) -> bool:
    """Whether the entry says for certain if there is a regression."""
    if _rests_on_part(entry):
        return False
    if entry["status"] != "compared":
        return entry["status"] not in _LACKING
    if (
        _rests_on_import(entry)
        or entry["errors_rose"]
        or any(map(is_unproven_drop, entry["metrics"][:1]))
    ):
        return False
    readings = entry["metrics"][:1] + entry["guardrails"]
    return bool(readings) and all(
        reading["comparisons"] and reading["comparisons"][0]["value"] is not None
        for reading in readings
    )


def _rests_on_import(entry: ArmDiff) -> bool:
    return any(side and side["imported"] for side in (entry["before"], entry["after"]))


def _rests_on_part(entry: ArmDiff) -> bool:
    return any(side and side["left_out_by"] for side in (entry["before"], entry["after"]))


def what_is_lacking(found: Diff, deciding: bool) -> str | None:
    """Why the diff is no full answer, if so. `deciding` asks that it rule out a regression."""
    entries = found["arms"]
    statuses = {entry["status"] for entry in entries}
    for status, lack in _LACKING.items():
        if status in statuses:
            return lack
    if statuses <= {"added", "removed"}:
        return "No eval has results on both sides."
    if deciding and any(map(_rests_on_import, entries)):
        return "Imported results cannot rule out a regression. `--run` measures both sides alike."
    if deciding and any(map(_rests_on_part, entries)):
        return "A side ran only some of the cases, so a regression cannot be ruled out."
    if deciding and any(entry["errors_rose"] for entry in entries):
        return "Cases that ran before now fail, so a regression cannot be ruled out."
    if deciding and any(is_unproven_drop(r) for entry in entries for r in entry["metrics"][:1]):
        return UNPROVEN_DROP
    if deciding and not all(map(is_settled, entries)):
        return "A metric has no paired difference, so a regression cannot be ruled out."
    return None


class Differ:
    """Finds the results that stand for two sides, and compares them eval by eval and arm by arm."""

    def __init__(self, store: Store, before: Side, after: Side, with_patch: bool = False) -> None:
        self._store, self._sides, self._with_patch = store, (before, after), with_patch
        self._verdicts: dict[str, Verdict] = {}

    def diff(
        self,
        eval: str | None = None,
        fresh: Sequence[StoredRun] = (),
        undefined: Collection[str] = (),
    ) -> Diff:
        """`fresh` runs were just made for this comparison, and bring their callable metrics.

        `undefined` are evals that their files were just seen not to define.
        """
        named = [side.run for side in self._sides if isinstance(side, NamedRun)]
        for run in named:
            if Measured(run, run.arms[0]).is_picked_out:
                raise InputError(
                    f"The cases of run {run.id[:8]} were picked out ({left_out_by(run)}), so it "
                    "has no figures to compare. Use `oryx diff --case NAME`."
                )
        versions = [side for side in reversed(self._sides) if not isinstance(side, NamedRun)]
        self._runs = self._store.runs() if versions else []
        self._undefined = undefined
        specs = {stored.run.id: stored.spec for stored in fresh}
        groups = measurements(self._runs, versions, specs)
        names = selected(groups, eval)
        if named:
            own = (name for name in groups if any(m.run.id == named[-1].id for m in groups[name]))
            names = [next(own, named[-1].title)]
        entries: list[ArmDiff] = []
        for name in names:
            stored = groups.get(name, [])
            # An eval that only another tool ran is not expected to have results at every commit.
            if named or eval or swept(stored) or all(results_of(s, stored) for s in self._sides):
                entries += self._eval(name, stored, specs)
        if not named and eval is None:
            entries += self._never_swept(versions)
        before, after = self._sides
        return Diff(
            before={"label": before.label, "commit": before.sha},
            after={"label": after.label, "commit": after.sha},
            arms=entries,
            regression=any(entry["regression"] for entry in entries),
        )

    def _eval(
        self, name: str, stored: list[Measured], specs: Mapping[str, Spec]
    ) -> Iterator[ArmDiff]:
        """`specs` are those of the runs made for this comparison, which then go before others."""
        made = [measured for measured in stored if measured.run.id in specs]
        spec = specs[made[0].run.id] if made else None
        old, new = found = [results_of(side, made or stored) for side in self._sides]
        if not old or not new:
            yield from self._unmeasured_eval(name, swept(stored), found)
            return
        by_arm = [_by_arm(results) for results in found]
        listed = [  # a commit may have an imported run for each of its arms
            list(arms) if results[0].is_imported else results[0].siblings
            for results, arms in zip(found, by_arm, strict=True)
        ]
        arms = dict.fromkeys([*listed[1], *listed[0]])
        if len(listed[0]) == len(listed[1]) == 1 and listed[1][0] not in by_arm[0]:
            arms, listed[0] = dict.fromkeys(listed[1]), listed[1]  # the only arm, renamed
            by_arm[0] = {listed[1][0]: by_arm[0][old[0].name]}
        pairs, unlike = self._choose_pairs(*by_arm)
        claims = sum(before.arm.sheet != after.arm.sheet for before, after in pairs.values())
        fitting = [{(m.run.id, m.arm.name) for m in results} for results in found]
        for arm in arms:
            if arm in pairs:
                before, after = pairs[arm]
                if before is after:
                    entry = unchanged(name, self._sides, after, self._verdict(after.run))
                else:
                    pair = Pair(self._store, before, after, spec or spec_of(before, after))
                    entry = self._compared(name, stored, pair, unlike.get(arm, []), claims)
                entry["before"], entry["after"] = map(self._origin, pairs[arm], fitting)
                if self._with_patch and not _rests_on_import(entry):
                    entry["patch"] = patch(before, after, self._sides[0].read, self._sides[1].read)
                yield entry
                continue
            lacking = [
                self._why_missing(side, [m for m in stored if m.name == arm])
                for side, results, own in zip(self._sides, by_arm, listed, strict=True)
                if arm in own and arm not in results
            ]
            if lacking and all(arm in own for own in listed):
                yield new_entry(name, arm, "missing", lacking)
            else:
                notes = [_NAME_ARMS] * (not pairs and (old[0].is_imported or new[0].is_imported))
                yield new_entry(name, arm, "added" if arm in listed[1] else "removed", notes)

    def _compared(
        self, name: str, stored: list[Measured], pair: Pair, unlike: list[str], claims: int
    ) -> ArmDiff:
        entry = compared(name, self._sides, pair, unlike, claims)
        earlier = results_of(self._sides[0], stored) if pair.lost else []
        own = [measured for measured in earlier if measured.name == pair.before.name]
        entry["lost"] = with_passes(self._store, pair.lost, own)
        if pair.before.is_imported or pair.after.is_imported:
            note_imports(entry, self._sides, pair)
        return entry

    def _choose_pairs(
        self, old: Mapping[str, list[Measured]], new: Mapping[str, list[Measured]]
    ) -> tuple[dict[str, tuple[Measured, Measured]], dict[str, list[str]]]:
        """By arm, the two results to compare, and what else than the commits differs in them."""
        shared = {arm: fitting_both(old[arm], new[arm]) for arm in new if arm in old}
        pairs = {arm: (both, both) for arm, both in shared.items() if both}
        changed = [arm for arm in shared if arm not in pairs]
        if not (results := [m for arm in changed for m in (*old[arm], *new[arm])]):
            return pairs, {}
        has_choice = len(results) > 2 * len(changed)
        sets = self._store.case_sets(m.arm.sheet for m in results) if has_choice else {}
        conditions = Conditions(self._store, results, self._keeps)
        pairs |= {arm: best_pair(old[arm], new[arm], sets, conditions) for arm in changed}
        return pairs, {arm: conditions.between(*pairs[arm]) for arm in changed}

    def _keeps(self, name: str) -> bool:
        trees = (side for side in self._sides if isinstance(side, Tree))
        return not os.path.isabs(name) and all(tree.keeps(name) for tree in trees)

    def _unmeasured_eval(
        self, name: str, stored: list[Measured], found: list[list[Measured]]
    ) -> Iterator[ArmDiff]:
        retired = bool(stored) and self._is_retired(stored)
        if retired and not any(found):
            return

        def is_renamed_in(side: Version, eval: EvalId) -> bool:
            others = (each for each in self._sides if each is not side)
            versions = (each for each in others if not isinstance(each, NamedRun))
            return any(
                may_declare(other, eval) and follow(eval, other, side) not in (None, eval)
                for other in versions
            )

        def may_define(side: Side) -> bool:
            assert not isinstance(side, NamedRun)
            names = {measured.eval for measured in stored}
            if any(map(partial(is_renamed_in, side), names)):
                return True
            files = {eval.file for eval in names if side.has(eval.file)}
            if not retired or not files:
                return bool(files) or not stored
            # A sweep that broke off also leaves an eval without a run, so more is needed.
            eval = stored[0].run.eval
            mentioned = any(eval.encode() in (side.read(file) or b"") for file in files)
            return mentioned and stored[0].run.title not in self._undefined

        exists = [
            bool(own) or may_define(side) for side, own in zip(self._sides, found, strict=True)
        ]
        if all(exists):
            lacking = [side for side, own in zip(self._sides, found, strict=True) if not own]
            yield new_entry(name, None, "missing", [self._why_missing(s, stored) for s in lacking])
        elif any(exists):
            yield new_entry(name, None, "added" if exists[1] else "removed")

    def _never_swept(self, versions: Sequence[Version]) -> Iterator[ArmDiff]:
        """The store cannot know of these, and leaving them out would hide a regression."""
        files = set(WorkingTree(self._store.project).configured_evals())
        for file in sorted(files - {run.file for run in self._runs}):
            if all(version.has(file) for version in versions):
                yield new_entry(file, None, "missing", ["This eval file has never been swept."])

    def _is_retired(self, stored: Sequence[Measured]) -> bool:
        """Whether the eval's file has since been edited and run, and gave only other evals."""
        newest = next(run for run in self._runs if run.file == stored[0].run.file)
        script = Measured(newest, newest.arms[0]).script
        return all(measured.script != script for measured in stored)

    def _why_missing(self, side: Side, stored: Sequence[Measured]) -> str:
        assert not isinstance(side, NamedRun)
        return why_no_results(side, stored)

    def _origin(self, measured: Measured, fitting: Collection[tuple[str, str]]) -> Origin:
        """A run's verdict speaks for a side only if all its own arms are among those that fit."""
        run = measured.run
        own = [(run.id, arm.name) in fitting for arm in run.arms if not arm.ref]
        summary = self._verdict(run).get("summary") if own and all(own) else None
        return Origin(
            run=run.id,
            arm=measured.arm.name,
            verdict=summary,
            imported=run.imported,
            left_out_by=left_out_by(run),
        )

    def _verdict(self, run: Run) -> Verdict:
        if run.id not in self._verdicts:
            self._verdicts[run.id] = StoredRun(self._store, run).verdict
        return self._verdicts[run.id]


def _by_arm(results: Sequence[Measured]) -> dict[str, list[Measured]]:
    found: dict[str, list[Measured]] = {}
    for measured in results:
        found.setdefault(measured.name, []).append(measured)
    return found
