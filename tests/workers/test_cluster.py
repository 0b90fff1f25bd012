"""Sweeps on a real Dask scheduler with one or two worker processes."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from unittest import mock

import dask
import pytest
from distributed import Client, get_task_stream
from support.chat import ask, said, sweep
from support.dask_cluster import LOOPBACK, DaskCluster
from support.provider import Answer

import oryxeval as ev


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster


@pytest.fixture
def small(scheduler):
    """Each worker starts a process for each sweep, so the tests that need only one come first."""
    scheduler.grow_to(1)
    return scheduler


@pytest.fixture
def cluster(scheduler):
    scheduler.grow_to(2)
    return scheduler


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


def numbers(count):
    return [{"input": n} for n in range(count)]


SCRIPT = """
    import sys
    from dask.distributed import Client
    from app import UNPICKLABLE
    import app
    import oryxeval as ev

    def guarded(text):
        with UNPICKLABLE:
            return text

    def right(ctx):
        return ctx.output.startswith("a:")

    with Client(sys.argv[1]) as client:
        log = app.HERE / "calls.log"
        client.run_on_scheduler(lambda: open(log, "a").write("used 0\\n"))
        given = dict(cases=[{"input": "x"}], evaluators=[right], executor=client)
        first = ev.sweep(app.reply, style="one", **given)
        print(first.metrics[0].estimate)
        print(ev.sweep(app.reply, style="two", **given).metrics[0].estimate)
        ev.sweep(guarded, **given)
"""


def test_a_script_makes_its_own_client_and_uses_one_result_before_the_next(project, small):
    project.write("script.py", SCRIPT)
    done = project.python("script.py", small.address, code=1)
    assert done.stdout.split() == ["1.0", "0.0"]
    assert "guarded cannot be sent to the workers" in done.stderr
    assert "uses an earlier eval's result" in done.stderr
    assert "notebook" not in done.stderr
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


def test_a_notebook_function_runs_or_is_refused_before_any_call(project, small, tmp_path):
    project.write("notebook.py", NOTEBOOK)
    done = project.python("notebook.py", small.address, env={"IPYTHONDIR": str(tmp_path)})
    output, refusal, cause = done.stdout.splitlines()
    assert output == "a:X!"
    assert refusal.startswith("guarded cannot be sent to the workers: cannot pickle '_thread.lock'")
    assert "in a notebook" in cause
    assert noted(project.root)[0] == {"call": 1}


def test_calls_that_wait_overlap_on_a_single_threaded_worker(small, provider):
    """After the preflight, no call of either kind is answered until six are waiting."""
    six_requests = threading.Barrier(6, timeout=60)

    def answer_together(request):
        if request.number > 1:
            six_requests.wait()

    provider.steer = answer_together
    options = {"cases": 7, "concurrency": 6, "retries": 0, "executor": small.address}
    assert sweep(lambda text, url: ask(url, text), provider, **options).df.error.isna().all()

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        server.settimeout(60)
        address = server.getsockname()

        async def waits(text, url):
            reader, writer = await asyncio.open_connection(*address)
            await reader.read()
            writer.close()
            return text

        def hang_up_together():
            for count in (1, 6):
                for connection, _ in [server.accept() for _ in range(count)]:
                    connection.close()

        hung_up = pool.submit(hang_up_together)
        assert sweep(waits, provider, timeout=60, **options).df.error.isna().all()
        hung_up.result()


def test_tasks_bear_the_evals_name_and_images_and_classes_arrive(small, tmp_path):
    @dataclass
    class Size:
        bytes: int

    def measure(image):
        return Size(len(image.data))

    def is_png(ctx):
        return isinstance(ctx.output, Size) and ctx.inputs.data.startswith(b"\x89PNG")

    (tmp_path / "dot.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    (tmp_path / "cases.csv").write_text("name,image\na,@dot.png\nb,@dot.png\nc,@dot.png")
    cases = ev.load_cases(tmp_path / "cases.csv", inputs="image")
    with get_task_stream(small.client) as dashboard:
        df = ev.sweep(measure, cases=cases, evaluators=[is_png], executor=small.client).df
    assert (list(df.bytes), list(df.is_png)) == ([264] * 3, [True] * 3)
    assert "measure" in {dask.utils.key_split(task["key"]) for task in dashboard.data}


def test_a_lost_call_counts_against_the_cost_cap(small, tmp_path):
    log = tmp_path / "calls.log"

    def dear(number):
        with open(log, "a") as file:
            print(number, file=file)
        ev.current_case().record_usage(cost=1)
        return os._exit(1) if number == 1 else number

    with pytest.raises(ev.CapReachedError, match="Kept 1 new output"):
        ev.sweep(dear, cases=numbers(8), concurrency=1, max_cost=2.5, executor=small.address)
    assert log.read_text().split() == ["0", "1"]


EDITED = """
    from pathlib import Path
    import httpx
    import oryxeval as ev

    def answer(text, url):
        prompt = Path("prompt.md").read_text() + text
        body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": prompt}]}
        return httpx.post(f"{url}/v1/chat/completions", json=body, verify=False).text

    ev.sweep(answer, cases=[{"input": text} for text in "abc"], url="URL", concurrency=1)
"""


def test_an_edit_during_a_sweep_stops_it_and_wastes_nothing(repo, small, provider):
    def edit(request):
        repo.write("prompt.md", "new ")

    repo.write("eval.py", EDITED.replace("URL", provider.url))
    repo.write("prompt.md", "old ")
    provider.steer = edit
    message = repo.oryx("sweep", "eval.py", "--scheduler", small.address, code=2).stderr
    assert "an edit during the sweep:\n  prompt.md changed" in message
    assert "paid for is kept" in message
    repo.oryx("sweep", "eval.py")
    assert sorted(map(said, provider.requests)) == ["new a", "new b", "new c", "old a"]


KILLS = """
    import os
    import signal
    import threading
    import oryxeval as ev

    def kill_and_hang(pid):
        os.kill(pid, signal.SIGKILL)
        threading.Event().wait()

    ev.sweep(kill_and_hang, cases=[{"input": VICTIM}])
"""


def test_a_killed_sweep_gives_back_the_workers_thread(folder, small):
    """The worker may not fall back on noticing that the sweep has gone quiet."""
    silence = "oryxeval.workers.cluster.task.SILENCE"
    small.client.run(lambda: mock.patch(silence, None).start())
    folder.write("eval.py", KILLS.replace("VICTIM", "os.getpid()"))
    folder.oryx("sweep", "eval.py", "--scheduler", small.address, code=-signal.SIGKILL)
    small.client.submit(lambda: mock.patch.stopall()).result(timeout=120)


def test_workers_share_keys_with_a_local_run_and_follow_edits(project, cluster):
    command = ("sweep", "eval.py", "--format", "json")
    on_cluster = (*command, "--scheduler", cluster.address)
    assert passes(project.oryx(*on_cluster)) == [[6, 0]]
    workers = set(cluster.client.run(os.getpid).values())
    assert noted(project.root) == ({"call": 12, "score": 12}, workers)
    assert (passes(project.oryx(*command)), noted(project.root)[0]) == ([[6, 0]], {})

    project.write("prompts/two.md", "a:")
    done = project.oryx(*command)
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
    command = ("sweep", "eval.py", "--format", "json", "--scheduler", cluster.address)
    app, script = (copy / "app.py").read_text(), (copy / "eval.py").read_text()
    (copy / "app.py").write_text(app.replace("upper", "title"))
    (copy / "eval.py").write_text(script.replace("==", "!="))
    message = project.oryx(*command, code=2).stderr
    assert f"Worker {cluster.workers[0]} differs from this machine" in message
    assert "app.py: reply changed\n  eval.py: right changed" in message
    assert not noted(project.root)[0] + noted(copy)[0]

    # Nothing tells that this file is a prompt until a call reads it.
    (copy / "app.py").write_text(app)
    (copy / "eval.py").write_text(script)
    (copy / "prompts/one.md").write_text("old:")
    assert "prompts/one.md changed" in project.oryx(*command, code=2).stderr
    assert noted(copy)[0]["call"] <= 3
    noted(project.root)

    assert "prompts/one.md changed" in project.oryx(*command, code=2).stderr
    assert not noted(project.root)[0] + noted(copy)[0]

    (copy / "prompts/one.md").write_text("a:")
    assert passes(project.oryx(*command)) == [[6, 0]]
    assert noted(copy)[0]["call"]


def test_requests_are_capped_shared_recorded_and_replayed(cluster, provider):
    url = provider.url

    @ev.step
    def summary():
        return ask(url, "Step:")

    def answer(text, url, style):
        return ask(url, f"{style}: {ask(url, f'Plan: {text}')} {summary()}")

    def refactored(text, url, style):
        plan = ask(url, f"Plan: {text}")
        return ask(url, f"{style}: {plan} {summary()}")

    def judge(ctx):
        return ask(url, f"Grade: {ctx.output}") != ""

    options = {"style": ["a", "b"], "evaluators": [judge], "executor": cluster.client}
    with pytest.raises(ev.CapReachedError):
        sweep(answer, provider, max_calls=11, **options)
    assert provider.paid() == 11

    outputs = list(sweep(answer, provider, **options).df.output)
    kinds = Counter(said(request).partition(":")[0] for request in provider.requests)
    assert kinds == {"Step": 1, "Plan": 4, "a": 4, "b": 4, "Grade": 8}
    recorded = ev.query("select sender, count(*) as n from requests group by 1")
    assert dict(recorded.values.tolist()) == {"summary": 1, "call": 12, "judge": 8}

    provider.paid()
    assert list(sweep(refactored, provider, **options).df.output) == outputs
    assert provider.paid() == 0


def test_plain_calls_take_a_thread_each_and_keep_to_the_cap(cluster, tmp_path):
    log = tmp_path / "calls.log"

    def work(number):
        with open(log, "a") as file:
            print(os.getpid(), "+", file=file, flush=True)
            sum(range(500_000))
            print(os.getpid(), "-", file=file, flush=True)
        return number

    with pytest.raises(ev.CapReachedError, match="Kept 13 new outputs"):
        ev.sweep(work, cases=numbers(20), concurrency=8, max_calls=13, executor=cluster.client)
    marks = sorted(map(str.split, log.read_text().splitlines()), key=lambda mark: mark[0])
    assert [sign for _, sign in marks] == ["+", "-"] * 13


def test_a_lost_worker_costs_only_the_request_in_flight(cluster, provider, capsys):
    """Dask runs the lost task again, and the sweep tries the call again. Only one may go on."""

    def chat(text, url):
        for turn in range(5):
            text = ask(url, f"{turn}: {text}", headers={"traceparent": str(os.getppid())})
        return text

    def kill_its_worker(request):
        if request.number != 4:
            return None
        os.kill(int(request.headers["traceparent"]), signal.SIGKILL)
        return Answer(gate=threading.Event())

    provider.steer = kill_its_worker
    df = sweep(chat, provider, cases=1, executor=cluster.address).df
    assert [said(request)[0] for request in provider.requests] == list("012334")
    assert (list(df.output), len(cluster.workers)) == (["reply 6"], 1)
    assert "for 6 requests" in capsys.readouterr().err


ADAPTIVE = f"""
    import os
    import threading
    import oryxeval as ev
    from dask.distributed import Client, LocalCluster

    UNPICKLABLE = threading.Lock()

    def where(number):
        with UNPICKLABLE:
            return os.getppid()

    if __name__ == "__main__":
        with LocalCluster(n_workers=0, threads_per_worker=1, **{LOOPBACK}) as cluster:
            cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=600)
            client = Client(cluster)
            result = ev.sweep(where, cases=[{{"input": 1}}], executor=client)
            print(list(result.df.output) == list(client.run(os.getpid).values()))
"""


def test_an_adaptive_cluster_grows_from_no_workers(folder):
    done = folder.python(folder.write("adaptive.py", ADAPTIVE))
    assert done.stdout.split() == ["True"]
    assert "waiting for a Dask worker" in done.stderr


def test_calls_that_crash_both_processes_fail_alone(cluster):
    def fragile(number):
        return os._exit(1) if number in (2, 3) else number

    options = {"concurrency": 1, "retries": 0, "executor": cluster.address}
    errors = ev.sweep(fragile, cases=numbers(10), **options).df.error.dropna()
    assert list(errors.index) == [2, 3]
    assert errors[2].startswith("WorkerLost")


def test_losing_the_scheduler_leaves_the_sweep_incomplete(folder):
    file = folder.root / "scheduler.json"
    options = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard"]
    options += ["--dashboard-address", "127.0.0.1:0"]
    scheduler, worker = (
        subprocess.Popen([sys.executable, "-m", "dask", *role, *options], cwd=folder.root)
        for role in (["scheduler", "--port", "0"], ["worker", "--no-nanny"])
    )
    try:
        with Client(scheduler_file=str(file), set_as_default=False) as client:
            address = client.scheduler.address
        folder.write("eval.py", KILLS.replace("VICTIM", str(scheduler.pid)))
        message = folder.oryx("sweep", "eval.py", "--scheduler", address, code=5).stderr
    finally:
        for process in (worker, scheduler):
            process.kill()
            process.wait()
    assert "The Dask scheduler was lost.\nKept 0 new outputs" in message
    assert "Traceback" not in message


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
