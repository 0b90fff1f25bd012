"""Imported runs beside swept ones: in the log, the diff and the page, and never in a sweep."""

import json

import pytest
from support.history_project import CASES, Quiz, passes


def write_results(quiz, skill, score="correct", lenient=0):
    """As another tool would: other names, in another order, and the number in a named field."""
    rows = (
        {"id": f"old-{n}", "input": {"n": n}, "output": "right" if n < skill else "wrong"}
        | {"scores": {score: int(n < skill + lenient)}}
        for n in reversed(range(CASES))
    )
    path = quiz.root.parent / f"{score}-{skill}-{lenient}.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def import_at(quiz, ref, skill, *options, **results):
    path = write_results(quiz, skill, **results)
    (run,) = quiz.data("import", path, "--eval", "quiz", "--commit", ref, *options)
    return run["run"]


@pytest.fixture(scope="module")
def quiz(tmp_path_factory):
    """Two commits with imported results, and then one that was swept."""
    quiz = Quiz(tmp_path_factory.mktemp("imported"))
    for skill in (10, 38):
        quiz.skill(skill)
        import_at(quiz, quiz.commit(f"skill {skill}"), skill, "--arm", "old-model")
    quiz.skill(20)
    quiz.write("evals/policy.yaml", "version: 1\nrules: [{id: floor, metric: accuracy, min: 0.1}]")
    quiz.measured_commit("skill 20")
    return quiz


def test_the_log_runs_through_imported_and_swept_commits(quiz):
    (series,) = quiz.data("log")
    points = [(p["score"]["passes"], p["imported"]) for p in series["points"]]
    assert (series["metric"], points) == ("accuracy", [(20, False), (38, True), (10, True)])
    assert len({point["yardstick"] for point in series["points"]}) == 2


def test_a_diff_pairs_cases_by_their_inputs_in_either_direction(quiz):
    (entry,) = quiz.data("diff", "HEAD~1", "HEAD")["arms"]
    assert passes(entry["metrics"][0]) == {"before": 38, "after": 20}
    assert (entry["cases"]["paired"], entry["alarms"], entry["regression"]) == (CASES, [], True)
    assert {flip["case"] for flip in entry["worse"]} == {f"q{n}" for n in range(20, 38)}
    assert entry["notes"] == [
        "HEAD~1 is imported from a table (correct-38-0.jsonl).",
        "Cases are paired by their inputs and scores by their names, whatever gave them.",
    ]
    (entry,) = quiz.data("diff", "HEAD", "HEAD~2")["arms"]
    assert (entry["metrics"][0]["label"], len(entry["worse"])) == ("accuracy", 10)
    (entry,) = quiz.data("diff", "HEAD~2", "HEAD~1")["arms"]
    assert len(entry["better"]) == 28


def test_imported_results_never_pass_a_gate(quiz):
    done = quiz.oryx("diff", "HEAD~2", "HEAD", "--fail-on-regression", code=5)
    assert "cannot rule out a regression" in done.stderr
    assert "sweep --against" in quiz.oryx("gate", "--against", "HEAD~2", code=5).stderr


def test_every_view_of_an_imported_run_says_so(quiz, tmp_path):
    sql = "SELECT DISTINCT run, commit FROM results WHERE imported LIKE '%38%'"
    (found,) = quiz.query(sql)
    run = found["run"][:8]
    assert found["commit"] == quiz.git("rev-parse", "HEAD~1")
    for command in (["show", run], ["runs"], ["log"]):
        assert "imported" in quiz.oryx(*command).stdout
    for words in ([run], ["HEAD~1"], ["HEAD~1", "HEAD"]):
        quiz.oryx("view", *words, "--no-open", "--output", tmp_path / "page.html")
        assert "imported from a table" in (tmp_path / "page.html").read_text()
    assert "was imported" in quiz.oryx("gate", run, code=5).stderr


def test_a_sweep_neither_reuses_nor_adopts_imported_results(tmp_path):
    quiz = Quiz(tmp_path)
    quiz.commit()
    rows = "".join(f"q{n},{n},right,right,true\n" for n in range(CASES))
    path = quiz.write("../same.csv", "name,input,expected,output,correct\n" + rows)
    options = ("import", path, "--eval", "quiz", "--commit", "HEAD")
    assert quiz.oryx(*options, "--dry-run").stdout.startswith("Would import quiz")
    assert quiz.oryx(*options).stdout.startswith("Imported quiz")
    assert quiz.oryx(*options).stdout.startswith("Already imported quiz")
    quiz.oryx("gate", code=5)

    quiz.oryx("sweep", "--adopt")
    assert quiz.calls() == CASES
    (series,) = quiz.data("log")
    assert [(p["score"]["passes"], p["imported"]) for p in series["points"]] == [(36, False)]
    quiz.oryx("verify")


def test_scorers_that_disagree_or_have_other_names_are_pointed_out(tmp_path):
    quiz = Quiz(tmp_path)
    quiz.skill(30)
    quiz.commit()
    quiz.skill(31)
    quiz.measured_commit()
    import_at(quiz, "HEAD~1", 30, "--date", "2026-01-01", score="match")
    (entry,) = quiz.data("diff", "HEAD~1", "HEAD", code=5)["arms"]
    assert (entry["status"], entry["metrics"]) == ("needs re-scoring", [])
    assert "--rename" in entry["notes"][-1]
    assert "1 imported run" in quiz.data("log")[0]["gaps"][0]

    import_at(quiz, "HEAD~1", 30, "--date", "2026-01-02", lenient=4)
    (entry,) = quiz.data("diff", "HEAD~1", "HEAD")["arms"]
    assert "a different 'correct' in 3 cases (q31, q32, q33)" in entry["alarms"][0]

    # An eval that only another tool ran holds up no diff.
    import_at(quiz, "HEAD", 5, "--eval", "retired")
    assert [entry["eval"] for entry in quiz.data("diff", "--fail-on-regression")["arms"]] == [
        "quiz"
    ]
