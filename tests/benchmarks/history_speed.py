"""How fast history is: `python tests/benchmarks/history_speed.py`.

Builds a repository of 1,000 commits, of which every twentieth changes the prompt and is swept on
2,000 cases, and times whole processes against bare imports. Then times `head_state`, which every
sweep pays for, in a repository of 50,000 files.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from oryxstore.git import head_state
from oryxstore.records import Source

ORYX = str(Path(sys.executable).with_name("oryx"))
CASES, COMMITS, SWEPT_EVERY, FILES, TRIES = 2_000, 1_000, 20, 50_000, 7
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "ORYX_DIR"} | {
    f"GIT_{who}_{what}": "benchmark"
    for who in ("AUTHOR", "COMMITTER")
    for what in ("NAME", "EMAIL")
}
EVAL = """
from pathlib import Path
import oryxeval as ev

def answer(number):
    return "right" if int(number) < int(Path("prompts/system.md").read_text()) else "wrong"

def correct(ctx):
    return ctx.output == ctx.expected_output

ev.sweep(answer, cases=ev.load_cases("cases.csv", inputs="number"), evaluators=[correct],
         metric=ev.Metric("accuracy", "correct"))
"""


def run(root, *command):
    """The wall and CPU seconds of a command that must succeed."""
    cpu, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run(command, cwd=root, env=ENVIRONMENT, check=True, capture_output=True)
    return time.perf_counter() - wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


def commit(root):
    run(root, "git", "add", "-A")
    run(root, "git", "-c", "gc.auto=0", "commit", "-qm", "change")


def long_history(root):
    run(root, "git", "init", "-q")
    (root / "prompts").mkdir()
    (root / "eval.py").write_text(EVAL)
    rows = "".join(f"q{number},{number},right\n" for number in range(CASES))
    (root / "cases.csv").write_text("name,number,expected\n" + rows)
    for number in range(COMMITS):
        (root / "notes.txt").write_text(str(number))
        if number % SWEPT_EVERY == 0:
            (root / "prompts/system.md").write_text(str(CASES - number))
            run(root, ORYX, "sweep", "eval.py")
        commit(root)
    run(root, "git", "gc", "-q")


def time_commands(root):
    commands = {
        "imports": (sys.executable, "-c", "import duckdb, dulwich.repo, click"),
        "oryx diff (goal: 4x)": (ORYX, "diff", f"HEAD~{SWEPT_EVERY}", "HEAD"),
        "oryx log (goal: 6x)": (ORYX, "log"),
    }
    rounds = [[run(root, *command) for command in commands.values()] for _ in range(TRIES + 1)]
    medians = [
        [statistics.median(figures) for figures in zip(*tries, strict=True)]
        for tries in zip(*rounds[1:], strict=True)
    ]
    for name, (wall, cpu) in zip(commands, medians, strict=True):
        ratios = f"{wall / medians[0][0]:.1f}x wall, {cpu / medians[0][1]:.1f}x CPU"
        print(f"{name:22} {wall:.2f} s wall  {cpu:.2f} s CPU  {ratios}")


def time_head_state(root):
    run(root, "git", "init", "-q")
    for number in range(FILES):
        path = root / f"{number % 500}/{number}.txt"
        path.parent.mkdir(exist_ok=True)
        path.write_text(str(number % 100))
    commit(root)
    sources = [Source("prompt", "file", f"{number}/{number}.txt", "") for number in range(20)]
    started = time.process_time()
    assert head_state(root, sources)[2] is False
    print(f"head_state, {FILES:,} files: {(time.process_time() - started) * 1000:.0f} ms CPU")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as history, tempfile.TemporaryDirectory() as wide:
        long_history(Path(history))
        time_commands(Path(history))
        time_head_state(Path(wide))
