"""The model behind the router. Set ROUTER_MODEL to any pydantic-ai model name to use a real one."""

import os
import re

MODEL = os.environ.get("ROUTER_MODEL")


async def complete(prompt: str, ticket: str) -> str:
    if not MODEL:
        return stand_in(prompt, ticket)
    from pydantic_ai import Agent

    agent = Agent(MODEL, instructions=prompt, model_settings={"max_tokens": 16})
    return (await agent.run(ticket)).output


def stand_in(prompt: str, ticket: str) -> str:
    """Not a language model: it picks the prompt's line that shares most words with the ticket."""
    queues = dict(re.findall(r"^- (\w+): (.+)$", prompt, re.MULTILINE))
    return max(queues, key=lambda queue: len(stems(queues[queue]) & stems(ticket)))


def stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"[a-z]{3,}", text.lower())} - {"the", "for", "that"}
