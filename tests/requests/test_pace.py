"""The pace, against simulated providers on a simulated clock, and the sweep that follows it."""

import heapq
import itertools
import math
import random
import threading

import pytest
from support.chat import ask, sweep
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


def simulate(total, latency, allows=lambda now: True, servers=None, spread=0.0):
    """Gives the seconds taken, the refusals, and the most requests that were in flight."""
    pace, draw, order = Pace(None, 768), random.Random(1), itertools.count()
    now, left, refused, most, landings = 0.0, total, 0, 0, []
    free_at = [0.0] * (servers or 0)
    while left or landings:
        delay = pace.delay(now, True) if left else math.inf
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
def test_a_server_that_only_queues_is_kept_busy_and_not_flooded(servers, most, spread):
    seconds, _, in_flight = simulate(300 * servers, 0.2, servers=servers, spread=spread)
    assert seconds < 1.15 * 60
    assert in_flight <= most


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


def test_per_minute_is_kept_to(provider):
    sweep(lambda text, url: ask(url, text), provider, 11, requests=ev.Requests(per_minute=1200))
    span = ev.query("select epoch(max(created)) - epoch(min(created)) as s from requests").s[0]
    assert span >= 0.45
