"""Base classes by which oryx's own objects say what of them belongs in a key."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import ClassVar


class Keyed(ABC):
    """Counts by the data that it gives, and not by its attributes."""

    @abstractmethod
    def key_data(self, as_argument: bool) -> object:
        """`as_argument`: it is an arm's own argument, and not a value that code reaches."""

    def key_files(self) -> list[Path]:
        """As an argument: the files whose content is in `key_data`."""
        return []

    def key_folders(self) -> list[Path]:
        """As an argument: the folders that are this arm's own."""
        return []


class PartlyKeyed:
    _unkeyed: ClassVar[Collection[str]] = ()
    """Attributes that count only if the reached code mentions them."""


def unkeyed(kind: type) -> Collection[str]:
    return kind._unkeyed if issubclass(kind, PartlyKeyed) else ()
