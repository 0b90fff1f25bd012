"""A reply as a list of JSON objects, however it was framed.

A plain reply is one event. A stream is server-sent events, lines of JSON, a JSON array or an AWS
event stream. What cannot be read, such as the cut end of a stream, is left out.
"""

import base64
import json
import struct
from collections.abc import Iterator
from typing import Any

import orjson

Event = dict[str, Any]

DONE: Event = {"type": "[DONE]"}
"""Stands for the `data: [DONE]` that ends an OpenAI stream."""

AWS_STREAM = "application/vnd.amazon.eventstream"

_SSE_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":")
_AWS_PRELUDE = struct.Struct(">II4x")
_AWS_CHECKSUM = 4
# The size of a header's value by its type. Bytes (6) and strings (7) state their own.
_AWS_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def parse_json(text: bytes) -> Any:
    """The value of some JSON, or None if it is not JSON."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    try:
        return json.loads(text)  # takes lone surrogates and NaN, as the SDKs do
    except (ValueError, RecursionError):
        return None


def read_events(content_type: str | None, reply: bytes) -> list[Event]:
    """The events of a reply. Bedrock's take the form `{name: payload}` that boto3 gives them."""
    if AWS_STREAM in (content_type or ""):
        values = list(_aws_events(reply))
    elif (text := reply.removeprefix(b"\xef\xbb\xbf").lstrip()).startswith(_SSE_STARTS):
        values = list(_server_sent_events(text))
    elif (whole := parse_json(text)) is not None:
        values = whole if isinstance(whole, list) else [whole]
    else:
        values = [parse_json(line) for line in text.splitlines() if line.startswith(b"{")]
    return [value for value in values if isinstance(value, dict)]


def _server_sent_events(text: bytes) -> Iterator[Any]:
    lines: list[bytes] = []
    failed = False
    for line in (*text.splitlines(), b""):
        if line.startswith(b"data:"):
            lines.append(line[5:])
        elif line.startswith(b"event:"):
            failed = line[6:].strip() == b"error"
        elif not line and lines:
            data = b"\n".join(lines).strip()
            value = DONE if data == b"[DONE]" else parse_json(data)
            if failed and not (isinstance(value, dict) and value.get("error")):
                value = {"error": value or data.decode(errors="replace") or "error"}
            yield value
            lines, failed = [], False


def _aws_events(reply: bytes) -> Iterator[Any]:
    start = 0
    try:
        while start < len(reply):
            size, headers_size = _AWS_PRELUDE.unpack_from(reply, start)
            middle = start + _AWS_PRELUDE.size + headers_size
            end = start + size
            if not middle + _AWS_CHECKSUM <= end <= len(reply):
                return
            headers = _aws_headers(reply[start + _AWS_PRELUDE.size : middle])
            payload = parse_json(reply[middle : end - _AWS_CHECKSUM])
            if headers.get(":message-type") != "event":
                kind = headers.get(":exception-type") or headers.get(":error-message") or "error"
                yield {"error": payload or kind}
            elif headers[":event-type"] == "chunk":  # invoke wraps the model's own events
                yield parse_json(base64.b64decode(payload["bytes"]))
            else:
                yield {headers[":event-type"]: payload}
            start = end
    except (struct.error, LookupError, TypeError, ValueError):
        return


def _aws_headers(block: bytes) -> dict[str, str]:
    headers = {}
    at = 0
    while at < len(block):
        name_end = at + 1 + block[at]
        name, kind = block[at + 1 : name_end].decode(), block[name_end]
        if kind in _AWS_VALUE_SIZES:
            at = name_end + 1 + _AWS_VALUE_SIZES[kind]
        else:
            at = name_end + 3 + int.from_bytes(block[name_end + 1 : name_end + 3])
            headers[name] = block[name_end + 3 : at].decode(errors="replace")
    return headers
