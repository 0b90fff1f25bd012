"""What a comparison with a ref has to say besides its figures, and which commit a run is of."""

import json
import re

import pytest
from support.history_project import CASES, Quiz, passes

import oryxeval as ev
from oryxeval import load_run, query
from oryxeval.engine.stored import find_run
from oryxeval.history.baseline import compare_with_ref
from oryxeval.history.commits import commits_of
from oryxeval.history.diff import diff
from oryxeval.history.log import metric_log
from oryxeval.history.removed import refs_of, removed_evals
from oryxeval.render.history import log_document
from oryxeval.render.history_diff import diff_document
from oryxeval.render.writers import as_text
from oryxstore.keys import digest
from oryxstore.project import Project
from oryxstore.records import Label, now
from oryxstore.store import Store


@pytest.fixture
def quiz(tmp_path, monkeypatch):
    """Sweeps run as commands, and what only reads the store runs here."""
    quiz = Quiz(tmp_path)
    monkeypatch.delenv("ORYX_DIR")
    monkeypatch.chdir(quiz.root)
    quiz.store = Store(Project.find())
    return quiz


def since(quiz, ref):
    return compare_with_ref(find_run(quiz.store, None), ref).since


def logged(quiz, start="HEAD"):
    return {
        series["eval"]: [point["score"] and point["score"]["value"] for point in series["points"]]
        for series in metric_log(quiz.store.project, start)
    }


def entry(quiz, *words):
    (found,) = diff(quiz.store.project, words)["arms"]
    return found


def page(*words):
    return ev.view(*words, open=False).read_text()


def test_a_renamed_eval_meets_its_earlier_self_everywhere(quiz):
    quiz.edit("evals/quiz.py", '    name="quiz",\n', "")
    quiz.edit(
        "evals/quiz.py",
        "ev.sweep(\n    answer",
        "def ask(n):\n    return answer(n)\n\nev.sweep(ask",
    )
    main = quiz.commit()
    quiz.git("mv", "evals/quiz.py", "evals/exam.py")
    quiz.edit(".oryx/config.toml", "quiz", "exam")
    quiz.edit("evals/exam.py", "ask", "solve")
    quiz.edit("evals/exam.py", "answer(n)", "answer(int(n) + 24)")
    (verdict,) = quiz.data("sweep", "--against", "main")
    assert passes(verdict["primary"]) == {"main": 36, "default": 12}
    assert "At main this eval is ask (evals/quiz.py)." in verdict["notes"]
    found = since(quiz, "main")
    assert (found["is_new"], found["renamed_from"]) == (False, "ask (evals/quiz.py)")
    texts = {"input": "12", "output_before": "right", "output_after": "wrong"}
    assert found["worse"][0] == {"arm": "default", "case": "q12", "before": 1, "after": 0, **texts}
    assert removed_evals(quiz.store, "main", quiz.store.runs()) == []

    quiz.commit()
    assert logged(quiz) == {"solve": [0.3, 0.9]}
    assert logged(quiz, main) == {"ask": [0.9]}
    assert passes(entry(quiz, main, "HEAD")["metrics"][0]) == {"before": 36, "after": 12}
    quiz.calls()
    assert quiz.data("bisect", main, "HEAD")["commit"] == quiz.git("rev-parse", "HEAD")
    assert quiz.calls() == 0


def test_a_baseline_that_ran_todays_file_is_not_the_commits_result(quiz):
    quiz.git("add", "app", "prompts")
    quiz.git("commit", "-qm", "before any eval")
    quiz.write("evals/scoring.py", "def correct(ctx):\n    return ctx.output == 'right'\n")
    quiz.edit("evals/quiz.py", "ev.sweep(", "from scoring import correct\nev.sweep(")
    quiz.skill(10)
    (verdict,) = quiz.data("sweep", "--against", "HEAD")
    assert passes(verdict["primary"]) == {"default": 10}
    assert verdict["notes"][0].startswith("This eval is new since HEAD,")
    assert since(quiz, *refs_of(quiz.store.latest()))["is_new"]
    (asked,) = quiz.data("diff", "--run")["arms"]
    assert passes(asked["metrics"][0]) == {"before": 36, "after": 10}
    assert "today's eval file ran over its tree" in asked["notes"][0]
    assert (logged(quiz), entry(quiz)["status"]) == ({}, "added")
    assert not any(commits_of(quiz.store).values())

    quiz.skill(20, "new")
    quiz.option('prompt="new"')
    assert quiz.against("HEAD") == {"default": 20}
    done = quiz.oryx("diff", "--run", code=5)
    assert "quiz: a new eval" in done.stdout
    assert "No eval has results on both sides" in done.stderr


def test_a_baseline_that_an_earlier_release_misfiled_no_longer_counts(quiz):
    main = quiz.measured_commit()
    (run,) = quiz.store.runs()
    (arm,) = run.arms
    # As it was stored: today's file stands in the commit's sources as a plain file.
    laid_over = [
        s._replace(role="ref", kind="file", digest="") for s in arm.sources if s.name == run.file
    ]
    misfiled = arm._replace(name="main", ref=main, sources=tuple(laid_over))
    verdict = json.loads(
        json.dumps(run.verdict).replace('"default"', '"main"').replace("0.9,", "0.3,")
    )
    with quiz.store.journal() as journal:
        journal.add_run(run._replace(id="f" * 32, created=now(), arms=(misfiled,), verdict=verdict))
    assert logged(quiz) == {"quiz": [0.9]}


@pytest.mark.parametrize("swept_at_ref", [True, False])
def test_cases_and_scorers_that_changed_are_named(quiz, swept_at_ref):
    quiz.measured_commit() if swept_at_ref else quiz.commit()
    quiz.edit("evals/cases.csv", "q0,0,right\n", "")
    quiz.edit("evals/cases.csv", "q39,39,right\n", "")
    quiz.edit("evals/cases.csv", "q1,1,", "q1,-1,")
    quiz.edit("evals/cases.csv", "q2,2,right", "q2,2,wrong")
    quiz.edit("evals/cases.csv", "right\n", "right,\n")
    quiz.edit("evals/cases.csv", "expected\n", "expected,holdout\n")
    quiz.edit("evals/cases.csv", "wrong\n", "wrong,\n")
    quiz.edit("evals/cases.csv", "q3,3,right,", "q3,3,right,true")
    yes, no = (True, False) if swept_at_ref else (None, None)
    lost = {
        "removed": [
            {"case": "q0", "what": "removed", "passed": yes},
            {"case": "q39", "what": "removed", "passed": no},
        ],
        "edited": [
            {"case": "q1", "what": "inputs", "passed": yes},
            {"case": "q2", "what": "expected", "passed": yes},
        ],
        "held_out": [{"case": "q3", "what": "held out", "passed": yes}],
    }
    if swept_at_ref:
        quiz.oryx("sweep")
        assert entry(quiz)["lost"] == lost
        text = as_text(diff_document(diff(quiz.store.project, [])))
        assert re.search(r"removed +2 cases, 1 of which passed before: q0, q39", text)

    quiz.edit("evals/quiz.py", "== ctx.expected_output", "== ctx.expected_output.strip()")
    (verdict,) = quiz.data("sweep", "--against", "main")
    assert verdict["notes"][:4] == [
        "Removed since main, 2 cases: q0, q39.",
        "Edited since main, 2 cases: q1, q2.",
        "Held out since main, 1 case: q3.",
        "Since main: correct changed. Today's scorers judge both sides.",
    ]
    found = since(quiz, "main")
    assert ({name: found[name] for name in lost}, found["scorers"]) == (lost, ["correct changed"])
    assert (entry(quiz)["lost"], entry(quiz)["changes"]["scorers"]) == (lost, ["correct changed"])
    # That run's verdict is about today's code, so it is not main's to show.
    assert "Verdict of HEAD" not in as_text(diff_document(diff(quiz.store.project, [])))


def test_new_errors_are_an_alarm(quiz):
    quiz.measured_commit()
    quiz.edit(
        "app/model.py", "    skill =", "    assert int(number) % 10 != 5, 'boom'\n    skill ="
    )
    quiz.measured_commit()
    done = quiz.oryx("diff", "HEAD~1", "HEAD", "--fail-on-regression", code=5)
    assert "quiz: new errors in 4 cases" in done.stdout
    assert re.search(
        r"ALARM  New errors in 4 cases \(q5, q15, q25 and 1 more\).*\n.*boom", done.stdout
    )
    html = page("HEAD~1", "HEAD")
    assert re.search(r"<h1>HEAD \(\w+\) has errors in 4 cases that ran in HEAD~1 ", html)
    assert "Read first" in html
    assert entry(quiz, "HEAD", "HEAD~1")["alarms"] == []


def test_a_run_is_of_the_commit_that_holds_its_content(quiz, capsys):
    parent = quiz.measured_commit()
    quiz.skill(20)
    quiz.oryx("sweep")
    run = quiz.store.latest()
    assert (run.commit, run.author) == (parent, "test")
    assert commits_of(quiz.store)[run.id, None] == []
    assert "Uncommitted edits" in page()
    edit, unrelated = quiz.commit("the edit"), quiz.commit("unrelated")
    assert commits_of(quiz.store)[run.id, "default"] == [edit, unrelated]
    assert "Uncommitted edits" not in page()
    assert f"Taking run {run.id[:8]} (quiz," in capsys.readouterr().err
    rates = query(
        "SELECT commit, head, avg(scores['correct']) FROM results GROUP BY ALL ORDER BY 3"
    )
    assert rates.fillna("").to_numpy().tolist() == [[edit, parent, 0.5], [parent, "", 0.9]]
    assert load_run(run.id[:8]).best().value == load_run().df["correct"].mean() == 0.5
    listed = quiz.data("runs")[0]
    assert (listed["commit"], listed["head"], listed["author"]) == (edit, parent, "test")

    # As after a rebase: the same edit, on a base whose cases have changed.
    quiz.git("reset", "-q", "--hard", parent)
    quiz.edit("evals/cases.csv", "q0,0,", "q0,-1,")
    quiz.skill(20)
    rebased = quiz.commit()[:7]
    assert commits_of(quiz.store)[run.id, None] == []
    text = as_text(log_document(metric_log(quiz.store.project)))
    assert f"No results for {rebased}: the nearest run differs in evals/cases.csv." in text
    quiz.calls()
    quiz.oryx(*re.search(r"`oryx (diff .*?)`", text)[1].split())
    assert (logged(quiz), quiz.calls()) == ({"quiz": [0.5, 0.9]}, 2)


def test_human_labels_correct_the_log_the_diff_and_the_page(quiz):
    quiz.edit("evals/quiz.py", '"correct")', '"correct", human="human")')
    quiz.edit("evals/quiz.py", "ctx.output == ctx.expected_output", "ctx.output != 'wrong'")
    quiz.skill(24)
    quiz.measured_commit()
    quiz.skill(28)
    quiz.edit("app/model.py", 'return "right" if', 'return ("right", "bluff")[int(number) > 15] if')
    quiz.measured_commit()
    assert logged(quiz) == {"quiz": [0.7, 0.6]}
    rows = [row for run in quiz.store.runs() for row in quiz.store.rows(run.arms[0].sheet)]
    with quiz.store.journal() as journal:
        for case, _, output, _ in rows:
            right = json.dumps(output.value == '"right"')
            journal.append(Label(case.key, digest(output.value), "human", right, now()))
    assert logged(quiz) == {"quiz": pytest.approx([0.4, 0.6])}
    found = diff(quiz.store.project, ["HEAD~1", "HEAD"])
    (arm,) = found["arms"]
    assert [flip["case"] for flip in arm["worse"]] == [f"q{n}" for n in range(16, 24)]
    assert (arm["better"], arm["regression"], len(rows)) == ([], True, 2 * CASES)
    assert "40% corrected (judge 70%)" in as_text(diff_document(found))
    assert "accuracy: default 40%" in quiz.oryx("runs").stdout
    assert re.search(r"<h1>HEAD \(\w+\) is worse than HEAD~1 ", page("HEAD~1", "HEAD"))

    # People now pass the first ten and the last ten, which leaves the judge no better than chance.
    with quiz.store.journal() as journal:
        for case, _, output, _ in rows:
            right = json.dumps(not 10 <= int(case.name[1:]) < 30)
            journal.append(Label(case.key, digest(output.value), "human", right, now()))
    assert logged(quiz) == {"quiz": [0.5, 0.5]}
    assert all(point["corrected"] for point in metric_log(quiz.store.project)[0]["points"])
