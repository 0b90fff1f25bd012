"""Each real client pays for a request once, and its tokens and cost are read with no code."""

import asyncio
import math
import threading
from inspect import iscoroutinefunction as is_async

import aiohttp
import httpx
import openai
import pytest
import requests
from support import clients
from support.clients import CHAT, QUICK, chat_body
from support.provider import Answer, Provider
from support.rerun import check_paid_once, replies, sweep

from oryxstore import secrets

# Dollars for 60 input, 40 cached and 10 output tokens, from the list prices for a million.
GPT = (60 * 0.15 + 40 * 0.075 + 10 * 0.6) / 1e6
CLAUDE = (60 * 1 + 40 * 0.1 + 10 * 5) / 1e6
GEMINI = (60 * 0.3 + 40 * 0.03 + 10 * 2.5) / 1e6
COSTS = {"openai_embeddings": 100 * 0.02 / 1e6, "ollama": math.nan, "google": GEMINI}
COSTS |= dict.fromkeys(["anthropic", "bedrock"], CLAUDE)
COSTS |= dict.fromkeys(["openai", "pydantic_ai", "httpx", "requests", "urllib3", "aiohttp"], GPT)
CLIENTS = [
    name
    for name, value in vars(clients).items()
    if name.startswith(tuple(COSTS)) and "_" in name and callable(value)
]
PLAIN = [name for name in CLIENTS if name.startswith(("httpx", "requests", "urllib3", "aiohttp"))]


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with Provider() as provider:
        yield provider


def by_name(url, text):
    """A case is named for its client, so that one sweep tries them all."""
    return getattr(clients, text.split()[0])(url, text)


async def by_name_async(url, text):
    return await by_name(url, text)


@pytest.mark.parametrize("ask", [by_name, by_name_async])
def test_a_request_is_paid_for_once_and_keeps_its_tokens_and_cost(provider, ask):
    def steer(request):
        offered = "gzip" in request.headers["accept-encoding"]
        return Answer(cached_tokens=40, gzip=offered and "compressed" in request.text)

    provider.steer = steer
    names = [name for name in CLIENTS if is_async(getattr(clients, name)) == is_async(ask)]
    cases = [f"{name} {form}" for name in names for form in ("plain", "compressed")]
    rows = check_paid_once(ask, provider, cases=cases, concurrency=1)
    for case, reply, row in zip(cases, replies(rows), rows.itertuples(), strict=True):
        assert case in provider.requests[int(reply.removeprefix("reply ")) - 1].text
        assert (row.input_tokens, row.output_tokens) == (100, 0 if "embed" in case else 10), case
        cost = next(cost for start, cost in COSTS.items() if case.startswith(start))
        assert row.cost == pytest.approx(cost, nan_ok=True), case


def test_a_broken_reply_is_not_used_again(provider):
    def forgiving(url, text):  # the call succeeds, so only the reply can be at fault
        try:
            reply = by_name(url, text)
            return asyncio.run(reply) if asyncio.iscoroutine(reply) else reply
        except Exception:
            return "failed"

    faults = {"dropped": Answer(drop=True, cut=2), "refused": Answer(status=400)}
    faults |= {"error": Answer(body={"error": "no"}), "cut": Answer(cut=2)}
    cases = [f"{n} {fault}" for n in PLAIN for fault in faults if fault != "cut" or "stream" in n]
    provider.steer = lambda request: faults[request.data["messages"][0]["content"].split()[1]]
    assert set(replies(sweep(forgiving, provider.url, "first", cases))) == {"failed"}
    provider.steer = None
    assert "failed" not in replies(sweep(forgiving, provider.url, "second", cases))
    assert provider.paid() == 2 * len(cases)


def first_piece_by_httpx(url):
    with httpx.stream("POST", url + CHAT, json=chat_body("hi", True), **QUICK) as response:
        return next(response.iter_lines())


def first_piece_by_requests(url):
    with requests.post(url + CHAT, json=chat_body("hi", True), stream=True, timeout=20) as response:
        return next(response.iter_lines()).decode()


def first_piece_by_aiohttp(url):
    async def read():
        async with aiohttp.request("POST", url + CHAT, json=chat_body("hi", True)) as response:
            return (await response.content.readline()).decode()

    return asyncio.run(asyncio.wait_for(read(), 20))


@pytest.mark.parametrize(
    "read", [first_piece_by_httpx, first_piece_by_requests, first_piece_by_aiohttp]
)
def test_a_stream_arrives_as_it_is_sent_and_half_of_one_is_not_used_again(provider, read):
    rest = threading.Event()
    provider.steer = lambda request: Answer(pause=rest)
    for number, edition in enumerate(["first", "second"], 1):
        [piece] = replies(sweep(lambda url, text: read(url), provider.url, edition, ["one"]))
        assert f"chatcmpl-{number}" in piece
    rest.set()


def test_other_traffic_goes_out_every_time(provider):
    async def by_aiohttp(url):
        async with aiohttp.request("POST", url, json={"item": 1}) as response:
            return await response.json()

    def order(url, text):
        return [
            httpx.post(url + "/orders", json={"item": 1}, **QUICK).json()["number"],
            requests.post(url + "/messages", data=iter([b"a", b"b"])).json()["number"],
            asyncio.run(by_aiohttp(url + "/orders"))["number"],
        ]

    assert replies(sweep(order, provider.url, "first", ["one"])) == ["[1, 2, 3]"]
    assert replies(sweep(order, provider.url, "second", ["one"])) == ["[4, 5, 6]"]
    assert provider.others[1].body == b"ab"


def test_a_mock_transport_is_code_and_not_a_model(provider):
    def answering(reply):
        def ask(url, text):
            data = {"choices": [{"message": {"content": reply}, "finish_reason": "stop"}]}
            transport = httpx.MockTransport(lambda request: httpx.Response(200, json=data))
            response = httpx.Client(transport=transport).post(url + CHAT, json=chat_body(text))
            return clients.chat_text(response.json())

        return ask

    assert replies(sweep(answering("old"), provider.url, "first", ["one"])) == ["old"]
    assert replies(sweep(answering("new"), provider.url, "second", ["one"])) == ["new"]
    assert replies(sweep(clients.httpx_post, provider.url, "third", ["one"])) == ["reply 1"]


def test_what_a_custom_transport_changes_is_part_of_the_request(provider):
    def through(model):
        class Routing(httpx.HTTPTransport):
            def handle_request(self, request):
                request.headers["x-model"] = model
                return super().handle_request(request)

        def ask(url, text):
            with httpx.Client(transport=Routing(**QUICK)) as client:
                return clients.chat_text(client.post(url + CHAT, json=chat_body(text)).json())

        return ask

    seen = [
        replies(sweep(through(model), provider.url, edition, ["one"]))
        for edition, model in enumerate(["small", "large", "small"])
    ]
    assert seen == [["reply 1"], ["reply 2"], ["reply 1"]]


@pytest.mark.parametrize("loops", ["one for each thread", "one for each call"])
def test_calls_in_threads_share_an_async_client_and_send_each_request_once(provider, loops):
    agent = clients.agent(clients.sdk(openai.AsyncOpenAI, provider.url + "/v1"))

    def ask(url, text):
        run = agent.run_sync(text) if "thread" in loops else asyncio.run(agent.run(text))
        return run.output

    cases = [f"case {n}" for n in range(40)]
    rows = sweep(ask, provider.url, "first", cases, concurrency=8, retries=0)
    assert provider.paid() == len(set(replies(rows))) == 40


def test_signed_requests_do_not_pile_up_credentials_to_look_for(provider):
    sweep(clients.bedrock_converse, provider.url, "first")
    signature = provider.requests[0].headers["authorization"]
    assert signature.startswith("AWS4-")
    assert secrets.hide(signature) == signature
