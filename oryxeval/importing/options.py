"""What the user says about an import, and how that changes the runs that were read."""

import math
from collections.abc import Mapping, Sequence
from datetime import date as Date
from typing import NamedTuple

from oryxeval.cases.sheet import brief
from oryxeval.importing.runs import ImportedRun, moment
from oryxeval.verdict.metric import require
from oryxstore.errors import InputError


class ImportOptions(NamedTuple):
    """`import_results` documents these."""

    eval: str | None = None
    arm: str | None = None
    commit: str | None = None
    date: str | Date | None = None
    inputs: Sequence[str] = ()
    scores: Sequence[str] = ()
    lower_is_better: Sequence[str] = ()
    rename: Mapping[str, str] = {}
    repeats: bool = False


def adjust_log(run: ImportedRun, options: ImportOptions) -> ImportedRun:
    """Apply --rename, --score and --input to another tool's run. `table.py` does so for tables."""
    rename = options.rename
    names = [*run.score_names, *run.arms]
    for old, new in rename.items():
        require(old, names, "--rename names the score or arm")
        if [rename.get(name, name) for name in names].count(new) > names.count(old):
            raise InputError(f"--rename would give two scores or arms the name {new!r}.")
    available = [rename.get(name, name) for name in run.score_names]
    for name in options.scores:
        require(name, available, "--score names the score")
    original = dict(zip(available, run.score_names, strict=True))
    kept = {name: original[name] for name in options.scores or available}
    for row in run.rows:
        row.arm = rename.get(row.arm, row.arm)
        row.scores = {new: row.scores[old] for new, old in kept.items() if old in row.scores}
        row.reasons, row.score_errors, row.scoring = (
            {new: texts[old] for new, old in kept.items() if old in texts}
            for texts in (row.reasons, row.score_errors, row.scoring)
        )
    run.params = {rename.get(arm, arm): params for arm, params in run.params.items()}
    if options.inputs:
        _choose_inputs(run, options.inputs)
    return run


def _choose_inputs(run: ImportedRun, fields: Sequence[str]) -> None:
    """Keep only these fields as each case's inputs, and move the others to its metadata."""
    for case in run.cases:
        given = case.inputs if isinstance(case.inputs, dict) else {}
        for field in fields:
            require(field, given, f"In the inputs {brief(case.inputs)}, --input names the field")
        others = {name: value for name, value in given.items() if name not in fields}
        case.inputs = {field: given[field] for field in sorted(fields)}
        case.metadata = others | dict(case.metadata or {}) or None


def adjust(source: str, runs: list[ImportedRun], options: ImportOptions) -> None:
    """Apply the options that mean the same for every format, and check the result."""
    if options.commit and len({run.commit for run in runs}) > 1:
        raise InputError(f"{source} holds results of several commits. Leave out --commit.")
    for run in runs:
        if not run.rows:
            raise InputError(f"There are no results in {source}. Run the eval again.")
        run.eval = (options.eval or run.eval).strip()
        if not run.eval:
            raise InputError(
                f"{source} does not say which eval these results are of. Name it with --eval: "
                "runs that share a name share a history."
            )
        if options.arm:
            _name_arm(source, run, options.arm)
        if options.commit:
            run.commit, run.dirty = options.commit, False
        if options.date is not None:
            run.created = moment(options.date)
            if run.created is None:
                raise InputError("Give --date as 2026-03-14 or 2026-03-14T09:30:00Z.")
        run.lower_is_better = tuple(options.lower_is_better)
        _settle_scores(source, run)
    names = {name: None for run in runs for name in run.score_names}
    for name in options.lower_is_better:
        require(name, names, "--lower-is-better names the score")


def _name_arm(source: str, run: ImportedRun, name: str) -> None:
    arms = run.arms
    if len(arms) > 1:
        raise InputError(
            f"{source} has several arms ({', '.join(map(brief, arms[:10]))}), and --arm names an "
            "only one. Leave it out."
        )
    run.params = {name: run.params.get(arms[0], {})}
    for row in run.rows:
        row.arm = name


def _settle_scores(source: str, run: ImportedRun) -> None:
    """Give each score one type: pass or fail if it is only ever 0 or 1, else a number, or text."""
    for name in run.score_names:
        rows = [row for row in run.rows if name in row.scores]
        texts = [row for row in rows if isinstance(row.scores[name], str)]
        if len(texts) == len(rows):
            continue
        if texts:
            raise InputError(
                f"{source}: the score {name!r} is a number, but {brief(texts[0].scores[name])} for "
                f"the case {brief(texts[0].case.name or texts[0].case.inputs)}. Correct that, or "
                "choose other scores with --score."
            )
        numbers = [float(row.scores[name]) for row in rows]
        kind = bool if all(n in (0, 1) for n in numbers if math.isfinite(n)) else float
        for row, number in zip(rows, numbers, strict=True):
            if math.isfinite(number):
                row.scores[name] = kind(number)
            else:
                del row.scores[name]
