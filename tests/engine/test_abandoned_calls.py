"""Calls that pass their timeout, and the threads and processes that calls leave behind."""

import asyncio
import os
import threading
from concurrent.futures import Future

import pytest
from support import chat
from support.parity import sweep

import oryxeval as ev
from oryxeval.requests.exchange import Refused


@pytest.fixture
def released():
    event = threading.Event()
    yield event
    event.set()


@pytest.mark.parametrize("form", ["plain", "to_thread"])
@pytest.mark.parametrize("when", ["during the next sweep", "after"])
def test_an_abandoned_call_sends_no_more(provider, released, form, when):
    late = Future()

    def blocks(text, url):
        released.wait(60)
        try:
            late.set_result(chat.ask(url, "too late"))
        except BaseException as error:
            late.set_result(error)

    async def waits(text, url):
        await asyncio.to_thread(blocks, text, url)

    def releases(text, url):
        released.set()
        late.result(60)

    with pytest.raises(ev.PreflightError, match="TimeoutError"):
        chat.sweep(blocks if form == "plain" else waits, provider, 1, timeout=0.2, retries=0)
    if when == "after":
        released.set()
    else:
        chat.sweep(releases, provider, 1)
    assert isinstance(late.result(60), Refused)
    assert provider.paid() == 0


@pytest.mark.parametrize("form", ["plain", "to_thread", "deaf"])
def test_abandoned_calls_keep_their_places(released, form):
    began = []

    def blocks(n):
        began.append(n)
        released.wait(60 if n else 0)

    async def waits(n):
        await asyncio.to_thread(blocks, n)

    async def deaf(n):
        began.append(n)
        while n and not released.is_set():
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                continue

    function = {"plain": blocks, "to_thread": waits, "deaf": deaf}[form]
    with pytest.raises(ev.OryxError, match=r"Every place is taken.*\(3 of them\)"):
        sweep(function, 40, timeout=0.2, concurrency=3)
    assert len(began) == 1 + 3


def test_to_thread_is_as_wide_as_the_sweep():
    everyone = threading.Barrier(40)

    async def meets(n):
        return n and await asyncio.to_thread(everyone.wait, 30)

    assert sweep(meets, 41, concurrency=40).df.error.isna().all()


LEAVES = """
    import asyncio, multiprocessing, os, sys, threading
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    import oryxeval as ev

    def hang():
        threading.Event().wait()

    def exits():
        if not (child := os.fork()):
            sys.exit(7)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    async def leave(how):
        loop, fork = asyncio.get_running_loop(), multiprocessing.get_context("fork")
        match how:
            case "to_thread":
                await asyncio.to_thread(hang)
            case "pool":
                await loop.run_in_executor(ThreadPoolExecutor(), hang)
            case "process pool":
                await loop.run_in_executor(ProcessPoolExecutor(1, fork), hang)
            case "thread":
                threading.Thread(target=hang).start()
            case "child":
                fork.Process(target=hang).start()
            case "fork":
                return exits()

    ways = ["fork", "to_thread", "pool", "process pool", "thread", "child"]
    options = dict(timeout=2, retries=0, concurrency=9, max_failure_rate=1)
    for function, inputs in ((leave, ways), (lambda _: exits(), [0])):
        df = ev.sweep(function, cases=[{"input": each} for each in inputs], **options).df
        print(df.error.count(), df.output.max())
    sys.exit(3)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_nothing_that_a_call_leaves_behind_stops_the_process_from_exiting(folder):
    folder.write("eval.py", LEAVES)
    done = folder.python("eval.py", code=3)
    assert done.stdout.split() == ["3", "7.0", "0", "7"]
    assert "work that a call started has not ended" in done.stderr


def test_a_thread_that_a_finished_call_started_is_waited_for_but_not_for_ever(folder):
    script = """
        import asyncio, atexit, threading
        import oryxeval as ev

        uploaded = []
        atexit.register(lambda: print(*sorted(uploaded)))

        def upload(name):
            threading.main_thread().join()
            for _ in range(1_000_000):
                pass
            uploaded.append(name)

        def plain(name):
            threading.Thread(target=upload, args=[name]).start()

        async def in_loop(name):
            plain(name)
            await asyncio.to_thread(plain, "to_thread")

        def hangs(name):
            threading.Thread(target=threading.Event().wait).start()

        for function in (plain, in_loop, hangs):
            ev.sweep(function, cases=[{"input": function.__name__}])
    """
    folder.write("eval.py", script)
    done = folder.python("eval.py")
    assert done.stdout == "in_loop plain to_thread\n"
    assert "work that a call started has not ended" in done.stderr
