"""Tokens and dollars, from the data that ships with genai-prices. Nothing is fetched."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from oryxeval.requests.formats.events import Event

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ExtractPath, ModelPrice, Provider, UsageExtractor

Counts = dict[str, int]

# Whose way of reporting usage each format follows: a provider and a flavor of genai-prices.
_CHAT, _MESSAGES, _CONVERSE = ("openai", "chat"), ("anthropic", "default"), ("aws", "default")
_RESPONSES, _GEMINI = ("openai", "responses"), ("google", "default")
_EMBEDDINGS = ("openai", "embeddings")
_READERS = {
    "chat": [_CHAT],
    "completions": [_CHAT],
    "responses": [_RESPONSES],
    "messages": [_MESSAGES],
    "embeddings": [_EMBEDDINGS, ("cohere", "embeddings")],
    "gemini": [_GEMINI],
    "gemini-embeddings": [_GEMINI],
    "converse": [_CONVERSE],
    "invoke": [_MESSAGES, _CONVERSE, _CHAT],
    "other": [_CHAT, _RESPONSES, _GEMINI, _CONVERSE],
}
# Where the input and output tokens are in replies that genai-prices does not read.
_PLAIN_COUNTS = (
    (None, "prompt_eval_count", "eval_count"),  # Ollama
    ("amazon-bedrock-invocationMetrics", "inputTokenCount", "outputTokenCount"),
    (None, "prompt_token_count", "generation_token_count"),  # Llama on Bedrock
    (None, "inputTextTokenCount", None),  # Titan's embeddings
)
_TOTALS = ("input_tokens", "output_tokens")
_TOO_MANY = 2**53
_COMMON = {*_TOTALS, "cache_read_tokens", "cache_write_tokens", "output_reasoning_tokens"}


def counts(format: str, url: str, reply: Event) -> Counts:
    """The tokens that a reply reports, under genai-prices' names. Empty if it reports none."""
    for extractor in _extractors(format, url.partition("?")[0]):
        if extracted := _extract(extractor, reply):
            return extracted
    total = [("usage", "total_tokens", None)] if format in ("embeddings", "rerank") else []
    for root, *names in (*_PLAIN_COUNTS, *total):
        place = reply.get(root) if root else reply
        if isinstance(place, dict):
            found = {to: name and place.get(name) for to, name in zip(_TOTALS, names, strict=True)}
            if valid := {to: n for to, n in found.items() if type(n) is int and 0 <= n < _TOO_MANY}:
                return valid
    return {}


def _extract(extractor: "UsageExtractor", reply: Event) -> Counts:
    """Follow genai-prices' paths to the counts. Its own walk takes several times as long."""
    found: Counts = {}
    usage = _at(extractor.root, reply)
    for mapping in extractor.mappings if usage else ():
        count = _at(mapping.path, usage)
        if type(count) in (int, float) and 0 <= count < _TOO_MANY:
            if count or mapping.dest in _TOTALS:
                found[mapping.dest] = found.get(mapping.dest, 0) + int(count)
        elif mapping.required:
            return {}
    return found


def _at(path: "ExtractPath", data: Any) -> Any:
    for step in (path,) if type(path) is str else path:
        if type(step) is str and type(data) is dict:
            data = data.get(step)
        elif type(data) is list and not isinstance(step, str):
            data = step.extract([item for item in data if _is_named(item, step.field)])
        else:
            return None
    return data


def _is_named(item: Any, field: str) -> bool:
    return isinstance(item, dict) and isinstance(item.get(field), str)


def cost(
    format: str, url: str, names: tuple[str | None, ...], used: Counts, reply: Event
) -> float | None:
    """The price of some usage, on the first of a model's names that has one. None is unknown."""
    if "input_tokens" not in used or format.startswith("ollama"):  # a name says nothing there
        return None
    usage = reply.get("usage")
    terms = {"service_tier": reply.get("service_tier")}
    terms["speed"] = usage.get("speed") if isinstance(usage, dict) else None
    stated = tuple((name, value) for name, value in terms.items() if isinstance(value, str))
    tariff = _tariff(format, url.partition("?")[0], names, stated, int(time.time() // 60))
    return tariff.cost(used) if tariff else None


class _Tariff:
    """A model's prices, with a shortcut for the usual reply.

    genai-prices takes 0.13 ms for a price. Below the first tier the price is linear in the common
    counts, so it is asked once what one more of each costs.
    """

    def __init__(self, price: "ModelPrice") -> None:
        self._price = price
        tiers = (tier for value in vars(price).values() for tier in getattr(value, "tiers", ()))
        self._first_tier = min((tier.start for tier in tiers), default=math.inf)
        probe = dict.fromkeys(_TOTALS, 2)
        base = self._exact(probe)
        self._rates = {
            name: float(self._exact(probe | {name: probe.get(name, 0) + 1}) - base)
            for name in _COMMON
        }
        self._fee = float(self._exact({}))

    def cost(self, used: Counts) -> float | None:
        count = defaultdict(int, used)
        if (
            used.keys() <= _COMMON
            and count["cache_read_tokens"] + count["cache_write_tokens"] <= count["input_tokens"]
            and count["output_reasoning_tokens"] <= count["output_tokens"]
            and count["input_tokens"] <= self._first_tier
        ):
            return round(self._fee + sum(self._rates[name] * n for name, n in used.items()), 14)
        try:
            return float(self._exact(used))
        except (ValueError, ArithmeticError):  # counts that contradict each other
            return None

    def _exact(self, used: Counts) -> Decimal:
        return self._price.calc_price(used)["total_price"]


@lru_cache(maxsize=256)
def _tariff(
    format: str,
    address: str,
    names: tuple[str | None, ...],
    terms: tuple[tuple[str, str], ...],
    minute: int,
) -> _Tariff | None:
    """The prices in force in a given minute, since some depend on the time of day."""
    for name in filter(None, names):
        for provider, reference in _sellers(format, address, name.lower()):
            if model := provider.find_model(reference, all_providers=_snapshot().providers):
                price = model.get_prices(datetime.fromtimestamp(minute * 60, UTC), dict(terms))
                listed = any(value is not None for value in vars(price).values())
                return _Tariff(price) if listed else None
    return None


def _sellers(format: str, address: str, name: str) -> Iterator[tuple["Provider", str]]:
    """Who may be selling a model, and under what name. A known host has only its own prices."""
    if host := _provider(url=address):
        yield host, name
        return
    prefix, _, bare = name.rpartition("/")  # gateways write "openai/gpt-4o"
    if prefix and (named := _provider(id=prefix.partition("/")[0])):
        yield named, name.partition("/")[2]
    owner = _provider(id=_READERS.get(format, [_CHAT])[0][0])
    in_order = [_provider(id="aws")] if format in ("converse", "invoke") else []
    yield from ((seller, bare) for seller in (*in_order, _provider(model=bare), owner) if seller)


@lru_cache(maxsize=256)
def _extractors(format: str, address: str) -> list["UsageExtractor"]:
    """The readers of usage to try. A known host's own come first: xAI counts reasoning apart."""
    readers = [(_provider(id=id), flavor) for id, flavor in _READERS.get(format, ())]
    if format in ("chat", "responses"):
        readers.insert(0, (_provider(url=address), format))
    return [
        extractor
        for provider, flavor in readers
        for extractor in (provider and provider.extractors) or ()
        if extractor.api_flavor == flavor
    ]


def _provider(
    *, id: str | None = None, url: str | None = None, model: str | None = None
) -> "Provider | None":
    try:
        return _snapshot().find_provider(model, id, url)
    except LookupError:
        return None


def _snapshot() -> "DataSnapshot":
    from genai_prices.data_snapshot import get_snapshot  # slow to import

    return get_snapshot()
