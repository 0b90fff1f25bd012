"""The list of the segments that make up a store.

Replacing this one file commits a change to several tables at once, and lets a missing segment be
named. It holds nothing that was paid for: if it is lost, the segments are listed again.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from oryxstore.errors import StoreError
from oryxstore.files import write_text
from oryxstore.tables import FORMAT, TABLES

MANIFEST = "manifest.json"
FORMAT_FILE = "FORMAT"
SEGMENT_PATH = re.compile(rf"({'|'.join(TABLES)})/[0-9a-f]{{32}}\.parquet")


class Segment(NamedTuple):
    """One Parquet file of the store: some rows of one table, named by the hash of its bytes."""

    path: str
    """As in `SEGMENT_PATH`. The names of these fields are the keys in the manifest."""
    rows: int
    weight: int
    """Bytes that the rows take in memory."""
    remotes: tuple[str, ...] = ()
    """The remotes known to hold every row."""

    @property
    def table(self) -> str:
        return self.path.partition("/")[0]


class Draft(NamedTuple):
    """A finished file that is not yet part of the store."""

    file: Path
    segment: Segment

    def held_by(self, remotes: tuple[str, ...]) -> "Draft":
        """The same, noting the remotes that have every row."""
        return Draft(self.file, self.segment._replace(remotes=remotes))


def read_manifest(objects: Path) -> list[Segment]:
    """The segments that make up the store. Empty if the manifest is missing or unreadable."""
    try:
        segments = list(map(_segment, json.loads((objects / MANIFEST).read_bytes())))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError):
        return []
    return [segment for segment in segments if SEGMENT_PATH.fullmatch(segment.path)]


def _segment(row: dict[str, Any]) -> Segment:
    return Segment(str(row["path"]), int(row["rows"]), int(row["weight"]), tuple(row["remotes"]))


def write_manifest(objects: Path, segments: Iterable[Segment]) -> None:
    rows = (json.dumps(segment._asdict()) for segment in segments)
    write_text(objects / MANIFEST, "[\n" + ",\n".join(rows) + "\n]\n")


def read_format(file: Path, place: object) -> int:
    """The number in a `FORMAT_FILE`, or 0. Refuses a store that this release cannot read."""
    try:
        marker = file.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return 0
    if not marker.strip().isdigit():
        raise StoreError(f"{place}: objects/{FORMAT_FILE} should hold the store's format number.")
    if int(marker) > FORMAT:
        raise StoreError(
            f"The store in {place} has format {int(marker)}, and this oryx reads up to format "
            f"{FORMAT}. It was left untouched. Upgrade oryx from where you installed it."
        )
    return int(marker)
