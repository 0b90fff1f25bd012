"""A reply's events as the messages that they add up to. A stream cut short gives what arrived."""

from collections.abc import Iterator
from typing import Any

from oryxeval.requests.formats.events import Event
from oryxstore.lists import listed

Message = dict[str, Any]

# Fields whose pieces in a stream are parts of one text. Others are sent whole.
_SPELLED_OUT = {"text", "content", "refusal", "arguments", "input", "partial_json"}
_SPELLED_OUT |= {"thinking", "reasoning", "reasoning_content"}


def messages_in(events: list[Event]) -> list[Message]:
    """The messages of a reply, in the shapes that a request would send them back in."""
    for reader in (_chat, _response, _anthropic, _converse, _gemini, _ollama, _bare_text):
        if messages := reader(events):
            return messages
    return []


def _objects(value: Any) -> list[Message]:
    return [item for item in listed(value) if isinstance(item, dict)]


def _inside(events: list[Event], *path: str) -> list[Message]:
    for name in path:
        events = [inner for event in events for inner in _objects(event.get(name))]
    return events


def _grow(whole: Message, piece: Message) -> None:
    """Add a stream's next piece to what has come so far."""
    for name, value in piece.items():
        before = whole.get(name)
        if isinstance(value, dict) and isinstance(before, dict):
            _grow(before, value)
        elif isinstance(value, str) and isinstance(before, str) and name in _SPELLED_OUT:
            whole[name] += value
        elif isinstance(value, list) and isinstance(before, list):
            before += value
        elif not before:
            whole[name] = value


def _grown(pieces: Iterator[tuple[Any, Message]]) -> list[Message]:
    """Pieces, each with the number of the thing that it belongs to, put together."""
    wholes: dict[str, Message] = {}
    for number, piece in pieces:
        _grow(wholes.setdefault(str(number), {}), piece)
    return list(wholes.values())


def _said(content: list[Message]) -> list[Message]:
    return [{"role": "assistant", "content": content}] if content else []


def _chat(events: list[Event]) -> list[Message]:
    def piece(choice: Message) -> Message:
        return next(iter(_objects(choice.get("message") or choice.get("delta"))), None) or {
            "content": choice.get("text")
        }

    messages = _grown((c.get("index", 0), piece(c)) for c in _inside(events, "choices"))
    for message in messages:
        calls = enumerate(_objects(message.get("tool_calls")))
        message["tool_calls"] = _grown((call.get("index", n), call) for n, call in calls)
        message["role"] = "assistant"
    return messages


def _response(events: list[Event]) -> list[Message]:
    for whole in (*events[-1:], *reversed(_inside(events, "response"))):
        if isinstance(whole.get("output"), list) and whole["output"]:
            return _objects(whole["output"])
    items: list[Message] = []
    unfinished: Message = {}
    for event in events:
        if event.get("type") == "response.output_item.done":
            items, unfinished = [*items, *_objects(event.get("item"))], {}
        elif event.get("type") == "response.output_text.delta":
            _grow(unfinished, {"text": event.get("delta")})
    return items + _said([unfinished] if unfinished else [])


def _anthropic(events: list[Event]) -> list[Message]:
    blocks = _grown(
        (event.get("index"), piece)
        for event in events
        if str(event.get("type")).startswith("content_block")
        for piece in _objects(event.get("content_block") or event.get("delta"))
    )
    for block in blocks:
        block["input"] = block.get("partial_json") or block.get("input")
    return _said(blocks or _inside(events, "content"))


def _converse(events: list[Event]) -> list[Message]:
    blocks = _grown(
        (part.get("contentBlockIndex"), piece)
        for event in events
        for part in _objects(event.get("contentBlockStart") or event.get("contentBlockDelta"))
        for piece in _objects(part.get("start") or part.get("delta"))
    )
    return _said(blocks) or _inside(events, "output", "message")


def _gemini(events: list[Event]) -> list[Message]:
    messages = _grown(
        (candidate.get("index", 0), content)
        for candidate in _inside(events, "candidates")
        for content in _objects(candidate.get("content"))
    )
    return [said for message in messages for said in _said(_runs(_objects(message.get("parts"))))]


def _runs(parts: list[Message]) -> list[Message]:
    """Gemini streams a text as many parts, and marks those that are thoughts."""
    runs: list[Message] = []
    for part in parts:
        last = runs[-1] if runs else {}
        if "text" in part and "text" in last and part.get("thought") == last.get("thought"):
            _grow(last, part)
        else:
            runs.append(part)
    return runs


def _ollama(events: list[Event]) -> list[Message]:
    def piece(event: Event) -> Message:
        generated = {"content": event.get("response"), "thinking": event.get("thinking")}
        return next(iter(_objects(event.get("message"))), generated) | {"role": "assistant"}

    return _grown((0, piece(event)) for event in events if "done" in event)


def _bare_text(events: list[Event]) -> list[Message]:
    """Llama, Titan, Mistral and Cohere, behind Bedrock's invoke."""
    places = [*events, *_inside(events, "results"), *_inside(events, "outputs")]
    names = ("generation", "outputText", "completion", "text")
    return _said(_grown((0, {"text": at[name]}) for at in places for name in names if name in at))
