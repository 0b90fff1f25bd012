"""Imported runs become the store's records, with a verdict by the same rules as a sweep's.

Every id is made from the content, so whoever imports the same results makes the same records, and
the store keeps one copy.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from oryxeval.cases.names import assign_names
from oryxeval.cases.sheet import TOO_DEEP
from oryxeval.engine.items import prepare
from oryxeval.engine.stored import StoredRun, annotated
from oryxeval.engine.table import case_table
from oryxeval.importing.credentials import remove_credentials
from oryxeval.importing.options import ImportOptions
from oryxeval.importing.runs import ImportedRow, ImportedRun
from oryxeval.importing.sources import read_runs
from oryxeval.verdict.judge import judge
from oryxeval.verdict.metric import Metric, Spec
from oryxstore import secrets
from oryxstore.errors import InputError
from oryxstore.git import Commit, GitError, Repository
from oryxstore.journal import Journal
from oryxstore.keys import Key, digest
from oryxstore.lists import grouped
from oryxstore.records import Arm, Case, Output, Row, Run, Score, now
from oryxstore.store import Store
from oryxstore.values import encode, to_json


class Imported(NamedTuple):
    stored: StoredRun
    is_new: bool
    warnings: list[str]
    """What the source did not say, and what follows from that."""


def import_runs(
    store: Store, source: Any, options: ImportOptions, dry_run: bool = False
) -> list[Imported]:
    """Store all of the source's runs, or none if one of them cannot be read."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    try:
        done = [_prepared(store, run, path, options) for run in read_runs(source, options)]
    except RecursionError:
        raise InputError(f"{path or 'The results'}: {TOO_DEEP}") from None
    if not dry_run and (new := [each.stored for each in done if each.is_new]):
        with store.journal() as journal:
            for stored in new:
                _write(journal, stored)
    return done


def _write(journal: Journal, stored: StoredRun) -> None:
    for arm in stored.run.arms:
        for row in stored.rows[arm.name]:
            journal.append(row.output)
            for score in row.scores:
                journal.append(score)
        journal.add_sheet(arm.sheet, stored.rows[arm.name])
    journal.add_run(stored.run)


def _prepared(
    store: Store, run: ImportedRun, path: Path | None, options: ImportOptions
) -> Imported:
    remove_credentials(run)
    commit, warnings = _commit(store, run, is_given=bool(options.commit))
    created = _created(run, commit, path, warnings)
    rows = _rows(run, created)
    spec = _spec(run)
    scorers = _scorer_versions(rows)
    arms = tuple(_arm(name, run.params[name], own) for name, own in rows.items())
    sha, notes = commit and commit.sha, {"tool": run.tool, "remarks": run.remarks}
    described = [(arm.name, to_json(arm.params), arm.sheet) for arm in arms]
    record = Run(
        id=digest(run.eval, sha, run.dirty, described, to_json(spec.to_json())).hex(),
        eval=run.eval,
        file=None,
        created=created,
        commit=sha,
        branch=None,
        dirty=run.dirty,
        arms=arms,
        axes=(),
        scorers=scorers,
        spec=spec.to_json(),
        verdict={},
        notes=notes | ({"unfinished": True} if run.unfinished else {}),
        imported=f"{run.tool} ({secrets.text(path.name)})" if path else run.tool,
    )
    if store.has_run(record.id):
        return Imported(StoredRun(store, store.run(record.id), rows=rows), False, warnings)
    table = case_table(rows, {name: {} for name in rows}, scorers)
    for name in table.clashes.keys() & scorers.keys():
        raise InputError(
            f"The score {name!r} has the name of another column, such as an input or a field of "
            f"the output. Give it its own, as in --rename {name}={name}_score."
        )
    spec = replace(spec, scores=tuple(table.scores))
    verdict = annotated(judge(table, spec), record, rows)
    record = record._replace(spec=spec.to_json(), verdict=dict(verdict))
    return Imported(StoredRun(store, record, spec, verdict, rows), True, warnings)


def _commit(store: Store, run: ImportedRun, is_given: bool) -> tuple[Commit | None, list[str]]:
    cost = "so `oryx log` leaves this run out. To place it, import it with --commit."
    if not run.commit:
        return None, [f"No commit is named, {cost}"]
    try:
        with Repository(store.project.root) as git:
            commit = git.resolve(run.commit)
    except GitError:
        if is_given:
            raise
        return None, [f"The commit {run.commit[:40]!r} is not in this repository, {cost}"]
    return commit, [f"It was run with uncommitted edits, {cost}"] * run.dirty


def _created(
    run: ImportedRun, commit: Commit | None, path: Path | None, warnings: list[str]
) -> int:
    if run.created:
        return int(run.created.timestamp() * 1000)
    if path is None:
        return now()
    stand_in = "the commit's" if commit else "the file's"
    warnings.append(f"No date is named, so {stand_in} stands in. --date gives another.")
    return int((commit.time if commit else path.stat().st_mtime) * 1000)


def _spec(run: ImportedRun) -> Spec:
    """Every score that can be averaged is a metric, and the first one decides."""
    textual = {name for row in run.rows for name, v in row.scores.items() if isinstance(v, str)}
    measured = {name for row in run.rows if row.error is None for name in row.scores}
    metrics = [
        Metric(name, name, higher_is_better=name not in run.lower_is_better)
        for name in run.score_names
        if name in measured - textual
    ]
    return Spec.of(run.eval, metrics)


def _rows(run: ImportedRun, created: int) -> dict[str, list[Row]]:
    plain = run.cases
    assign_names(plain, lambda index: f"case {index + 1}")
    cases = {id(item.case): item.record for item in prepare(plain)}
    # A date that only stands in is no part of what was imported.
    origin = digest(run.tool, created if run.created else None)
    return {
        arm: _arm_rows(digest(origin, arm), [(cases[id(row.case)], row) for row in own], created)
        for arm, own in grouped(run.rows, lambda row: row.arm).items()
    }


def _arm_rows(origin: Key, rows: Sequence[tuple[Case, ImportedRow]], created: int) -> list[Row]:
    made = [(case, _output(row, created), list(_scores(row, created))) for case, row in rows]
    content = (
        digest(
            *(case.key, case.truth, case.name),
            *(output.duration, output.value, output.error, output.metrics, output.attributes),
            [(each.scorer, each.results, each.reasons, each.error) for each in scores],
        )
        for case, output, scores in made
    )
    scope = digest("imported", origin, list(content))
    ids = count(1 + (int.from_bytes(scope[:8]) >> 2))
    reps: Counter[Key] = Counter()
    found = []
    for case, output, scores in made:
        key = digest(scope, case.key, reps[case.key])
        output = output._replace(id=next(ids), scope=scope, key=key)
        own = tuple(
            score._replace(
                id=next(ids), scope=scope, key=digest(key, score.label), output=output.id
            )
            for score in scores
        )
        found.append(Row(case, reps[case.key], output, own))
        reps[case.key] += 1
    return found


def _output(row: ImportedRow, created: int) -> Output:
    """A row's output record. Its id, scope and key are filled in once the whole arm is known."""
    output = Output(0, b"", b"", 0, created, row.duration, error=row.error)
    value, shape = None, None
    if row.error is None:
        value, shape = secrets.hide_value(*encode(row.output, f"the output of {row.case.name!r}"))
    return output._replace(
        value=value, shape=shape, metrics=_json(row.usage), attributes=_json(row.attributes)
    )


def _scores(row: ImportedRow, created: int) -> Iterator[Score]:
    """A row's score records. As in a sweep, a failed call has none."""
    for name in (row.scores | row.score_errors) if row.error is None else ():
        error, reason = row.score_errors.get(name), row.reasons.get(name)
        yield Score(
            *(0, b"", b"", 0, created, 0.0, 0),
            scorer=digest("imported", name, row.scoring.get(name)),
            label=name,
            results=_json({name: row.scores[name]}) if error is None else None,
            reasons=_json({name: reason}) if reason else None,
            error=error,
        )


def _json(fields: dict[str, Any]) -> str | None:
    return secrets.hide(encode(fields)[0]) if fields else None


def _scorer_versions(rows: dict[str, list[Row]]) -> dict[str, str]:
    keys: dict[str, set[Key]] = {}
    for score in (score for own in rows.values() for row in own for score in row.scores):
        keys.setdefault(score.label, set()).add(score.scorer)
    return {label: digest(own).hex() for label, own in keys.items()}


def _arm(name: str, params: dict[str, Any], rows: Sequence[Row]) -> Arm:
    scope = rows[0].output.scope
    return Arm(name, params, scope, digest(scope, "cell"), digest(scope, "sheet"), {}, ())
