"""A run beside the results that the store holds for a git ref, for a gate to decide."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from oryxeval.engine.stored import StoredRun
from oryxeval.engine.table import CaseTable
from oryxeval.history.changes import changes_between
from oryxeval.history.pairing import Pair, joint_table
from oryxeval.history.renames import EvalId, follow
from oryxeval.history.results import Measured, by_arm, measurements, name_at
from oryxeval.history.scores import with_passes
from oryxeval.history.sides import choose, results_of
from oryxeval.history.types import SinceRef, WorseCase
from oryxeval.history.versions import Tree, Trees, WorkingTree, is_edited
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.numbers import some
from oryxstore.errors import IncompleteError
from oryxstore.lists import grouped
from oryxstore.records import Row, Run
from oryxstore.store import Store


class WithRef(NamedTuple):
    """A run's rows beside those of a git ref, ready for a verdict."""

    table: CaseTable
    spec: Spec
    """Each of the run's arms has the ref's as its baseline, unless the eval is new."""
    since: SinceRef
    earlier_spec: Spec | None = None
    """The metrics as the ref has them."""
    marks_changed: Mapping[str, Sequence[str]] = {}
    """As in `Differences`."""
    policy_changed: bool = False


def compare_with_ref(
    stored: StoredRun, ref: str, columns: Sequence[str] = (), policy_file: str | None = None
) -> WithRef:
    """Set a run beside the stored results of a git ref.

    Raises unless the ref has results for all the run's cases, with `columns` scored alike.
    `policy_file` is the file that the gate takes its rules from.
    """
    store, run = stored.store, stored.run
    with Trees(store.project) as trees:
        commit = trees.git.resolve(ref)
        noted = run.notes.get("against", {}).get(commit.sha, {})
        if ref == commit.sha:
            ref = noted.get("ref", ref)
        tree, today = trees.at(commit, ref), WorkingTree(store.project)
        groups = measurements([run, *store.runs(imported=False)], [today, tree]).values()
        ours = next((own for own in groups if any(m.run is run for m in own)), [])
        earlier = results_of(tree, ours)
        ran_there = [Measured(run, arm) for arm in run.arms if arm.ref == commit.sha]
        eval = EvalId(run.file or "", run.title)
        if ran_there:
            is_new = ran_there[0].is_borrowed
        else:
            is_new = bool(run.file and not earlier and today.has(eval.file))
            is_new = is_new and not follow(eval, today, tree)
        if is_new or noted.get("is_new"):
            return WithRef(stored.table, stored.spec, _since(store, tree, [], []))
        if ran_there:
            arms = {arm.name: Measured(run, arm) for arm in run.arms}
            twins = {
                (before, after): (arms[before], arms[after])
                for after, before in stored.spec.pairs
                if arms[before].arm.ref == commit.sha
            }
        else:
            twins = dict(_best_twins(stored, ref, tree, earlier))
        pairs = {names: Pair(store, *sides, stored.spec, columns) for names, sides in twins.items()}
        for pair in () if ran_there else pairs.values():
            if not pair.is_complete:
                paired = pair.counts["paired"]
                cases = len({row.case.key for row in stored.rows[pair.after.arm.name]})
                problem = f"has only {paired:,} of its {cases:,} cases, alike and scored alike,"
                raise _lacking(run, ref, problem)
        since = _since(store, tree, list(pairs.values()), earlier)
        is_policy_edited = bool(policy_file and is_edited(policy_file, tree, today))
    then = _rules_of(next(iter(pairs.values())).before, run) if pairs else {}
    found = WithRef(
        stored.table,
        stored.spec,
        since,
        Spec.from_json(then["spec"]) if "spec" in then else None,
        then.get("marks_changed", {}),
        then.get("policy_changed", False) or is_policy_edited,
    )
    if {arm.ref for arm in run.arms} - {None} == {commit.sha}:
        return found
    names = tuple((after, before) for before, after in pairs)
    identical = tuple(both for both, p in pairs.items() if p.before.arm.cell == p.after.arm.cell)
    spec = replace(stored.spec, baseline=names[0][1], pairs=names, identical=identical)
    return found._replace(table=joint_table(store, pairs)[1], spec=spec)


def _rules_of(then: Measured, run: Run) -> Mapping[str, Any]:
    """The ref's metrics and whether its rules differ, as in `Differences`, from an arm of it."""
    if then.differences:  # it ran at the ref, but under its run's metrics
        return then.differences
    policy_changed = then.run.notes.get("policy") != run.notes.get("policy")
    return {"spec": then.run.spec, "policy_changed": policy_changed}


def _best_twins(
    stored: StoredRun, ref: str, tree: Tree, earlier: Sequence[Measured]
) -> Iterator[tuple[tuple[str, str], tuple[Measured, Measured]]]:
    """Each arm before and after, following the names that the two have in a table."""
    run = stored.run
    own = by_arm(Measured(run, arm) for arm in run.arms if not arm.ref)
    # Without its note, an arm run at the ref would hide the cases that were removed since.
    usable = by_arm(each for each in earlier if not each.arm.ref or each.differences is not None)
    chosen = choose(stored.store, usable, own, tree.keeps)
    for name in own:
        if name not in chosen:
            raise _lacking(run, ref, f"holds no results for its arm {name!r}")
        if unlike := chosen[name].unlike:
            raise _lacking(run, ref, f"holds only results with another {some(unlike)}")
        yield (name_at(name, ref, tree.sha), name), chosen[name][:2]


def _lacking(run: Run, ref: str, problem: str) -> IncompleteError:
    return IncompleteError(
        f"{run.eval}: the store {problem} at {ref}. "
        f"`oryx sweep --against {ref}` fills them in, after a bill."
    )


def _since(
    store: Store, tree: Tree, pairs: Sequence[Pair], earlier: Sequence[Measured]
) -> SinceRef:
    """With no pairs, the eval is new."""
    lost = {name: fate for pair in pairs for name, fate in pair.lost.items()}
    changes = [changes_between(pair.before, pair.after, [], tree) for pair in pairs]
    renamed = (pair.before.eval for pair in pairs if pair.before.eval != pair.after.eval)
    worse = [case for pair in pairs for case in _worse(pair)]
    return SinceRef(
        ref=tree.label,
        commit=tree.sha,
        is_new=not pairs,
        renamed_from=next(map(str, renamed), None),
        **with_passes(store, lost, earlier),
        scorers=list(dict.fromkeys(name for each in changes for name in each["scorers"])),
        changed=list(dict.fromkeys(n for each in changes for n in each["prompts"] + each["code"])),
        worse=sorted(worse, key=lambda case: -abs(case["after"] - case["before"])),
    )


def _worse(pair: Pair) -> Iterator[WorseCase]:
    if not (pair.counts["paired"] and pair.metrics):
        return
    answered = ((row for row in rows if row.output.error is None) for rows in pair.sides())
    old, new = (grouped(rows, lambda row: row.case.name) for rows in answered)
    for flip in pair.flips(pair.metrics[0])[1]:
        before, after = old[flip["case"]], new[flip["case"]]
        yield WorseCase(
            **flip,
            arm=pair.after.name,
            input=_text(after[0].case.inputs),
            output_before=_telling_output(before, after),
            output_after=_telling_output(after, before),
        )


def _telling_output(repeats: Sequence[Row], others: Sequence[Row]) -> str:
    """Of a case's repeats, the one whose scores the other side gave least often."""

    def results(row: Row) -> list[str | None]:
        return [score.results for score in row.scores]

    theirs = list(map(results, others))
    return _text(min(repeats, key=lambda row: theirs.count(results(row))).output.value or "null")


def _text(stored: str) -> str:
    value = json.loads(stored)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
