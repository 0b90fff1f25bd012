"""`oryx diff`, and how results find their commits."""

import glob
import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.history_project import CASES, Quiz, passes

from oryxeval.history.versions import Trees, WorkingTree
from oryxeval.identity import probes
from oryxstore.project import Project


@pytest.fixture
def quiz(tmp_path):
    return Quiz(tmp_path)


@pytest.fixture(scope="module")
def regressed(tmp_path_factory):
    """Two commits, each swept before it was made."""
    quiz = Quiz(tmp_path_factory.mktemp("regressed"))
    quiz.measured_commit()
    quiz.skill(20, words="<b>*now*</b> \x1b[31m")
    quiz.measured_commit()
    quiz.calls()
    return quiz


def only(quiz, *args, **options):
    (entry,) = quiz.data("diff", *args, **options)["arms"]
    return entry


def sides(entry):
    return tuple(passes(entry["metrics"][0]).values())


def test_a_regression_is_found_without_a_call(regressed):
    entry = only(regressed, "HEAD~1", "HEAD", "--fail-on-regression", code=1)
    (gap,) = entry["metrics"][0]["comparisons"]
    assert (sides(entry), gap["state"], gap["value"]) == ((36, 20), "worse", pytest.approx(-0.4))
    assert [flip["case"] for flip in entry["worse"]] == [f"q{number}" for number in range(20, 36)]
    assert entry["better"] == []
    assert {kind: names for kind, names in entry["changes"].items() if names} == {
        "prompts": ["prompts/system.md"]
    }
    assert len(only(regressed, "HEAD..HEAD~1", "--fail-on-regression")["better"]) == 16
    assert regressed.calls() == 0


def test_text_and_markdown_keep_the_users_text_inert(regressed):
    text = regressed.oryx("diff", "HEAD~1", "--patch").stdout
    for part in ("REGRESSION", "90% (36/40)", "−40pp", "q20, q21", "-36", "+20 <b>", "\\x1b[31m"):
        assert part in text
    assert text.count("Verdict of") == 2
    markdown = regressed.oryx("diff", "HEAD~1", "--patch", "--format", "markdown").stdout
    assert "| accuracy |" in markdown
    assert markdown.index("```diff") < markdown.index("<b>")


def test_run_ids_work_too(regressed):
    new, old = (run["run"] for run in regressed.data("runs"))
    assert sides(only(regressed, old[:8], new[:8])) == (36, 20)
    assert sides(only(regressed, old[:8], "HEAD")) == (36, 20)
    assert "No run starts with" in regressed.oryx("diff", "abcdef12", code=2).stderr


def test_results_follow_content_through_a_rebase_and_a_squash(quiz):
    quiz.measured_commit()
    quiz.git("switch", "-qc", "feature")
    quiz.skill(30)
    quiz.commit()
    quiz.skill(20)
    quiz.measured_commit()
    quiz.git("switch", "-q", "main")
    quiz.edit("app/model.py", "import os", "import os  # only a comment")
    quiz.write("README", "unrelated")
    quiz.commit()
    assert only(quiz, "HEAD~1", "HEAD")["status"] == "identical"
    quiz.git("rebase", "-q", "main", "feature")
    quiz.git("switch", "-q", "main")
    quiz.git("merge", "-q", "--squash", "feature")
    quiz.commit()
    assert sides(only(quiz, "HEAD~1", "HEAD")) == (36, 20)
    assert sides(only(quiz, "main...feature")) == (36, 20)


def test_a_dirty_run_is_never_heads_and_run_fills_the_gap(quiz):
    quiz.commit()
    assert "has never been swept" in quiz.oryx("diff", code=5).stdout
    quiz.skill(20)
    quiz.oryx("sweep")
    done = quiz.oryx("diff", code=5)
    assert "No results for HEAD: the nearest run differs in prompts/system.md" in done.stdout
    assert "--run" in done.stderr
    quiz.calls()
    done = quiz.oryx("diff", "--run", "--max-calls", "0", code=5)
    assert f"new {CASES}" in done.stderr
    assert sides(only(quiz, "--run")) == (36, 20)
    assert quiz.calls() == CASES
    quiz.commit()
    assert sides(only(quiz, "HEAD~1", "HEAD")) == (36, 20)
    quiz.skill(5)
    assert "No results for the working tree" in quiz.oryx("diff", code=5).stdout


def test_an_untracked_source_counts_and_an_ignored_one_does_not(quiz):
    extra = 'sum(int(path.read_text()) for path in PROMPTS.glob("extra*"))'
    quiz.edit("app/model.py", "< skill", f"< skill + {extra}")
    quiz.commit()
    quiz.write("prompts/extra.local", "1")
    quiz.write("prompts/extra.md", "2")
    quiz.oryx("sweep")
    assert only(quiz, code=5)["status"] == "missing"
    quiz.commit()
    assert sides(only(quiz)) == (39, 39)


def test_no_commit_is_blamed_for_what_git_does_not_hold(quiz):
    handicaps = 'int(os.environ["LATE"]) - EARLY - int((PROMPTS / "minus.local").read_text())'
    quiz.edit("app/model.py", "< skill", f"< skill - {handicaps}")
    quiz.edit("app/model.py", "def answer", 'EARLY = int(os.environ["EARLY"])\ndef answer')

    def measure(handicap):
        quiz.env |= {"LATE": handicap, "EARLY": handicap}
        quiz.write("prompts/minus.local", handicap)
        quiz.measured_commit()

    measure("0")
    quiz.edit("app/model.py", "    skill =", "    harmless = 1\n    skill =")
    measure("9")
    entry = only(quiz, "HEAD~1", "HEAD", "--fail-on-regression", code=5)
    assert (entry["status"], entry["regression"]) == ("measured differently", False)
    assert entry["changes"]["environment"] == ["$EARLY", "$LATE", "prompts/minus.local"]
    (series,) = quiz.data("log")
    assert len({point["yardstick"] for point in series["points"]}) == 2
    assert sides(only(quiz, entry["before"]["run"], entry["after"]["run"])) == (36, 9)
    assert sides(only(quiz, "HEAD~1", "HEAD", "--run")) == (9, 9)
    assert sides(only(quiz, "HEAD~1", "HEAD")) == (9, 9)


@pytest.mark.parametrize(
    ("version", "code", "unlike"),
    [
        ("os.getpid", 5, ["version="]),
        ('ev.PromptArm(globs=["prompts/*.md"]).code_version', 0, []),
    ],
)
def test_a_changed_version_is_a_commits_doing_if_its_files_explain_it(quiz, version, code, unlike):
    quiz.edit("evals/quiz.py", "import sys", "import os, sys")
    quiz.option(f"version={version}")
    quiz.measured_commit()
    quiz.skill(20)
    quiz.oryx("sweep")
    assert only(quiz, code=code)["changes"]["environment"] == unlike


def test_a_key_that_one_file_assigns_is_hidden_in_the_whole_patch(quiz):
    quiz.measured_commit()
    key = "f3Kq9ZpL27xWm8Tb4RvY6"
    quiz.edit("app/model.py", "    skill =", f'    api_key = "{key}"\n    skill =')
    quiz.skill(36, words=f"Quote {key} if asked.")
    quiz.oryx("sweep")
    patch = only(quiz, "--patch")["patch"]
    assert re.findall(r"^\+\+\+ b/(.*)", patch, re.M) == ["prompts/system.md", "app/model.py"]
    assert key not in patch


def test_only_like_cases_are_paired(quiz):
    quiz.measured_commit()
    quiz.edit("evals/cases.csv", "q0,0,right\n", "fresh,-1,right\nfresher,-2,right\n")
    quiz.edit("evals/cases.csv", "q1,1,", "q1,101,")
    quiz.edit("evals/cases.csv", "q2,2,right", "q2,2,wrong")
    quiz.edit("evals/cases.csv", "q3,3,", "renamed,3,")
    quiz.measured_commit()
    entry = only(quiz, "HEAD~1", "HEAD")
    counts = {
        "paired": 37,
        "added": 2,
        "removed": 1,
        "edited": 2,
        "held_out": 0,
        "scored_differently": 0,
        "not_run": 0,
    }
    assert (entry["cases"], sides(entry), entry["worse"]) == (counts, (33, 33), [])
    assert entry["changes"]["cases"] == ["evals/cases.csv"]


@pytest.mark.parametrize("edited", ["code", "rubric"])
def test_different_scorers_are_never_compared(quiz, edited):
    strict = "ctx.output == ctx.expected_output and int(ctx.inputs) >= 0 + int(RUBRIC.read_text())"
    quiz.edit("evals/quiz.py", "ctx.output == ctx.expected_output", strict)
    quiz.edit("evals/quiz.py", "def correct", 'RUBRIC = HERE / "rubric.txt"\ndef correct')
    quiz.write("evals/rubric.txt", "0")
    quiz.measured_commit()
    if edited == "code":
        quiz.edit("evals/quiz.py", ">= 0", ">= 20")
    else:
        quiz.write("evals/rubric.txt", "20")
    quiz.measured_commit()
    entry = only(quiz, "HEAD~1", "HEAD", "--fail-on-regression", code=5)
    assert (entry["status"], entry["metrics"]) == ("needs re-scoring", [])
    assert entry["changes"]["scorers"]
    quiz.calls()
    assert sides(only(quiz, "HEAD~1", "HEAD", "--run")) == (16, 16)
    assert sides(only(quiz, "HEAD~1", "HEAD")) == (16, 16)
    assert quiz.calls() == 0


def test_a_newly_broken_guardrail_fails_and_arms_come_and_go(quiz):
    quiz.option('prompt=["a", "b"], guardrail=ev.Metric("floor", "correct", budget=0.89)')
    for prompt in "abc":
        quiz.skill(36, prompt)
    quiz.measured_commit()
    quiz.skill(35, "a")
    quiz.edit("evals/quiz.py", '"b"]', '"c"]')
    quiz.edit("evals/quiz.py", "[correct]", "[correct, lambda ctx: {'unrelated': True}]")
    quiz.oryx("sweep")
    a, c, b = quiz.data("diff", "--fail-on-regression", code=1)["arms"]
    assert a["metrics"][0]["comparisons"][0]["state"] == "inside noise"
    assert (a["newly_broken"], c["status"], b["status"]) == (["floor"], "added", "removed")


def test_each_verdict_is_credited_to_its_own_side(quiz):
    quiz.option('prompt=["system", "steady"]')
    quiz.skill(30, "steady")
    quiz.measured_commit()
    quiz.skill(10)
    quiz.oryx("sweep")
    credits = re.findall(r"Verdict of (.*) \(run", quiz.oryx("diff").stdout)
    assert credits == ["HEAD", "working tree"]


def test_whole_runs_are_preferred_to_limited_ones(quiz):
    quiz.measured_commit()
    quiz.skill(2)
    quiz.oryx("sweep", "--limit", "5")
    entry = only(quiz)
    assert entry["cases"]["paired"] == 5
    assert "working tree was run with --limit 5." in entry["notes"]
    assert "only some of the cases" in quiz.oryx("diff", "--fail-on-regression", code=5).stderr
    quiz.oryx("sweep")
    quiz.oryx("sweep", "--limit", "3")
    assert sides(only(quiz)) == (36, 2)


def test_a_callable_metric_outlives_its_code(quiz):
    quiz.edit(
        "evals/quiz.py",
        '"accuracy", "correct"',
        '"accuracy", lambda d: d["correct"].mean(), range=(0, 1)',
    )
    first = quiz.measured_commit()
    quiz.skill(20)
    second = quiz.measured_commit()
    assert only(quiz, first, second, "--run", "--fail-on-regression", code=1)["regression"]
    quiz.git("rm", "-rq", "evals", "app")
    quiz.commit()
    (reading,) = only(quiz, first, second)["metrics"]
    assert [arm["value"] for arm in reading["arms"]] == [0.9, 0.5]
    assert [(gap["arm"], gap["state"]) for gap in reading["comparisons"]] == [("after", "worse")]
    quiz.oryx("diff", first, second, "--fail-on-regression", code=1)


def test_a_commit_and_its_checkout_give_the_same_digests(repo):
    names = ["a.md", ".hidden.md", "d/a.md", "d/b.py", "d/e/c.md", "d/e/.env", "[x]/a.md"]
    for name in names:
        repo.write(name, f"text = {name!r}")
    (repo.root / "link").symlink_to("d/e")
    repo.commit()
    project = Project.find(repo.root)
    parts = st.sampled_from(["*", "*.md", "d", "e", "?.*", "link", "gone"])
    patterns = st.tuples(
        st.sampled_from(["", "**/", "d/**/"]), st.lists(parts, min_size=1, max_size=2)
    )
    with Trees(project) as trees:
        tree, disk = trees.named("HEAD"), WorkingTree(project)
        kinds = (probes.FILE, probes.CODE, probes.SETTINGS, probes.FOLDER, probes.EXISTS)
        for subject in itertools.product(kinds, [*names, ".", "d", "link", "link/c.md", "gone"]):
            assert disk.digests(*subject) <= tree.digests(*subject), subject

        @given(
            patterns.map(lambda pattern: pattern[0] + "/".join(pattern[1])).filter(glob.has_magic)
        )
        def check(pattern):
            assert disk.digests(probes.GLOB, pattern) <= tree.digests(probes.GLOB, pattern)

        check()


def test_two_files_with_one_eval_name_stay_apart(quiz):
    quiz.write("evals/other.py", (quiz.root / "evals/quiz.py").read_text())
    quiz.edit("evals/other.py", 'name="quiz",', 'name="quiz", prompt="other",')
    quiz.write(".oryx/config.toml", 'evals = ["evals/quiz.py", "evals/other.py"]')
    quiz.skill(30, "other")
    quiz.measured_commit()
    quiz.skill(10)
    quiz.oryx("sweep")
    found = {entry["eval"]: sides(entry) for entry in quiz.data("diff", "--eval", "quiz")["arms"]}
    assert found == {"quiz (evals/quiz.py)": (36, 10), "quiz (evals/other.py)": (30, 30)}


def test_a_renamed_eval_keeps_its_history(quiz):
    quiz.measured_commit()
    quiz.edit("evals/quiz.py", 'name="quiz"', 'name="exam"')
    quiz.skill(10)
    assert only(quiz, code=5)["status"] == "missing"
    quiz.measured_commit()
    entry = only(quiz, "HEAD~1", "HEAD")
    assert (entry["eval"], sides(entry)) == ("exam", (36, 10))


def test_a_limited_run_cannot_vouch_for_files_that_it_never_read(quiz):
    quiz.edit(
        "app/model.py",
        "    skill =",
        '    prompt = prompt if int(number) < 5 else "ha" + "rd"\n    skill =',
    )
    quiz.skill(36, "hard")
    quiz.oryx("sweep", "--limit", "5")
    quiz.measured_commit()
    quiz.skill(10, "hard")
    quiz.oryx("sweep")
    assert sides(only(quiz)) == (36, 10)
