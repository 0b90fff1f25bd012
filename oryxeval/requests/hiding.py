"""Keeping credentials out of stored replies, also when a stream spells one out in pieces."""

import re

from oryxstore import secrets

_PIECE = re.compile(
    r'"(?:content|text|delta|partial_json|arguments|input|response|thinking|reasoning\w*)"'
    r'\s*:\s*"((?:[^"\\]|\\.)*)"'
)


def storable_reply(reply: str, content_type: str | None) -> str | None:
    """The reply with credentials hidden, or None if one is spread so that it cannot be."""
    hidden = secrets.hide(reply)
    if (
        reply.startswith("[")
        or "stream" in (content_type or "")
        or "ndjson" in (content_type or "")
    ):
        joined = "".join(_PIECE.findall(hidden))
        if secrets.hide(joined) != joined:
            return None
    return hidden
