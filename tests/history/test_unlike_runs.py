"""Runs of only some cases, or with other numbers of repeats, set beside each other."""

import runpy

import pytest

import oryxeval as ev
from oryxeval.api import running
from oryxeval.engine import script
from oryxeval.engine.selection import Selection
from oryxeval.history.diff import diff
from oryxeval.history.filling import sweep_of
from oryxeval.history.log import metric_log
from oryxeval.render.history_diff import headline
from oryxstore.project import Project

EVAL = """
    from pathlib import Path

    import oryxeval as ev


    def answer(n):
        return {"ok": n < int(Path("skill.md").read_text())}


    result = ev.sweep(
        answer,
        name="quiz",
        cases=[{"name": f"c{n}", "input": n} for n in range(30)],
        metric=[ev.Metric("mean", "ok"), ev.Metric("most", "ok", repeats="majority")],
    )
"""


@pytest.fixture
def sweep(repo, monkeypatch):
    monkeypatch.chdir(repo.root)
    repo.write("e.py", EVAL)

    def run(skill, **options):
        repo.write("skill.md", str(skill))
        # Only the command line takes a selection, and a process for each run is slow.
        monkeypatch.setattr(running, "Sweep", lambda eval, _: sweep_of(eval, options))
        monkeypatch.setattr(script, "_started", [])  # or it is the script's second eval
        return runpy.run_path(str(repo.root / "e.py"))["result"].run_id

    return run


def test_only_a_random_part_is_called_better_or_worse(sweep, tmp_path):
    first, drawn = (sweep(0, selection=Selection(**{flag: 12})) for flag in ("limit", "sample"))
    whole = sweep(30)
    for runs, finding in [
        ((first, whole), "on only 12 of 30 cases, no verdict"),
        ((whole, first), "on only 12 of 30 cases, no verdict"),
        ((drawn, whole), "on only 12 of 30 cases, better, outside noise"),
        ((whole, drawn), "REGRESSION: on only 12 of 30 cases, worse, outside noise"),
    ]:
        (entry,) = diff(Project.find(), runs)["arms"]
        assert headline(entry) == f"quiz: {finding}"
        assert {name: n for name, n in entry["cases"].items() if n} == {"paired": 12, "not_run": 18}
    page = ev.view(first, whole, path=tmp_path / "page.html", open=False).read_text()
    assert ("no verdict" in page, "is better than" in page) == (True, False)


def test_a_log_of_majorities_sets_other_numbers_of_repeats_apart(sweep, repo):
    for repeats in (2, 3):
        sweep(repeats, repeats=repeats)
        repo.commit()
    for metric, kinds in (("mean", 1), ("most", 2)):
        (series,) = metric_log(Project.find(), metric=metric)
        assert len({point["yardstick"] for point in series["points"]}) == kinds


def test_the_page_of_cases_picked_for_failing_speaks_of_no_interval(sweep, tmp_path):
    runs = sweep(20), sweep(25, selection=Selection(failed=True))
    pages = (ev.view(run, path=tmp_path / "page.html", open=False).read_text() for run in runs)
    assert ["95% interval" in page for page in pages] == [True, False]
