"""Sweeps on a real Dask scheduler with two worker processes."""

import json
import os
import shutil
import signal
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import dask
import pytest
from support.dask_cluster import DaskCluster, wait_until

import oryxeval as ev


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("dask"), workers=2) as cluster:
        yield cluster


APP = """
    import os
    import threading
    from pathlib import Path

    HERE = Path(__file__).parent
    UNPICKLABLE = threading.Lock()

    def note(what):
        with UNPICKLABLE, open(HERE / "calls.log", "a") as log:
            print(what, os.getppid(), file=log)

    def reply(text, style):
        note("call")
        return (HERE / "prompts" / f"{style}.md").read_text() + text.upper()
"""

EVAL = """
    from dataclasses import dataclass
    import app
    import oryxeval as ev

    @dataclass
    class Reply:
        text: str

    def answer(text, style):
        return Reply(app.reply(text, style))

    def right(ctx):
        app.note("score")
        return isinstance(ctx.output, Reply) and ctx.output.text == ctx.expected_output

    cases = [{"input": f"case {n}", "expected": f"a:CASE {n}"} for n in range(6)]
    ev.sweep(answer, cases=cases, style=["one", "two"], evaluators=[right])
"""


@pytest.fixture
def project(repo):
    repo.write("app.py", APP)
    repo.write("eval.py", EVAL)
    repo.write("prompts/one.md", "a:")
    repo.write("prompts/two.md", "b:")
    return repo


def passes(done):
    return [[arm["passes"] for arm in each["primary"]["arms"]] for each in json.loads(done.stdout)]


def noted(root):
    """What ran since the last look, and under which parent processes."""
    log = root / "calls.log"
    lines = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
    log.unlink(missing_ok=True)
    return Counter(what for what, _ in lines), {int(pid) for _, pid in lines}


def test_workers_share_keys_with_a_local_run_and_follow_edits(project, cluster):
    sweep = ("sweep", "eval.py", "--format", "json")
    on_cluster = (*sweep, "--scheduler", cluster.address)
    assert passes(project.oryx(*on_cluster)) == [[6, 0]]
    workers = set(cluster.client.run(os.getpid).values())
    assert noted(project.root) == ({"call": 12, "score": 12}, workers)
    assert (passes(project.oryx(*sweep)), noted(project.root)[0]) == ([[6, 0]], {})

    project.write("prompts/two.md", "a:")
    done = project.oryx(*sweep)
    assert "prompts/two.md changed" in done.stderr
    assert passes(done) == [[6, 6]]

    project.edit("app.py", "text.upper()", "text.lower()")
    assert passes(project.oryx(*on_cluster)) == [[0, 0]]


@pytest.fixture
def copy(project, cluster, tmp_path):
    """One worker's own clone of the project, at another path."""
    root = shutil.copytree(project.root, tmp_path / "elsewhere")
    one = cluster.workers[:1]
    cluster.client.run(lambda: os.environ.update(ORYX_PROJECT=str(root)), workers=one)
    yield root
    cluster.client.run(lambda: os.environ.pop("ORYX_PROJECT"), workers=one)


def test_a_worker_that_differs_is_refused(project, cluster, copy):
    sweep = ("sweep", "eval.py", "--format", "json", "--scheduler", cluster.address)
    app, script = (copy / "app.py").read_text(), (copy / "eval.py").read_text()
    (copy / "app.py").write_text(app.replace("upper", "title"))
    (copy / "eval.py").write_text(script.replace("==", "!="))
    message = project.oryx(*sweep, code=2).stderr
    assert f"Worker {cluster.workers[0]} is refused" in message
    assert "app.py: reply changed\n  eval.py: right changed" in message
    assert not noted(project.root)[0] + noted(copy)[0]

    # Nothing tells that this file is a prompt until a call reads it.
    (copy / "app.py").write_text(app)
    (copy / "eval.py").write_text(script)
    (copy / "prompts/one.md").write_text("old:")
    assert "prompts/one.md changed" in project.oryx(*sweep, code=2).stderr
    assert noted(copy)[0]["call"] <= 3
    noted(project.root)

    assert "prompts/one.md changed" in project.oryx(*sweep, code=2).stderr
    assert not noted(project.root)[0] + noted(copy)[0]

    (copy / "prompts/one.md").write_text("a:")
    assert passes(project.oryx(*sweep)) == [[6, 0]]
    assert noted(copy)[0]["call"]


SCRIPT = """
    import sys
    from dask.distributed import Client
    import app
    import oryxeval as ev

    def right(ctx):
        return ctx.output.startswith("a:")

    with Client(sys.argv[1]) as client:
        log = app.HERE / "calls.log"
        client.run_on_scheduler(lambda: open(log, "a").write("used 0\\n"))
        given = dict(cases=[{"input": "x"}], evaluators=[right], executor=client)
        first = ev.sweep(app.reply, style="one", **given)
        print(first.metrics[0].estimate)
        print(ev.sweep(app.reply, style="two", **given).metrics[0].estimate)
"""


def test_a_script_makes_its_own_client_and_uses_one_result_before_the_next(project, cluster):
    project.write("script.py", SCRIPT)
    assert project.python("script.py", cluster.address).stdout.split() == ["1.0", "0.0"]
    assert noted(project.root)[0] == {"used": 1, "call": 2}


NOTEBOOK = '''
    import sys
    from IPython.core.interactiveshell import InteractiveShell

    cells = ["""
    import threading
    from pydantic import BaseModel
    import app
    import oryxeval as ev

    class Ticket(BaseModel):
        text: str
        def loud(self):
            return self.text + SUFFIX

    SUFFIX = "!"
    cases = ev.load_cases([{"text": "x"}], inputs=Ticket)
    def run(function):
        print(ev.sweep(function, cases=cases, executor=ADDRESS).df.output[0])
    """, """
    async def answer(ticket):
        return app.reply(ticket.loud(), "one")
    run(answer)
    """, """
    lock = threading.Lock()
    def guarded(ticket):
        with lock:
            return app.reply("", "one")
    try:
        run(guarded)
    except ev.OryxError as error:
        print(error)
    """]
    shell = InteractiveShell.instance(user_ns={"ADDRESS": sys.argv[1]})
    for cell in cells:
        shell.run_cell(cell).raise_error()
'''


def test_a_notebook_function_runs_or_is_refused_before_any_call(project, cluster, tmp_path):
    project.write("notebook.py", NOTEBOOK)
    done = project.python("notebook.py", cluster.address, env={"IPYTHONDIR": str(tmp_path)})
    output, refusal = done.stdout.splitlines()
    assert output == "a:X!"
    assert refusal.startswith("guarded cannot be sent to the workers: cannot pickle '_thread.lock'")
    assert noted(project.root)[0] == {"call": 1}


def numbers(count):
    return [{"input": n} for n in range(count)]


def test_concurrency_and_caps_hold_across_the_cluster(cluster, tmp_path):
    log = tmp_path / "calls.log"

    @dataclass
    class Number:
        value: int

    def double(number):
        with open(log, "a") as file:
            print("+", file=file, flush=True)
            time.sleep(0.1)
            print("-", file=file, flush=True)
        return Number(2 * number.value)

    def even(ctx):
        assert isinstance(ctx.output, Number)
        return ctx.output.value % 2 == 0

    cases = [{"input": Number(n)} for n in range(20)]
    options = {"cases": cases, "evaluators": [even], "concurrency": 3, "executor": cluster.client}
    with pytest.raises(ev.CapReachedError, match="Kept 13 new outputs"):
        ev.sweep(double, max_calls=13, **options)
    assert log.read_text().count("+") == 13

    result = ev.sweep(double, **options)
    assert list(result.df["output.value"]) == list(range(0, 40, 2))
    assert result.df.even.all()
    marks = log.read_text().split()
    assert marks.count("+") == 20
    assert 2 <= max(marks[:at].count("+") - marks[:at].count("-") for at in range(40)) <= 3


def test_a_killed_worker_costs_only_its_calls_in_flight(cluster, tmp_path):
    log, doomed = tmp_path / "calls.log", cluster.workers[0]
    pid = cluster.client.run(os.getpid)[doomed]

    def work(number):
        with open(log, "a") as file:
            print(number, file=file)
        if number > 10 and os.getppid() == pid:
            os.kill(pid, signal.SIGKILL)
            time.sleep(60)
        return number

    try:
        result = ev.sweep(work, cases=numbers(40), concurrency=4, executor=cluster.address)
    finally:
        cluster.add_workers(1)
    assert list(result.df.output) == list(range(40))
    assert 40 < len(log.read_text().split()) <= 44
    wait_until(lambda: len(cluster.workers) == 2 and doomed not in cluster.workers)


def test_calls_that_crash_both_processes_fail_alone(cluster):
    def fragile(number):
        return os._exit(1) if number in (2, 3) else number

    options = {"concurrency": 1, "retries": 0, "executor": cluster.address}
    errors = ev.sweep(fragile, cases=numbers(10), **options).df.error.dropna()
    assert list(errors.index) == [2, 3]
    assert errors[2].startswith("WorkerLost")


def test_a_lost_call_counts_against_the_cost_cap(cluster, tmp_path):
    log = tmp_path / "calls.log"

    def dear(number):
        with open(log, "a") as file:
            print(number, file=file)
        ev.current_case().record_usage(cost=1)
        return os._exit(1) if number == 1 else number

    with pytest.raises(ev.CapReachedError, match="2 spent"):
        ev.sweep(dear, cases=numbers(8), concurrency=1, max_cost=2.5, executor=cluster.address)
    assert log.read_text().split() == ["0", "1"]


@pytest.mark.parametrize("executor", ["", 4, ThreadPoolExecutor])
def test_only_dask_is_an_executor(executor):
    with pytest.raises(ev.OryxError, match=r"executor must be a dask\.distributed\.Client"):
        ev.sweep(str, cases=numbers(1), executor=executor)


def test_a_scheduler_is_needed_only_for_new_calls():
    def same(number):
        return number

    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": 0.2}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(ev.OryxError, match=f"No Dask scheduler answers at {address}"):
            ev.sweep(same, cases=numbers(2), executor=address)
        ev.sweep(same, cases=numbers(2))
        assert list(ev.sweep(same, cases=numbers(2), executor=address).df.output) == [0, 1]
