"""How history grows with a project: `python tests/benchmarks/history_growth.py`.

Times `oryx diff` with nothing changed on many runs and many arms, against a small store. Then times
a cached `oryx sweep --against` in a repository of 30,000 files, against a cached sweep there.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from history_speed import ORYX, commit, run

CASES, FILES, TRIES = 200, 30_000, 3
EVAL = """
import oryxeval as ev

def answer(number, skill):
    return {{"correct": int(number) < skill}}

ev.sweep(answer, cases=ev.load_cases("cases.csv", inputs="number"), metric="correct",
         skill=list(range({arms})), reset={reset})
"""
SWEEPS = """
import sys
from pathlib import Path
from oryxeval.engine.run import Sweep
from oryxeval.engine.script import Host, run_script

for _ in range(int(sys.argv[1])):
    run_script(Path("eval.py").resolve(), Host(Sweep))
"""


def swept(root, runs, arms):
    root.mkdir()
    run(root, "git", "init", "-q")
    (root / "eval.py").write_text(EVAL.format(arms=arms, reset=runs > 1))
    (root / "cases.csv").write_text("number\n" + "".join(f"{n}\n" for n in range(CASES)))
    commit(root)
    run(root, sys.executable, "-c", SWEEPS, str(runs))
    return root


def compare(commands):
    """Each is a folder and a command. The others are measured against the first."""
    rounds = [[run(*command) for command in commands.values()] for _ in range(TRIES + 1)]
    medians = [
        [statistics.median(figures) for figures in zip(*tries, strict=True)]
        for tries in zip(*rounds[1:], strict=True)
    ]
    for name, (wall, cpu) in zip(commands, medians, strict=True):
        ratios = f"{wall / medians[0][0]:.1f}x wall, {cpu / medians[0][1]:.1f}x CPU"
        print(f"{name:30} {wall:.2f} s wall  {cpu:.2f} s CPU  {ratios}", flush=True)


def time_diffs(home):
    sizes = {"diff, 3 runs of 2 arms": (3, 2), "300 runs": (300, 2), "100 arms": (1, 100)}
    compare({name: (swept(home / name, *size), ORYX, "diff") for name, size in sizes.items()})


def time_against(home):
    root = swept(home / "wide", 1, 2)
    for number in range(FILES):
        path = root / f"{number % 300}/{number}.txt"
        path.parent.mkdir(exist_ok=True)
        path.write_text(str(number % 100))
    commit(root)
    sweep = (root, ORYX, "sweep", "eval.py")
    compare({f"cached sweep, {FILES:,} files": sweep, "--against": (*sweep, "--against", "HEAD")})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        time_diffs(Path(folder))
        time_against(Path(folder))
