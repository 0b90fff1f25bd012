"""Changes to an eval that would let a regression through its own gate."""

import json

import pytest
from click.testing import CliRunner
from support.history_project import CASES, Quiz

from oryxeval.commands.main import main

RULES = """
    rules:
      - {id: no-worse, metric: accuracy, kind: non_inferiority, margin: 0.3}
      - {id: floor, metric: accuracy, min: 0.01}
"""


@pytest.fixture
def quiz(tmp_path, monkeypatch):
    quiz = Quiz(tmp_path)
    monkeypatch.delenv("ORYX_DIR")
    monkeypatch.chdir(quiz.root)
    quiz.write("evals/policy.yaml", RULES)
    return quiz


def mark(quiz, synthetic=(), skipped=(), note=""):
    rows = (f"q{n},{n},right,{n in synthetic},{n in skipped},{note}\n" for n in range(CASES))
    quiz.write("evals/cases.csv", "name,number,expected,synthetic,skip,note\n" + "".join(rows))


def gated(*words):
    found = json.loads(CliRunner().invoke(main, ["gate", "--format", "json", *words]).stdout)
    rules = {x["rule_id"]: (x["state"], " ".join(x["reasons"])) for x in found["decisions"]}
    return rules, [alarm["text"] for run in found["runs"] for alarm in run["alarms"]]


def test_passing_cases_that_stop_counting_need_a_review(quiz):
    quiz.edit("evals/quiz.py", '"correct")', '"correct", where="~skip")')
    mark(quiz, synthetic=[0], skipped=[1])
    quiz.commit()
    mark(quiz, synthetic=[0, 38], skipped=[1, 39], note="these four did not count and pass")
    quiz.against("main")
    rules, alarms = gated()
    assert (rules["no-worse"][0], alarms) == ("PASS", [])

    quiz.skill(33)
    mark(quiz, synthetic=[0, 33, 34, 38], skipped=[1, 35, 39])
    quiz.against("main")
    state, why = gated()[0]["no-worse"]
    assert state == "MANUAL_REVIEW"
    assert "3 cases that passed there (q33, q34, q35)" in why


def test_so_do_those_that_an_output_rules_out(quiz):
    both = '{"correct": ctx.output == "right", "tried": ctx.output == "right"}'
    quiz.edit("evals/quiz.py", "ctx.output == ctx.expected_output", both)
    quiz.edit("evals/quiz.py", '"correct")', '"correct", where="tried")')
    quiz.commit()
    quiz.skill(34)
    quiz.against("main")
    state, why = gated()[0]["no-worse"]
    assert (state, "2 cases that passed there (q34, q35)" in why) == ("MANUAL_REVIEW", True)


@pytest.mark.parametrize("swept_at_ref", [True, False])
def test_a_changed_metric_needs_a_review_and_a_changed_policy_is_named(quiz, swept_at_ref):
    quiz.measured_commit() if swept_at_ref else quiz.commit()
    quiz.skill(10)
    quiz.edit("evals/quiz.py", '"correct")', '"correct", higher_is_better=False)')
    quiz.edit("evals/policy.yaml", "0.3", "0.9")
    quiz.oryx("sweep", *([] if swept_at_ref else ["--against", "main"]))
    rules, alarms = gated("--against", "main")
    for state, why in rules.values():
        assert state == "MANUAL_REVIEW"
        assert "direction of accuracy went from higher is better to lower is better" in why
    assert alarms == ["The policy changed since main (evals/policy.yaml)."]


def test_evals_that_the_sweep_did_not_run_are_named(quiz):
    script = (quiz.root / "evals/quiz.py").read_text()
    quiz.write("evals/other.py", script.replace('"quiz"', '"other"'))
    quiz.write("evals/quiz.py", script + script[script.index("ev.sweep") :].replace("quiz", "slow"))
    quiz.write(".oryx/config.toml", 'evals = ["evals/*.py"]')
    quiz.commit()
    quiz.edit("evals/quiz.py", ")\nev.sweep(", ")\nif not HERE: ev.sweep(")
    quiz.oryx("sweep", "evals/quiz.py", "--against", "main")
    for form in ("text", "markdown"):
        done = CliRunner().invoke(main, ["gate", "--format", form])
        assert done.exit_code == 4
        assert "slow (evals/quiz.py) blocked: needs manual review" in done.stdout
        assert "the last sweep left them out: evals/other.py" in done.stdout
