"""`oryx diff`: two versions of the project, compared from the store alone."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import cast

from oryxeval.engine.stored import StoredRun, left_out_by
from oryxeval.history.arm_diff import compared, new_entry, note_imports, unchanged
from oryxeval.history.pairing import UNPROVEN_DROP, Pair, is_unproven_drop, spec_of
from oryxeval.history.patches import FileDiff, file_diffs, patch
from oryxeval.history.renames import follow, may_declare
from oryxeval.history.results import Measured, by_arm, swept, why_no_results
from oryxeval.history.scores import with_passes
from oryxeval.history.sides import Chosen, NamedRun, Resolver, Side, choose, evals_of, results_of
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


def what_is_lacking(found: Diff, deciding: bool) -> str | None:
    """Why the diff is no full answer, if so. `deciding` asks that it rule out a regression."""
    statuses = {entry["status"] for entry in found["arms"]}
    if statuses <= {"added", "removed"}:
        return "No eval has results on both sides."
    if deciding or statuses & _LACKING.keys():
        return doubt(found["arms"])
    return None


def doubt(entries: Sequence[ArmDiff]) -> str | None:
    """The weightiest reason why these entries cannot rule out a regression, if there is one."""
    for status, lack in _LACKING.items():
        if any(entry["status"] == status for entry in entries):
            return lack
    origins = [side for entry in entries for side in (entry["before"], entry["after"]) if side]
    if any(origin["imported"] for origin in origins):
        return "Imported results cannot rule out a regression. `--run` measures both sides alike."
    if any(origin["left_out_by"] for origin in origins):
        return "A side ran only some of the cases, so a regression cannot be ruled out."
    if any(entry["errors_rose"] for entry in entries):
        return "Cases that ran before now fail, so a regression cannot be ruled out."
    if any(is_unproven_drop(reading) for entry in entries for reading in entry["metrics"][:1]):
        return UNPROVEN_DROP
    for entry in (entry for entry in entries if entry["status"] == "compared"):
        gaps = [reading["comparisons"] for reading in entry["metrics"][:1] + entry["guardrails"]]
        if not gaps or any(not own or own[0]["value"] is None for own in gaps):
            return "A metric has no paired difference, so a regression cannot be ruled out."
    return None


class Differ:
    """Finds the results that stand for two sides, and compares them eval by eval and arm by arm."""

    def __init__(self, store: Store, before: Side, after: Side, with_patch: bool = False) -> None:
        self._store, self._sides, self._with_patch = store, (before, after), with_patch
        self._versions = [side for side in self._sides if not isinstance(side, NamedRun)]
        self._verdicts: dict[str, Verdict] = {}
        self.edits: dict[tuple[str, str], list[FileDiff]] = {}
        """By eval and arm, the files of each patch that `diff` has made."""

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
        self._runs = self._store.runs() if self._versions else []
        self._undefined = undefined
        specs = {stored.run.id: stored.spec for stored in fresh}
        entries: list[ArmDiff] = []
        for name, stored in evals_of(self._sides, self._runs, eval, fresh=specs).items():
            # An eval that only another tool ran is not expected to have results at every commit.
            if named or eval or swept(stored) or all(results_of(s, stored) for s in self._sides):
                entries += self._eval(name, stored, specs)
        if not named and eval is None:
            entries += self._never_swept()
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
        arms_of = list(map(by_arm, found))
        listed = [  # a commit may have an imported run for each of its arms
            list(arms) if results[0].is_imported else results[0].siblings
            for results, arms in zip(found, arms_of, strict=True)
        ]
        if len(listed[0]) == len(listed[1]) == 1 and listed[1][0] not in arms_of[0]:
            listed[0] = listed[1]  # the only arm, renamed
            arms_of[0] = {listed[1][0]: arms_of[0][old[0].name]}
        chosen = choose(self._store, arms_of[0], arms_of[1], self._keeps)
        claims = sum(each.before.arm.sheet != each.after.arm.sheet for each in chosen.values())
        fitting = [{measured.id for measured in results} for results in found]
        for arm in dict.fromkeys([*listed[1], *listed[0]]):
            if arm in chosen:
                entry = self._compared(name, stored, chosen[arm], spec, claims)
                entry["before"], entry["after"] = map(self._origin, chosen[arm][:2], fitting)
                yield entry
            elif all(arm in own for own in listed):
                own = [measured for measured in stored if measured.name == arm]
                yield self._missing(name, arm, own, [arm in arms for arms in arms_of])
            else:
                notes = [_NAME_ARMS] * (not chosen and (old[0].is_imported or new[0].is_imported))
                yield new_entry(name, arm, "added" if arm in listed[1] else "removed", notes)

    def _compared(
        self, name: str, stored: list[Measured], chosen: Chosen, spec: Spec | None, claims: int
    ) -> ArmDiff:
        before, after, unlike = chosen
        if before is after:
            entry = unchanged(name, self._sides, after, self._verdict(after.run))
        else:
            pair = Pair(self._store, before, after, spec or spec_of(before, after))
            entry = compared(name, self._sides, pair, unlike, claims)
            earlier = by_arm(results_of(self._sides[0], stored)) if pair.lost else {}
            entry["lost"] = with_passes(self._store, pair.lost, earlier.get(before.name, ()))
            if before.is_imported or after.is_imported:
                note_imports(entry, self._sides, pair)
        if self._with_patch and not (before.is_imported or after.is_imported):
            files = self.edits[name, after.name] = file_diffs(before, after, self._sides)
            entry["patch"] = patch(files)
        return entry

    def _missing(
        self, name: str, arm: str | None, stored: list[Measured], found: Sequence[object]
    ) -> ArmDiff:
        """`found` says which sides have results. A named run always has."""
        lacking = (side for side, own in zip(self._sides, found, strict=True) if not own)
        reasons = [why_no_results(cast(Version, side), stored) for side in lacking]
        return new_entry(name, arm, "missing", reasons)

    def _keeps(self, name: str) -> bool:
        trees = (side for side in self._sides if isinstance(side, Tree))
        return not os.path.isabs(name) and all(tree.keeps(name) for tree in trees)

    def _unmeasured_eval(
        self, name: str, stored: list[Measured], found: list[list[Measured]]
    ) -> Iterator[ArmDiff]:
        retired = bool(stored) and self._is_retired(stored)
        if retired and not any(found):
            return

        def may_define(side: Version) -> bool:
            names = {measured.eval for measured in stored}
            followed = [
                (eval, follow(eval, other, side))
                for other in self._versions
                for eval in names
                if other is not side and may_declare(other, eval)
            ]
            if any(there not in (None, eval) for eval, there in followed):
                return True  # under another name
            files = {eval.file for eval in names if side.has(eval.file)}
            if not retired or not files:
                return bool(files) or not stored
            # A sweep that broke off also leaves an eval without a run, so more is needed.
            if followed and not any(there for _, there in followed):
                return False  # its call or class is gone, which is what a gate goes by
            eval = stored[0].run.eval
            mentioned = any(eval.encode() in (side.read(file) or b"") for file in files)
            return mentioned and stored[0].run.title not in self._undefined

        exists = [
            bool(own) or may_define(cast(Version, side))
            for side, own in zip(self._sides, found, strict=True)
        ]
        if all(exists):
            yield self._missing(name, None, stored, found)
        elif any(exists):
            yield new_entry(name, None, "added" if exists[1] else "removed")

    def _never_swept(self) -> Iterator[ArmDiff]:
        """The store cannot know of these, and leaving them out would hide a regression."""
        files = set(WorkingTree(self._store.project).configured_evals())
        for file in sorted(files - {run.file for run in self._runs}):
            if all(version.has(file) for version in self._versions):
                yield new_entry(file, None, "missing", ["This eval file has never been swept."])

    def _is_retired(self, stored: Sequence[Measured]) -> bool:
        """Whether the eval's file has since been edited and run, and gave only other evals."""
        newest = next(run for run in self._runs if run.file == stored[0].run.file)
        script = Measured(newest, newest.arms[0]).script
        return all(measured.script != script for measured in stored)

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
