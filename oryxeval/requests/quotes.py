"""What a request should cost, before it is sent."""

from typing import Any

from oryxeval.requests.formats import Asked, prices

_OUTPUT_LIMITS = (
    *("max_tokens", "max_completion_tokens", "max_output_tokens"),
    *("maxOutputTokens", "maxTokens"),
)
_USUAL_OUTPUT_LIMIT = 16_384
# Prose has about four characters a token, and an image far more. Little has fewer than two.
_MOST_CHARACTERS_A_TOKEN, _FEWEST_CHARACTERS_A_TOKEN = 8, 2
_LONGEST_PROMPT = 200_000


def price_range(asked: Asked, url: str, length: int) -> tuple[float, float] | None:
    """The least and the most for a body of this length. None if the model's price is unknown."""

    def price(input_tokens: int, output_tokens: int) -> float | None:
        used = {"input_tokens": input_tokens, "output_tokens": output_tokens}
        return prices.cost(asked.format, url, (asked.model,), used, {})

    least = price(min(length // _MOST_CHARACTERS_A_TOKEN, _LONGEST_PROMPT), 0)
    most = price(length // _FEWEST_CHARACTERS_A_TOKEN, _most_output(asked.data or {}))
    return None if least is None or most is None else (least, most)


def _most_output(data: dict[str, Any]) -> int:
    places = (data, data.get("generationConfig"), data.get("inferenceConfig"))
    stated = (at.get(name) for at in places if isinstance(at, dict) for name in _OUTPUT_LIMITS)
    limit = next((each for each in stated if type(each) is int), _USUAL_OUTPUT_LIMIT)
    return limit * (data["n"] if type(data.get("n")) is int else 1)
