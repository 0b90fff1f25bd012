"""`@file` references. Case files come from other people, so they reach only the open project."""

import os
from pathlib import Path
from typing import Any

from oryxeval.cases.sheet import MAX_DEPTH, CellError, File, brief, check_size, too_deep
from oryxstore.errors import InputError
from oryxstore.keys import blob_id
from oryxstore.project import Project

_LITERAL = "For text that starts with @, write @@, or pass files=False to load_cases."


class References:
    def __init__(self, folder: Path, enabled: bool) -> None:
        self._folder = folder.resolve()
        self._root = Project.find(self._folder).root
        self._enabled = enabled
        self._named: dict[str, str] = {}
        self.files: dict[Path, str] = {}
        """The blob id of each file read."""
        self._size = 0

    def expand(self, value: Any, column: str, depth: int = 0) -> Any:
        """The value with each reference in it replaced. This walk also holds the nesting limit."""
        kind = type(value)
        if kind is str:
            if not (self._enabled and value.startswith("@")):
                return value
            if value.startswith("@@"):
                return value[1:]
            if value not in self._named:
                self._named[value] = self._read(value, column)
            return self._named[value]
        if kind is not dict and kind is not list:
            return value
        if depth >= MAX_DEPTH:
            raise CellError(column, too_deep())
        if kind is list:
            return [self.expand(item, column, depth + 1) for item in value]
        return {key: self.expand(item, column, depth + 1) for key, item in value.items()}

    def _read(self, reference: str, column: str) -> str:
        written = Path(reference[1:].strip().replace("\\", "/"))
        missing = f"{brief(reference)} names no file in {self._folder}. {_LITERAL}"
        if "\0" in reference:
            raise CellError(column, missing)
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
            raise CellError(column, missing)
        try:
            file = File.read(path)
            self._size += len(file.content)
            check_size("The total of the @ files", self._size)
            self.files[path] = blob_id(file.content)
            # Git may check a file out with either line ending; the case is the same.
            return file.text().replace("\r\n", "\n")
        except InputError as error:
            raise CellError(column, str(error)) from None
