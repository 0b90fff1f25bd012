"""What `oryx gate` decides when no run is named: the last sweep, if it is whole and current.

The newest run will not do. A sweep that fails records none, one that ran several evals records
several, and files change afterwards. So each process notes, for its checkout alone, every eval
that it starts and the run that came of it. The note says "unfinished" until the work is done,
which makes it right after a crash too. Evals that pytest runs are no sweep, and leave it alone.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from oryxeval.engine.definition import Eval
from oryxeval.engine.stored import StoredRun
from oryxeval.escape import terminal
from oryxeval.identity import Checker, probes
from oryxeval.requests.claims import Spent, nothing_spent
from oryxeval.verdict.metric import require
from oryxstore.errors import IncompleteError
from oryxstore.files import ignored_folder, write_text
from oryxstore.keys import digest
from oryxstore.project import Project
from oryxstore.records import Read, Run
from oryxstore.store import Store

_REASONS_SHOWN = 3


@dataclass
class SweptEval:
    eval: str
    position: int
    run: str | None = None


@dataclass
class _Note:
    entries: list[SweptEval] = field(default_factory=list)
    more_to_come: bool = False
    by_command: bool = False
    selection: str = ""
    """The flags that picked cases, and so may have passed over whole evals."""
    spent: Spent = field(default_factory=nothing_spent)
    """Not part of any run, since a sweep that pays nothing finds its run already stored."""
    all_stored: bool = True
    """Nothing was called or scored anew. `spent` cannot tell, as a call may record no cost."""


_notes: dict[Project, _Note] = {}


def begin(definition: Eval) -> None:
    """Note that an eval has started. That replaces a failed try, and in a notebook any try."""
    note = _notes.setdefault(definition.project, _Note())
    entry = SweptEval(definition.name, definition.position)
    note.entries = [
        other
        for other in note.entries
        if other.eval != entry.eval or (other.run and definition.file)
    ] + [entry]
    _save(definition.project)


def end(definition: Eval, run: Run) -> None:
    """Note the run that an eval gave."""
    entries = _notes[definition.project].entries
    begun = SweptEval(definition.name, definition.position)
    entries[:] = [entry for entry in entries if entry != begun] + [replace(begun, run=run.id)]
    _save(definition.project)


def add_spending(project: Project, spent: Spent, all_stored: bool = False) -> None:
    _notes[project].all_stored &= all_stored
    totals: Any = _notes[project].spent
    for name, amount in spent.items():
        totals[name] += amount
    _save(project)


def spending(project: Project) -> Spent | None:
    """What the last sweep paid for, whether or not it finished."""
    return (_load(project) or {}).get("spent")


def paid_nothing(project: Project) -> bool:
    return bool((_load(project) or {}).get("all_stored"))


@contextmanager
def of_files(project: Project, selection: str) -> Iterator[None]:
    """Keep the note "unfinished" while a command runs, since it may fail between two evals."""
    note = _notes[project] = _Note(more_to_come=True, by_command=True, selection=selection)
    if _path(project).exists():
        _save(project)
    yield
    note.more_to_come = False
    if note.entries:
        _save(project)


def current_runs(store: Store, name: str | None = None) -> list[StoredRun]:
    """The runs of the last sweep, or those of one eval. Raises unless they can be trusted."""
    runs = [StoredRun(store, run) for run in finished_runs(store)]
    if name is not None:
        require(name, [each.run.eval for each in runs], "In the last sweep, --eval names the eval")
        runs = [each for each in runs if each.run.eval == name]
    for each in runs:
        if reasons := shortcomings(each):
            raise _refusal(
                f"The last run of {each.run.eval} does not match the project ({reasons})"
            )
    return runs


def finished_runs(store: Store) -> list[Run]:
    """The runs of the last sweep. Raises unless it finished."""
    if (note := _load(store.project)) is None:
        raise _refusal("No sweep has run in this checkout")
    if flags := note.get("selection"):
        raise _refusal(f"The last sweep was of some cases only ({flags})")
    for entry in note["entries"]:
        if entry["run"] is None:
            raise _refusal(f"The last sweep did not finish {entry['eval']}")
    if note["more_to_come"] or not note["entries"]:
        raise _refusal("The last sweep did not finish")
    return list(map(store.run, dict.fromkeys(entry["run"] for entry in note["entries"])))


def shortcomings(stored: StoredRun) -> str:
    """Why a run does not stand for the project as it is now; empty if it does."""
    run, store = stored.run, stored.store
    arms = [arm for arm in run.arms if not arm.ref]
    rows = [row for arm in arms for row in stored.rows[arm.name]]
    groups = {row.output.reads for row in rows} | {s.reads for row in rows for s in row.scores}
    # Sources cover the project; reads add outside files and git refs. A gate may well be run with
    # other variables and from another folder than the sweep, so those do not count.
    reads = {Read(0, *source[1:]) for arm in arms for source in arm.sources} | {
        read._replace(group=0)
        for group in store.reads(groups - {0}).values()
        for read in group
        if read.kind not in (probes.ENV, probes.RELATIVE)
    }
    reasons = Checker(store.project).stale(sorted(reads))
    return terminal("; ".join(reasons[:_REASONS_SHOWN] + ["…"] * (len(reasons) > _REASONS_SHOWN)))


def _refusal(problem: str) -> IncompleteError:
    return IncompleteError(
        f"{terminal(problem)}, so there is nothing to gate. Run `oryx sweep`, which pays only "
        "for what is missing, or name a run from `oryx runs`."
    )


def _under_pytest() -> bool:
    """Whether this process runs tests. A program that a test starts has the variables too."""
    running = "PYTEST_VERSION" in os.environ or "PYTEST_CURRENT_TEST" in os.environ
    # numpy imports pytest too, but only a run of it loads its plugins.
    return running and "_pytest.helpconfig" in sys.modules


def _path(project: Project) -> Path:
    """The note's file. Linked worktrees share a store, so each has its own."""
    return project.store_dir / "local" / f"last-sweep-{digest(str(project.root)).hex()[:12]}.json"


def _load(project: Project) -> dict[str, Any] | None:
    try:
        return dict(json.loads(_path(project).read_bytes()))
    except (OSError, ValueError):
        return None


def _save(project: Project) -> None:
    if _under_pytest() and not _notes[project].by_command:
        return
    with suppress(OSError):  # a cached sweep works on a read-only store
        ignored_folder(_path(project).parent)
        write_text(_path(project), json.dumps(asdict(_notes[project])), durable=False)
