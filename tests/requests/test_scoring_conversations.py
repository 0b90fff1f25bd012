"""`ctx.conversation`, fresh and stored, from requests, traces and chat outputs."""

import json

import openai
import pytest
from support.chat import sweep
from support.provider import Answer

import oryxeval as ev


def kinds(ctx):
    return " ".join(turn.tool or turn.kind for turn in ctx.conversation)


def kinds_again(ctx):
    return kinds(ctx)


def test_a_scorer_reads_an_agents_turns_and_a_new_one_is_free(provider):
    def agent(text, url):
        chat = openai.OpenAI(base_url=f"{url}/v1", api_key="test").chat.completions
        messages = [{"role": "user", "content": text}]
        while (
            said := chat.create(model="gpt-4o", messages=messages).choices[0].message
        ).tool_calls:
            result = {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "done"}
            messages += [said.model_dump(exclude_none=True), result]
        return said.content

    def steer(request):
        return Answer(tools=[("refund", {})]) if len(request.data["messages"]) == 1 else None

    provider.steer = steer
    expected = {"user refund refund assistant"}
    assert set(sweep(agent, provider, 2, evaluators=[kinds]).df.kinds) == expected
    assert set(sweep(agent, provider, 2, evaluators=[kinds_again]).df.kinds_again) == expected
    replayed = sweep(lambda text, url: agent(text, url), provider, 2, evaluators=[kinds])
    assert (set(replayed.df.kinds), provider.paid()) == (expected, 4)


def chat(text):
    return [{"role": "user", "content": text}, {"role": "assistant", "content": json.dumps(text)}]


async def without_http(text):
    from pydantic_ai import Agent

    return (await Agent("test").run(text)).output


@pytest.mark.parametrize("function", [chat, without_http])
def test_calls_without_requests_have_conversations_too(function):
    for scorer in (kinds, kinds_again):
        df = ev.sweep(function, cases=[{"inputs": "hello"}], evaluators=[scorer]).df
        assert list(df[scorer.__name__]) == ["user assistant"]
