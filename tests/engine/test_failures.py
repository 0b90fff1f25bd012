"""Failed calls, retries, timeouts and caps."""

import asyncio
import threading
import time

import pytest
from support.parity import sweep
from support.tally import Tally

import oryxeval as ev


class Refused(Exception):
    def __init__(self, status_code, headers=None):
        super().__init__(f"status {status_code}")
        self.status_code = status_code
        self.headers = headers


def test_a_failed_call_is_outside_the_rate_and_is_tried_next_time():
    calls = Tally()

    def flaky(n):
        calls.append(n)
        if n == 3 and calls.count(3) == 1:
            raise RuntimeError("dropped")
        return n % 2

    result = sweep(flaky, retries=0)
    assert list(result.df.error.dropna()) == ["RuntimeError: dropped"]
    arm = result.to_dict()["primary"]["arms"][0]
    assert (arm["passes"], arm["n"], arm["errors"]) == (9, 9, 1)
    assert sweep(flaky, retries=0).df.error.isna().all()
    assert len(calls) == 11


@pytest.mark.parametrize(
    ("error", "tries"),
    [("dropped", 3), (503, 3), (401, 1), (400, 1), ("bug", 1)],
)
def test_only_errors_that_can_pass_are_retried(error, tries):
    calls = []

    def broken(n):
        calls.append(n)
        raise {"dropped": ConnectionError(), "bug": TypeError()}.get(error) or Refused(error)

    with pytest.raises(ev.PreflightError, match="in broken") as raised:
        sweep(broken)
    assert calls == [0] * tries
    assert "oryxeval" not in str(raised.value)


def test_retry_after_holds_back_every_call():
    starts = []

    async def limited(n):
        starts.append(time.monotonic())
        if len(starts) == 2:
            raise Refused(429, {"Retry-After": "0.6"})
        return n % 2

    assert sweep(limited, concurrency=3).df.correct.all()
    assert min(starts[2:]) - starts[1] >= 0.6


@pytest.mark.parametrize("early_stop", [False, True])
def test_a_case_that_always_fails_does_not_block_the_sweep_for_good(early_stop):
    calls = Tally()

    def picky(n, arm):
        calls.append(n)
        return 1 // (n != calls[0])

    options = {"arm": ["a", "b"], "early_stop": early_stop}
    with pytest.raises(ev.PreflightError):
        sweep(picky, **options)
    assert sweep(picky, **options).df.error.notna().sum() == 2


def test_too_many_failures_measure_nothing_but_keep_the_successes():
    calls = Tally()

    def half(n):
        calls.append(n)
        if n % 2 and calls.count(n) == 1:
            raise KeyError(n)
        return n % 2

    with pytest.raises(ev.EvalFailureRateError, match=r"(?s)5 of 10 calls.*Kept 5"):
        sweep(half)
    assert sweep(half).df.correct.all()
    assert len(calls) == 15


def test_an_outage_stops_the_sweep_early():
    calls = []

    def dying(n):
        calls.append(n)
        if n >= 5:
            raise Refused(402)

    with pytest.raises(ev.EvalFailureRateError):
        sweep(dying, 500)
    assert len(calls) < 25


@pytest.mark.parametrize("form", ["async", "plain"])
def test_timeout_bounds_a_call(form):
    async def waits(n):
        if n == 4:
            await asyncio.Event().wait()

    def blocks(n):
        if n == 4:
            ended.wait(60)

    ended = threading.Event()
    df = sweep(waits if form == "async" else blocks, timeout=1, retries=0).df
    ended.set()
    assert list(df.error.dropna()) == ["TimeoutError: no answer within the timeout of 1 s"]


def test_a_failed_scorer_loses_no_output_and_is_tried_next_time():
    calls, scored = [], Tally()

    def answer(n):
        calls.append(n)
        return n

    def correct(ctx):
        scored.append(ctx.output)
        return 1 / (len(scored) > 10) == 1

    first = sweep(answer, evaluators=[correct], concurrency=1)
    assert first.df.score_error.str.contains("ZeroDivisionError").all()
    assert first.to_dict()["outcome"] == "not measured"
    assert sweep(answer, evaluators=[correct]).df.correct.all()
    assert len(calls) == 10


def test_an_output_that_cannot_be_stored_fails_at_preflight():
    calls = []

    def leaky(n):
        calls.append(n)
        return {"text": "ok", "client": threading.Lock()}

    with pytest.raises(ev.PreflightError, match=r"output\.client cannot be stored"):
        sweep(leaky)
    assert len(calls) == 1


@pytest.mark.parametrize("cap", [{"max_calls": 7}, {"max_cost": 0.75}])
def test_a_cap_is_hard_and_the_next_run_goes_on(cap, capsys):
    calls = []

    async def priced(n, arm):
        calls.append(n)
        await asyncio.sleep(0)
        ev.current_case().record_usage(cost=0.1)

    for made in (7, 14):
        with pytest.raises(ev.CapReachedError, match="Kept 7 new outputs") as raised:
            sweep(priced, arm=["a", "b"], concurrency=8, **cap)
        assert (len(calls), raised.value.exit_code) == (made, 5)
    assert len(sweep(priced, arm=["a", "b"], **cap).df) == len(calls) == 20
    assert "estimated cost: up to $0.60" in capsys.readouterr().err


def test_judge_calls_are_billed_and_capped(capsys):
    judged = []

    def correct(ctx):
        judged.append(ctx.output)
        return True

    correct.is_judge = True
    with pytest.raises(ev.CapReachedError):
        sweep(abs_of, evaluators=[correct], max_calls=6, concurrency=1)
    assert len(judged) == 3
    assert "judge calls 10" in capsys.readouterr().err


def abs_of(n):
    return abs(n)


def test_a_cost_cap_that_cannot_be_kept_is_an_error():
    with pytest.raises(ev.OryxError, match="cost_per_call"):
        sweep(abs_of, max_cost=1)
