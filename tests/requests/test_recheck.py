"""Stored calls are run again on their replies, so that what the code key cannot see is seen."""

import functools
import time
import uuid

import pytest
from support.chat import CLIENT, ask, said, sweep
from support.provider import Answer

import oryxeval as ev
from oryxeval.requests.noise import change


def remote(url):
    return CLIENT.get(f"{url}/prompt").text


def prompted(text, url):
    plan = ask(url, f"Plan: {text}")
    return ask(url, f"{remote(url)} {plan}")


def test_a_remote_prompt_pays_for_the_requests_that_differ(provider, capsys):
    sweep(prompted, provider, cases=6)
    provider.paid()
    provider.prompt = "Be thorough."
    sweep(prompted, provider, cases=6)
    assert provider.paid() == 6
    assert all("Be thorough." in said(request) for request in provider.requests[-6:])
    assert 'in a request, "brief" became "thorough"' in capsys.readouterr().err
    sweep(prompted, provider, cases=6)
    assert provider.paid() == 0


def test_a_change_that_reaches_only_the_output_is_seen_and_free(provider):
    def signed(text, url):
        return f"{ask(url, text)} {remote(url)}"

    sweep(signed, provider)
    provider.prompt = "Goodbye."
    assert sweep(signed, provider).df.output.str.contains("Goodbye").all()
    assert provider.paid() == 4


def test_calls_that_reach_other_services_are_rechecked_three_at_a_time_in_turn(provider):
    def shop(text, url):
        CLIENT.post(f"{url}/orders", content=text)
        return ask(url, text)

    sweep(shop, provider, cases=9)
    for _ in range(3):
        sweep(shop, provider, cases=9)
    assert sorted(order.text for order in provider.others[9:]) == [f"case {n}" for n in range(9)]
    sweep(shop, provider, cases=9, requests=ev.Requests(replay=False))
    assert len(provider.others) == 18


def test_calls_that_reach_only_models_are_all_rechecked(provider, capsys):
    def plain(text, url):
        return ask(url, text)

    sweep(plain, provider, cases=30)
    sweep(plain, provider, cases=30)
    assert "cached 30 · new 0 · re-checked 30" in capsys.readouterr().err


def test_noise_is_left_out_and_a_change_beside_it_is_not(provider):
    def noisy(text, url):
        reply = ask(
            url, f"{uuid.uuid4()} {remote(url)} {text}", headers={"x-run": str(time.time())}
        )
        return {"reply": reply, "id": uuid.uuid4().hex, "at": time.strftime("%Y-%m-%d %H:%M:%S")}

    first = sweep(noisy, provider).df
    assert list(sweep(noisy, provider).df.id) == list(first.id)
    assert provider.paid() == 4
    provider.prompt = "Be thorough."
    sweep(noisy, provider)
    assert provider.paid() == 4


def test_outputs_that_a_recheck_voided_stay_void_when_the_sweep_is_cut_short(provider):
    sweep(prompted, provider, cases=20)
    provider.prompt = "Be thorough."
    with pytest.raises(ev.CapReachedError):
        sweep(prompted, provider, cases=20, max_calls=15, concurrency=1)
    # With no re-check to find the rest, only the stored mark can keep them out.
    df = sweep(prompted, provider, cases=20, requests=ev.Requests(replay=False)).df
    assert min(int(reply.split()[1]) for reply in df.output) > 40


def test_a_fallback_after_a_failed_request_is_no_change(provider):
    def fallback(text, url):
        try:
            return ask(url, text, model="gpt-4o")
        except Exception:
            return ask(url, text)

    provider.steer = lambda request: Answer(status=400) if request.model == "gpt-4o" else None
    sweep(fallback, provider)
    sweep(fallback, provider)
    assert provider.paid() == 8


def test_noise_in_every_turn_of_a_conversation_is_no_change(provider):
    def agent(text, url):
        history = f"{text} session {uuid.uuid4()}"
        for _ in range(4):
            history += f" {ask(url, history)} result {uuid.uuid4().hex}"
        return history.count("reply")

    sweep(agent, provider, cases=2)
    sweep(agent, provider, cases=2)
    assert provider.paid() == 8


def test_equal_requests_that_race_are_no_change(provider):
    def vote(text, url):
        samples = [ask(url, text) for _ in range(5)]
        return ask(url, " ".join(samples[:: -1 if "thorough" in remote(url) else 1]))

    sweep(vote, provider)
    provider.prompt = "Be thorough."  # stands for the other order of a race
    sweep(vote, provider)
    assert provider.paid() == 24


@functools.cache
def remembered(url, text):
    return ask(url, text)


def test_a_recheck_gives_a_cache_no_reply_to_another_request(provider):
    def cached(text, url):
        return remembered(url, f"{remote(url)} {text}")

    first = sweep(cached, provider).df
    remembered.cache_clear()
    provider.prompt = "Be thorough."
    assert set(sweep(cached, provider).df.output).isdisjoint(first.output)


def test_a_request_that_the_first_call_made_for_all_is_no_change(provider, capsys):
    def lazy(text, url):
        return ask(url, f"{remembered(url, 'Write a style guide')} {text}")

    for _ in range(3):
        remembered.cache_clear()
        sweep(lazy, provider, cases=20)
    assert provider.paid() == 21
    assert capsys.readouterr().err.count("cached 20 · new 0 · re-checked 20") == 2


@pytest.mark.parametrize(
    ("stored", "new", "again", "found"),
    [
        ("id 1a-2 ok", "id 7c-9 ok", "id 3f-4 ok", None),
        ("id 1a-2 ok", "id 7c-9 no", "id 3f-4 no", '"ok" became "no"'),
        ("a b", "a b c", "a b c", '"c" was added'),
        ("a\\nb c", "a\\nc", "a\\nc", '"b" was removed'),
        ("a b", "a b ", "a b ", '" " was added'),
    ],
)
def test_the_words_that_changed(stored, new, again, found):
    assert change(stored, new, again) == found
