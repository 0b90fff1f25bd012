"""Knowing a model request when it is seen, and reading usage and the end from its reply."""

import json
import random

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.provider import Answer, Request
from support.provider_replies import AWS, JSON, SSE, aws_frame, reply_to

from oryxeval.requests.formats import Asked, read_events, read_reply, recognise

HOST = "http://127.0.0.1:9"
SAID = {"messages": [{"role": "user", "content": "hi"}]}
GPT, CLAUDE, GEMINI = "gpt-4o-mini", "claude-haiku-4-5", "gemini-2.5-flash"
ON_AWS = "/model/global.anthropic.claude-haiku-4-5-20251001-v1%3A0"
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
# Dollars for 60 input, 40 cached and 10 output tokens, from the list prices for a million.
GPT_COST = (60 * 0.15 + 40 * 0.075 + 10 * 0.6) / 1e6
CLAUDE_COST = (60 * 1 + 40 * 0.1 + 10 * 5) / 1e6
GEMINI_COST = (60 * 0.3 + 40 * 0.03 + 10 * 2.5) / 1e6
EXCHANGES = [
    *(
        row
        for extra in ({}, STREAM)
        for row in [
            ("/v1/chat/completions", {"model": GPT} | SAID | extra, GPT_COST),
            ("/v1/completions", {"model": GPT, "prompt": "hi"} | extra, GPT_COST),
            ("/v1/responses", {"model": GPT, "input": "hi"} | extra, GPT_COST),
            ("/v1/messages?beta=true", {"model": CLAUDE} | SAID | extra, CLAUDE_COST),
        ]
    ),
    ("/gateway/chat/completions", {"model": f"anthropic/{CLAUDE}"} | SAID, CLAUDE_COST),
    ("/v1/chat/completions", {"model": "my-own-model"} | SAID, None),
    (f"/v1/models/{CLAUDE}:streamRawPredict", {"anthropic_version": "v"} | SAID, CLAUDE_COST),
    (f"/v1beta/models/{GEMINI}:generateContent", {"contents": []}, GEMINI_COST),
    (f"/v1beta/models/{GEMINI}:streamGenerateContent?alt=sse", {"contents": []}, GEMINI_COST),
    (f"/v1/publishers/google/models/{GEMINI}:streamGenerateContent", {"contents": []}, GEMINI_COST),
    (f"{ON_AWS}/converse", SAID, CLAUDE_COST),
    (f"{ON_AWS}/converse-stream", SAID, CLAUDE_COST),
    (f"{ON_AWS}/invoke", SAID, CLAUDE_COST),
    (f"{ON_AWS}/invoke-with-response-stream", SAID, CLAUDE_COST),
    ("/api/chat", {"model": "deepseek-r1"} | SAID, None),
    ("/api/generate", {"model": "llama3", "prompt": "hi", "stream": False}, None),
]


def ask(path, data):
    return recognise("POST", HOST + path, json.dumps(data).encode())


def answered(path, data):
    request = Request("POST", path, {}, json.dumps(data).encode(), number=1)
    answer = Answer("hello", [("look", {"up": 1})], request.model, cached_tokens=40)
    return request, *reply_to(request, answer)


@pytest.mark.parametrize(("path", "data", "cost"), EXCHANGES)
def test_a_whole_reply_gives_its_usage_and_no_part_of_it_is_complete(path, data, cost):
    request, content_type, pieces = answered(path, data)
    asked, reply = ask(path, data), b"".join(pieces)
    assert (asked.model, asked.stateful, asked.data) == (request.model, False, data)
    usage = read_reply(asked, HOST + path, content_type, reply)
    assert (usage.complete, usage.error) == (True, None)
    tokens = {"input_tokens": 100, "output_tokens": 10, "reasoning_tokens": 0}
    tokens["cached_tokens"] = 0 if asked.format == "ollama" else 40
    assert usage.figures == pytest.approx(tokens | ({} if cost is None else {"cost": cost}))
    assert usage.version == (None if asked.format == "converse" else request.model)
    ended = len(reply.removesuffix(b"data: [DONE]\n\n").rstrip())
    for size in [*range(0, ended, 13), ended - 1]:
        assert not read_reply(asked, HOST + path, content_type, reply[:size]).complete, size


@pytest.mark.parametrize(
    ("path", "data", "cost"),
    [
        ("/v1/embeddings", {"model": "text-embedding-3-small", "input": "hi"}, 100 * 0.02 / 1e6),
        ("/api/embed", {"model": "nomic", "input": ["hi"]}, None),
        ("/v1/rerank", {"model": "own", "query": "hi", "documents": ["a"]}, None),
    ],
)
def test_embeddings_and_reranking_have_input_tokens_only(path, data, cost):
    _, content_type, [reply] = answered(path, data)
    usage = read_reply(ask(path, data), HOST + path, content_type, reply)
    assert usage.complete
    assert (usage.figures["input_tokens"], usage.figures["output_tokens"]) == (100, 0)
    assert usage.figures.get("cost") == pytest.approx(cost)


def test_other_traffic_is_no_model_request():
    assert ask("/messages", {"to": "ann", "text": "hi"}) is None
    assert ask("/messages", SAID) is None
    assert ask("/v1/threads/t/messages", {"role": "user", "content": "hi"}) is None
    assert ask("/v1/messages/count_tokens", {"model": CLAUDE} | SAID) is None
    assert ask("/surveys/1/responses", {"input": "good"}) is None
    assert ask("/orders?next=/chat/completions", {"model": GPT} | SAID) is None
    assert ask("/v1/chat/completions", [1]) is None
    assert recognise("POST", HOST + "/v1/chat/completions", b"\xff") is None
    assert recognise("GET", HOST + "/v1/chat/completions", json.dumps(SAID).encode()) is None


def test_azure_names_its_deployment_in_the_path():
    assert ask("/openai/deployments/mine/chat/completions?api-version=1", SAID).model == "mine"


@pytest.mark.parametrize(
    ("more", "stateful"),
    [
        ({"conversation": "conv_1"}, True),
        ({"background": True}, True),
        ({"prompt": {"id": "pmpt_1"}}, True),
        ({"prompt": {"id": "pmpt_1", "version": "2"}}, False),
        ({"previous_response_id": "resp_1", "background": False}, False),
    ],
)
def test_a_request_that_rests_on_what_the_server_keeps_is_stateful(more, stateful):
    assert ask("/v1/responses", {"model": GPT, "input": "hi"} | more).stateful is stateful


@pytest.mark.parametrize(
    ("format", "content_type", "reply"),
    [
        ("chat", JSON, b'{"error": {"message": "overloaded"}}'),
        ("other", JSON, b'{"error": "overloaded"}'),
        (
            "chat",
            SSE,
            b'data: {"choices":[{}]}\n\ndata: {"error":"overloaded"}\n\ndata: [DONE]\n\n',
        ),
        ("messages", SSE, b'event: error\r\ndata: overloaded\r\n\r\ndata: {"type":"message_stop"}'),
        ("responses", SSE, b'data: {"response": {"error": {"message": "overloaded"}}}\n\n'),
        ("converse", AWS, aws_frame("throttlingException", {"message": "overloaded"}, "exception")),
    ],
)
def test_an_error_under_status_200_is_not_complete(format, content_type, reply):
    usage = read_reply(Asked(format), HOST, content_type, reply)
    assert (usage.complete, usage.error, usage.figures.get("cost")) == (False, "overloaded", None)


def test_a_queued_response_and_an_applications_own_chat_are_not_complete():
    queued = b'{"object": "response", "status": "queued", "output": []}'
    assert not read_reply(Asked("responses"), HOST, JSON, queued).complete
    assert not read_reply(Asked("ollama"), HOST, JSON, b'{"message": "hi"}').complete


def test_a_stream_without_usage_has_unknown_tokens_and_cost():
    path, data = "/v1/chat/completions", {"model": GPT, "stream": True} | SAID
    _, content_type, pieces = answered(path, data)
    usage = read_reply(ask(path, data), HOST + path, content_type, b"".join(pieces))
    assert usage.complete
    assert usage.figures == {}


def test_prices_are_those_of_genai_prices_for_every_model():
    rng = random.Random(0)
    for provider, url in [
        ("openai", "https://api.openai.com/v1/chat/completions"),
        ("google", "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions"),
        ("perplexity", "https://api.perplexity.ai/chat/completions"),
    ]:
        models = (
            genai_prices.data_snapshot.get_snapshot().find_provider(None, provider, None).models
        )
        for model in (model for model in models if model.is_match(model.id)):
            sent, received = rng.choice([900, 900_000]), rng.randrange(1, 900)
            cached, reasoning = rng.randrange(sent), rng.randrange(received)
            usage = {"prompt_tokens": sent, "prompt_tokens_details": {"cached_tokens": cached}}
            usage["completion_tokens"] = received
            usage["completion_tokens_details"] = {"reasoning_tokens": reasoning}
            reply = json.dumps({"model": model.id, "usage": usage}).encode()
            counts = {"input_tokens": sent, "cache_read_tokens": cached}
            counts |= {"output_tokens": received, "output_reasoning_tokens": reasoning}
            price = genai_prices.calc_price(counts, model.id, provider_id=provider)
            cost = read_reply(Asked("chat"), url, JSON, reply).figures.get("cost")
            assert (cost or 0) == pytest.approx(float(price.total_price)), model.id


NAMES = "choices usage model error type message response metadata candidates index output done"
NAMES += " prompt_tokens input_tokens output_tokens completion_tokens service_tier usageMetadata"
ODD = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([GPT, "error", ""]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(NAMES.split()), inner),
    max_leaves=12,
)


@given(ODD, st.binary())
def test_odd_replies_raise_nothing(data, noise):
    text = json.dumps(data).encode()
    for format in ["chat", "responses", "messages", "gemini", "invoke", "rerank", "other"]:
        for content_type, reply in [
            (JSON, text),
            (SSE, b"data: %b\n\ndata: %b" % (text, noise)),
            (AWS, aws_frame("chunk", data) + noise),
            (AWS, noise),
        ]:
            usage = read_reply(Asked(format, GPT), HOST, content_type, reply)
            assert usage.complete is (usage.error is None)
            assert all(isinstance(event, dict) for event in read_events(content_type, reply))


def test_counts_are_those_that_genai_prices_extracts():
    by_kind = [{"modality": "TEXT", "tokenCount": 70}, {"modality": "AUDIO", "tokenCount": 30}]
    gemini = {"promptTokenCount": 100, "promptTokensDetails": by_kind, "thoughtsTokenCount": 4}
    claude = {"input_tokens": 5, "output_tokens": 9, "cache_creation_input_tokens": 20}
    claude["cache_creation"] = {"ephemeral_1h_input_tokens": 20}
    for format, provider, reply in [
        ("gemini", "google", {"modelVersion": GEMINI, "usageMetadata": gemini}),
        ("messages", "anthropic", {"model": CLAUDE, "usage": claude}),
    ]:
        theirs = genai_prices.extract_usage(reply, provider_id=provider)
        ours = read_reply(Asked(format), HOST, JSON, json.dumps(reply).encode())
        counts = dict(ours.figures)
        cost, counts["output_reasoning_tokens"] = counts.pop("cost"), counts.pop("reasoning_tokens")
        assert {name: count for name, count in counts.items() if count} == vars(theirs.usage)
        assert cost == pytest.approx(float(theirs.calc_price().total_price))
