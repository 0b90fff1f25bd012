"""A finished plan becomes a run: its verdict, and the exact records that it rests on."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, cast

from oryxeval.engine.columns import check_columns
from oryxeval.engine.events import tell
from oryxeval.engine.items import is_held_out
from oryxeval.engine.plan import ArmPlan, Plan, dependencies_among
from oryxeval.engine.revealing import seeing_true_outputs
from oryxeval.engine.scorer import Scorer
from oryxeval.engine.stored import StoredRun, annotated
from oryxeval.identity import probes, script_sources, sources
from oryxeval.verdict.types import Verdict
from oryxstore import secrets
from oryxstore.git import head_state, user_name
from oryxstore.keys import digest
from oryxstore.lists import grouped
from oryxstore.records import Arm, Label, Row, Run, Source, now
from oryxstore.values import to_json

_JUDGING = (
    "engine/table.py",
    "engine/long_cells.py",
    "engine/columns.py",
    "engine/stored.py",
    "stats/*.py",
    "verdict/*.py",
)


def record(
    plan: Plan, analyses: dict[str, list[dict[str, Any]]], notes: Mapping[str, Any]
) -> StoredRun:
    definition, store = plan.eval, plan.store
    rows = {arm.name: [slot.row() for slot in arm.slots] for arm in plan.arms}
    arms = _arms(plan, rows)
    spec = replace(
        definition.spec,
        ranges=plan.ranges,
        held_out=plan.held_out,
        planned_cases=plan.planned_cases if plan.options.early_stop else None,
        identical=_identical(arms),
        analyses=analyses,
    )
    project = definition.project
    commit, branch, dirty = head_state(
        project.root, [source for arm in arms if arm.ref is None for source in arm.sources]
    )
    run = Run(
        id="",
        eval=definition.name,
        file=project.name_of(definition.file) if definition.file else None,
        created=0,
        commit=commit,
        branch=branch,
        dirty=dirty,
        arms=arms,
        axes=definition.axes,
        scorers=scorer_versions(plan.scorers),
        spec=spec.to_json(),
        verdict={},
        notes={**definition.notes, **notes},
    )
    if edited := _edited_meanwhile(plan):
        run.notes["edited"] = edited
    run = run._replace(id=_run_id(run, [each for each in plan.labels if each.name in spec.columns]))
    known = store.run(run.id) if store.has_run(run.id) else None
    if known and known.notes.get("method") == _method():
        return StoredRun(store, known, verdict=cast(Verdict, known.verdict), rows=rows)

    from oryxeval.verdict.judge import judge

    table = plan.table(rows)
    check_columns(plan, definition.spec, table, list(plan.slots()), sample=False)
    for name, columns in table.clashes.items():
        tell(f"  several columns are named {name}; they are {', '.join(columns)}")
    spec = replace(spec, scores=tuple(table.scores), labelled=tuple(table.labelled))
    spec = seeing_true_outputs(spec, rows, plan.table)
    verdict = annotated(judge(table, spec), run, rows)
    run = run._replace(
        created=now(), author=user_name(project.root), spec=spec.to_json(), verdict=dict(verdict)
    )
    # These notes are not in the id: a script that only repeats a sweep adds nothing.
    if definition.namesakes:
        run.notes["namesakes"] = definition.namesakes
    if plan.held_out:
        run.notes["held_out"] = [case.name for case in definition.cases.rows if is_held_out(case)]
    if any(metric.is_function for metric in spec.metrics()):
        # Only the verdict shows that a function was redefined.
        run = run._replace(id=digest(run.id, to_json(verdict)).hex())
    elif not table.clashes:
        run.notes["method"] = _method()
    if not store.has_run(run.id):
        with store.journal() as journal:
            store.require_no_removal_since(plan.last_removal)
            for arm in arms:
                journal.add_sheet(arm.sheet, rows[arm.name])
            journal.add_run(run)
    return StoredRun(store, run, spec, verdict, rows)


@cache
def _method() -> str:
    """Names the code that turns rows into a verdict, which gives the same answer every time.

    A repeated run whose metrics are all columns can so reuse its verdict, and load no statistics.
    """
    package = Path(__file__).parents[1]
    files = sorted(path for pattern in _JUDGING for path in package.glob(pattern))
    return digest([path.read_bytes() for path in files]).hex()


def _arms(plan: Plan, rows: Mapping[str, Sequence[Row]]) -> tuple[Arm, ...]:
    used = {row.output.reads for arm in rows.values() for row in arm}
    used |= {score.reads for arm in rows.values() for row in arm for score in row.scores}
    plan.reads |= plan.store.reads(used - set(plan.reads))
    shared = _shared_sources(plan)
    scorers = sorted({scorer.key for scorer in plan.scorers})

    def arm_of(arm: ArmPlan) -> Arm:
        own = rows[arm.name]
        items = plan.items[: len(own) // plan.options.repeats]  # fewer, if it was dropped early
        cases = digest([item.record.key + item.record.truth for item in items])
        names = digest([item.case.name for item in items])
        reads = plan.reads_of(row.output for row in own)
        ids = [row.output.id for row in own] + [score.id for row in own for score in row.scores]
        return Arm(
            name=arm.name,
            params=secrets.shown({**arm.definition.params, **arm.definition.labels}),
            scope=arm.scope,
            cell=digest(arm.scope, dependencies_among(reads), cases, scorers),
            sheet=digest(cases, names, plan.options.repeats, to_json(ids)),
            parts=arm.caller.fingerprint.parts,
            sources=tuple(sorted({*arm.caller.sources(reads), *shared})),
            ref=arm.caller.ref,
        )

    return tuple(map(arm_of, plan.arms))


def _edited_meanwhile(plan: Plan) -> list[str]:
    """The files of which today's arms and scorers read more than one version."""
    slots = [slot for arm in plan.arms if not arm.caller.ref for slot in arm.slots]
    reads = plan.reads_of(record for slot in slots for record in (slot.output, *slot.scores))
    versions = Counter(name for kind, name, _ in dependencies_among(reads) if kind == probes.FILE)
    return sorted(name for name, number in versions.items() if number > 1)


def _shared_sources(plan: Plan) -> Iterable[Source]:
    project, file = plan.eval.project, plan.eval.file
    found = set(script_sources(project, file) if file else ())
    for path, content in plan.eval.cases.files.items():
        found.add(Source("cases", "file", project.name_of(path), content))
    reads = plan.reads_of(score for slot in plan.slots() for score in slot.scores)
    for at, scorer in enumerate({scorer.key: scorer for scorer in plan.scorers}.values()):
        found.update(sources(project, "scorer", scorer.fingerprint, [] if at else reads))
    return found


def scorer_versions(scorers: Iterable[Scorer]) -> dict[str, str]:
    named = grouped(scorers, lambda scorer: scorer.label)
    return {label: digest({each.key for each in own}).hex() for label, own in named.items()}


def _identical(arms: Sequence[Arm]) -> tuple[tuple[str, ...], ...]:
    alike = grouped(arms, lambda arm: arm.cell).values()
    return tuple(tuple(arm.name for arm in same) for same in alike if len(same) > 1)


def _run_id(run: Run, labels: Sequence[Label]) -> str:
    arms = [(arm.name, arm.params, arm.sheet.hex(), arm.sources, arm.ref) for arm in run.arms]
    return digest(to_json(run._asdict() | {"arms": arms}), set(map(tuple, labels))).hex()
