"""The files that one arm or scorer may read where no hook sees it, in native code or a subprocess.

They are presumed read from the moment something names them: the code, a case's inputs, or a
configuration file. Each method that presumes gives the things that are new.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import PurePath

from oryxeval import hook
from oryxeval.identity import named, probes
from oryxeval.identity.graph import Reached
from oryxeval.identity.probes import Thing, is_within
from oryxstore.project import Project

_PATH = re.compile(r".*\.\w{1,8}|[\w.-]+/[\w./-]*")
PATH_IN_JSON = re.compile(r'/|\.[\w\\]+"')
"""A quick first test: it is found in the JSON of any value in which `paths_in` finds a path."""
_CONFIGURATION = (".env", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg")
_LARGEST_CONFIGURATION = 1 << 16
_SIZE_OR_TIME = frozenset({"st_size", "st_mtime", "st_mtime_ns", "getsize", "getmtime", "getctime"})


class UnseenReads:
    def __init__(self, project: Project, found: Reached) -> None:
        self._project = project
        self._found = found
        self._spawns = named.spawns(found)
        self.possible = self._spawns or bool(found.libraries)
        """False for plain Python, whose every read is seen."""
        self.named: set[Thing] = set()
        self._in_folders: dict[Thing, str] = {}
        self._texts: set[str] = set()
        self._followed: set[tuple[Thing, str]] = set()

    def __contains__(self, thing: Thing) -> bool:
        return thing in self.named or thing in self._in_folders

    def named_by_code(self) -> list[Thing]:
        return self._presume(named.presumed(self._project, self._found))

    def named_by(self, texts: set[str]) -> list[Thing]:
        if not (texts := texts - self._texts):
            return []
        self._texts |= texts
        return self._presume(named.presumed_from(self._project, self._found, texts))

    def behind(self, thing: Thing, digest: str) -> list[Thing]:
        """What a read that was seen may lead to."""
        kind, path = thing
        if (thing, digest) in self._followed:
            return []
        self._followed.add((thing, digest))
        if kind in probes.CONTENTS and self.possible:
            return self.named_by(_values_in(path))
        # `os.stat` is noted as a question whether the file exists, but it tells more than that.
        if kind == probes.EXISTS and self._found.attributes & _SIZE_OR_TIME:
            return self._presume([named.Presumed(probes.file_at(path))] * (digest == probes.FILE))
        return []

    def unread(self, opened: Collection[str]) -> set[Thing]:
        """Where Python opened files like it, it would have been seen opening this one too."""
        endings = {
            folder: {_ending(path) for path in opened if not folder or is_within(path, folder)}
            for folder in (() if self._spawns else set(self._in_folders.values()))
        }
        return {
            (kind, path)
            for (kind, path), folder in self._in_folders.items()
            if endings.get(folder)
            and (kind == probes.FOLDER or not self.possible or _ending(path) in endings[folder])
        } - self.named

    def _presume(self, presumed: Iterable[named.Presumed]) -> list[Thing]:
        new = []
        for thing, folder in presumed:
            if thing not in self:
                new.append(thing)
            if folder is None:
                self.named.add(thing)
            else:
                self._in_folders.setdefault(thing, folder)
        return new


def paths_in(inputs: object, depth: int = 4) -> Iterator[str]:
    """The strings in a case's inputs that look like paths."""
    if isinstance(inputs, str | PurePath):
        text = str(inputs)
        looks_so = len(text) < 300 and _PATH.fullmatch(text)
        # Inputs are anybody's text, which must not set off a walk through the machine's folders.
        if looks_so and (not text.startswith(("/", "~", "..")) or os.path.isfile(text)):
            yield text
    elif depth:
        held = getattr(inputs, "__dict__", inputs)
        held = list(held.values()) if isinstance(held, dict) else held
        for each in held if isinstance(held, list | tuple) else ():
            yield from paths_in(each, depth - 1)


def _values_in(file: str) -> set[str]:
    """What a small configuration file sets its entries to."""
    signature = hook.signature(file) if file.endswith(_CONFIGURATION) else None
    if not signature or signature[0] > _LARGEST_CONFIGURATION or not os.access(file, os.R_OK):
        return set()
    with open(file, errors="replace") as text:
        return {value.strip("\"' ") for _, value in probes.ASSIGNMENT.findall(text.read())}


def _ending(path: str) -> str:
    return os.path.splitext(path)[1]
