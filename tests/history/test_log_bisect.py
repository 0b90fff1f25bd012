"""`oryx log` and `oryx bisect`."""

import pytest
from support.history_project import CASES, Quiz


@pytest.fixture
def quiz(tmp_path):
    return Quiz(tmp_path)


def commits_with(quiz, *skills):
    shas = []
    for step, skill in enumerate(skills):
        quiz.skill(skill, words=f"step {step}")
        shas.append(quiz.commit(f"skill {skill}"))
    return shas


def test_log_gives_each_commit_its_own_result(quiz):
    quiz.measured_commit("first")
    quiz.skill(30)
    quiz.commit("never swept")
    quiz.skill(20)
    quiz.measured_commit("worse \x1b[31m")
    quiz.edit("app/model.py", "import os", "import os  # a comment")
    quiz.commit("comment")
    quiz.edit("evals/cases.csv", "q0,0,right", "q0,0,wrong")
    quiz.measured_commit("new answer key")
    (series,) = quiz.data("log")
    points = series["points"]
    assert [point["commit"] for point in points] == quiz.git("rev-list", "HEAD").split()
    assert [point["score"] and point["score"]["passes"] for point in points] == [
        19,
        20,
        20,
        None,
        36,
    ]
    prompt = ["prompts/system.md"]
    assert [point["changed"] for point in points] == [["evals/cases.csv"], [], prompt, prompt, []]
    assert points[0]["yardstick"] != points[1]["yardstick"] == points[4]["yardstick"]
    lines = quiz.oryx("log", "HEAD~3..HEAD").stdout.splitlines()
    assert [line[:7] for line in lines if "●" in line] == [p["commit"][:7] for p in points[:3]]
    assert all(part in lines[4] for part in ("50%", "[34%, 66%] (2)", "\\x1b[31m", *prompt))
    assert "Did you mean 'accuracy'" in quiz.oryx("log", "--metric", "acuracy", code=2).stderr


def test_bisect_pays_for_five_of_64_commits(quiz):
    good = quiz.commit("good")
    for number in range(64):
        if number % 8 == 3:
            quiz.skill(36 if number < 43 else 15, words=f"wording {number}")
        quiz.write("notes.txt", str(number))
        quiz.edit("app/model.py", "import os", f"import os  # {number}")
        quiz.commit(f"commit {number}")
    done = quiz.oryx("bisect", good, "HEAD")
    assert "FIRST BAD COMMIT" in done.stdout
    assert f"{quiz.git('rev-parse', 'HEAD~20')[:12]}  commit 43  (prompts/system.md)" in done.stdout
    assert done.stderr.index("bisecting 64 commits") < done.stderr.index("new 40")
    assert quiz.calls() == 5 * CASES
    assert quiz.data("diff", "HEAD~21", "HEAD~20")["regression"]


def test_a_slow_decline_gives_a_range(quiz):
    shas = commits_with(quiz, 36, 32, 28, 24, 20)
    found = quiz.data("bisect", shas[0], shas[-1])
    assert (found["outcome"], found["commit"], found["drop"]["state"]) == ("range", None, "worse")
    assert [suspect["commit"] for suspect in found["suspects"]] == shas[1:3]
    assert found["calls"] == quiz.calls() == 4 * CASES


def test_noise_names_nothing(quiz):
    shas = commits_with(quiz, 36, 35, 33)
    found = quiz.data("bisect", shas[0], shas[-1], code=3)
    assert (found["outcome"], found["suspects"]) == ("not worse", [])
    assert quiz.calls() == 2 * CASES
    assert "not an ancestor" in quiz.oryx("bisect", shas[-1], shas[0], code=2).stderr


def test_a_commit_that_cannot_run_widens_the_answer(quiz):
    shas = commits_with(quiz, 36, "broken", 10)
    found = quiz.data("bisect", shas[0], shas[-1])
    assert (found["outcome"], [s["commit"] for s in found["suspects"]]) == ("range", shas[1:])


def test_a_dependency_that_only_the_middle_has_is_found(quiz):
    """Neither end reads detour.md, so at first its commit looks like no change."""
    quiz.option('prompt=["system", "steady"]')
    quiz.skill(36, "steady")
    quiz.skill(36, "detour")
    good = quiz.commit()
    quiz.edit("app/model.py", "{prompt}.md", "detour.md")
    quiz.commit()
    quiz.skill(10, "detour")
    culprit = quiz.commit()
    quiz.edit("app/model.py", "detour.md", "{prompt}.md")
    quiz.skill(10)
    quiz.commit()
    found = quiz.data("bisect", good, "HEAD")
    assert (found["arm"], found["commit"]) == ("system", culprit)


def test_a_cap_holds_for_the_whole_search(quiz):
    shas = commits_with(quiz, 36, 35, 10)
    quiz.oryx("bisect", shas[0], shas[-1], "--max-calls", "50", code=5)
    assert quiz.calls() == 50
