"""Each real client pays for a request once, and its tokens and cost are read with no code."""

import asyncio
import threading

import aiohttp
import httpx
import openai
import pytest
import requests
from support import clients
from support.clients import CHAT, QUICK, chat_body
from support.provider import Answer, Provider
from support.rerun import check_paid_once, replies, sweep

# Dollars for 60 input, 40 cached and 10 output tokens, from the list prices for a million.
GPT = (60 * 0.15 + 40 * 0.075 + 10 * 0.6) / 1e6
CLAUDE = (60 * 1 + 40 * 0.1 + 10 * 5) / 1e6
GEMINI = (60 * 0.3 + 40 * 0.03 + 10 * 2.5) / 1e6
COSTS = {"openai_embeddings": 100 * 0.02 / 1e6, "ollama": None, "google": GEMINI}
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


@pytest.mark.parametrize("name", CLIENTS)
def test_a_request_is_paid_for_once_and_keeps_its_tokens_and_cost(provider, name):
    # The second reply is compressed, except for boto3, which does not offer to take that.
    provider.steer = lambda request: Answer(
        cached_tokens=40, gzip=request.number == 2 and "gzip" in request.headers["accept-encoding"]
    )
    rows = check_paid_once(getattr(clients, name), provider)
    assert replies(rows) == ["reply 1", "reply 2"]
    assert list(rows["input_tokens"]) == [100, 100]
    assert list(rows["output_tokens"]) == [0 if "embeddings" in name else 10] * 2
    cost = next(cost for start, cost in COSTS.items() if name.startswith(start))
    if cost is None:
        assert "cost" not in rows or rows["cost"].isna().all()
    else:
        assert list(rows["cost"]) == pytest.approx([cost, cost])


def forgiving(ask):
    """`ask`, with a failure turned into an output, so that the call itself succeeds."""

    def call(url, text):
        try:
            reply = ask(url, text)
            return asyncio.run(reply) if asyncio.iscoroutine(reply) else reply
        except Exception:
            return "failed"

    return call


@pytest.mark.parametrize("name", PLAIN)
def test_a_broken_reply_is_not_used_again(provider, name):
    faults = [Answer(drop=True, cut=2), Answer(status=500), Answer(body={"error": "busy"})]
    faults += [Answer(cut=2)] if "stream" in name else []
    provider.steer = lambda request: faults.pop() if faults else None
    ask, cases = forgiving(getattr(clients, name)), "abcd"[: len(faults)]
    assert set(replies(sweep(ask, provider.url, "first", cases))) == {"failed"}
    assert "failed" not in replies(sweep(ask, provider.url, "second", cases))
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
