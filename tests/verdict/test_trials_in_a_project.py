"""A metric that combines repeats is an ordinary stored one: diff, log, gates and SQL read it."""

from support.history_project import Quiz

FIRST_TRY_ONLY = "< (skill if ev.current_case().repeat else 40)"
TRIALS = """[
    ev.Metric("every time", "correct", repeats=ev.pass_all(2)),
    ev.Metric("ever", "correct", repeats=ev.pass_at(2)),
]"""
POLICY = """
    version: 1
    rules:
      - {id: reliable, metric: every time, min: 0.5}
      - {id: able, metric: ever, min: 0.5}
      - {id: mean, metric: correct, min: 0.5}
"""


def test_trials_in_diff_log_gates_and_sql(tmp_path):
    quiz = Quiz(tmp_path)
    quiz.edit("app/model.py", "import os", "import os\nimport oryxeval as ev")
    quiz.edit("app/model.py", "< skill", FIRST_TRY_ONLY)
    quiz.edit("evals/quiz.py", 'ev.Metric("accuracy", "correct")', TRIALS)
    assert "repeats=2 or more" in quiz.oryx("sweep", code=2).stderr
    assert quiz.calls() == 0
    quiz.option("repeats=2")
    quiz.measured_commit()
    quiz.skill(10)
    quiz.measured_commit()

    (entry,) = quiz.data("diff", "HEAD~1", "HEAD")["arms"]
    gaps = [(x["label"], x["comparisons"][0]["state"]) for x in entry["metrics"]]
    assert gaps == [("every time", "worse"), ("ever", "inside noise")]
    assert [(flip["before"], flip["after"]) for flip in entry["worse"]] == [(1, 0)] * 26
    (series,) = quiz.data("log")
    assert [point["score"]["ratio"] for point in series["points"]] == [[10, 40], [36, 40]]
    values = quiz.query("SELECT verdict.primary.arms[0].value::DOUBLE AS x FROM runs ORDER BY x")
    assert values == [{"x": 0.25}, {"x": 0.9}]
    quiz.write("policy.yaml", POLICY)
    gate = quiz.data("gate", "--policy", "policy.yaml", code=1)
    assert [rule["value"] for rule in gate["decisions"]] == [0.25, 1, 0.625]
