"""Chat messages as turns. The formats' shapes do not clash, so one reader takes them all.

That is OpenAI's chat and responses, Anthropic, Gemini, Bedrock, Ollama, LangChain, pydantic-ai and
OpenTelemetry's attributes. A part of an unknown shape is shown as its JSON.
"""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import xxhash

from oryxeval.requests.conversations.turns import Kind, Turn
from oryxstore.lists import listed

ROLES: dict[str, Kind] = {
    **dict.fromkeys(["system", "developer", "system-prompt"], "system"),
    **dict.fromkeys(["user", "human", "request"], "user"),
    **dict.fromkeys(["assistant", "model", "ai", "response"], "assistant"),
    **dict.fromkeys(["tool", "function"], "tool_result"),
}
_CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolUseId", "id")
_CALL_TYPES = ("tool_use", "_call", "tool-call")
_RESULT_TYPES = ("tool_result", "_call_output", "tool_call_response", "tool-return")
_REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning")
_FILE_TYPES = ("image", "file", "document", "audio", "video", "binary", "blob", "uri")
_FILE_FIELDS = ("inlineData", "inline_data", "fileData", "file_data", "image", "document", "video")


def role_of(message: Any) -> Kind | None:
    """Who speaks in a message, or None if this is no message."""
    if not isinstance(message, dict):
        return None
    role = message.get("role") or message.get("kind") or message.get("type")
    return ROLES.get(str(role))


def read_messages(messages: Any, speaker: Kind = "user") -> list[Turn]:
    """The turns of one message or many. `speaker` says whatever names no role."""
    return [turn for message in listed(messages) for turn in _joined(_message(message, speaker))]


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)


def _first(data: dict[str, Any], *names: str) -> Any:
    return next((data[name] for name in names if data.get(name) not in (None, "", [])), None)


def _name(data: dict[str, Any], *names: str) -> str | None:
    return as_text(_first(data, *names)) or None


def _message(message: Any, speaker: Kind) -> Iterator[Turn]:
    role = role_of(message)
    if role is None and not (isinstance(message, dict) and "parts" in message):
        yield from _part(message, speaker)
    elif role == "tool_result" and "parts" not in message:
        yield _result(message)
    else:
        role = role or speaker
        if instructions := message.get("instructions"):
            yield Turn("system", as_text(instructions))
        if thought := _first(message, "reasoning_content", "reasoning", "thinking"):
            yield Turn("reasoning", as_text(thought))
        for part in listed(_first(message, "content", "parts", "refusal")):
            yield from _part(part, role)
        for image in listed(message.get("images")):
            yield Turn(role, attachments=(_reference(image),))
        for call in listed(_first(message, "tool_calls", "function_call")):
            if isinstance(call, dict):
                yield _call(call)


def _part(part: Any, role: Kind) -> Iterator[Turn]:
    if not isinstance(part, dict):
        yield Turn(role, as_text(part))
        return
    kind = str(part.get("type") or part.get("part_kind") or "")
    if isinstance(call := _first(part, "functionCall", "toolUse"), dict):
        yield _call(call)
    elif isinstance(result := _first(part, "functionResponse", "toolResult"), dict):
        yield _result(result)
    elif kind.endswith(_RESULT_TYPES) or (kind == "retry-prompt" and part.get("tool_name")):
        yield _result(part)
    elif kind.endswith(_CALL_TYPES):
        yield _call({"name": kind.removesuffix("_call")} | part)  # hosted tools have no name
    elif kind in _REASONING_TYPES or part.get("thought") is True or "reasoningContent" in part:
        yield Turn("reasoning", "\n".join(_texts(part)))
    elif any(word in kind for word in _FILE_TYPES) or _first(part, *_FILE_FIELDS):
        yield Turn(role, attachments=(_reference(part),))
    elif "text" in part or "refusal" in part:
        yield Turn(role, as_text(_first(part, "text", "refusal")))
    elif kind and "content" in part:
        for inner in listed(part["content"]):
            yield from _part(inner, ROLES.get(kind, role))
    elif part.keys() - {"cachePoint", "thoughtSignature"}:
        yield Turn(role, as_text(part.get("json", part)))


def _call(call: dict[str, Any]) -> Turn:
    inner = _first(call, "function", "custom")
    call = call | inner if isinstance(inner, dict) else call
    arguments = _first(call, "arguments", "args", "input", "action")
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    return Turn(
        "tool_call",
        tool=_name(call, "tool_name", "name"),
        arguments={} if arguments is None else arguments,
        call_id=_name(call, *_CALL_IDS),
    )


def _result(result: dict[str, Any]) -> Turn:
    value = _first(result, "content", "output", "response", "result")
    blocks = isinstance(value, list) and all(_is_block(item) for item in value)
    parts = [turn for part in value for turn in _part(part, "user")] if blocks else []
    return Turn(
        "tool_result",
        "\n".join(part.text for part in parts if part.text) if blocks else as_text(value),
        tool=_name(result, "tool_name", "name"),
        call_id=_name(result, *_CALL_IDS),
        attachments=tuple(file for part in parts for file in part.attachments),
    )


def _is_block(item: Any) -> bool:
    """Whether part of a tool's result is content in a provider's format, not the tool's data."""
    if not isinstance(item, dict):
        return False
    typed = str(item.get("type")).removeprefix("input_") in ("text", "image_url", *_FILE_TYPES)
    return typed or (len(item) == 1 and item.keys() <= {"text", "json", *_FILE_FIELDS})


def _texts(value: Any) -> Iterator[str]:
    """The readable text in a part that holds reasoning, without its signatures."""
    for item in listed(value):
        if isinstance(item, dict):
            names = "text thinking reasoning content summary reasoningContent reasoningText"
            for name in names.split():
                yield from _texts(item.get(name))
        elif item:
            yield as_text(item)


def _reference(file: Any) -> str:
    """A file's address. Embedded data is described instead, with a digest to tell two apart."""
    fields = dict(_leaves("data", file))
    media = _name(fields, "media_type", "mime_type", "mimeType", "format", "filename") or "file"
    places = "url image_url uri fileUri file_uri file_url file_id data bytes file_data content"
    field = next((name for name in places.split() if name in fields), None)
    value = fields[field] if field else ""
    if value.startswith("data:"):
        header, _, value = value.partition(",")
        media = header[5:].partition(";")[0]
    elif field and field not in ("data", "bytes", "file_data", "content"):
        return value
    digest = xxhash.xxh3_64_hexdigest(value.encode(errors="replace"))[:8]
    return f"{media}, {len(value.rstrip('=')) * 3 // 4:,} bytes, {digest}"


def _leaves(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(key, inner)
    elif isinstance(value, str):
        yield name, value


def _joined(parts: Iterator[Turn]) -> list[Turn]:
    """One message's parts, with neighbouring text and files as one turn."""
    turns: list[Turn] = []
    for part in parts:
        if part.kind in ("tool_call", "tool_result"):
            turns.append(part)
        elif turns and (last := turns[-1]).kind == part.kind:
            text = "\n".join(filter(None, (last.text, part.text)))
            turns[-1] = replace(last, text=text, attachments=last.attachments + part.attachments)
        elif part.text or part.attachments:
            turns.append(part)
    return turns
