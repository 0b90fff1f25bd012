"""The images, audio and documents in cases, stored once each however many cases use them.

In Python such a file is a pydantic-ai `BinaryContent`. In a case's JSON, and so in its key, a
short *stand-in* takes its place: `{"$media": "<key>", "media_type": "image/png", "bytes": 67}`.
The key is a hash of the content, and names a row of the `media` table.
"""

import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from oryxstore.keys import Key, digest
from oryxstore.records import Case, Media

STAND_IN = re.compile(r'"\$media": ?"([0-9a-f]{32})"')
# Not SVG, which can hold a script.
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class MediaCollector:
    """Gives `values.encode` the stand-ins, and keeps the files that they stand for."""

    def __init__(self) -> None:
        # By the identity of the bytes, so that a file which many cases share is hashed once.
        self._hashed: dict[tuple[int, str], Media] = {}
        self._found: dict[Key, Media] = {}

    def stand_in(self, value: Any) -> dict[str, Any] | None:
        """What to store in place of a `BinaryContent`. For any other value, None."""
        messages = sys.modules.get("pydantic_ai.messages")  # if not loaded, nobody has made one
        if not (messages and isinstance(value, messages.BinaryContent)):
            return None
        data, kind = value.data, value.media_type
        if (id(data), kind) not in self._hashed:
            self._hashed[id(data), kind] = Media(digest(kind, data), kind, data)
        media = self._hashed[id(data), kind]
        self._found[media.key] = media
        # These reach the model too.
        settings = {name: vars(value).get(name) for name in ("vendor_metadata", "_identifier")}
        stand_in = {"$media": media.key.hex(), "media_type": kind, "bytes": len(data)}
        return stand_in | {name.lstrip("_"): given for name, given in settings.items() if given}

    def take(self) -> tuple[Media, ...]:
        """The files that were met since the last call."""
        found = tuple(self._found.values())
        self._found.clear()
        return found


def images_of(
    cases: Iterable[Case], fetch: Callable[[Iterable[Key]], Mapping[Key, Media]]
) -> dict[Key, list[Media]]:
    """The images of stored cases, by case key, in the order in which each case has them.

    `fetch` is `Store.media`, which is called once. Cases with no image are left out.
    """
    named = {
        case.key: dict.fromkeys(
            map(bytes.fromhex, STAND_IN.findall(f"{case.inputs} {case.expected} {case.metadata}"))
        )
        for case in cases
    }
    wanted = {key for keys in named.values() for key in keys}
    stored = fetch(wanted) if wanted else {}
    images = {key: media for key, media in stored.items() if media.media_type in _IMAGE_TYPES}
    found = {case: [images[key] for key in keys if key in images] for case, keys in named.items()}
    return {case: own for case, own in found.items() if own}
