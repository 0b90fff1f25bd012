"""A conversation from each kind of record: requests, a trace, or an output that is a chat."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from oryxeval.requests.conversations.messages import as_text, read_messages, role_of
from oryxeval.requests.conversations.replies import messages_in
from oryxeval.requests.conversations.turns import Round, Turn, join, with_tool_names
from oryxeval.requests.formats import FIGURES
from oryxeval.requests.formats.events import parse_json, read_events
from oryxstore.lists import listed
from oryxstore.records import Request

_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction")
_SAID = ("messages", "contents", "input", "prompt", "inputText", "message")
_NOT_CHATS = ("embeddings", "gemini-embeddings", "ollama-embeddings", "rerank")
_SPAN_FIGURES = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "reasoning_tokens": "gen_ai.usage.details.reasoning_tokens",
    "cost": "operation.cost",
}


def from_requests(requests: Iterable[Request]) -> list[Turn]:
    """The conversation in a call's requests, which are given in the order that they were made."""
    return join(map(_request_round, requests))


def from_trace(trace: str) -> list[Turn]:
    """The conversation in a stored trace, for a pydantic-ai model that uses no HTTP."""
    spans = [s for s in json.loads(trace) if s["attributes"].get("gen_ai.operation.name") == "chat"]
    spans.sort(key=lambda span: datetime.fromisoformat(span["start_timestamp"]))
    return join(map(_span_round, spans))


def from_messages(output: Any) -> list[Turn]:
    """The conversation in an output, as JSON data. Empty unless it is a list of chat messages."""
    messages = output.get("messages") if isinstance(output, dict) else output
    if not isinstance(messages, list) or not all(isinstance(item, dict) for item in messages):
        return []
    is_chat = any(role_of(m) and m.keys() & {"content", "parts"} for m in messages)
    turns, system = [], None
    for turn in read_messages(messages) if is_chat else ():
        if turn != system:  # pydantic-ai repeats its instructions in every message to the model
            turns.append(turn)
        system = turn if turn.kind == "system" else system
    return with_tool_names(turns)


def _request_round(request: Request) -> Round:
    data = parse_json(_bytes(request.body))
    data = data if isinstance(data, dict) else {}
    usage = {name: getattr(request, name) for name in FIGURES} | {"seconds": request.duration}
    failure = [Turn("error", request.error)] if request.error else []
    model = request.version or request.model
    if request.format in _NOT_CHATS:
        names = ("query", "input", "texts", "prompt", "content", "requests", "instances")
        asked = next((data[name] for name in names if name in data), None)
        return Round([], [Turn("other", as_text(asked)), *failure], model, usage)

    sent = [turn for name in _SYSTEM for turn in _instructions(data.get(name))]
    said = next((data[name] for name in _SAID if data.get(name)), None)
    sent += [Turn("user", request.body)] if said is None else read_messages(said)
    events = read_events(request.content_type, _bytes(request.reply or ""))
    received = read_messages(messages_in(events), "assistant")
    if not received and not failure and said is None:  # an endpoint or function of the user's own
        received = [Turn("assistant", request.reply or "")]
    continues = bool(data.get("previous_response_id") or data.get("conversation"))
    return Round(sent, received + failure, model, usage, continues)


def _instructions(value: Any) -> list[Turn]:
    # Gemini's are a message, to which its SDK gives the user's role.
    parts = value.get("parts", value) if isinstance(value, dict) else value
    return read_messages({"role": "system", "content": listed(parts)})


def _span_round(span: dict[str, Any]) -> Round:
    attributes = span["attributes"]

    def parsed(name: str) -> Any:
        value = attributes.get(f"gen_ai.{name}")
        return parse_json(_bytes(value)) if isinstance(value, str) else value

    sent = _instructions(parsed("system_instructions")) + read_messages(parsed("input.messages"))
    received = read_messages(parsed("output.messages"), "assistant")
    if parsed("output.messages") is None and span.get("status") == "error":
        received = [Turn("error", "the request failed")]
    start, end = (datetime.fromisoformat(span[f"{at}_timestamp"]) for at in ("start", "end"))
    usage = {name: attributes.get(key) for name, key in _SPAN_FIGURES.items()}
    model = attributes.get("gen_ai.response.model") or attributes.get("gen_ai.request.model")
    return Round(sent, received, model, usage | {"seconds": (end - start).total_seconds()})


def _bytes(text: str) -> bytes:
    """A body as it was sent. Bytes that are not UTF-8, as in AWS's streams, are stored escaped."""
    return text.encode("utf-8", "surrogateescape")
