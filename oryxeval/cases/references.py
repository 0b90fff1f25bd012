"""`@file` references. Case files come from other people, so they reach only the open project."""

import os
import re
from pathlib import Path
from typing import Any

from oryxeval.cases.files import FileContent
from oryxeval.cases.sheet import MAX_DEPTH, TOO_DEEP, CellError, brief, check_size
from oryxstore.errors import InputError
from oryxstore.keys import blob_id
from oryxstore.project import Project

# Not the `mimetypes` module, whose answers differ between machines and would change the keys.
MEDIA_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".wav": "audio/wav",
    ".mp3": "audio/mpeg",
    ".ogg": "audio/ogg",
    ".flac": "audio/flac",
    ".aiff": "audio/aiff",
    ".aac": "audio/aac",
    ".m4a": "audio/mp4",
    ".pdf": "application/pdf",
}
_DOCUMENTS = {*MEDIA_TYPES, ".md", ".txt", ".json", ".yaml", ".csv", ".html", ".xml"}
_LONGEST_PATH = 1024
_NOT_IN_PATHS = re.compile(r'[\x00-\x1f<>"|?*]')
_EXTENSION = re.compile(r"\.([a-z][a-z0-9]{0,4}|jinja2|markdown|prompt)$")
_LITERAL = "If it is text, start it with @@, or pass files=False to load_cases."


def _shaped_like_a_path(text: str) -> bool:
    """True for `a.md`, `docs/a` and `my notes.md`, and false for `shop` and `shop it is late`."""
    words = text.lower().split()
    if not words or text[0].isspace():
        return False
    extension = _EXTENSION.search(words[-1])
    in_folder = "/" in words[0] or "\\" in words[0]
    if len(words) == 1:
        return in_folder or (bool(extension) and "@" not in text)
    return extension is not None and (in_folder or (len(words) <= 3 and extension[0] in _DOCUMENTS))


class References:
    """Replaces the references of one case file, and reads each file that they name once."""

    def __init__(self, folder: Path, enabled: bool) -> None:
        self._folder = folder.resolve()
        self._root = Project.find(self._folder).root
        self._enabled = enabled
        self._meanings: dict[str, Any] = {}
        self.files: dict[Path, str] = {}
        """The blob id of each file read."""
        self.warnings: list[str] = []
        self._size = 0

    def expand(self, value: Any, column: str, depth: int = 0) -> Any:
        """The value with each reference in it replaced. This walk also holds the nesting limit."""
        kind = type(value)
        if kind is str:
            if not (self._enabled and value.startswith("@")):
                return value
            if value not in self._meanings:
                self._meanings[value] = self._meaning(value, column)
            return self._meanings[value]
        if kind is not dict and kind is not list:
            return value
        if depth >= MAX_DEPTH:
            raise CellError(column, TOO_DEEP)
        if kind is list:
            return [self.expand(item, column, depth + 1) for item in value]
        return {key: self.expand(item, column, depth + 1) for key, item in value.items()}

    def _meaning(self, value: str, column: str) -> Any:
        """What a value that starts with @ stands for: itself, itself less an @, or a file."""
        rest = value.lstrip("@").rstrip()
        if len(rest) > _LONGEST_PATH or _NOT_IN_PATHS.search(rest):
            return value
        # Any name is a path if a file has it, such as `Makefile`.
        if not (_shaped_like_a_path(rest) or os.path.isfile(self._folder / rest.strip())):
            return value
        return value[1:] if value.startswith("@@") else self._read(value, column)

    def _read(self, reference: str, column: str) -> Any:
        path = self._locate(reference, column)
        try:
            file = FileContent.read(path)
            self._size += len(file.content)
            check_size("The total of the @ files", self._size)
            self.files[path] = blob_id(file.content)
            if media_type := MEDIA_TYPES.get(path.suffix.lower()):
                from pydantic_ai import BinaryContent

                return BinaryContent(file.content, media_type=media_type)
            text, warnings = file.decode()
        except InputError as error:
            raise CellError(column, str(error)) from None
        self.warnings += [f"{brief(reference)} was {warning}" for warning in warnings]
        # Git may check a file out with either line ending; the case is the same.
        return text.replace("\r\n", "\n")

    def _locate(self, reference: str, column: str) -> Path:
        """The file that a reference names, if cases may read it."""
        written = Path(reference[1:].strip().replace("\\", "/"))
        path = Path(os.path.realpath(self._folder / written))
        if not path.is_relative_to(self._root):
            raise CellError(
                column,
                f"{brief(reference)} is outside the project, {self._root}. Move the file into it. "
                + _LITERAL,
            )
        route = os.path.relpath(path, self._folder)
        parts = Path(route).parts + (() if written.is_absolute() else written.parts)
        if any(part.startswith(".") and part != ".." for part in parts):
            raise CellError(
                column, f"{brief(reference)} is a hidden file, which cases may not read. {_LITERAL}"
            )
        if not os.path.isfile(path):
            missing = f"{brief(reference)} names no file in {self._folder}. {_LITERAL}"
            raise CellError(column, missing)
        return path
