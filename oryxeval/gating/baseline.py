"""`oryx gate --against REF`: a run beside the results that the store holds for a commit."""

from collections.abc import Sequence
from dataclasses import replace

from oryxeval.engine.stored import StoredRun
from oryxeval.engine.table import CaseTable, case_table
from oryxeval.history.conditions import Conditions
from oryxeval.history.pairing import Pair
from oryxeval.history.sides import best_pair, results_of
from oryxeval.history.versions import Measured, Trees, measurements, name_at
from oryxeval.render.history import some
from oryxeval.verdict.metric import Spec
from oryxstore.errors import IncompleteError
from oryxstore.git import Repository
from oryxstore.records import Row


def beside_ref(stored: StoredRun, ref: str, metrics: Sequence[str]) -> tuple[CaseTable, Spec]:
    """Each arm with its twin at `ref`. A twin must have all its cases, scored the same way."""
    store, run, spec = stored.store, stored.run, stored.spec
    with Repository(store.project.root) as git:
        tree = Trees(store.project, git).at(git.resolve(ref), ref)
        if {arm.ref for arm in run.arms} == {None, tree.sha}:
            return stored.table, spec
        earlier = results_of(tree, measurements(store.runs(eval=run.eval)).get(run.title, []))
        own = [Measured(run, arm) for arm in run.arms if not arm.ref]
        conditions = Conditions(store, [*earlier, *own], tree.keeps)

    case_sets = store.case_sets(each.arm.sheet for each in (*earlier, *own))
    deciding = replace(spec, metric=None, scores=(*metrics, *spec.columns))
    rows: dict[str, list[Row]] = {}
    axes, pairs = {}, []
    for now in own:
        if not (twins := [each for each in earlier if each.name == now.name]):
            raise _lacking(stored, ref, f"holds no results for its arm {now.name!r}")
        then, _ = best_pair(twins, [now], case_sets, conditions)
        if unlike := conditions.between(then, now):
            raise _lacking(stored, ref, f"holds only results with another {some(unlike)}")
        today = stored.rows[now.name]
        cases = len({row.case.key for row in today})
        if (paired := Pair(store, then, now, deciding).counts["paired"]) < cases:
            problem = f"has only {paired:,} of its {cases:,} cases, alike and scored alike,"
            raise _lacking(stored, ref, problem)
        twin = name_at(now.name, ref, tree.sha)
        rows |= {twin: _on_cases_of(today, store.rows(then.arm.sheet)), now.name: today}
        axes[twin] = axes[now.name] = {axis: now.arm.params.get(axis) for axis in run.axes}
        pairs.append((now.name, twin))
    table = case_table(rows, axes, run.scorers, store.labels())
    return table, replace(spec, baseline=pairs[0][1], pairs=tuple(pairs), identical=())


def _on_cases_of(today: Sequence[Row], earlier: Sequence[Row]) -> list[Row]:
    """A case may have been renamed since."""
    cases = {row.case.key: row.case for row in today}
    return [row._replace(case=cases[row.case.key]) for row in earlier if row.case.key in cases]


def _lacking(stored: StoredRun, ref: str, problem: str) -> IncompleteError:
    return IncompleteError(
        f"{stored.run.eval}: the store {problem} at {ref}. "
        f"`oryx sweep --against {ref}` fills them in, after a bill."
    )
