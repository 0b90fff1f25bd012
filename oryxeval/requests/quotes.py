"""What a request should cost, before it is sent."""

import re

from oryxeval.requests.formats import Asked, prices

_OUTPUT_LIMITS = (
    *("max_tokens", "max_completion_tokens", "max_output_tokens"),
    *("maxOutputTokens", "maxTokens"),
)
# For a request that states no limit. A model that reasons can write far more than earlier ones.
_LONGEST_OUTPUT, _LONGEST_EARLY_OUTPUT = 128_000, 16_384
_EARLY_MODELS = re.compile(r"gpt-(3|4o|4-|4$)")
_NO_HIDDEN_REASONING = re.compile(r"gpt-[34]")
# Prose has about four characters a token, and an image far more. Little has fewer than two.
_MOST_CHARACTERS_A_TOKEN, _FEWEST_CHARACTERS_A_TOKEN = 8, 2
_LONGEST_PROMPT = 200_000


def price_range(asked: Asked, url: str, length: int) -> tuple[float, float] | None:
    """The least and the most for a body of this length. None if the model's price is unknown."""
    least = _price(asked, url, min(length // _MOST_CHARACTERS_A_TOKEN, _LONGEST_PROMPT), 0)
    most = _price(asked, url, length // _FEWEST_CHARACTERS_A_TOKEN, _most_output(asked))
    return None if least is None or most is None else (least, most)


def rough_cost(asked: Asked, url: str, body: str, text: str) -> float | None:
    """A high estimate for a reply that states no usage."""
    size = len(text.encode(errors="replace"))  # in bytes, since some scripts take a token a letter
    written = _most_output(asked)
    if _NO_HIDDEN_REASONING.search(asked.model or ""):
        written = min(written, size // _FEWEST_CHARACTERS_A_TOKEN)
    return _price(asked, url, len(body) // _FEWEST_CHARACTERS_A_TOKEN, written)


def _price(asked: Asked, url: str, input_tokens: int, output_tokens: int) -> float | None:
    used = {"input_tokens": input_tokens, "output_tokens": output_tokens}
    return prices.cost(asked.format, url, (asked.model,), used, {})


def _most_output(asked: Asked) -> int:
    data = asked.data or {}
    longest = _LONGEST_EARLY_OUTPUT if _EARLY_MODELS.search(asked.model or "") else _LONGEST_OUTPUT
    places = (data, data.get("generationConfig"), data.get("inferenceConfig"))
    stated = (at.get(name) for at in places if isinstance(at, dict) for name in _OUTPUT_LIMITS)
    limit = next((each for each in stated if type(each) is int), longest)
    return limit * (data["n"] if type(data.get("n")) is int else 1)
