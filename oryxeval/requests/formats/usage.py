"""Reading a reply: whether it is whole, which model gave it, and what it used."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from oryxeval.requests.formats import prices
from oryxeval.requests.formats.asked import Asked
from oryxeval.requests.formats.events import AWS_STREAM, DONE, Event, read_events

FIGURES = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens", "cost")
"""The figures for which a stored `Request` has fields.

Cached tokens are part of the input tokens, and reasoning tokens part of the output tokens.
"""
_OUR_NAMES = {"cache_read_tokens": "cached_tokens", "output_reasoning_tokens": "reasoning_tokens"}
_ZERO_UNLESS_STATED = {"output_tokens": 0, "cached_tokens": 0, "reasoning_tokens": 0}


class Usage(NamedTuple):
    """What a reply says of itself."""

    complete: bool
    """The reply is whole and successful, so it may be used again."""
    error: str | None = None
    version: str | None = None
    """The model that the reply names."""
    figures: Mapping[str, float] = {}
    """Those of `FIGURES` that are known, and any others, such as cache_write_tokens."""


def read_reply(asked: Asked, url: str, content_type: str | None, reply: bytes) -> Usage:
    """Read the reply to a request. Odd input gives an incomplete `Usage`, never an exception."""
    events = read_events(content_type, reply)
    summary = _summary(events)
    error = _error(events, summary)
    if error is None and not _has_ended(asked.format, content_type or "", events):
        error = "the reply is cut off or unfinished"
    version = summary.get("model") or summary.get("modelVersion")
    version = version if isinstance(version, str) else None
    counts = prices.counts(asked.format, url, summary)
    cost = prices.cost(asked.format, url, (version, asked.model), counts, summary)
    figures: dict[str, float] = {_OUR_NAMES.get(name, name): n for name, n in counts.items()}
    if cost is not None:
        figures["cost"] = cost
    return Usage(error is None, error, version, figures and _ZERO_UNLESS_STATED | figures)


def _summary(events: list[Event]) -> Event:
    """A stream's events laid over one another, so that usage lies where a plain reply has it."""
    if len(events) == 1 and not _wrapped(events[0]):
        return events[0]
    summary: Event = {}
    usage: dict[str, Any] = {}
    for event in events:
        for part in (event, *_wrapped(event)):
            summary |= {name: value for name, value in part.items() if value}
            if isinstance(counts := part.get("usage"), dict):  # Anthropic sends it in two parts
                usage |= {name: value for name, value in counts.items() if value is not None}
    return summary | {"usage": usage}


def _wrapped(event: Event) -> list[Event]:
    """The object inside an event that stands for the whole reply, if there is one."""
    if event.get("type") == "message_start":
        inner = event.get("message")
    elif "metadata" in event and len(event) <= 2:  # Bedrock's last event, not a user's metadata
        inner = event["metadata"]
    else:
        inner = event.get("response") or event.get("x_groq")
    return [inner] if isinstance(inner, dict) else []


def _error(events: list[Event], summary: Event) -> str | None:
    error = summary.get("error")
    for event in events:
        if event.get("type") == "error" or event.get("object") == "error":
            error = error or event
        for choice in _objects(event.get("choices")):
            if choice.get("finish_reason") == "error" or choice.get("error"):
                error = error or choice.get("error") or "the model stopped with an error"
    if isinstance(error, dict):
        error = error.get("message") or error
    return str(error)[:500] if error else None


def _objects(value: Any) -> list[Event]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _has_ended(format: str, content_type: str, events: list[Event]) -> bool:
    """Whether a reply has its format's shape and end. An application's look-alike has not."""
    if format == "other" or not events:
        return format == "other"
    if format == "invoke":  # each model has a shape of its own, but Bedrock marks a stream's end
        return AWS_STREAM not in content_type or "amazon-bedrock-invocationMetrics" in events[-1]
    return _ENDS[format](events)


def _chat_ended(events: list[Event]) -> bool:
    choices = [choice for event in events for choice in _objects(event.get("choices"))]
    if not choices or events[-1] is DONE:
        return bool(choices)
    if len(events) == 1 and "message" in choices[0]:
        return True
    # Some servers send no [DONE]. Nothing else follows the usage of finished choices.
    started = {str(choice.get("index")) for choice in choices}
    finished = {str(choice.get("index")) for choice in choices if choice.get("finish_reason")}
    return started == finished and (len(events) == 1 or bool(events[-1].get("usage")))


def _response_ended(events: list[Event]) -> bool:
    # "incomplete" is final too: the model stopped at the token limit, as a chat's "length" does.
    return any(
        event.get("type") in ("response.completed", "response.incomplete")
        or ("output" in event and event.get("status", "completed") in ("completed", "incomplete"))
        for event in events[-2:]
    )


def _message_ended(events: list[Event]) -> bool:
    return any(
        event.get("type") == "message_stop" or ("stop_reason" in event and "content" in event)
        for event in events[-2:]
    )


def _gemini_ended(events: list[Event]) -> bool:
    candidates = [item for event in events for item in _objects(event.get("candidates"))]
    if not candidates:
        return "promptFeedback" in events[-1]  # the prompt was blocked
    started = {str(item.get("index", 0)) for item in candidates}
    return started == {str(item.get("index", 0)) for item in candidates if item.get("finishReason")}


def _last_has(*names: str) -> Callable[[list[Event]], bool]:
    return lambda events: any(name in events[-1] for name in names)


_ENDS: dict[str, Callable[[list[Event]], bool]] = {
    "chat": _chat_ended,
    "completions": _chat_ended,
    "responses": _response_ended,
    "messages": _message_ended,
    "embeddings": _last_has("data", "embeddings"),
    "rerank": _last_has("results", "data"),
    "gemini": _gemini_ended,
    "gemini-embeddings": _last_has("embedding", "embeddings", "predictions"),
    "converse": _last_has("stopReason", "metadata"),
    "ollama": lambda events: events[-1].get("done") is True,
    "ollama-embeddings": _last_has("embedding", "embeddings"),
}
