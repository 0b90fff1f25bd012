"""One question through each real client, as `ask(url, text)`, which returns the reply's text."""

import json

import aiohttp
import anthropic
import boto3
import httpx
import httpx2
import ollama
import openai
import pydantic_ai
import requests
import urllib3
from google import genai
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

GPT, CLAUDE, GEMINI = "gpt-4o-mini", "claude-haiku-4-5", "gemini-2.5-flash"
ON_AWS = "global.anthropic.claude-haiku-4-5-20251001-v1:0"
CHAT = "/v1/chat/completions"
# Loading certificates is the slow part of making a client, and loopback needs none.
QUICK = {"verify": False}


def said(text):
    return [{"role": "user", "content": text}]


def chat_body(text, stream=False):
    streaming = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    return {"model": GPT, "messages": said(text)} | streaming


def chat_text(reply):
    return reply["choices"][0]["message"]["content"]


def streamed_text(lines):
    """Read up to the end marker and no further, as the SDKs do."""
    text = ""
    for line in lines:
        line = (line if isinstance(line, str) else line.decode()).removeprefix("data:").strip()
        if line == "[DONE]":
            return text
        for choice in json.loads(line)["choices"] if line else ():
            text += choice["delta"].get("content", "")
    raise EOFError("the stream has no end marker")


def sdk(kind, url):
    http = (httpx2.AsyncClient if "Async" in kind.__name__ else httpx2.Client)(**QUICK)
    return kind(base_url=url, api_key="test", max_retries=0, http_client=http)


def openai_chat(url, text):
    with sdk(openai.OpenAI, url + "/v1") as client:
        return client.chat.completions.create(**chat_body(text)).choices[0].message.content


def openai_chat_stream(url, text):
    with sdk(openai.OpenAI, url + "/v1") as client:
        chunks = client.chat.completions.create(**chat_body(text, stream=True))
        return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


async def openai_chat_async(url, text):
    async with sdk(openai.AsyncOpenAI, url + "/v1") as client:
        return (await client.chat.completions.create(**chat_body(text))).choices[0].message.content


async def openai_chat_async_stream(url, text):
    async with sdk(openai.AsyncOpenAI, url + "/v1") as client:
        chunks = await client.chat.completions.create(**chat_body(text, stream=True))
        return "".join([c.delta.content or "" async for chunk in chunks for c in chunk.choices])


def openai_responses(url, text):
    with sdk(openai.OpenAI, url + "/v1") as client:
        return client.responses.create(model=GPT, input=text).output_text


async def openai_responses_async_stream(url, text):
    async with (
        sdk(openai.AsyncOpenAI, url + "/v1") as client,
        client.responses.stream(model=GPT, input=text) as stream,
    ):
        return (await stream.get_final_response()).output_text


def openai_embeddings(url, text):
    with sdk(openai.OpenAI, url + "/v1") as client:
        reply = client.embeddings.create(model="text-embedding-3-small", input=text)
        return f"reply {reply.data[0].embedding[0]:.0f}"


def message(text):
    return {"model": CLAUDE, "max_tokens": 50, "messages": said(text)}


def anthropic_messages(url, text):
    with sdk(anthropic.Anthropic, url) as client:
        return client.messages.create(**message(text)).content[0].text


def anthropic_stream(url, text):
    with sdk(anthropic.Anthropic, url) as client, client.messages.stream(**message(text)) as stream:
        return "".join(stream.text_stream)


async def anthropic_async(url, text):
    async with sdk(anthropic.AsyncAnthropic, url) as client:
        return (await client.messages.create(**message(text))).content[0].text


async def anthropic_async_stream(url, text):
    async with (
        sdk(anthropic.AsyncAnthropic, url) as client,
        client.messages.stream(**message(text)) as stream,
    ):
        return await stream.get_final_text()


def google(url):
    bare = httpx2.create_ssl_context(**QUICK)
    options = {"client_args": {"verify": bare}, "async_client_args": {"verify": bare, "ssl": bare}}
    return genai.Client(api_key="test", vertexai=False, http_options={"base_url": url} | options)


def google_generate(url, text):
    with google(url) as client:
        return client.models.generate_content(model=GEMINI, contents=text).text


def google_stream(url, text):
    with google(url) as client:
        chunks = client.models.generate_content_stream(model=GEMINI, contents=text)
        return "".join(chunk.text for chunk in chunks)


async def google_async(url, text):
    client = google(url)
    async with client.aio as aio:
        return (await aio.models.generate_content(model=GEMINI, contents=text)).text


async def google_async_stream(url, text):
    client = google(url)
    async with client.aio as aio:
        chunks = await aio.models.generate_content_stream(model=GEMINI, contents=text)
        return "".join([chunk.text async for chunk in chunks])


def bedrock(url):
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)


def turn(text):
    return {"modelId": ON_AWS, "messages": [{"role": "user", "content": [{"text": text}]}]}


def bedrock_converse(url, text):
    return bedrock(url).converse(**turn(text))["output"]["message"]["content"][0]["text"]


def bedrock_converse_stream(url, text):
    events = bedrock(url).converse_stream(**turn(text))["stream"]
    return "".join(
        e["contentBlockDelta"]["delta"]["text"] for e in events if "contentBlockDelta" in e
    )


def invocation(text):
    body = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 50, "messages": said(text)}
    return {"modelId": ON_AWS, "body": json.dumps(body)}


def bedrock_invoke(url, text):
    return json.load(bedrock(url).invoke_model(**invocation(text))["body"])["content"][0]["text"]


def bedrock_invoke_stream(url, text):
    events = bedrock(url).invoke_model_with_response_stream(**invocation(text))["body"]
    return "".join(json.loads(e["chunk"]["bytes"]).get("delta", {}).get("text", "") for e in events)


def ollama_chat(url, text):
    return ollama.Client(url, **QUICK).chat("llama3", said(text)).message.content


async def ollama_async_stream(url, text):
    chunks = await ollama.AsyncClient(url, **QUICK).generate("llama3", text, stream=True)
    return "".join([chunk.response async for chunk in chunks])


def agent(client):
    return pydantic_ai.Agent(OpenAIChatModel(GPT, provider=OpenAIProvider(openai_client=client)))


async def pydantic_ai_run(url, text):
    async with sdk(openai.AsyncOpenAI, url + "/v1") as client:
        return (await agent(client).run(text)).output


async def pydantic_ai_stream(url, text):
    async with (
        sdk(openai.AsyncOpenAI, url + "/v1") as client,
        agent(client).run_stream(text) as run,
    ):
        return await run.get_output()


def httpx_post(url, text):
    return chat_text(httpx.post(url + CHAT, json=chat_body(text), **QUICK).json())


def httpx_stream(url, text):
    with httpx.stream("POST", url + CHAT, json=chat_body(text, True), **QUICK) as response:
        return streamed_text(response.iter_lines())


async def httpx_async_stream(url, text):
    async with (
        httpx.AsyncClient(**QUICK) as client,
        client.stream("POST", url + CHAT, json=chat_body(text, True)) as response,
    ):
        return streamed_text([line async for line in response.aiter_lines()])


def requests_post(url, text):
    return chat_text(requests.post(url + CHAT, json=chat_body(text)).json())


def requests_stream(url, text):
    with requests.post(url + CHAT, json=chat_body(text, True), stream=True) as response:
        return streamed_text(response.iter_lines())


def urllib3_post(url, text):
    return chat_text(urllib3.request("POST", url + CHAT, json=chat_body(text), retries=0).json())


async def aiohttp_post(url, text):
    async with aiohttp.request("POST", url + CHAT, json=chat_body(text)) as response:
        return chat_text(await response.json())


async def aiohttp_stream(url, text):
    async with aiohttp.request("POST", url + CHAT, json=chat_body(text, True)) as response:
        return streamed_text([line async for line in response.content])
