"""After any sequence of edits, a cached sweep gives what a sweep on an empty store would give.

The suite runs one seed. `ORYX_TEST_SEEDS=30 pytest tests/identity/test_random_edits.py` runs more.
"""

# ruff: noqa: E501 (the eval files' own lines are kept whole)

import json
import os
import random
import re
import socketserver
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import pytest
from support.provider import Provider

SEEDS = range(int(os.environ.get("ORYX_TEST_SEEDS", "1")))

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

SERVED_EVAL = """
    import json, os, socket
    from pathlib import Path
    import anthropic, httpx2, openai
    import oryxeval as ev

    HERE, URL = Path(__file__).parent, os.environ["PROVIDER"]
    first = openai.OpenAI(api_key=os.environ["STYLE"] + "-0123456789", base_url=URL + "/v1", http_client=httpx2.Client(verify=False))
    second = anthropic.Anthropic(api_key="sk-1", base_url=URL, http_client=httpx2.Client(verify=False))
    registry = httpx2.Client(verify=False)

    def query(sql):
        with socket.create_connection(("127.0.0.1", int(os.environ["DATABASE"]))) as database:
            database.sendall(sql.encode() + b"\\n")
            return database.makefile().read()

    def answer(x, arm):  # comment=0
        print(end="log=0"[:0])
        fact = query(f"select text from facts where name = '{x}'")
        text = " ".join([registry.get(URL + "/prompt").text, fact, x, "first_step=0"])
        asked = first.chat.completions.create(model="model=0", messages=[{"role": "user", "content": text}])
        text = asked.choices[0].message.content + (HERE / "prompts" / f"{arm}.md").read_text()
        asked = second.messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": text}])
        return asked.content[0].text + "after=0" + query("select text from facts where name = 'footer'")

    def check(ctx):
        return "scorer=0" + ctx.output

    result = ev.sweep(answer, cases=[{"inputs": x} for x in "pq"], arm=["a", "b"], evaluators=[check])
    print(json.dumps(sorted(zip(result.df["arm"], result.df["output"], result.df["check"]))))
"""
SERVED_FILES = {"eval.py": SERVED_EVAL}
SERVED_FILES |= dict.fromkeys(["prompts/a.md", "prompts/b.md", "style.txt"], "text=0")

# Each sweep runs in a fork, which is a real process that has already paid for the imports.
FORKING = """
    import os, runpy, sys
    import pandas, oryxeval.api.sweeps, {imports}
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


class Database(socketserver.TCPServer):
    """Answers one line of SQL on each connection, from a table that no file holds."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Query)
        self.facts = sqlite3.connect(":memory:", check_same_thread=False)
        self.facts.execute("create table facts (name, text default 0)")
        self.facts.execute("insert into facts (name) values ('p'), ('q'), ('footer')")
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
        self.facts.close()


class Query(socketserver.StreamRequestHandler):
    def handle(self):
        rows = self.server.facts.execute(self.rfile.readline().decode()).fetchall()
        self.wfile.write(repr(rows).encode())


@contextmanager
def sweeping(repo, files, imports, **env):
    """Gives a function that sweeps on the store of some name, and returns the rows."""
    for name, text in (files | {"forking.py": FORKING.format(imports=imports)}).items():
        repo.write(name, text)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-B", "forking.py"]
    with subprocess.Popen(command, cwd=repo.root, env=repo.env | env, **pipes) as parent:

        def sweep(store):
            print(repo.root.with_name(store), file=parent.stdin, flush=True)
            rows = json.loads(parent.stdout.readline())
            parent.stdout.readline()
            return rows

        yield sweep


def words_in(files):
    """Every word that can be flipped between two states."""
    return [(name, word) for name, text in files.items() for word in re.findall(r"\w+(?==0)", text)]


def flip_file(project, name, word):
    path = project.root / name
    if word is None:
        path.unlink() if path.exists() else project.write(name, "")
    elif f"{word}=0" in path.read_text():
        project.edit(name, f"{word}=0", f"{word}=1")
    else:
        project.edit(name, f"{word}=1", f"{word}=0")


def wander(seed, steps, switches, flip):
    """Flips a switch after each step. Yields the flipped ones, and if they were so before."""
    dice, flipped, visited = random.Random(seed), frozenset(), set()
    for step in range(steps):
        yield f"empty-{step}", flipped, flipped in visited
        visited.add(flipped)
        undoing = flipped and dice.random() < 0.35
        switch = dice.choice(sorted(flipped, key=str) if undoing else switches)
        flip(*switch)
        flipped ^= {switch}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cached_sweep_equals_a_sweep_on_an_empty_store(repo, seed):
    optional = [(name, None) for name in ("optional/a.md", "optional/b.md", "docs/second.md")]
    steps = wander(seed, 12, words_in(FILES) + optional, lambda *switch: flip_file(repo, *switch))
    with sweeping(repo, FILES, "jinja2") as sweep:
        for empty, flipped, seen_before in steps:
            log = repo.write("calls.log", "")
            rows = sweep("kept")
            assert not (seen_before and log.read_text()), flipped
            assert rows == sweep(empty), flipped


@pytest.mark.parametrize("seed", SEEDS)
def test_so_it_does_with_real_clients_a_remote_prompt_and_a_database_server(repo, seed):
    def flip(place, word):
        if place == "prompt":
            provider.prompt = provider.prompt.swapcase()
        elif place == "row":
            database.facts.execute("update facts set text = 1 - text where name = ?", [word])
        else:
            flip_file(repo, place, word)

    remote = [("prompt", None), ("row", "p"), ("row", "q"), ("row", "footer")]
    steps = wander(seed, 6 if len(SEEDS) == 1 else 10, words_in(SERVED_FILES) + remote * 2, flip)
    with (
        Provider(lambda request: f"{request.model} {request.data['messages']}") as provider,
        closing(Database()) as database,
        sweeping(
            repo,
            SERVED_FILES,
            "anthropic.resources, openai.resources.chat, genai_prices.data",
            PROVIDER=provider.url,
            DATABASE=str(database.server_address[1]),
        ) as sweep,
    ):
        for empty, flipped, seen_before in steps:
            rows, paid = sweep("kept"), provider.paid()
            assert not (seen_before and paid), flipped
            assert rows == sweep(empty), flipped
            assert provider.paid() >= max(paid, 4)
