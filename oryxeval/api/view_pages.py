"""What `view()` gathers from the store and from git for a page."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

from oryxeval.engine.stored import StoredRun, latest_run
from oryxeval.history.changes import changes_between
from oryxeval.history.commits import commit_of
from oryxeval.history.diff import diff
from oryxeval.history.log import Scores, metric_log
from oryxeval.history.pairing import AFTER, BEFORE, Pair, joint_table
from oryxeval.history.results import Measured, measurements
from oryxeval.history.sides import NamedRun, Resolver, results_of
from oryxeval.history.types import ArmDiff, Origin, Point, Series
from oryxeval.render import phrases
from oryxeval.render.html.cases import browser
from oryxeval.render.html.page import diff_html, run_html
from oryxeval.verdict.disagreement import notable_cases
from oryxeval.verdict.judge import judge
from oryxeval.verdict.metric import Spec, require
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.types import Reading, Slice
from oryxstore.errors import InputError
from oryxstore.git import GitError
from oryxstore.records import Run
from oryxstore.store import Store


class Page(NamedTuple):
    name: str
    html: str


def run_page(store: Store, word: str | None, eval: str | None) -> Page:
    stored, commit = _find(store, word, eval)
    run, verdict = stored.run, stored.verdict
    readings = _deciding(verdict["primary"], (r for r, _, _ in phrases.sections(verdict)))
    kinds = {"disagreements": _disagreements(stored)} if len(run.arms) > 1 else {}
    cases = browser(stored.rows, stored.table, stored.spec, readings, kinds, verdict["slices"])
    commit = commit or commit_of(store, run)
    history = _history(store, run, commit, verdict["primary"])
    return Page(f"{run.eval}-{run.id[:8]}", run_html(run, commit, verdict, cases, history))


def diff_page(store: Store, words: Sequence[str], eval: str | None) -> Page:
    found = diff(store.project, words, eval, with_patch=True)
    name = _only({entry["eval"] for entry in found["arms"]})
    pairs = [
        (entry, _measured(store, entry["before"]), _measured(store, entry["after"]))
        for entry in found["arms"]
        if entry["before"] and entry["after"]
    ]
    if not pairs:
        notes = " ".join(note for entry in found["arms"] for note in entry["notes"])
        why = notes or "No arm has results on both sides."
        raise InputError(f"{why} `oryx diff {' '.join(words)} --run` measures what is missing.")
    # Arms that did not change would only crowd out those that did.
    pairs = [pair for pair in pairs if pair[0]["status"] != "identical"] or pairs
    first, before, after = pairs[0]
    spec = Spec.from_json(after.run.spec)
    paired = [
        (entry, Pair(store, old, new, Spec.from_json(new.run.spec))) for entry, old, new in pairs
    ]
    named = {
        (f"{entry['arm']} {BEFORE}", f"{entry['arm']} {AFTER}")
        if pairs[1:]
        else (BEFORE, AFTER): pair
        for entry, pair in paired
    }
    rows, table = joint_table(store, named, paired_only=False)
    kinds = {
        "better": {flip["case"] for entry, _, _ in pairs for flip in entry["better"]},
        "worse": {flip["case"] for entry, _, _ in pairs for flip in entry["worse"]},
    }
    if not any(kinds.values()):  # a count of 0 would mislead where nothing could be compared
        kinds = {}
    slices = {pair.after.name: _paired_slices(entry, pair) for entry, pair in paired}
    readings = [*first["metrics"], *first["guardrails"]]
    reported = [item for own in slices.values() for item in own]
    cases = browser(rows, table, spec, readings, kinds, reported)
    commit = found["after"]["commit"] or commit_of(store, after.run)
    history = _history(store, after.run, commit, next(iter(readings), None))
    html = diff_html(found, slices, cases, history)
    return Page(f"{name}-{before.run.id[:8]}-{after.run.id[:8]}", html)


def _find(store: Store, word: str | None, eval: str | None) -> tuple[StoredRun, str | None]:
    """The run, and the commit that it was asked for by."""
    if word is None and eval is None:
        return latest_run(store), None
    runs = store.runs()
    if eval is not None:
        require(eval, dict.fromkeys(run.eval for run in runs), "--eval names the eval")
        runs = [run for run in runs if run.eval == eval]
    if word is None:
        return latest_run(store, eval), None
    with Resolver(store) as resolver:
        side, _ = resolver.sides([word])
        if isinstance(side, NamedRun):
            require(eval or side.run.eval, [side.run.eval], "--eval names the eval")
            return StoredRun(store, side.run), None
        fitting = Counter(
            measured.run.id
            for stored in measurements(runs).values()
            for measured in results_of(side, stored)
            if not measured.arm.ref
        )
    # One arm that fits is not enough: the others would be passed off as this commit's.
    whole = [run for run in runs if 0 < fitting[run.id] == sum(not arm.ref for arm in run.arms)]
    if not whole:
        raise InputError(
            f"No stored run matches the files at {word}. Check it out and run `oryx sweep`, "
            "or name a run from `oryx runs`."
        )
    _only({run.eval for run in whole})
    return StoredRun(store, min(whole, key=lambda run: "limit" in run.notes)), side.sha


def _only(evals: Collection[str]) -> str:
    if not evals:
        raise InputError("Neither side has results. Make some with `oryx sweep`.")
    if len(evals) > 1:
        raise InputError(f"A page shows one eval. Choose with --eval: {', '.join(sorted(evals))}.")
    return next(iter(evals))


def _measured(store: Store, origin: Origin) -> Measured:
    run = store.run(origin["run"])
    return Measured(run, next(arm for arm in run.arms if arm.name == origin["arm"]))


def _deciding(primary: Reading | None, readings: Iterable[Reading]) -> list[Reading]:
    return sorted(readings, key=lambda reading: reading is not primary)


def _disagreements(stored: StoredRun) -> set[str]:
    """On what the verdict reads or, if the store cannot tell what that is, on the outputs."""
    if stored.spec.complete:
        rows = Rows(stored.table.blanks(stored.spec.columns) | stored.table, stored.spec)
        if (notable := notable_cases(rows)).columns:
            return set(map(str, compress(rows.case_names, notable.disagree)))
    given: dict[str, dict[str, set[str]]] = {}
    for arm, own in stored.rows.items():
        for row in own:
            if row.output.value is not None:
                given.setdefault(row.case.name, {}).setdefault(arm, set()).add(row.output.value)
    return {name for name, arms in given.items() if len(set(map(frozenset, arms.values()))) > 1}


def _paired_slices(entry: ArmDiff, pair: Pair) -> list[Slice]:
    spec = Spec.from_json(pair.after.run.spec)
    if not (spec.slices and spec.complete and entry["metrics"]):
        return []
    rows = pair.rows
    columns = tuple(filter(rows.columns.__contains__, spec.slices))
    return judge(rows.columns.table, replace(rows.spec, slices=columns))["slices"]


def _history(store: Store, run: Run, commit: str | None, reading: Reading | None) -> list[Series]:
    """The history that leads up to `commit`, or to the run if no commit holds its content."""
    start = commit or run.commit
    if not (start and reading and measurements([run])):
        return []
    try:
        log = metric_log(store.project, start, run.title, metric=reading["label"])
    except GitError:  # a teammate's commit that was never fetched, or one rebased away
        return []
    own = {m.name: m for m in (Measured(run, arm) for arm in run.arms if not arm.ref)}
    log = [series for series in log if series["arm"] in own]
    if not commit:
        for series in log:
            series["points"].insert(0, _uncommitted(store, own[series["arm"]], series))
    return log


def _uncommitted(store: Store, measured: Measured, series: Series) -> Point:
    last = next(point for point in series["points"] if point["run"])
    run = store.run(last["run"] or "")
    earlier = next(m for arm in run.arms if (m := Measured(run, arm)).name == measured.name)
    changes = changes_between(earlier, measured, [])
    alike = not (changes["cases"] or changes["scorers"]) and earlier.is_whole and measured.is_whole
    score, corrected = Scores(store).of(measured, series["metric"])
    alike &= corrected == last["corrected"]
    return Point(
        commit="",
        subject="Uncommitted edits",
        time=measured.run.created // 1000,
        changed=[*changes["code"], *changes["prompts"], *changes["cases"], *changes["scorers"]],
        run=measured.run.id,
        score=score,
        corrected=corrected,
        yardstick=last["yardstick"] if alike else "its own",
    )
