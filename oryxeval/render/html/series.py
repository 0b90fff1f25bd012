"""The history that leads up to the results on a page."""

from collections.abc import Sequence

from oryxeval.history.changes import changes_between
from oryxeval.history.log import Scores, metric_log
from oryxeval.history.results import Measured, measurements
from oryxeval.history.types import Point, Series
from oryxeval.verdict.types import Reading
from oryxstore.git import GitError
from oryxstore.store import Store


def series_up_to(
    store: Store, results: Sequence[Measured], commit: str | None, reading: Reading | None
) -> list[Series]:
    """One series an arm, ending at `commit`, or at its result if no commit holds that."""
    run = results[0].run
    start = commit or run.commit
    if not (start and reading and measurements([run])):
        return []
    try:
        log = metric_log(store.project, start, run.title, metric=reading["label"])
    except GitError:  # a teammate's commit that was never fetched, or one rebased away
        return []
    logged = {series["arm"]: series for series in log}
    if commit or run.imported or not log:
        return [logged[measured.name] for measured in results if measured.name in logged]
    found, scores = [], Scores(store)
    for measured in results:
        series = logged.get(measured.name) or {**log[0], "arm": measured.name, "points": []}
        series["points"].insert(0, _uncommitted(store, scores, measured, series))
        found.append(series)
    return found


def _uncommitted(store: Store, scores: Scores, measured: Measured, series: Series) -> Point:
    score, corrected = scores.of(measured, series["metric"])
    point = Point(
        commit="",
        subject="Uncommitted edits",
        time=measured.run.created // 1000,
        changed=[],
        run=measured.run.id,
        score=score,
        corrected=corrected,
        yardstick="its own",
    )
    swept = (earlier for earlier in series["points"] if not earlier.get("imported"))
    if last := next((earlier for earlier in swept if earlier["run"]), None):
        run = store.run(last["run"] or "")
        earlier = next(m for arm in run.arms if (m := Measured(run, arm)).name == measured.name)
        changes = changes_between(earlier, measured, [])
        rules = [*changes["cases"], *changes["scorers"]]
        point["changed"] = [*changes["code"], *changes["prompts"], *rules]
        if not rules and earlier.is_whole and measured.is_whole and corrected == last["corrected"]:
            point["yardstick"] = last["yardstick"]
    return point
