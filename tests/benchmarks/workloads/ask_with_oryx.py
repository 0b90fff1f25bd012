import sys

import openai

import oryxeval as ev

client, async_client = openai.OpenAI(), openai.AsyncOpenAI()


def plain(question):
    messages = [{"role": "user", "content": question}]
    reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages)
    return reply.choices[0].message.content


async def awaited(question):
    messages = [{"role": "user", "content": question}]
    reply = await async_client.chat.completions.create(model="gpt-4o-mini", messages=messages)
    return reply.choices[0].message.content


def agrees(ctx):
    return ctx.output == "yes"


form, cases = sys.argv[1:]
result = ev.sweep(
    plain if form == "plain" else awaited,
    cases=[{"input": f"Question {n}"} for n in range(int(cases))],
    evaluators=[agrees],
)
print("answered", result.to_dict()["primary"]["arms"][0]["passes"])
