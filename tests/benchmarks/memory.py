"""Peak memory of whole commands: after many edits to a prompt, and with very large outputs."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from peers import BIN, compile_bytecode, measure

EVAL = """
import random
from pathlib import Path
import oryxeval as ev

def answer(n, arm):
    seed = Path("prompt.txt").read_text() + f"{{n}} {{arm}}"
    return {{"text": random.Random(seed).randbytes({size} // 2).hex(), "arm_name": arm}}

def low(ctx):
    return ctx.output["text"][0] < "8"

ev.sweep(answer, cases=[{{"input": n}} for n in range({cases})], arm=["a", "b"], evaluators=[low])
"""
EVERY_OUTPUT = "SELECT case_name, output FROM results"
LATEST_OUTPUTS = f"{EVERY_OUTPUT} WHERE run = (SELECT arg_max(run, created) FROM runs)"
FORMS = {form: f"--format={form}" for form in ("table", "csv", "json", "markdown")}
FORMS["parquet"] = "--output=outputs.parquet"
LENGTHS = "SELECT arm, avg(length(output)) FROM results GROUP BY arm"


class Project:
    def __init__(self, folder, megabytes, size):
        self.folder = folder
        cases = round(megabytes * 1e6 / size / 2)
        Path(folder, "eval.py").write_text(EVAL.format(cases=cases, size=size))
        self.git("init -q")

    def git(self, words):
        subprocess.run(["git", *words.split()], cwd=self.folder, check=True)

    def edit(self, edition):
        Path(self.folder, "prompt.txt").write_text(f"edition {edition}")

    def oryx(self, *words):
        run = measure([BIN / "oryx", *words], self.folder)
        return f"{run.megabytes:.0f} MB, {run.cpu:.1f} s"

    def sweep(self):
        return self.oryx("sweep", "eval.py", "--yes")


def after_edits(edits):
    print("| edits | a cached sweep of 15 MB: peak, CPU |\n|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder, 15, size=10_000)
        for edition in range(edits + 1):
            project.edit(edition)
            project.sweep()
            if edition in (3, 30, edits):
                print(f"| {edition} | {project.sweep()} |", flush=True)
        project.edit(edits // 2)
        print(f"| {edits}, then back to the {edits // 2}th | {project.sweep()} |", flush=True)


def with_outputs(megabytes):
    """One side of the diff is a commit, and the other an edit since."""
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder, megabytes, size=100_000)
        project.edit(0)
        project.git("add .")
        project.git("-c user.name=b -c user.email=b@b.invalid commit -qm b")
        yield "sweep", project.sweep()
        yield "re-run", project.sweep()
        yield "query, a mean", project.oryx("query", LENGTHS)
        for name, flag in FORMS.items():
            yield f"query, every output, {name}", project.oryx("query", EVERY_OUTPUT, flag)
        project.edit(1)
        yield "sweep after an edit", project.sweep()
        yield "query, one run's outputs", project.oryx("query", LATEST_OUTPUTS, FORMS["json"])
        yield "diff", project.oryx("diff")
        yield "view", project.oryx("view", "--no-open")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edits", type=int, default=100)
    parser.add_argument("--megabytes", type=int, nargs="*", default=[250, 2500])
    arguments = parser.parse_args()
    compile_bytecode()
    if arguments.edits:
        after_edits(arguments.edits)
    print("\n| outputs | command | peak, CPU |\n|--:|---|--:|")
    for megabytes in arguments.megabytes:
        for command, figures in with_outputs(megabytes):
            print(f"| {megabytes:,} MB | {command} | {figures} |", flush=True)
