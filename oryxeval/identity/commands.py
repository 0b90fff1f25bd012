"""What a subprocess depends on, as far as its command line tells.

That is the files and variables on the line, and for a Python module or script all the project
modules that it imports, with the files and variables that those name.
"""

import ast
import os
import re
import shutil
import sys
from collections.abc import Iterator
from itertools import pairwise

from oryxeval import hook
from oryxeval.identity import left_out, named, probes, syntax
from oryxeval.identity.graph import Reached
from oryxeval.identity.probes import Thing
from oryxstore.project import Project

_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)|%([A-Za-z_]\w+)%")
_LARGEST_SCRIPT = 1 << 16


class Commands:
    """Reads each program once in a sweep."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._programs: dict[tuple[str, ...], list[Thing]] = {}

    def things(self, folder: str, words: list[str]) -> list[Thing]:
        folder = os.path.abspath(folder)
        things: list[Thing] = []
        lines, scripts = [words], set()
        for line in lines:  # Grows by the shell scripts that are run.
            tokens = [token.strip("'\";") for word in line for token in word.split()]
            things += [(probes.ENV, a or b) for a, b in _VARIABLE.findall(" ".join(line))]
            for flag, module in pairwise(tokens):
                if flag == "-m" and re.fullmatch(r"[\w.]+", module):
                    things += self._program(folder, f"import {module}, {module}.__main__")
            if "-c" in line[:-1] and "python" in os.path.basename(line[0]):
                things += self._program(folder, line[line.index("-c") + 1])
            paths = [each.rpartition("=")[2] for each in {*line, *tokens} if len(each) < 256]
            paths += filter(None, [shutil.which(token) for token in tokens[:1]])
            for path in filter(os.path.isfile, [os.path.join(folder, each) for each in paths]):
                path, text = os.path.abspath(path), _script(path)
                is_python = path.endswith(".py") or "python" in text.partition("\n")[0]
                things.append((probes.CODE, path) if is_python else probes.file_at(path))
                if is_python:
                    things += self._program(os.path.dirname(path), text)
                elif text and path not in scripts and hook.origin(path) == hook.PROJECT:
                    scripts.add(path)
                    lines.append([text])
        return [t for t in things if t[0] != probes.ENV or left_out.counts_variable(t[1])]

    def _program(self, folder: str, source: str) -> list[Thing]:
        if (folder, source) not in self._programs:
            found = _reached_by(source, [folder, *_search_path()])
            things = [(probes.CODE, file) for file in sorted(found.files)]
            things += [each.thing for each in named.presumed(self._project, found, anything=True)]
            self._programs[folder, source] = things + named.variables(found.names)
        return self._programs[folder, source]


def _script(path: str) -> str:
    """The text of a Python or shell script, and none for any other file."""
    try:
        with open(path, "rb") as file:
            text = file.read(-1 if path.endswith(".py") else _LARGEST_SCRIPT)
    except OSError:
        return ""
    is_script = path.endswith((".py", ".sh")) or text.startswith(b"#!")
    return text.decode(errors="replace") if is_script else ""


def _search_path() -> list[str]:
    places = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *sys.path]
    places = [os.path.abspath(place) for place in places if place]
    return [place for place in places if hook.origin(os.path.join(place, "")) == hook.PROJECT]


def _reached_by(source: str, search: list[str]) -> Reached:
    found = Reached()
    pending = [(source, search[0])]
    for text, folder in pending:  # Grows by the modules that are imported.
        tree = syntax.parse(text) or ast.Module([], [])
        uses = syntax.uses_of(tree)
        found.names.update(uses.literals)
        files = {
            file
            for module, level, taken in uses.imports
            for start in ([os.path.join(folder, *[".."] * (level - 1))] if level else search)
            for file in _modules(start, [*module.split("."), *taken[:1]])
        }
        if uses.computed_imports:
            files.update(probes.files_under(search[0], ".py"))
        for file in sorted(files - found.files):
            found.files.add(file)
            pending.append((_script(file), os.path.dirname(file)))
    return found


def _modules(start: str, names: list[object]) -> Iterator[str]:
    """The files that importing a dotted name runs, its packages' among them."""
    for depth in range(len(names) + 1):
        path = os.path.abspath(os.path.join(start, *map(str, names[:depth])))
        if depth:
            yield from filter(os.path.isfile, [path + ".py", os.path.join(path, "__init__.py")])
