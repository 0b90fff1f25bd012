"""Every command on workloads of awkward shapes, at two sizes, to show how time and memory grow."""

import subprocess
import tempfile
from pathlib import Path

from peers import BIN, measure

EVAL = """
import random
from functools import partial
import oryxeval as ev

def answer(n, arm):
    return random.Random(n).randbytes({size} // 2).hex()

def starts_with(ctx, index):
    return {{f"score{{index}}": ctx.output[0] < "89ab"[index % 4]}}

result = ev.sweep(answer, cases=[{{"input": n}} for n in range({cases})], arm=list(range({arms})),
                  evaluators=[partial(starts_with, index=index) for index in range({scorers})])
"""
SHAPES = {
    "100 kB outputs": ({"size": 100_000, "arms": 2, "scorers": 1}, 100),
    "50 arms": ({"size": 20, "arms": 50, "scorers": 1}, 40),
    "20 scorers": ({"size": 20, "arms": 2, "scorers": 20}, 100),
}
COMMANDS = {
    "sweep": "sweep eval.py",
    "re-run": "sweep eval.py",
    "status": "status eval.py",
    "show": "show",
    "diff": "diff HEAD HEAD",
    "view": "view --no-open",
    "verify": "verify",
}


def row(shape, cases):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "eval.py").write_text(EVAL.format(cases=cases, **shape))
        for words in ("init -q", "add .", "-c user.name=b -c user.email=b@b.invalid commit -qm b"):
            subprocess.run(["git", *words.split()], cwd=folder, check=True)
        for words in COMMANDS.values():
            run = measure([BIN / "oryx", *words.split()], folder)
            yield f"{run.seconds:.1f} s, {run.megabytes:.0f} MB"


if __name__ == "__main__":
    print(f"| shape | cases | {' | '.join(COMMANDS)} |\n|---|--:|{'--:|' * len(COMMANDS)}")
    for name, (shape, few) in SHAPES.items():
        for cases in (few, 10 * few):
            print(f"| {name} | {cases:,} | {' | '.join(row(shape, cases))} |", flush=True)
