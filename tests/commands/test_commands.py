"""`oryx sweep`, `status`, `runs` and `show`, as real processes."""

import json
import os
import pty
import subprocess
import sys
from textwrap import dedent

import pytest
from conftest import ORYX

EVAL = """
    from pathlib import Path
    import oryxeval as ev

    HERE = Path(__file__).parent

    def answer(n, prompt):
        with open(HERE / "calls.log", "a") as log:
            log.write("call\\n")
        return (HERE / f"{prompt}.md").read_text()

    def polite(ctx):
        return "please" in ctx.output

    result = ev.sweep(answer, cases=[{"input": n} for n in range(8)], prompt=["old", "new"],
                      evaluators=[polite], metric=ev.Metric("polite", "polite"))
    result.verdict()
    print("best:", result.best()[0])
"""


@pytest.fixture
def project(repo):
    repo.write("evals/tone.py", EVAL)
    repo.write("evals/old.md", "Go.")
    repo.write("evals/new.md", "Go, please.")
    repo.write(".oryx/config.toml", 'evals = ["evals/*.py"]')
    repo.write(".gitignore", "*.log\n")
    repo.commit()
    return repo


def calls(project):
    log = project.root / "evals/calls.log"
    return len(log.read_text().split()) if log.exists() else 0


def test_from_the_bill_to_a_stored_verdict(project):
    assert "cached 0 · new 16" in project.oryx("sweep", "--dry-run").stdout
    assert calls(project) == 0

    done = project.oryx("sweep")
    assert "8 cases × 2 arms × 1 rep = 16 calls" in done.stderr
    assert done.stdout.count("VERDICT") == 1
    assert "(8/8)" in done.stdout
    assert "best: new" in done.stdout
    assert project.git("status", "--porcelain") == ""

    files = sorted((project.root / ".oryx/objects").rglob("*"))
    assert "cached 16 · new 0" in project.python("tone.py", cwd="evals").stderr
    assert sorted((project.root / ".oryx/objects").rglob("*")) == files

    (run,) = json.loads(project.oryx("runs", "--format", "json").stdout)
    assert (run["commit"], run["branch"]) == (project.git("rev-parse", "HEAD"), "main")
    assert run["dirty"] is False
    assert len(set(run["cells"].values())) == 2

    (project.root / "evals/tone.py").unlink()
    assert done.stdout.split("best:")[0] in project.oryx("show", run["run"][:6]).stdout


def test_an_unchanged_sweep_loads_no_heavy_library(project):
    project.edit("evals/tone.py", "result.best()[0]", "result.name")
    first = project.oryx("sweep").stdout
    again = project.oryx("sweep", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert again.stdout == first
    loaded = {line.rpartition("|")[2].strip() for line in again.stderr.splitlines()}
    assert loaded & {"duckdb", "numpy", "pandas", "pyarrow", "pydantic"} == {"duckdb"}


def test_help_loads_no_heavy_library():
    script = """
        import sys
        from oryxeval.commands.main import main

        for words in [[], *([name] for name in main.commands)]:
            main([*words, "--help"], standalone_mode=False)
        print({"duckdb", "dulwich", "numpy", "pydantic", "rich"} & set(sys.modules))
    """
    done = subprocess.run([sys.executable, "-c", dedent(script)], capture_output=True, text=True)
    assert done.stdout.endswith("set()\n")


def test_flags_apply_to_every_eval_and_json_is_clean(project):
    done = project.oryx("sweep", "--limit", 3, "--repeats", 2, "--format", "json")
    (verdict,) = json.loads(done.stdout)
    assert (verdict["cases"], verdict["repeats"], calls(project)) == (3, 2, 12)
    capped = project.oryx("sweep", "--max-calls", 4, code=5)
    assert "Kept 4 new outputs; the next run makes the other 6" in capped.stderr


def test_the_order_of_flags_makes_no_new_run(project):
    project.oryx("sweep", "--limit", 3, "--repeats", 2)
    project.oryx("sweep", "--repeats", 2, "--limit", 3)
    assert len(json.loads(project.oryx("runs", "--format", "json").stdout)) == 1


def test_status_explains_and_adopt_keeps_the_outputs(project):
    project.oryx("sweep")
    project.edit("evals/tone.py", "    return (HERE", "    n += 0\n    return (HERE")
    status = project.oryx("status", "-v").stdout
    assert "8 new: evals/tone.py: answer changed" in status
    assert "scorer polite depends on" in status

    assert "cached 16 · new 0" in project.oryx("sweep", "--adopt").stderr
    assert "16 outputs adopted" in project.oryx("show").stdout
    assert calls(project) == 16

    project.write("evals/old.md", "Now, please.")
    assert "8 new: evals/old.md changed" in project.oryx("sweep").stderr
    assert calls(project) == 24


def test_two_eval_folders_keep_their_own_helpers(folder):
    for name in "ab":
        folder.write(f"{name}/helper.py", f"WORD = {name!r}")
        folder.write(
            f"{name}/run.py",
            """
            import helper, oryxeval as ev
            ev.sweep(lambda n: helper.WORD, cases=[{"input": 1}], name=helper.WORD)
            """,
        )
    folder.write(".oryx/config.toml", 'evals = ["*/run.py"]')
    folder.oryx("sweep")
    rows = folder.query("select eval, output, commit from results order by eval")
    assert rows == [{"eval": name, "output": name, "commit": None} for name in "ab"]


def test_errors_are_one_message_or_the_users_own_frames(folder):
    assert "oryx init" in folder.oryx("sweep", code=2).stderr
    folder.write("empty.py", "x = 1")
    assert "holds no eval" in folder.oryx("sweep", "empty.py", code=2).stderr
    folder.write("bad.py", "def load():\n    return {}['key']\nload()")
    message = folder.oryx("sweep", "bad.py", code=2).stderr
    assert "line 2, in load" in message
    assert "oryxeval" not in message


def test_a_terminal_is_asked_first_and_shown_a_bar(project):
    at_once = "from oryxeval.render import console\nconsole._BAR_EVERY = 0\n"
    project.edit("evals/tone.py", "HERE = ", f"{at_once}HERE = ")
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [ORYX, "sweep"],
        cwd=project.root,
        env=project.env | {"TERM": "xterm"},
        stdin=theirs,
        stderr=theirs,
        stdout=subprocess.DEVNULL,
    )
    os.close(theirs)
    screen = b""
    while b"[y/N]" not in screen:
        screen += os.read(ours, 4096)
    assert calls(project) == 0
    os.write(ours, b"y\n")
    while b" left" not in screen:
        screen += os.read(ours, 4096)
    assert process.wait(60) == 0
    os.close(ours)
    assert calls(project) == 16
