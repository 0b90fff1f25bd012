"""Caps and failures, at the request."""

import asyncio
import contextlib

import httpx
import openai
import pytest
from support.chat import CLIENT, aask, ask, sweep
from support.provider import Answer

import oryxeval as ev
from oryxeval.api.sweeps import define
from oryxeval.engine.failures import Failure
from oryxeval.engine.run import Sweep

DIME = Answer(input_tokens=0, output_tokens=10_000)  # on gpt-4o


def agent(text, url):
    return [ask(url, f"{turn} {text}", model="gpt-4o", max_tokens=10_000) for turn in range(3)]


def test_max_cost_holds_within_a_call_and_the_next_run_goes_on(provider):
    provider.steer = lambda request: DIME
    with pytest.raises(ev.CapReachedError, match=r"max_cost=1\.05"):
        sweep(agent, provider, cases=6, max_cost=1.05)
    assert provider.paid() == 10
    assert sweep(agent, provider, cases=6).df.error.isna().all()
    assert provider.paid() == 8


def test_an_unanswered_request_counts_at_its_reservation(provider):
    def impatient(text, url):
        body = {"model": "gpt-4o", "max_tokens": 10_000, "messages": [{"content": text}]}
        return httpx.post(f"{url}/v1/chat/completions", json=body, verify=False).json()

    provider.steer = lambda request: DIME if request.number % 2 else Answer(drop=True)
    with pytest.raises(ev.CapReachedError, match="counted at the most they could cost"):
        sweep(impatient, provider, cases=40, max_cost=1, retries=0, max_failure_rate=1)
    assert 8 <= provider.paid() <= 10


def test_a_cheap_first_request_does_not_override_the_given_price(provider):
    provider.steer = lambda request: DIME if request.number > 1 else None

    def one(text, url):
        return ask(url, text, model="gpt-4o", max_tokens=10)

    with pytest.raises(ev.CapReachedError):
        sweep(one, provider, cases=40, max_cost=0.35, cost_per_call=0.1, concurrency=40)
    assert provider.paid() == 1 + 3


def test_max_calls_counts_a_clients_own_retries_and_no_replay(provider):
    client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="test", max_retries=9)

    def retrying(text, url):
        messages = [{"role": "user", "content": text}]
        return client.chat.completions.create(model="gpt-4o", messages=messages).id

    provider.steer = lambda request: Answer(status=500, headers={"retry-after-ms": "1"})
    with pytest.raises(ev.CapReachedError):
        sweep(retrying, provider, max_calls=3)
    assert provider.paid() == 3

    provider.steer = None
    sweep(agent, provider)
    assert len(sweep(lambda text, url: agent(text, url), provider, max_calls=1).df) == 4


def test_a_call_that_waits_for_a_refused_task_is_ended(provider):
    async def through_a_task(text, url):
        replies = asyncio.Queue()

        async def helper():
            await replies.put(await aask(url, text))

        body = {"model": "gpt-4o", "stream": True, "messages": [text]}
        with CLIENT.stream("POST", f"{url}/v1/chat/completions", json=body):  # it is never read
            task = asyncio.create_task(helper())
            return [await replies.get(), await task]

    with pytest.raises(ev.CapReachedError, match="Kept 2 new outputs"):
        sweep(through_a_task, provider, cases=9, max_calls=5, concurrency=1)
    assert provider.paid() == 5


def test_so_is_one_that_waits_for_a_thread_and_those_that_need_its_lock(repo, provider):
    script = f"""
        import queue, threading
        import httpx
        import oryxeval as ev

        lock = threading.Lock()

        def through_a_thread(text):
            replies = queue.SimpleQueue()

            def helper():
                body = {{"model": "gpt-4o", "messages": [text]}}
                replies.put(httpx.post("{provider.url}/v1/chat/completions", json=body).text)

            with lock:
                threading.Thread(target=helper).start()
                return replies.get()

        ev.sweep(through_a_thread, cases=[{{"input": n}} for n in range(9)], max_calls=5)
    """
    repo.write("eval.py", script)
    said = repo.oryx("sweep", "eval.py", code=5).stderr
    assert "Kept 5 new outputs" in said
    assert "Traceback" not in said


def test_a_refusal_waits_for_the_replies_that_its_call_has_paid_for(provider):
    async def votes(text, url):
        return await asyncio.gather(*(aask(url, f"{n} {text}") for n in range(4)))

    provider.steer = lambda request: Answer(delay=0.2)
    with pytest.raises(ev.CapReachedError):
        sweep(votes, provider, cases=2, max_calls=7)
    sweep(votes, provider, cases=2)
    assert provider.paid() == 8


def test_a_step_that_swallows_a_refusal_is_not_stored(provider):
    @ev.step
    def notes(url):
        found = []
        for topic in "abc":
            with contextlib.suppress(BaseException):
                found.append(ask(url, topic))
        return found

    def noted(text, url):
        return len(notes(url))

    with pytest.raises(ev.CapReachedError):
        sweep(noted, provider, max_calls=2)
    assert list(sweep(noted, provider).df.output) == [3] * 4


def test_an_unknown_price_needs_a_figure_under_a_cap(provider):
    def local(text, url):
        return ask(url, text, model="house-model")

    with pytest.raises(ev.OryxError, match="cost_per_call"):
        sweep(local, provider, max_cost=1)
    with pytest.raises(ev.CapReachedError):
        sweep(local, provider, cases=9, max_cost=1, cost_per_call=0.25)
    assert provider.paid() == 1 + 4


def test_no_credit_ends_the_sweep_at_once(provider):
    client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="test")

    def answer(text, url):
        messages = [{"role": "user", "content": text}]
        return client.chat.completions.create(model="gpt-4o", messages=messages).id

    error = {"error": {"message": "Check your plan.", "code": "insufficient_quota"}}
    provider.steer = lambda request: Answer(status=429, body=error)
    with pytest.raises(ev.OryxError, match=r"no credit left.*Check your plan"):
        sweep(answer, provider, cases=40)
    assert provider.paid() == 1


def test_a_provider_that_says_not_to_retry_is_believed(provider):
    provider.steer = lambda request: Answer(status=500, headers={"x-should-retry": "false"})
    with pytest.raises(ev.PreflightError):
        sweep(agent, provider)
    assert provider.paid() == 1


@pytest.mark.parametrize("error", [asyncio.CancelledError, BaseException])
@pytest.mark.parametrize("timeout", [None, 30])
def test_any_exception_is_its_own_cases_error(error, timeout):
    async def odd(n):
        if n == 3:
            raise error
        return n

    df = ev.sweep(odd, cases=[{"inputs": n} for n in range(9)], retries=0, timeout=timeout).df
    assert list(df.error.dropna()) == [error.__name__]


def test_a_cancellation_after_a_good_reply_does_not_buy_it_again(provider):
    async def cancelled(text, url):
        reply = await asyncio.to_thread(ask, url, text)
        if text.endswith("3"):
            raise asyncio.CancelledError
        return reply

    for paid in (9, 0):
        assert list(sweep(cancelled, provider, cases=9).df.error.dropna()) == ["CancelledError"]
        assert provider.paid() == paid


def raised_during(inner):
    try:
        raise inner
    except Exception:
        try:
            raise RuntimeError("it failed")
        except RuntimeError as error:
            return error


def with_fields(name="Refused", text="", **fields):
    error = type(name, (Exception,), {})(text)
    vars(error).update(fields)
    return error


BOTO = {"ResponseMetadata": {"HTTPStatusCode": 403, "HTTPHeaders": {}}}


@pytest.mark.parametrize(
    ("error", "retryable", "wait"),
    [
        (with_fields(response=BOTO), False, 0),
        (raised_during(with_fields(status_code=401)), False, 0),
        (ExceptionGroup("", [with_fields(status_code=429, headers={"Retry-After": "7"})]), True, 7),
        (ExceptionGroup("", [KeyError()]), False, 0),
        (with_fields(status_code=429, headers={"retry-after-ms": "250"}), True, 0.25),
        (with_fields(code=429, text="{'retryDelay': '12s'}"), True, 12),
        (with_fields("UsageLimitExceeded"), False, 0),
    ],
)
def test_errors_are_read_as_the_sdks_raise_them(error, retryable, wait):
    failure = Failure.of(error)
    assert (failure.retryable, failure.retry_after) == (retryable, wait)


def test_long_replies_after_short_ones_pass_the_cap_by_one_at_most(provider):
    long = Answer(input_tokens=0, output_tokens=50_000, delay=0.05)  # half a dollar on gpt-5
    provider.steer = lambda request: long if request.number > 11 else None
    with pytest.raises(ev.CapReachedError):
        sweep(lambda text, url: ask(url, text, model="gpt-5"), provider, cases=40, max_cost=2)
    assert ev.query("select sum(cost) as cost from requests").cost[0] <= 2.5


def streamed(text, url, **settings):
    body = {"stream": True, "messages": [{"content": text}], **settings}
    return len(CLIENT.post(f"{url}/v1/chat/completions", json=body).text)


def test_a_short_stream_that_states_no_usage_counts_for_little(provider):
    assert sweep(streamed, provider, cases=20, max_cost=1, model="gpt-4o").df.error.isna().all()


@pytest.mark.parametrize(
    ("model", "text", "affordable"), [("gpt-4o", "word " * 1000, 5), ("o3", "Yes.", 6)]
)
def test_such_a_stream_counts_all_that_it_may_have_cost(provider, model, text, affordable):
    provider.steer = lambda request: Answer(text=text)
    with pytest.raises(ev.CapReachedError):
        sweep(streamed, provider, cases=40, max_cost=0.055, model=model, max_tokens=1000)
    assert provider.paid() == affordable


@pytest.mark.parametrize("cap", [None, 100])
def test_the_count_of_calls_means_the_same_with_and_without_a_cap(provider, cap):
    def count(function):
        keywords = {"cases": [{"inputs": "a"}, {"inputs": "b"}], "url": provider.url}
        run = Sweep(define(function, max_calls=cap, **keywords))
        run.run()
        return run.plan.budget.calls

    assert count(lambda text, url: text) == 2
    assert count(agent) == provider.paid() == 6
    assert count(lambda text, url: agent(text, url)) == 0


def test_max_calls_holds_for_a_function_that_only_sometimes_makes_a_request(provider):
    unseen = []

    def mixed(text, url):
        return ask(url, text) if text == "case 0" else unseen.append(text)

    with pytest.raises(ev.CapReachedError):
        sweep(mixed, provider, cases=40, max_calls=5, concurrency=1)
    assert (provider.paid(), len(unseen)) == (1, 4)
