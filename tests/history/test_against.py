"""`oryx sweep --against REF`, and prompt arms in a sweep."""

import json
import shutil
import textwrap

import pytest
from support.history_project import CASES, Quiz, passes

from oryxstore.git.checkouts import WORTH_KEEPING


@pytest.fixture
def quiz(tmp_path):
    return Quiz(tmp_path)


def state_of(quiz):
    files = (path for path in quiz.root.rglob("*") if path.is_file() and ".oryx" not in path.parts)
    # The store has git ignore it, in .git/info/exclude.
    return {
        path: path.read_bytes() for path in files if not {"__pycache__", "exclude"} & {*path.parts}
    }


def test_old_code_and_prompts_run_on_todays_cases_and_scorers(quiz):
    quiz.commit()
    quiz.git("tag", "v1")
    quiz.skill(10)
    quiz.commit()
    quiz.edit("app/model.py", "< skill", "< skill + 5")
    quiz.edit("evals/cases.csv", "q39,39,", "q39,-1,")
    quiz.edit("evals/quiz.py", "return ctx.output ==", "return ctx.inputs != '0' and ctx.output ==")
    before = state_of(quiz)
    done = quiz.oryx("sweep", "--against", "v1", "--against", "HEAD", "--format", "json")
    primary = json.loads(done.stdout)[0]["primary"]
    assert passes(primary) == {"v1": 36, "HEAD": 10, "default": 15}
    assert [(gap["against"], gap["state"]) for gap in primary["comparisons"]] == [
        ("v1", "worse"),
        ("HEAD", "better"),
    ]
    assert "its own evals/quiz.py" in done.stderr
    assert quiz.calls() == 3 * CASES
    assert state_of(quiz) == before
    (row,) = quiz.query("SELECT DISTINCT commit, dirty FROM results WHERE arm = 'v1'")
    assert row == {"commit": quiz.git("rev-parse", "v1"), "dirty": False}
    assert list((quiz.root / ".oryx/local/checkouts").iterdir()) == []


def test_each_arm_meets_its_twin_and_stored_results_are_free(quiz):
    quiz.option('prompt=["a", "b"]')
    quiz.skill(36, "a")
    quiz.skill(20, "b")
    quiz.measured_commit()
    quiz.calls()
    quiz.skill(5, "b")
    (verdict,) = quiz.data("sweep", "--against", "main")
    gaps = {(g["arm"], g["against"]): g["value"] for g in verdict["primary"]["comparisons"]}
    assert gaps == {("a", "a@main"): 0, ("b", "b@main"): pytest.approx(-15 / CASES)}
    assert quiz.calls() == CASES


def test_an_ignored_eval_file_still_finds_the_commits_tree(quiz):
    quiz.write(".gitignore", "evals/\n__pycache__/\n")
    quiz.edit("evals/quiz.py", "Path(__file__).parent", "Path(__file__).resolve().parent")
    quiz.edit(
        "evals/quiz.py", 'name="quiz",', 'name="quiz", prompt=str(HERE.parent / "prompts/system"),'
    )
    quiz.commit()
    quiz.skill(10)
    assert quiz.against("HEAD") == {"HEAD": 36, "default": 10}


FINDER = """
    import sys
    from importlib.util import spec_from_file_location

    class Finder:
        @staticmethod
        def find_spec(name, path=None, target=None):
            if name == "app":
                return spec_from_file_location(name, {init!r})

    sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("install", ["path", "finder", "copy"])
def test_an_installed_project_does_not_leak_into_the_baseline(tmp_path, install):
    quiz = Quiz(tmp_path, package="src/app")
    quiz.edit("src/app/model.py", "Path(__file__).parents[2]", "Path()")
    quiz.commit()
    quiz.edit("src/app/model.py", "< skill", "< skill - 30")
    site = tmp_path / "site-packages"
    if install == "finder":
        init = str(quiz.root / "src/app/__init__.py")
        quiz.write(site / "sitecustomize.py", FINDER.format(init=init))
    elif install == "copy":
        shutil.copytree(quiz.root / "src/app", site / "app")
        link = {"url": quiz.root.as_uri(), "dir_info": {}}
        quiz.write(site / "app-1.dist-info/direct_url.json", json.dumps(link))
    path = quiz.root / "src" if install == "path" else site
    assert quiz.against("HEAD", env={"PYTHONPATH": str(path)}) == {"HEAD": 36, "default": 6}


@pytest.mark.parametrize("when", ["at import", "in a call"])
def test_an_absolute_path_to_todays_prompts_is_refused(quiz, when):
    quiz.edit("app/model.py", "Path(__file__).parents[1]", f"Path({str(quiz.root)!r})")
    if when == "at import":
        quiz.edit(
            "app/model.py", "def answer", 'TEXT = (PROMPTS / "system.md").read_text()\ndef answer'
        )
        quiz.edit("app/model.py", '(PROMPTS / f"{prompt}.md").read_text()', "TEXT")
    quiz.commit()
    quiz.skill(10)
    error = quiz.oryx("sweep", "--against", "HEAD", code=2).stderr
    assert "reads today's prompts/system.md by its absolute path" in error


def test_ignored_files_are_todays_and_unavailable_ones_matter_only_when_read(quiz, tmp_path):
    quiz.edit("app/model.py", "< skill", '< skill + int((PROMPTS / "bonus.local").read_text())')
    quiz.write("prompts/bonus.local", "2")
    (quiz.root / "elsewhere").symlink_to(quiz.write(tmp_path / "outside.md", "7"))
    quiz.commit()
    quiz.skill(10)
    assert quiz.against("HEAD") == {"HEAD": 38, "default": 12}
    (quiz.root / "prompts/system.md").unlink()
    (quiz.root / "prompts/system.md").symlink_to(tmp_path / "outside.md")
    quiz.commit()
    quiz.write(tmp_path / "outside.md", "8")
    assert "outside the repository" in quiz.oryx("sweep", "--against", "HEAD", code=2).stderr


WRITER = """
    import shutil
    import sqlite3

    KEPT = PROMPTS.parent / "kept.local"
    with open(PROMPTS / "log.local", "a") as log:
        log.write(" and old code")
    assert (PROMPTS / "log.local").read_text() == "mine and old code"
    (KEPT / "deep/new.txt").write_text((KEPT / "deep/a.txt").read_text())
    (KEPT / "deep/new.txt").replace(KEPT / "deep/a.txt")
    (KEPT / "b.txt").unlink()
    shutil.rmtree(KEPT / "tree")
    sqlite3.connect(KEPT / "index.db").executescript("CREATE TABLE migrated (x)")
"""


def test_old_code_writes_to_copies_of_ignored_files(quiz):
    model = (quiz.root / "app/model.py").read_text()
    quiz.write("app/model.py", model + textwrap.dedent(WRITER))
    quiz.commit()
    quiz.write("app/model.py", model)
    names = ["deep/a.txt", "b.txt", "tree/c.txt"]
    mine = {quiz.write(f"kept.local/{name}", "mine"): "mine" for name in names}
    mine |= {
        quiz.write("kept.local/index.db", ""): "",
        quiz.write("prompts/log.local", "mine"): "mine",
    }
    assert quiz.against("HEAD") == {"HEAD": 36, "default": 36}
    now = [quiz.root / "prompts/log.local", *(quiz.root / "kept.local").rglob("*.*")]
    assert {path: path.read_text() for path in now} == mine


def test_evals_of_one_name_in_one_file_each_meet_their_own_past(quiz):
    script = (quiz.root / "evals/quiz.py").read_text()
    again = script[script.index("ev.sweep(") :].replace('"quiz",', '"quiz", prompt="other",')
    quiz.write("evals/quiz.py", script + again)
    quiz.skill(20, "other")
    quiz.commit()
    quiz.skill(10)
    verdicts = quiz.data("sweep", "--against", "HEAD")
    found = [passes(verdict["primary"]) for verdict in verdicts]
    assert found == [{"HEAD": 36, "default": 10}, {"HEAD": 20, "default": 20}]
    found = {each["eval"]: passes(each["metrics"][0]) for each in quiz.data("diff")["arms"]}
    assert found == {"quiz": {"before": 36, "after": 10}, "quiz #2": {"before": 20, "after": 20}}


TYPED = """
    from dataclasses import dataclass

    @dataclass
    class Turn:
        number: int

        def value(self):
            return self.number

    def ask(turn):
        return answer(turn.value())

"""


def test_typed_inputs_arrive_as_the_commits_own_class(quiz):
    quiz.edit("evals/quiz.py", "def correct", textwrap.dedent(TYPED) + "def correct")
    quiz.edit("evals/quiz.py", "    answer,", "    ask,")
    quiz.edit("evals/quiz.py", 'inputs="number"', "inputs=Turn")
    quiz.measured_commit()
    quiz.calls()
    quiz.edit("evals/quiz.py", "return self.number", "return self.number + 6")
    quiz.edit("evals/cases.csv", "q39,39,", "q39,31,")
    assert quiz.against("HEAD") == {"HEAD": 37, "default": 30}
    assert quiz.calls() == CASES + 1


def test_a_broken_baseline_is_explained(quiz):
    quiz.edit("app/model.py", "import os", "import os, gone_module")
    quiz.commit()
    quiz.edit("app/model.py", ", gone_module", "")
    quiz.edit("app/model.py", "    skill =", "    os._exit(9)\n    skill =")
    quiz.commit()
    quiz.edit("app/model.py", "    os._exit(9)\n", "")
    error = quiz.oryx("sweep", "--against", "HEAD~1", code=2).stderr
    assert "gone_module" in error
    assert 'File "app/model.py"' in error
    assert "ended with status 9" in quiz.oryx("sweep", "--against", "HEAD", code=5).stderr


def test_converted_line_endings_in_a_sha256_worktree_cost_nothing(tmp_path):
    quiz = Quiz(tmp_path, "--object-format=sha256")
    quiz.git("config", "core.autocrlf", "true")
    quiz.commit()
    quiz.git("worktree", "add", "-q", "--detach", tmp_path / "linked")
    quiz.root = tmp_path / "linked"
    assert b"\r\n" in (quiz.root / "prompts/system.md").read_bytes()
    quiz.oryx("sweep", cwd="evals")
    assert quiz.data("diff")["arms"][0]["status"] == "identical"
    assert quiz.calls() == CASES
    (quiz.root / "prompts/system.md").write_bytes(b"10\r\n")
    assert quiz.against("HEAD", cwd="evals") == {"HEAD": 36, "default": 10}
    assert quiz.calls() == CASES


PROMPT_ARMS = """
    import os
    import oryxeval as ev

    def answer(number, prompts):
        with open(os.environ["CALL_LOG"], "a") as log:
            log.write(".")
        folder = {folder}
        return {{"correct": int(number) < int((folder / "system.md").read_text().split()[0])}}

    ev.sweep(
        answer,
        cases=ev.load_cases("evals/cases.csv", inputs="number"),
        metric=ev.Metric("accuracy", "correct"),
        prompts={arms},
    )
"""


def test_prompt_arms_are_keyed_by_content(quiz):
    live = 'ev.PromptArm(globs="prompts/*.md", subdir="prompts")'
    old = 'ev.PromptArm(ref="HEAD", paths="prompts", subdir="prompts")'
    quiz.write("evals/quiz.py", PROMPT_ARMS.format(folder="prompts.dir()", arms=f"[{live}]"))
    quiz.measured_commit()
    quiz.calls()
    quiz.skill(10)
    quiz.edit("evals/quiz.py", live, f"{old}, {live}")
    assert quiz.against() == {"prompts@HEAD": 36, "prompts": 10}
    assert quiz.calls() == CASES
    quiz.commit()
    assert quiz.against() == {"prompts@HEAD": 10, "prompts": 10}
    assert quiz.calls() == 0
    entry = next(arm for arm in quiz.data("diff", "HEAD~1", "HEAD")["arms"] if arm["metrics"])
    assert passes(entry["metrics"][0]) == {"before": 36, "after": 10}


def test_a_ref_asked_for_inside_a_call_is_never_stale(quiz):
    folder = 'ev.git_tree(prompts, "prompts") / "prompts"'
    quiz.write("evals/quiz.py", PROMPT_ARMS.format(folder=folder, arms='["main"]'))
    quiz.commit()
    assert quiz.against() == {"main": 36}
    quiz.skill(10)
    quiz.commit()
    quiz.skill(36)
    assert quiz.against() == {"main": 10}


def test_old_code_does_not_inherit_what_todays_script_set(quiz):
    """The second eval's process starts only once today's script has run that far."""
    quiz.edit("app/model.py", "< skill", '< skill - int(os.environ["HANDICAP"])')
    script = (quiz.root / "evals/quiz.py").read_text()
    again = script[script.index("ev.sweep(") :].replace('"quiz",', '"again",')
    setting = 'import os\nos.environ.setdefault("HANDICAP", "1")\n'
    quiz.write("evals/quiz.py", setting + script + again)
    quiz.commit()
    quiz.edit("evals/quiz.py", '"HANDICAP", "1"', '"HANDICAP", "6"')
    verdicts = quiz.data("sweep", "--against", "HEAD")
    assert [passes(each["primary"]) for each in verdicts] == [{"HEAD": 35, "default": 30}] * 2


def test_an_eval_file_does_not_inherit_what_the_one_before_set(quiz):
    quiz.edit("app/model.py", "< skill", '< skill - int(os.environ["HANDICAP"])')
    setting = 'import os\nos.environ.setdefault("HANDICAP", "{}")\n'
    script = (quiz.root / "evals/quiz.py").read_text()
    quiz.write("evals/quiz.py", setting.format(1) + script)
    quiz.write("evals/second.py", setting.format(2) + script.replace('"quiz",', '"second",'))
    quiz.commit()
    quiz.edit("evals/second.py", '"HANDICAP", "2"', '"HANDICAP", "6"')
    verdicts = quiz.data("sweep", "evals/quiz.py", "evals/second.py", "--against", "HEAD")
    found = [passes(each["primary"]) for each in verdicts]
    assert found == [{"HEAD": 35, "default": 35}, {"HEAD": 34, "default": 30}]


def test_a_kept_checkout_that_was_edited_is_repaired(quiz):
    """The two processes each check half of its folders, and this prompt is in the later half."""
    for number in range(WORTH_KEEPING):
        quiz.write(f"data/{number}.txt", "")
    quiz.commit()
    assert quiz.against("HEAD") == {"HEAD": 36, "default": 36}
    (kept,) = quiz.root.glob(".oryx/local/checkouts/*/tree/*/prompts/system.md")
    kept.write_text("11")
    assert quiz.against("HEAD") == {"HEAD": 36, "default": 36}
