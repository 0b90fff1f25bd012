"""The text and images that a page embeds: each once, and only up to a limit."""

import json
from base64 import b64encode
from typing import Any

from oryxeval import escape
from oryxstore.records import Media

LONGEST_TEXT = 20_000
MOST_CHARACTERS = 20_000_000
MOST_IMAGE_BYTES = 10_000_000
LONGEST_TAG = 40
"""A value up to this long is shown as a tag or on one line, and a longer one as a block."""
_PER_USE = 40  # about what the JSON around a text's position takes

Fields = list[tuple[str, int]]
"""Names, and the positions of their texts. A value that is not a record has the empty name."""


class Embedded:
    """The page's texts and images. A text is held once and referred to by its position."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.full_lengths: dict[int, int] = {}
        """By position, the length of each text that was cut."""
        self.images: dict[str, str] = {}
        """Data addresses, by the hex of the image's key."""
        self.images_left_out = False
        self.characters = 0
        self._positions: dict[tuple[str, int], int] = {}
        self._image_bytes = 0

    def text(self, value: Any) -> int:
        whole = value if isinstance(value, str) else _json(value)
        start = escape.block(whole[:LONGEST_TEXT])
        position = self._positions.setdefault((start, len(whole)), len(self.texts))
        if position == len(self.texts):
            self.texts.append(start)
            self.characters += len(start)
            if len(whole) > LONGEST_TEXT:
                self.full_lengths[position] = len(whole)
        self.characters += _PER_USE
        return position

    def fields(self, stored: str | None, prefix: str = "") -> Fields:
        return [(f"{prefix} {name}".strip(), self.text(value)) for name, value in spread(stored)]

    def image(self, media: Media) -> str | None:
        """The image's name in `images`, or None if there is no room for it."""
        name = media.key.hex()
        if name not in self.images:
            if self._image_bytes + len(media.data) > MOST_IMAGE_BYTES:
                self.images_left_out = True
                return None
            self._image_bytes += len(media.data)
            self.images[name] = f"data:{media.media_type};base64,{b64encode(media.data).decode()}"
        return name


def spread(stored: str | None) -> list[tuple[str, Any]]:
    """The fields of a stored record, or any other value under the empty name."""
    if stored is None:
        return []
    value = json.loads(stored, object_hook=_described_if_media)
    record = value if isinstance(value, dict) and value else {"": value}
    return [(escape.terminal(name), item) for name, item in record.items()]


def as_text(value: Any) -> str:
    return escape.block(value if isinstance(value, str) else _json(value))


def _described_if_media(record: dict[str, Any]) -> Any:
    if record.keys() >= {"$media", "media_type", "bytes"}:
        return f"[{record['media_type']}, {record['bytes']} bytes]"
    return record


def _json(value: Any) -> str:
    line = json.dumps(value, ensure_ascii=False, default=str)
    if len(line) <= LONGEST_TAG:
        return line
    return json.dumps(value, ensure_ascii=False, default=str, indent=2)
