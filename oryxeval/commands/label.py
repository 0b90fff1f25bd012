"""`oryx label export` and `oryx label import`."""

import shlex
from pathlib import Path

from oryxeval.commands.shared import current_store, echo_lines
from oryxeval.engine.stored import find_run
from oryxeval.labels.exporting import export_labels
from oryxeval.labels.importing import import_labels
from oryxeval.verdict.numbers import count
from oryxstore.git import user_name
from oryxstore.project import Project


def export(
    run: str | None,
    output: Path,
    cases: int,
    names: tuple[str, ...],
    seed: int,
    by: str | None,
    form: str,
) -> None:
    done = export_labels(find_run(current_store(), run), output, cases, names, seed, _labeller(by))
    drawn = count(done.cases, "random case")
    lines = [f"The outputs of {drawn} all have labels, so nothing was written."]
    if done.outputs:
        labelled = done.already_labelled
        earlier = f", leaving out {labelled:,} with labels" if labelled else ""
        same_person = f" --by {shlex.quote(by)}" if by else ""
        rows, how = ("pair", " with A, B or tie,") if done.pairs else ("output", "")
        lines = [
            f"Wrote {count(done.outputs, rows)} of {drawn} to {output}{earlier}.",
            f"Fill in {', '.join(done.columns)}{how} from the top down, "
            f"then run `oryx label import {output}{same_person}`.",
        ]
    echo_lines(*lines, form=form, data=done._asdict())


def import_(file: Path, by: str | None, form: str) -> None:
    done = import_labels(current_store(), file, _labeller(by))
    whose = f" by {done.author}" if done.author else ""
    totals = (
        f"Stored {count(done.new, 'new label')}{whose} · changed {done.changed:,} · "
        f"unchanged {done.unchanged:,} · {count(done.blank, 'row')} left blank"
    )
    echo_lines(totals, *done.agreement, form=form, data=done._asdict())


def _labeller(by: str | None) -> str | None:
    return (by or "").strip() or user_name(Project.find().root)
