"""The page of one run."""

from collections import Counter

from oryxeval.engine.stored import StoredRun, latest_run, left_out_by
from oryxeval.history.commits import commit_of
from oryxeval.history.results import Measured, measurements
from oryxeval.history.sides import NamedRun, Resolver, results_of
from oryxeval.render import phrases
from oryxeval.render.html.abridging import abridged, disagreements, output_hashes
from oryxeval.render.html.arms import arm_styles
from oryxeval.render.html.cases import ArmColumn, CaseFilter, CaseList
from oryxeval.render.html.headline import run_headline
from oryxeval.render.html.page import HtmlFile, only_eval, render
from oryxeval.render.html.series import series_up_to
from oryxeval.render.html.tradeoffs import tradeoffs
from oryxeval.render.runs import provenance
from oryxeval.render.verdicts import usage_table
from oryxeval.verdict.metric import require
from oryxstore.errors import InputError
from oryxstore.store import Store


def run_page(store: Store, word: str | None, eval: str | None) -> HtmlFile:
    """The page of the run that `word` names, by id or git ref, or else of the latest run."""
    stored, commit = _find(store, word, eval)
    run, verdict, primary = stored.run, stored.verdict, stored.verdict["primary"]
    commit = commit or commit_of(store, run)
    own = [Measured(run, arm) for arm in run.arms if not arm.ref]
    # Beside whole runs, a part of the cases would look like a rise or a drop.
    series = series_up_to(store, own, commit, primary) if own and not left_out_by(run) else []
    readings = [reading for reading, _, _ in phrases.sections(verdict)]
    readings.sort(key=lambda reading: reading is not primary)
    listed = abridged(stored, readings)
    styles = arm_styles([*verdict["arms"], *listed.rows])
    columns = {
        ArmColumn(arm, *styles[arm], arm, run.id[:8]): rows for arm, rows in listed.rows.items()
    }
    filters = []
    if len(columns) > 1:
        differing = disagreements(listed.table, stored.spec, output_hashes(listed.rows))
        filters = [CaseFilter("disagreements", "Disagreements", {None: differing})]
    cases = CaseList(columns, listed.table, stored.spec, readings, filters, verdict["slices"])
    cases.left_out = len(set(listed.figures["case_name"])) - len(cases.views)
    pieces = render(
        store,
        "run.html",
        cases,
        series,
        styles,
        name=run.eval,
        headline=run_headline(verdict, styles),
        sliced=bool(verdict["slices"]),
        verdict=verdict,
        usage=usage_table(verdict),
        tradeoffs=tradeoffs(primary, listed.figures),
        provenance=provenance(run, commit),
    )
    return HtmlFile(f"{run.eval}-{run.id[:8]}", pieces)


def _find(store: Store, word: str | None, eval: str | None) -> tuple[StoredRun, str | None]:
    """The run, and the commit that it was asked for by."""
    if eval is not None:
        names = dict.fromkeys(run.eval for run in store.runs(verdicts=False))
        require(eval, names, "--eval names the eval")
    if word is None:
        return latest_run(store, eval), None
    runs = store.runs(eval=eval)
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
    only_eval({run.eval for run in whole})
    return StoredRun(store, min(whole, key=lambda run: bool(left_out_by(run)))), side.sha
