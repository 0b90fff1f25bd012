"""The evals that a git ref has and the project no longer runs."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

from oryxeval.history.declarations import declarations
from oryxeval.history.renames import EvalId, declared_in, follow
from oryxeval.history.results import Matcher, measurements
from oryxeval.history.versions import Tree, Trees, WorkingTree, is_edited
from oryxstore.files import write_text
from oryxstore.records import Run
from oryxstore.store import Store

_UNNAMED = "an eval with a computed name"


def refs_of(run: Run) -> list[str]:
    """The commits that a run was swept `--against`."""
    shas = [*(arm.ref for arm in run.arms if arm.ref), *run.notes.get("against", ())]
    return list(dict.fromkeys(shas))


def removed_evals(
    store: Store, ref: str, runs: Sequence[Run] = (), whole_sweep: bool = True
) -> list[str]:
    """The evals that a ref has and the working tree lacks, or no longer configures or runs.

    `runs` are of the last sweep, and show evals that no file's text names. Without `whole_sweep`,
    their files may have run other evals too.
    """
    with Trees(store.project) as trees:
        tree, today = trees.named(ref), WorkingTree(store.project)
        was_listed, is_listed = tree.configured_evals(), today.configured_evals()
        files = was_listed or _edited_scripts(store, tree, today)
        theirs = {EvalId(file, title) for file in files for title in declared_in(tree, file)}
        results = list(chain(*measurements(store.runs(imported=False, verdicts=False)).values()))
        measured_there = {each.eval for each in Matcher(results).belonging_to(tree)}
        theirs |= measured_there
        for run in runs:
            seen = run.notes.get("against", {}).get(tree.sha, {}).get("other_evals", ())
            theirs |= {EvalId(*eval) for eval in seen}
        for file in set(files) - {eval.file for eval in theirs}:
            if declarations(file, tree.script(file)):
                theirs.add(EvalId(file, _UNNAMED))
        ran = {EvalId(run.file, run.title) for run in runs if run.file}

        def is_gone(eval: EvalId) -> bool:
            if (now := follow(eval, tree, today)) in ran:
                return False
            if now is None or (eval.file in was_listed and now.file not in is_listed):
                return True
            if eval.title == _UNNAMED:
                return not declarations(now.file, today.script(now.file))
            if all(now.file != other.file for other in ran):
                return False
            if now.title not in declared_in(today, now.file):  # the text may not name it
                return True
            # With no results at the ref and its file untouched, it may never have run.
            may_have_run = eval in measured_there or is_edited(now.file, tree, today)
            return whole_sweep and may_have_run

        return sorted(str(eval) for eval in theirs if tree.has(eval.file) and is_gone(eval))


def _edited_scripts(store: Store, tree: Tree, today: WorkingTree) -> list[str]:
    """The commit's Python files that differ today.

    Listing them reads every folder of the commit, so the last commit's list is kept.
    """
    note = store.project.store_dir / "local" / "python-files.json"
    try:
        files = json.loads(note.read_bytes())[tree.sha]
    except (OSError, ValueError, KeyError):
        files = tree.python_files
        with suppress(OSError):  # a read-only store
            write_text(note, json.dumps({tree.sha: files}), durable=False)
    return [name for name, blob in files.items() if today.blob_id(name) != blob]
