"""Which changes pay for a request again, counted at the provider."""

import datetime
import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.chat import CLIENT, aask, ask, said, sweep
from support.provider import Answer

import oryxeval as ev

PRICE = (100 * 0.15 + 10 * 0.6) / 1e6


def two_steps(text, url):
    return ask(url, f"Answer: {ask(url, f'Plan: {text}')}")


def records():
    tables = ("outputs", "scores", "requests", "runs")
    return [ev.query(f"select count(*) as n from {table}").n[0] for table in tables]


def test_an_unchanged_run_pays_nothing_and_stores_nothing(provider):
    def dated(text, url):
        return ask(url, f"It is {datetime.datetime.now()}, {datetime.date.today()}. {text}")

    first = sweep(dated, provider)
    before = records()
    assert list(sweep(dated, provider).df.output) == list(first.df.output)
    assert (provider.paid(), records()) == (4, before)


def test_a_refactor_is_free_and_the_outputs_follow_the_new_code(provider, capsys):
    def refactored(text, url):
        plan = ask(url, "Plan: " + text, headers={"Authorization": "Bearer rotated-key-1"})
        return ask(url, "Answer: " + plan, headers={"User-Agent": "sdk/2"}).upper()

    first = sweep(two_steps, provider).df
    assert provider.paid() == 8
    second = sweep(refactored, provider).df
    assert provider.paid() == 0
    assert list(second.output) == list(first.output.str.upper())
    assert list(second.cost) == pytest.approx([2 * PRICE] * 4)
    assert list(second.input_tokens) == [200] * 4
    assert "replayed 8, which saved $0.00017" in capsys.readouterr().err


def test_editing_the_last_prompt_pays_for_the_last_step(provider):
    def edited(text, url):
        return ask(url, f"Reply: {ask(url, f'Plan: {text}')}")

    sweep(two_steps, provider)
    sweep(edited, provider)
    assert [said(request)[:5] for request in provider.requests[8:]] == ["Reply"] * 4


@pytest.mark.parametrize(
    ("change", "paid"),
    [
        ({"headers": {"x-gateway-model": "large"}}, 4),
        ({"temperature": 0}, 4),
        ({"headers": {"traceparent": "00-1-2-01", "x-api-key": "another-key-12"}}, 0),
    ],
)
def test_what_is_in_a_requests_key(provider, change, paid):
    sweep(lambda text, url: ask(url, text), provider)
    provider.paid()
    sweep(lambda text, url: ask(url, text, **change), provider)
    assert provider.paid() == paid


def test_arms_share_a_step_even_at_once_and_a_judge_sees_equal_outputs_once(provider):
    async def answer(text, url, style):
        return f"{await aask(url, f'Plan: {text}')} {(await aask(url, style))[:5]}"

    def judge(ctx):
        return ask(url, f"Grade: {ctx.output}", model="gpt-4o") != ""

    url = provider.url
    provider.steer = lambda request: Answer(delay=0.02)
    df = sweep(answer, provider, style=["a", "b", "c"], evaluators=[judge]).df
    kinds = [said(request).partition(":")[0] for request in provider.requests]
    assert {kind: kinds.count(kind) for kind in kinds} == dict.fromkeys(
        ["Plan", "a", "b", "c", "Grade"], 4
    )
    assert list(df.cost) == pytest.approx([2 * PRICE] * 12)
    assert df.judge_cost.notna().all()
    by_sender = ev.query("select sender, count(*) as n from requests group by 1 order by 1")
    assert by_sender.values.tolist() == [["call", 16], ["judge", 4]]


def test_repeats_equal_cases_and_equal_requests_are_all_separate_draws(provider):
    def thrice(text, url):
        with ThreadPoolExecutor(3) as pool:
            return sorted(pool.map(ask, [url] * 3, [text] * 3))

    def run(function):
        cases = [{"name": name, "inputs": "same"} for name in "ab"]
        return list(ev.sweep(function, cases=cases, url=provider.url, repeats=2).df.output)

    first = run(thrice)
    assert len({reply for row in first for reply in row}) == provider.paid() == 12
    assert run(lambda text, url: sorted(ask(url, text) for _ in range(3))) == first
    assert provider.paid() == 0


def test_an_order_is_never_replayed(provider):
    def shop(text, url):
        return [ask(url, text), CLIENT.post(f"{url}/orders", json={"item": text}).json()]

    sweep(shop, provider)
    orders = sweep(lambda text, url: shop(text, url), provider).df.output
    assert sorted(order["number"] for _, order in orders) == [5, 6, 7, 8]
    assert provider.paid() == 4


@pytest.mark.parametrize("option", [{"reset": True}, {"version": "after the alias moved"}])
def test_reset_and_a_new_version_draw_afresh(provider, option):
    first = sweep(two_steps, provider).df
    second = sweep(two_steps, provider, **option).df
    assert provider.paid() == 16
    assert set(first.output).isdisjoint(second.output)
    kept = {name: value for name, value in option.items() if name == "version"}
    third = sweep(lambda text, url: two_steps(text, url), provider, **kept).df
    assert list(third.output) == list(second.output)


def test_without_replay_every_request_is_sent_and_still_measured(provider):
    settings = ev.Requests(replay=False)
    sweep(two_steps, provider, requests=settings)
    df = sweep(lambda text, url: two_steps(text, url), provider, requests=settings).df
    assert (provider.paid(), list(df.requests)) == (16, [2] * 4)


def test_other_endpoints_and_other_noise_can_be_named(provider):
    def search(text, url):
        found = CLIENT.get(f"{url}/search", params={"q": text}).json()
        return ask(url, f"{found} trace-{uuid.uuid4().hex}")

    settings = ev.Requests(also=["127.0.0.1:*/search"], ignore=[r"trace-\w+"])
    sweep(search, provider, requests=settings)
    sweep(lambda text, url: search(text, url), provider, requests=settings)
    assert (provider.paid(), len(provider.others)) == (4, 4)


def test_a_function_keeps_its_own_parameter_named_requests():
    df = ev.sweep(lambda n, requests: n * requests, cases=[{"inputs": 2}], requests=[3, 4]).df
    assert list(df.output) == [6, 8]


def test_a_replayed_row_keeps_the_time_that_its_replies_took(provider):
    provider.steer = lambda request: Answer(delay=0.1)
    sweep(two_steps, provider, cases=2)
    df = sweep(lambda text, url: two_steps(text, url), provider, cases=2).df
    assert provider.paid() == 4
    assert (df.duration >= 0.2).all()


def test_an_unknown_price_is_not_zero_and_a_stated_one_is_not_added(provider, capsys):
    def mixed(text, url, stated):
        if stated:
            ev.current_case().record_usage(input_tokens=200, cost=0.5)
        return ask(url, text) + ask(url, text, model="house-model")

    df = sweep(mixed, provider, cases=1, stated=[False, True]).df
    assert list(df.input_tokens) == [200, 200]
    assert df.cost.isna().tolist() == [True, False]
    assert df.cost[1] == 0.5
    assert "1 of them at a price that oryx does not know" in capsys.readouterr().err


def three_steps(text, url):
    for step in "123":
        text = ask(url, f"{step}: {text}")
    return json.loads(text)["answer"]


def third_gets(provider, answer):
    provider.steer = lambda request: answer if said(request)[0] == "3" else None


def steps_paid(provider):
    paid = provider.paid()
    return "".join(
        said(request)[0] for request in provider.requests[len(provider.requests) - paid :]
    )


@pytest.mark.parametrize("third", [Answer(status=500), Answer(status=401), "no JSON", "{}"])
def test_a_call_that_fails_at_its_third_request_keeps_the_first_two(provider, third):
    third_gets(provider, third)
    with pytest.raises(ev.PreflightError):
        sweep(three_steps, provider, cases=1, retries=0)
    assert steps_paid(provider) == "123"
    third_gets(provider, '{"answer": 7}')
    assert list(sweep(three_steps, provider, cases=1, retries=0).df.output) == [7]
    assert steps_paid(provider) == "3"


def test_a_retry_draws_the_last_reply_again_and_then_all(provider):
    third_gets(provider, "no JSON")
    with pytest.raises(ev.PreflightError, match="JSONDecodeError"):
        sweep(three_steps, provider, cases=1)
    assert steps_paid(provider) == "123" + "3" + "123"


def test_a_replayed_id_that_has_expired_is_replaced(provider):
    sweep(two_steps, provider, cases=1)
    expired = said(provider.requests[1]).removeprefix("Answer: ")
    provider.steer = lambda request: Answer(status=404) if expired in said(request) else None

    def edited(text, url):
        return ask(url, f"Reply: {ask(url, f'Plan: {text}')}")

    assert list(sweep(edited, provider, cases=1, retries=0).df.output) == ["reply 5"]


def test_a_reply_that_comes_after_the_timeout_is_there_for_the_retry(provider):
    provider.steer = lambda request: Answer(delay=1.2 if request.number == 1 else 0)
    df = sweep(two_steps, provider, cases=1, timeout=1).df
    assert (list(df.output), provider.paid()) == (["reply 2"], 2)


def test_a_steps_requests_are_replayed_when_its_code_changes(provider):
    def run(change):
        @ev.step
        def summary(url):
            return change(ask(url, "Summarise"))

        return set(sweep(lambda text, url: summary(url), provider).df.output)

    assert (run(str.lower), run(str.upper), provider.paid()) == ({"reply 1"}, {"REPLY 1"}, 1)
    assert list(ev.query("select sender from requests").sender) == ["summary"]


def test_a_scorer_that_asks_what_the_call_asked_gets_its_own_reply(provider):
    def consistent(ctx):
        return ask(url, ctx.inputs) == ctx.output

    url = provider.url
    twin = lambda ctx: consistent(ctx)  # noqa: E731
    df = sweep(lambda text, url: ask(url, text), provider, evaluators=[consistent, twin]).df
    assert (df.consistent.any(), provider.paid()) == (False, 12)


def test_a_call_that_times_itself_measures_the_same_on_replayed_replies(provider):
    def timed(text, url):
        started = time.perf_counter()
        return [ask(url, text), time.perf_counter() - started > 0.1]

    provider.steer = lambda request: Answer(delay=0.15)
    for function in (timed, timed, lambda text, url: timed(text, url)):
        assert all(slow for _, slow in sweep(function, provider, cases=8).df.output)
    assert provider.paid() == 8


def test_a_slip_in_the_code_buys_no_new_replies(provider):
    sweep(two_steps, provider)
    with pytest.raises(ev.PreflightError, match="NameError"):
        sweep(lambda text, url: two_steps(text, url) + missing, provider)  # noqa: F821
    assert provider.paid() == 8


def test_a_key_in_an_endpoints_body_or_address_is_neither_keyed_nor_stored(provider):
    def search(text, url, rotation):
        key = f"tvly{rotation}-" + "9z8y7x6w"[::-1]
        body = {"api_key": key, "query": text}
        return CLIENT.post(f"{url}/search?subscription-key={key}2", json=body).text

    for rotation in (1, 2):
        sweep(search, provider, rotation=rotation, requests=ev.Requests(also="*/search"))
    assert len(provider.others) == 4
    assert "w6x7y8z9" not in ev.query("from requests").to_csv()
