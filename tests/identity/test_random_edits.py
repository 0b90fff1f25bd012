"""After any sequence of edits, a cached sweep gives what a sweep on an empty store would give."""

import json
import os
import random
import re
import subprocess
import sys

import pytest

EVAL = """
    import functools, json, os
    from pathlib import Path
    import jinja2
    import oryxeval as ev
    from app import Bot, SYSTEM

    HERE = Path(__file__).parent
    WORD = "constant=0"
    TEXTS = {"a": "entry_a=0", "b": "entry_b=0"}
    env = jinja2.Environment(loader=jinja2.FileSystemLoader(HERE / "templates"))
    bot = Bot("state=0")

    @functools.cache
    def load(name):
        return (HERE / "cached" / f"{name}.md").read_text()

    def make(word):
        def answer(x, arm):  # comment=0
            from late import late
            with open(HERE / "calls.log", "a") as log:
                log.write("call\\n")
            extra = HERE / "optional" / f"{arm}.md"
            return " ".join([
                x, "function=0", WORD, TEXTS[arm], word, SYSTEM, bot.say(), late(), load(x[0]),
                (HERE / "prompts" / f"{arm}.md").read_text(), str(extra.exists()),
                env.get_template("main.j2").render(), os.environ["STYLE"],
                *sorted(path.name for path in (HERE / "docs").glob("*.md")),
            ])
        return answer

    def check(ctx):
        return "scorer=0" + (HERE / "rubric.md").read_text() + ctx.expected_output + ctx.output

    cases = [{"inputs": "p case=0", "expected": "expected=0"}, {"inputs": "q", "expected": ""}]
    result = ev.sweep(make("closure=0"), cases=cases, arm=["a", "b"], evaluators=[check])
    print(json.dumps(sorted(zip(result.df["arm"], result.df["output"], result.df["check"]))))
"""
APP = """
    from pathlib import Path
    SYSTEM = (Path(__file__).parent / "system.md").read_text()
    class Bot:
        def __init__(self, word):
            self.word = word
        def say(self):
            return self.word + "method=0"
    def unused():
        return "unused=0"
"""
FILES = {"eval.py": EVAL, "app.py": APP, "late.py": "def late():\n    return 'late=0'\n"}
FILES |= {"templates/main.j2": "{% include 'part.j2' %}", "docs/first.md": ""}
for name in ("system.md", "rubric.md", "templates/part.j2", "style.txt"):
    FILES[name] = "text=0"
for name in ("prompts/a.md", "prompts/b.md", "cached/p.md", "cached/q.md"):
    FILES[name] = "text=0"

# Each sweep runs in a fork, which is a real process that has already paid for the imports.
FORKING = """
    import os, runpy, sys
    import jinja2, pandas, oryxeval.api.sweeps
    for line in sys.stdin:
        if os.fork() == 0:
            os.environ.update(ORYX_DIR=line.strip(), STYLE=open("style.txt").read())
            try:
                runpy.run_path("eval.py", run_name="__main__")
            finally:
                print(sys.exception() or "", flush=True)
                os._exit(0)
        os.wait()
"""


def switches():
    """Every place that can be flipped between two states."""
    words = [
        (name, word) for name, text in FILES.items() for word in re.findall(r"\w+(?==0)", text)
    ]
    return [*words, ("optional/a.md", None), ("optional/b.md", None), ("docs/second.md", None)]


def flip(project, name, word):
    path = project.root / name
    if word is None:
        path.unlink() if path.exists() else project.write(name, "")
    elif f"{word}=0" in path.read_text():
        project.edit(name, f"{word}=0", f"{word}=1")
    else:
        project.edit(name, f"{word}=1", f"{word}=0")


@pytest.mark.parametrize("seed", range(int(os.environ.get("ORYX_TEST_SEEDS", "1"))))
def test_a_cached_sweep_equals_a_sweep_on_an_empty_store(repo, tmp_path, seed):
    for name, text in FILES.items():
        repo.write(name, text)
    repo.write("forking.py", FORKING)
    dice, flipped, visited = random.Random(seed), set(), set()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-B", "forking.py"]
    with subprocess.Popen(command, cwd=repo.root, env=repo.env, **pipes) as parent:

        def sweep(store):
            log = repo.write("calls.log", "")
            print(tmp_path / store, file=parent.stdin, flush=True)
            rows = json.loads(parent.stdout.readline())
            parent.stdout.readline()
            return rows, len(log.read_text().split())

        for step in range(14):
            rows, calls = sweep("kept")
            assert (rows, 4) == sweep(f"empty-{step}"), flipped
            assert calls == 0 or frozenset(flipped) not in visited, flipped
            visited.add(frozenset(flipped))
            undoing = flipped and dice.random() < 0.35
            switch = dice.choice(sorted(flipped, key=str) if undoing else switches())
            flip(repo, *switch)
            flipped ^= {switch}
