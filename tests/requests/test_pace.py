"""The pace, against simulated providers on a simulated clock, and the sweep that follows it."""

import asyncio
import heapq
import itertools
import math
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import httpx
import pytest
from support.chat import CLIENT, aask, ask, said, sweep
from support.provider import Answer

import oryxeval as ev
from oryxeval.requests.pace import Pace
from oryxeval.requests.trouble import Trouble, nearly_spent


class Bucket:
    def __init__(self, rate, size):
        self.rate, self.size, self.tokens, self.at = rate, size, size, 0

    def __call__(self, now):
        self.tokens = min(self.size, self.tokens + (now - self.at) * self.rate)
        self.at, allowed = now, self.tokens >= 1
        self.tokens -= allowed
        return allowed


class PerSecond:
    def __init__(self, rate):
        self.rate, self.counts = rate, {}

    def __call__(self, now):
        self.counts[int(now)] = self.counts.get(int(now), 0) + 1
        return self.counts[int(now)] <= self.rate


def simulate(total, latency, allows=lambda now: True, servers=None, spread=0.0, timed=False):
    """Gives the seconds taken, the refusals, and the most requests that were in flight."""
    pace, draw, order = Pace(None, 768), random.Random(1), itertools.count()
    now, left, refused, most, landings = 0.0, total, 0, 0, []
    free_at = [0.0] * (servers or 0)
    while left or landings:
        delay = pace.delay(now, not (timed and pace.squeeze_in())) if left else math.inf
        if landings and landings[0][0] <= now + max(delay, 0):
            now, _, sent_at, accepted = heapq.heappop(landings)
            pace.landed(sent_at, now, None if accepted else Trouble(True, True, 1.0), True, False)
            left, refused = left + (not accepted), refused + (not accepted)
            continue
        now += max(delay, 0) + 1e-4
        pace.sent(now)
        left, most, accepted = left - 1, max(most, pace.in_flight), allows(now)
        done = now + (latency * draw.lognormvariate(0, spread) if accepted else 0.02)
        if servers:
            done += max(0, heapq.heappop(free_at) - now)
            heapq.heappush(free_at, done)
        heapq.heappush(landings, (done, next(order), now, accepted))
    return now, refused, most


@pytest.mark.parametrize("spread", [0, 0.5])
@pytest.mark.parametrize(
    ("rate", "limiter"),
    [(50, lambda: Bucket(50, 50)), (50, lambda: PerSecond(50)), (5, lambda: Bucket(5, 5))],
)
def test_it_stays_near_a_rate_limit_and_is_seldom_refused(rate, limiter, spread):
    seconds, refused, _ = simulate(60 * rate, 1.0, limiter(), spread=spread)
    assert 60 / seconds > (0.8 if spread else 0.85)
    assert refused < 0.1 * 60 * rate


def test_it_finds_a_limit_that_a_large_allowance_hid():
    seconds, refused, _ = simulate(2000, 0.5, Bucket(10, 600))
    assert seconds < 1.1 * 140
    assert refused < 200


@pytest.mark.parametrize("refused", [0, 1, 3])
def test_one_early_refusal_is_soon_forgotten(refused):
    numbers = itertools.count()
    assert simulate(200, 0.1, lambda now: next(numbers) != refused)[0] < 7


def test_it_grows_quickly_where_there_is_room():
    assert simulate(3000, 2.0, Bucket(300, 300))[0] < 25


@pytest.mark.parametrize(("servers", "most"), [(1, 16), (32, 256)])
@pytest.mark.parametrize("spread", [0, 0.3])
@pytest.mark.parametrize("timed", [False, True])
def test_a_server_that_only_queues_is_kept_busy_and_not_flooded(servers, most, spread, timed):
    seconds, _, in_flight = simulate(
        300 * servers, 0.2, servers=servers, spread=spread, timed=timed
    )
    assert seconds < 1.15 * 60
    assert in_flight <= most + (4 if timed and spread else 0)


def test_a_window_in_which_nothing_moves_lets_one_more_through():
    pace = Pace(None, 768)
    for _ in range(4):
        pace.sent(0)
    stall = pace.delay(0, True)
    assert 0 < stall < math.inf
    assert pace.delay(stall, True) <= 0
    pace.sent(stall)
    assert pace.delay(stall, True) > stall


def test_headers_warn_of_a_limit():
    limit = {"x-ratelimit-limit-tokens": "30000"}
    assert nearly_spent(limit | {"x-ratelimit-remaining-tokens": "500"})
    assert not nearly_spent(limit | {"x-ratelimit-remaining-tokens": "9000"})


class Crowd:
    """Holds each reply a moment, and notes the most that were held at once."""

    def __init__(self):
        self.now = self.most = 0
        self.lock = threading.Lock()

    def __call__(self, request):
        with self.lock:
            self.now += 1
            self.most = max(self.most, self.now)
        threading.Event().wait(0.15)
        with self.lock:
            self.now -= 1


@pytest.mark.parametrize(("concurrency", "least", "most"), [(None, 8, 60), (6, 4, 6)])
def test_a_sweep_grows_past_four_unless_it_is_capped(provider, concurrency, least, most):
    provider.steer = crowd = Crowd()
    sweep(lambda text, url: ask(url, text), provider, cases=60, concurrency=concurrency)
    assert least <= crowd.most <= most


def test_a_slow_judge_does_not_hold_the_arms_back(provider):
    url, answered = provider.url, threading.Event()

    def steer(request):
        if request.model == "gpt-4o":
            return Answer(gate=answered if request.number > 2 else None)
        if sum(each.model != "gpt-4o" for each in provider.requests) == 30:
            answered.set()
        return None

    provider.steer = steer
    judge = lambda ctx: bool(ask(url, ctx.output, model="gpt-4o"))  # noqa: E731
    df = sweep(lambda text, url: ask(url, text), provider, cases=30, evaluators=[judge]).df
    assert "score_error" not in df


def test_a_calls_own_deadlines_count_only_the_providers_time(provider):
    never = threading.Event()
    provider.steer = lambda request: Answer(gate=never) if said(request) == "slow" else None
    seconds = 1.5

    async def in_a_block(url, limit):
        async with limit:
            return await aask(url, "in a block")

    async def in_a_scope(url):
        with anyio.fail_after(seconds):
            return await aask(url, "in a scope")

    def in_a_pool(url):
        with ThreadPoolExecutor() as pool:
            return pool.submit(ask, url, "in a pool").result(seconds)

    async def hurried(text, url):
        ahead = [asyncio.create_task(aask(url, f"ahead {n}")) for n in range(12)]
        await ahead[0]  # the rest now queue for longer than any deadline
        results = await asyncio.gather(
            asyncio.wait_for(aask(url, "alone"), seconds),
            asyncio.wait_for(asyncio.gather(*ahead), seconds),
            in_a_block(url, asyncio.timeout(seconds)),
            in_a_scope(url),
            asyncio.to_thread(in_a_pool, url),
            asyncio.wait_for(aask(url, "slow"), seconds),
            return_exceptions=True,
        )
        return [isinstance(result, TimeoutError) for result in results]

    df = sweep(hurried, provider, cases=1, requests=ev.Requests(per_minute=360)).df
    never.set()
    assert list(df.output) == [[False] * 5 + [True]]


def test_a_deadline_ends_a_request_that_others_of_its_call_queue_behind(provider):
    never = threading.Event()
    provider.steer = lambda request: Answer(gate=never)

    async def hurried(text, url):
        both = asyncio.gather(aask(url, "one"), aask(url, "two"))
        return await asyncio.wait_for(both, 0.3)

    with pytest.raises(ev.PreflightError, match="TimeoutError"):
        sweep(hurried, provider, concurrency=1, retries=0)
    never.set()


def test_one_tasks_wait_gives_another_no_more_time(provider):
    provider.steer = lambda request: Answer(delay=0.2)

    async def chain(text, url):
        return [await aask(url, f"{step} {text}") for step in range(3)]

    async def hurried(text, url):
        return await asyncio.wait_for(asyncio.gather(chain("a", url), chain("b", url)), 0.5)

    with pytest.raises(ev.PreflightError, match="TimeoutError"):
        sweep(hurried, provider, concurrency=1, retries=0)


def test_a_stored_reply_that_was_slow_misses_a_shortened_deadline(provider):
    provider.steer = lambda request: Answer(delay=0.5)

    async def in_time(text, url, seconds):
        try:
            return bool(await asyncio.wait_for(aask(url, text), seconds))
        except TimeoutError:
            return False

    found = [sweep(in_time, provider, 1, seconds=each).df.output[0] for each in (60, 0.2, 30)]
    assert (found, provider.paid()) == ([True, False, True], 1)


def test_a_call_that_ran_out_of_time_is_kept_and_is_late_on_replay_too(provider):
    provider.steer = lambda request: Answer(delay=0.6)

    async def steps(text, url):
        try:
            async with asyncio.timeout(1.1):
                return [await aask(url, step) for step in "ab"]
        except TimeoutError:
            return "late"

    async def refactored(text, url):
        return await steps(text, url)

    first = sweep(steps, provider, cases=1)
    assert list(first.df.output) == ["late"]
    provider.paid()
    assert (sweep(steps, provider, cases=1).run_id, provider.paid()) == (first.run_id, 0)
    assert list(sweep(refactored, provider, cases=1).df.output) == ["late"]


def test_a_fallback_that_a_rate_limit_caused_is_not_the_cases_output(provider):
    provider.steer = lambda request: Answer(status=429) if request.number == 1 else None

    def forgiving(text, url):
        try:
            return ask(url, text)
        except httpx.HTTPStatusError:
            return "fallback"

    assert list(sweep(forgiving, provider, cases=1).df.output) == ["reply 2"]


@pytest.mark.parametrize("limit", [{"concurrency": 1}, {"max_cost": 0.1}])
def test_a_call_may_open_several_streams_before_it_reads_any(provider, limit):
    async def opens_both(text, url):
        async with httpx.AsyncClient(base_url=url, verify=False) as client:
            bodies = [{"model": "gpt-4o", "stream": True, "messages": [n]} for n in "ab"]
            asked = [client.build_request("POST", "/v1/chat/completions", json=b) for b in bodies]
            streams = await asyncio.gather(*(client.send(each, stream=True) for each in asked))
            return [bool(await stream.aread()) for stream in streams]

    assert list(sweep(opens_both, provider, cases=1, **limit).df.output) == [[True, True]]


def test_a_recheck_keeps_a_measured_time_to_first_word(provider):
    rest = threading.Event()
    resume = threading.Timer(0.6, rest.set)

    def first_word(text, url):
        body = {"model": "gpt-4o", "stream": True, "messages": [text]}
        started = time.perf_counter()
        with CLIENT.stream("POST", f"{url}/v1/chat/completions", json=body) as reply:
            times = [time.perf_counter() - started for _ in reply.iter_raw()]
        return times[-1] - times[0] > 0.1

    provider.steer = lambda request: resume.start() or Answer(pause=rest)
    assert [sweep(first_word, provider, cases=1).df.output[0] for _ in range(2)] == [True, True]


def test_code_with_a_stopwatch_sends_its_requests_together(provider):
    together = threading.Barrier(8, timeout=20)

    def steer(request):
        together.wait()

    provider.steer = steer

    async def timed(text, url):
        started = time.perf_counter()
        await asyncio.gather(*(aask(url, f"{text} {n}") for n in range(8)))
        return time.perf_counter() - started

    assert sweep(timed, provider, cases=1, retries=0).df.error.isna().all()


def test_per_minute_is_kept_to(provider):
    sweep(lambda text, url: ask(url, text), provider, 11, requests=ev.Requests(per_minute=1200))
    span = ev.query("select epoch(max(created)) - epoch(min(created)) as s from requests").s[0]
    assert span >= 0.45
