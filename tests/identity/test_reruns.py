"""What each edit costs, counted in real calls across real processes.

The selected scenarios share three processes. They run as `python FILE` would. Then a clone gets
the edits, and `oryx sweep` runs there from another working directory. Last, `oryx status` is shown
the unedited files with the clone's store, which proves that only the edits made anything run.
"""

import os
import pickle
import re
import shutil
import sys
from collections import defaultdict
from typing import NamedTuple

import pytest
from conftest import ORYX, Workspace
from filelock import FileLock
from support.scenarios import ENVIRONMENT, SCENARIOS

EVAL_FILE = """\
import os
from pathlib import Path
from tally import tally
HERE = Path(__file__).parent
os.environ["ORYX_DIR"] = str(HERE.parent / "stores" / HERE.name)
CASES, OPTIONS = [{{"inputs": "p"}}, {{"inputs": "q"}}], {{}}
{code}
import oryxeval as ev
ev.sweep(answer, name="{name}", **({{"cases": CASES}} if CASES else {{}}), **OPTIONS)
"""
TALLY = """
    def tally(scenario, stage, mark="."):
        with open(__file__ + ".txt", "a") as log:
            log.write(f"{scenario} {stage} {mark}\\n")
"""
AS_PYTHON_WOULD = """
    import os, runpy, sys
    for file in sys.argv[1:]:
        sys.path.insert(0, os.path.dirname(file))
        runpy.run_path(file, run_name="__main__")
        folder = sys.path.pop(0)
        for name, module in list(sys.modules.items()):
            if (getattr(module, "__dict__", {}).get("__file__") or "").startswith(folder):
                del sys.modules[name]
"""


class Outcome(NamedTuple):
    marks: dict
    bills: dict

    def cost(self, scenario):
        return tuple("".join(sorted(self.marks[scenario.name, s])) for s in ("call", "score"))


def apply(path, *change):
    """Replace text in a file, give it new text, or have a function write it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if len(change) == 2:
        assert change[0] in path.read_text(), path
        path.write_text(path.read_text().replace(*change))
    elif callable(change[0]):
        change[0](path)
    else:
        path.write_text(change[0])


def lay_out(project, scenarios):
    project.write("lib/tally.py", TALLY)
    project.write("each.py", AS_PYTHON_WOULD)
    for scenario in scenarios:
        code = re.sub(
            r"(CALL|SCORE)\(",
            lambda found, name=scenario.name: f"tally('{name}', '{found[1].lower()}', ",
            scenario.code,
        )
        script = EVAL_FILE.format(code=code, name=scenario.name)
        for name, content in (scenario.files | {"eval.py": script}).items():
            apply(project.root / scenario.name / name, content)


def run_all(project, scenarios, command, edited=False, cwd="."):
    log = project.write("lib/tally.py.txt", "")
    env = {name: values[edited] for name, values in ENVIRONMENT.items() if values[edited]}
    env |= {"PYTHONPATH": str(project.root / "lib"), "PYTHONDONTWRITEBYTECODE": "1"}
    env |= {"HOME": str(project.root.with_name("home"))}
    start = [sys.executable, project.root / "each.py"] if command == "python" else [ORYX, command]
    files = [project.root / scenario.name / "eval.py" for scenario in scenarios]
    done = project.run(*start, *files, env=env, cwd=cwd, code=None)
    assert done.returncode == 0, done.stderr[-700:]
    told = done.stdout if command == "status" else done.stderr
    marks = defaultdict(list)
    for scenario, stage, mark in map(str.split, log.read_text().splitlines()):
        marks[scenario, stage].append(mark)
    bills = {block.split()[0]: block for block in re.split(r"(?m)^(?=\S+ · )", told) if block}
    return Outcome(marks, bills)


def copy_of(project, name):
    clone = Workspace(project.root.with_name(name))
    shutil.copytree(project.root, clone.root, dirs_exist_ok=True)
    return clone


def run_and_edit_and_undo(folder, scenarios):
    repo = Workspace(folder / "project")
    repo.git("init", "-q")
    lay_out(repo, scenarios)
    first = run_all(repo, scenarios, "python")

    clone = copy_of(repo, "clone")
    for scenario in scenarios:
        for name, *change in scenario.edits:
            apply(clone.root / scenario.name / name, *change)
    edited = run_all(clone, scenarios, "sweep", edited=True, cwd="lib")

    unedited = copy_of(repo, "unedited")
    shutil.copytree(clone.root / "stores", unedited.root / "stores", dirs_exist_ok=True)
    apply(folder / "home" / ".cache" / "p.md", "one")  # All three share it.
    return first, edited, run_all(unedited, scenarios, "status")


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    """Made once, also where several processes share the tests."""
    tests = [test for test in request.session.items if test.path == request.path]
    scenarios = [test.callspec.params["scenario"] for test in tests]
    base = tmp_path_factory.getbasetemp()
    saved = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "reruns.pickle"
    with FileLock(f"{saved}.lock"):
        if not saved.exists():
            made = run_and_edit_and_undo(tmp_path_factory.mktemp("reruns"), scenarios)
            saved.write_bytes(pickle.dumps(made))
    return pickle.loads(saved.read_bytes())


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_an_edit_costs_what_it_touches_and_undoing_it_costs_nothing(outcomes, scenario):
    first, edited, undone = outcomes
    assert first.cost(scenario)[0]

    calls, scores = edited.cost(scenario)
    bill = edited.bills[scenario.name]
    assert calls == scenario.calls, bill
    assert f"new {len(calls)}" in bill
    assert scenario.scores in (None, scores), bill
    assert (scenario.reason or "") in bill

    assert undone.cost(scenario) == ("", "")
    bill = undone.bills[scenario.name]
    assert bool(re.search(r"(?m)new 0$", bill)) == scenario.reusable, bill
