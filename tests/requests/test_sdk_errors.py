"""Failures as the real SDKs raise them, read with and without the request that caused them."""

import asyncio

import boto3
import pytest
from botocore.config import Config
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from support import clients
from support.chat import sweep
from support.provider import Answer

import oryxeval as ev
from oryxeval.engine.failures import Failure

RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.3s"}
EXHAUSTED = {"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": [RETRY_INFO]}}
OVERLOADED = b'{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}'
STREAM = {"Content-Type": "text/event-stream"}


def aws(status, code):
    return Answer(status=status, headers={"x-amzn-ErrorType": code}, body={"message": "No."})


def converse(url, text):
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    once = Config(retries={"total_max_attempts": 1})
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, config=once, **keys)
    return client.converse(**clients.turn(text))["output"]["message"]["content"][0]["text"]


def in_a_group(url, text):
    async def gather():
        async with asyncio.TaskGroup() as group:
            task = group.create_task(clients.openai_chat_async(url, text))
        return task.result()

    return asyncio.run(gather())


# The client, what it is answered, whether to try again, and the seconds to wait first.
FAILURES = {
    "botocore, throttled": (converse, aws(429, "ThrottlingException"), True, 0),
    "botocore, denied": (converse, aws(403, "AccessDeniedException"), False, 0),
    "botocore, invalid": (converse, aws(400, "ValidationException"), False, 0),
    "a group, wrong key": (in_a_group, Answer(status=401), False, 0),
    "a group, limited": (
        in_a_group,
        Answer(status=429, headers={"retry-after-ms": "250"}),
        True,
        0.25,
    ),
    "google": (clients.google_generate, Answer(status=429, body=EXHAUSTED), True, 0.3),
    "in a stream of anthropic's": (
        clients.anthropic_stream,
        Answer(body=b"event: error\ndata: %b\n\n" % OVERLOADED, headers=STREAM),
        True,
        0,
    ),
    "in a stream of openai's": (
        clients.openai_chat_stream,
        Answer(body=b'data: {"error": {"message": "The server erred."}}\n\n', headers=STREAM),
        True,
        0,
    ),
}


@pytest.mark.parametrize(("ask", "answer", "retried", "wait"), FAILURES.values(), ids=FAILURES)
def test_a_failure_is_retried_only_if_it_can_pass(provider, ask, answer, retried, wait):
    provider.steer = lambda request: answer if request.number <= 2 else None
    try:
        ask(provider.url, "outside a sweep, so that only the exception tells")
    except Exception as error:
        failure = Failure.of(error)
    assert (failure.retryable, failure.retry_after) == (retried, wait)

    if retried:
        assert list(sweep(lambda text, url: ask(url, text), provider, 1).df.output) == ["reply 3"]
        gap = ev.query("select epoch(max(created)) - epoch(min(created)) as s from requests").s[0]
        assert gap >= wait
    else:
        with pytest.raises(ev.PreflightError):
            sweep(lambda text, url: ask(url, text), provider, 1)
    assert provider.paid() == 2 + retried


def test_an_agent_that_passes_its_usage_limit_is_not_run_again(provider):
    async def answer(text, url):
        service = OpenAIProvider(base_url=f"{url}/v1", api_key="test")
        agent = Agent(OpenAIChatModel("gpt-4o-mini", provider=service))
        await agent.run(text, usage_limits=UsageLimits(total_tokens_limit=50))

    with pytest.raises(ev.PreflightError, match="UsageLimitExceeded"):
        sweep(answer, provider, 1)
    assert provider.paid() == 1
