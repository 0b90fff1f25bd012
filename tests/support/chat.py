"""The least that an application needs to ask the loopback provider, and to be swept."""

import httpx

import oryxeval as ev

CLIENT = httpx.Client(timeout=60, verify=False)  # loading certificates is slow


def ask(url, text, model="gpt-4o-mini", headers=None, **more):
    body = {"model": model, "messages": [{"role": "user", "content": text}], **more}
    reply = CLIENT.post(f"{url}/v1/chat/completions", json=body, headers=headers)
    return reply.raise_for_status().json()["choices"][0]["message"]["content"]


async def aask(url, text, model="gpt-4o-mini"):
    body = {"model": model, "messages": [{"role": "user", "content": text}]}
    async with httpx.AsyncClient(timeout=60, verify=False) as client:
        reply = await client.post(f"{url}/v1/chat/completions", json=body)
    return reply.raise_for_status().json()["choices"][0]["message"]["content"]


def sweep(function, provider, cases=4, **options):
    """Run `function(inputs, url)` on numbered cases."""
    rows = [{"name": f"c{n}", "inputs": f"case {n}"} for n in range(cases)]
    return ev.sweep(function, cases=rows, url=provider.url, **{"name": "app"} | options)


def said(request):
    """The text that `ask` sent."""
    return request.data["messages"][-1]["content"]
