"""A judge of two outputs behind the loopback provider, for a real pydantic-ai model to ask."""

import re

from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from support.provider import Answer


def model_at(provider):
    return OpenAIChatModel(
        "gpt-4o-mini", provider=OpenAIProvider(base_url=f"{provider.url}/v1", api_key="test")
    )


def sections(request):
    prompt = request.data["messages"][-1]["content"]
    return dict(re.findall(r"^<(\w+)>\n(.*?)\n</\1>$", prompt, re.DOTALL | re.MULTILINE))


def judging(choose):
    """A provider's `steer`, from a function of the prompt's sections to "A", "B" or "tie"."""

    def steer(request):
        answer = {"reason": "it reads better", "better": choose(sections(request))}
        return Answer(tools=[(request.data["tools"][0]["function"]["name"], answer)])

    return steer


def by_stars(shown):
    """Prefers the output with more stars, and whichever comes first if they have as many."""
    return "B" if shown["output_B"].count("*") > shown["output_A"].count("*") else "A"
