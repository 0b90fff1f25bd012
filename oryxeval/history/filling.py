"""Measuring commits that the store has no results for, on today's cases and scorers."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any

from oryxeval.engine.definition import Eval, with_options
from oryxeval.engine.errors import EvalFailureRateError, PreflightError
from oryxeval.engine.events import tell
from oryxeval.engine.run import Sweep
from oryxeval.engine.script import Host, eval_files, run_script
from oryxeval.engine.stored import StoredRun
from oryxeval.history.against import baseline_at, beside, counterpart
from oryxeval.history.diff import Differ, doubt
from oryxeval.history.renames import EvalId, follow
from oryxeval.history.sides import NamedRun, Resolver
from oryxeval.history.types import ArmDiff, Diff, unpaired
from oryxeval.history.versions import Tree, WorkingTree
from oryxeval.workers.checkout.arms import CheckoutError
from oryxstore.errors import InputError
from oryxstore.project import Project
from oryxstore.store import Store


def diff_after_running(
    project: Project,
    words: Sequence[str],
    files: Sequence[Path],
    eval: str | None,
    options: Mapping[str, Any],
    with_patch: bool = False,
) -> Diff:
    """`oryx diff --run`: measure both sides of each eval that the store cannot fully compare."""
    store = Store(project)
    with Resolver(store) as resolver:
        before, after = resolver.sides(words)
        if not isinstance(before, Tree) or isinstance(after, NamedRun):
            raise InputError("A stored run cannot be run again. With --run, name commits.")
        differ = Differ(store, before, after, with_patch)
        entries = differ.diff()["arms"]
        complete = {e["eval"] for e in entries} - {e["eval"] for e in entries if _has_gaps(e)}
        commits = [resolver.at(side.commit) for side in (before, after) if isinstance(side, Tree)]
        fresh: list[StoredRun] = []
        undefined = {entry["eval"] for entry in entries}

        def fill(definition: Eval) -> None:
            undefined.discard(definition.title)
            is_wanted = eval in (None, definition.name, definition.title)
            if definition.title in complete or not is_wanted:
                return
            try:
                fresh.append(_measure(definition, commits, options))
            except (CheckoutError, PreflightError, EvalFailureRateError) as error:
                # An eval that is new may need prompts or modules that the earlier side lacks.
                eval_id = EvalId(project.name_of(definition.file or ""), definition.title)
                if follow(eval_id, WorkingTree(project), before):
                    raise
                tell(*f"{definition.title} is new, and was not measured. {error}".splitlines())

        each_eval(todays_files(store, files, eval), fill)
        return differ.diff(eval, fresh, undefined)


def _measure(definition: Eval, commits: Sequence[Tree], options: Mapping[str, Any]) -> StoredRun:
    """Run the second commit's arms, or else today's, against the first one's."""
    with ExitStack() as running:
        baselines = [running.enter_context(baseline_at(definition, tree)) for tree in commits]
        before, after = baselines[0], baselines[1] if commits[1:] else None
        pairs = [
            (
                counterpart(definition, after, arm.name) if after else arm,
                counterpart(definition, before, arm.name),
            )
            for arm in (after or definition).arms
        ]
        return sweep_of(beside(definition, baselines, pairs), options).run()


def todays_files(store: Store, given: Sequence[Path], eval: str | None) -> list[Path]:
    """The given files; else the configured ones, and those that stored runs came from."""
    if given:
        return eval_files(given)
    root = store.project.root
    runs = (run for run in store.runs() if eval in (None, run.eval, run.title))
    named = {(root / run.file).resolve(): None for run in runs if run.file}
    # A pulled run may name any path, and must not get anything but an eval file run.
    known = [
        path
        for path in named
        if path.is_relative_to(root) and path.is_file() and b"oryxeval" in path.read_bytes()
    ]
    if known and not store.project.config().evals:
        return known
    return list(dict.fromkeys(eval_files() + known))


def each_eval(files: Sequence[Path], visit: Callable[[Eval], None]) -> None:
    """Visit evals from inside their scripts, where whatever those set up is still in place."""
    with redirect_stdout(sys.stderr):
        for path in files:
            run_script(path, Host(visit))


def sweep_of(definition: Eval, options: Mapping[str, Any]) -> Sweep:
    """A sweep that runs every case and uses every stored result, whatever the eval file says."""
    whole = {"early_stop": False, "reset": False, "rescore": False}
    return Sweep(*with_options(definition, {**options, **whole}))


def _has_gaps(entry: ArmDiff) -> bool:
    cases = entry["cases"]
    if entry["arm"] is None or doubt([entry]):
        return True
    if any(reading["column"] is None for reading in (*entry["metrics"], *entry["guardrails"])):
        return True  # a function may have been edited since its result was stored
    return bool(cases and unpaired(cases))
