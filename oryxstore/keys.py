"""The one canonical encoding behind every key.

The encoding is a public contract: changing it would bill every user again. Each value is a type
tag, then a length or a terminator, so distinct values never share bytes. Dicts keep their order,
because order can reach a prompt. xxh3-128 guards against accidents, not forgery.
"""

import hashlib
from collections.abc import Callable
from typing import Any

from xxhash import xxh3_128_digest

Key = bytes
"""Sixteen bytes."""


def digest(*parts: object) -> Key:
    """Hash plain data: None, bool, int, float, str, bytes, and lists, tuples, dicts and sets."""
    return xxh3_128_digest(b"oryx1" + _joined(parts))


def digester(*kinds: type) -> Callable[..., Key]:
    """A quicker `digest` for parts that are always keys and ints, in this order."""
    form = b"oryx1" + b"".join(b"i%x;" if kind is int else b"b16:%b" for kind in kinds)
    return lambda *parts: xxh3_128_digest(form % parts)


def blob_id(content: bytes) -> str:
    """The id that git gives these bytes in a SHA-1 repository."""
    blob = hashlib.sha1(b"blob %d\0" % len(content), usedforsecurity=False)
    blob.update(content)
    return blob.hexdigest()


def _joined(values: Any) -> bytes:
    return b"".join([_ENCODERS[type(value)](value) for value in values])


def _text(value: str) -> bytes:
    raw = value.encode("utf-8", "surrogatepass")
    return b"s%d:%b" % (len(raw), raw)


def _unordered(values: Any) -> bytes:
    return b"<%b>" % b"".join(sorted(_joined([value]) for value in values))


_ENCODERS: dict[type, Callable[[Any], bytes]] = {
    type(None): lambda _: b"n",
    bool: lambda value: b"T" if value else b"F",
    int: lambda value: b"i%x;" % value,
    float: lambda value: b"f%b;" % value.hex().encode(),
    str: _text,
    bytes: lambda value: b"b%d:%b" % (len(value), value),
    list: lambda values: b"[%b]" % _joined(values),
    tuple: lambda values: b"(%b)" % _joined(values),
    dict: lambda mapping: b"{%b}" % b"".join(map(_joined, mapping.items())),
    set: _unordered,
    frozenset: _unordered,
}
