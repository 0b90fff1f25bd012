"""A request made in a user's thread or task is filed under the right call, or under none."""

import asyncio
import queue
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest
from support.provider import Answer, Provider
from support.rerun import check_paid_once, sweep
from urllib3 import request

# The provider reports a case's length as its input tokens, which shows whose request a row counts.
CASES = ["a", "bb", "cccc", "dddddddd"]


@pytest.fixture
def provider():
    with Provider(lambda r: Answer(input_tokens=len(r.data["messages"][0]))) as provider:
        yield provider


def ask(url, text):
    body = {"model": "gpt-4o-mini", "messages": [text]}
    return request("POST", url + "/v1/chat/completions", json=body, retries=0).json()["id"]


def in_a_thread(url, text):
    found = []
    thread = threading.Thread(target=lambda: found.append(ask(url, text)), daemon=True)
    thread.start()
    thread.join()
    return found[0]


def in_a_subclass_of_thread(url, text):
    class Asker(threading.Thread):
        def run(self):
            for _ in range(1):
                try:
                    self.reply = in_a_thread(url, text)
                except OSError:
                    self.reply = None

    thread = Asker()
    thread.start()
    thread.join()
    return thread.reply


def serve(take):
    while job := take():
        url, text, reply = job
        reply.set_result(ask(url, text))


def by_a_worker_of_its_own(url, text):
    jobs, reply = queue.Queue(), Future()
    threading.Thread(target=serve, args=[jobs.get]).start()
    jobs.put((url, text, reply))
    jobs.put(None)
    return reply.result()


async def in_the_loops_executor(url, text):
    return await asyncio.get_running_loop().run_in_executor(None, ask, url, text)


def check_filed_rightly(way, provider):
    rows = check_paid_once(way, provider, cases=CASES)
    assert list(rows["input_tokens"]) == [len(text) for text in CASES]


@pytest.mark.parametrize(
    "way", [in_a_thread, in_a_subclass_of_thread, by_a_worker_of_its_own, in_the_loops_executor]
)
def test_a_calls_own_threads_are_recorded(provider, way):
    check_filed_rightly(way, provider)


def test_a_shared_executor_files_each_item_under_its_own_call(provider):
    with ThreadPoolExecutor(1) as pool:
        check_filed_rightly(lambda url, text: next(pool.map(ask, [url], [text])), provider)


@pytest.mark.parametrize("method", ["apply", "starmap"])
def test_a_shared_thread_pool_files_each_item_under_its_own_call(provider, method):
    with ThreadPool(1) as pool:
        ways = {
            "apply": lambda url, text: pool.apply(ask, (url, text)),
            "starmap": lambda url, text: pool.starmap(func=ask, iterable=[(url, text)])[0],
        }
        check_filed_rightly(ways[method], provider)


def test_a_queue_of_pooled_clients_unties_no_call(provider):
    pooled = queue.Queue()
    pooled.put(ask)

    def borrow(url, text):
        client = pooled.get()
        try:
            return client(url, text)
        finally:
            pooled.put(client)

    check_filed_rightly(borrow, provider)


def test_a_queue_that_one_call_used_unties_no_later_call(provider):
    async def through_a_queue(url, text):
        texts = asyncio.Queue()
        await texts.put(text)
        return await asyncio.to_thread(ask, url, await texts.get())

    rows = check_paid_once(through_a_queue, provider, cases=CASES, concurrency=1)
    assert list(rows["input_tokens"]) == [len(text) for text in CASES]


def check_never_misfiled(way, provider):
    """The first case runs alone. The second starts the worker, and outlasts its work for all."""
    rows = sweep(way, provider.url, "first", CASES, concurrency=3)
    assert provider.paid() == len(CASES)
    counted = rows["input_tokens"].fillna(0) if "input_tokens" in rows else [0] * len(CASES)
    assert all(tokens in (0, len(text)) for tokens, text in zip(counted, CASES, strict=True))


@pytest.mark.parametrize(
    ("kind", "start"),
    [
        (queue.Queue, lambda take: threading.Thread(target=serve, args=[take]).start()),
        (queue.SimpleQueue, lambda take: threading.Thread(target=serve, args=[take]).start()),
        (queue.Queue, lambda take: threading.Thread(target=lambda: serve(take)).start()),
        (queue.Queue, lambda take: ThreadPoolExecutor(1).submit(serve, take)),
    ],
)
def test_a_worker_thread_that_serves_other_calls_files_nothing_wrongly(provider, kind, start):
    jobs, together = kind(), threading.Barrier(3, timeout=30)

    def submit(url, text):
        if text == CASES[0]:
            return ask(url, text)
        if text == CASES[1]:
            start(jobs.get)
        jobs.put((url, text, reply := Future()))
        reply.result(30)
        together.wait()
        return reply.result()

    try:
        check_never_misfiled(submit, provider)
    finally:
        jobs.put(None)


@pytest.mark.parametrize("patience", [None, 30])
def test_a_worker_task_that_serves_other_calls_files_nothing_wrongly(provider, patience):
    jobs, together, workers = asyncio.Queue(), asyncio.Barrier(3), []

    async def work():
        for _ in CASES[1:]:
            url, text, reply = await asyncio.wait_for(jobs.get(), patience)
            reply.set_result(await asyncio.to_thread(ask, url, text))

    async def submit(url, text):
        if text == CASES[0]:
            return await asyncio.to_thread(ask, url, text)
        if text == CASES[1]:
            workers.append(asyncio.create_task(work()))
        await jobs.put((url, text, reply := asyncio.Future()))
        await reply
        await together.wait()
        return reply.result()

    check_never_misfiled(submit, provider)
