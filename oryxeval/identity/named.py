"""Files, folders and variables that calls may use without being seen to.

Native code and subprocesses raise no audit event. So whatever the reached code names is presumed
to be read, until the calls show otherwise.
"""

import glob
import os
import re
import tempfile
from collections.abc import Collection, Iterable
from fnmatch import fnmatch
from typing import NamedTuple

from oryxeval import hook
from oryxeval.identity import left_out, probes
from oryxeval.identity.graph import Reached
from oryxeval.identity.probes import ENV, Thing
from oryxstore.lists import grouped
from oryxstore.project import Project

_SPAWNING = frozenset(
    {"subprocess", "asyncio.subprocess", "multiprocessing", "concurrent.futures.process", "ctypes"}
)
_NOT_DATA = (".py", ".log", "-wal", "-shm", "-journal")
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]+")
_WORD = re.compile(r"[\w.~/*-]*[./][\w./*-]*\w")
_ENDING = re.compile(r"([_-][\w-]*)?\.\w{1,8}")
_MOST_FILES, _MOST_BYTES = 5_000, 1 << 28


class Presumed(NamedTuple):
    thing: Thing
    folder: str | None = None
    """The named folder that it lies in; "" if only its ending is named; None if it is itself."""


def presumed(project: Project, found: Reached, *, anything: bool = False) -> list[Presumed]:
    """What the reached code names. With `anything`, as if any read of its could go unseen."""
    native = anything or bool(found.libraries) or spawns(found)
    mentioned = [thing for thing in variables(found.names) if thing[1] in os.environ]
    settings = mentioned + [(ENV, name) for name in sorted(found.variables)]
    # A command or a query has paths in it, but plain Python that mentions a file does not read it.
    texts = {text for text in found.names if native or " " not in text or os.path.isabs(text)}
    files, folders = places(project, texts | found.paths, found.files)
    bases = _bases(project, found.files)
    things = [Presumed(probes.file_at(file)) for file in files]
    for text in sorted(found.paths):
        paths = [os.path.abspath(os.path.join(base, text)) for base in bases]
        if not any(map(os.path.exists, paths)):
            things += [Presumed((probes.EXISTS, path)) for path in paths]
    if native and (endings := tuple(filter(_ENDING.fullmatch, texts))):  # as in f"{name}.parquet"
        beside = [os.path.join(base, name) for base in bases for name in sorted(_listing(base))]
        ending_so = _data(file for file in beside if file.endswith(endings))
        things += [Presumed(probes.file_at(file), "") for file in ending_so]
    for folder in sorted({*(folders if native else ()), *filter(os.path.isdir, found.arguments)}):
        things += _in_folder(folder)
    if native and settings:
        things += presumed_from(project, found, _values_of(settings))
    return things + list(map(Presumed, settings))


def presumed_from(project: Project, found: Reached, texts: Iterable[str]) -> list[Presumed]:
    """The files and folders named by text from outside the code, such as a configuration's."""
    files, folders = places(project, texts, found.files, exactly=True)
    things = [Presumed(probes.file_at(file)) for file in _data(files)]
    return things + [each for folder in folders for each in _in_folder(folder)]


def _values_of(settings: list[Thing]) -> set[str]:
    patterns = [name.upper() for _, name in settings]
    names = [name for name in list(os.environ) if any(fnmatch(name.upper(), p) for p in patterns)]
    return {os.environ[name] for name in names if left_out.counts_variable(name)}


def spawns(found: Reached) -> bool:
    """Whether the code starts processes or loads native code, which may open any file."""
    return not _SPAWNING.isdisjoint(found.modules | found.packages)


def variables(texts: Iterable[str]) -> list[Thing]:
    """The variables that these strings could name, whether or not they are set."""
    words = sorted(filter(_VARIABLE.fullmatch, texts))
    words = [word for word in words if left_out.counts_variable(word, named_by_project=True)]
    return [(ENV, word + "*" * word.endswith("_")) for word in words]


def _in_folder(folder: str) -> list[Presumed]:
    files = _data(probes.files_under(folder))
    if len(files) > _MOST_FILES or sum(map(os.path.getsize, files)) > _MOST_BYTES:
        return [Presumed((probes.TREE, folder))]
    endings = sorted({glob.escape(os.path.splitext(file)[1]) for file in files} - {""})
    things = [(probes.FOLDER, folder), *map(probes.file_at, files)]
    things += [(probes.GLOB, os.path.join(folder, "**", f"*{ending}")) for ending in endings]
    return [Presumed(thing, folder) for thing in things]


def _data(files: Iterable[str]) -> list[str]:
    """The files without code and cases, which count in their own right, and without logs."""
    skipped = hook.case_files | {e.target for e in list(hook.outside) if e.action == "append"}
    return [f for f in files if not (f.endswith(_NOT_DATA) or f in skipped) and os.path.isfile(f)]


def places(
    project: Project, texts: Iterable[str], modules: Iterable[str], exactly: bool = False
) -> tuple[list[str], list[str]]:
    """The files and folders that strings name: alone, joined or (unless `exactly`) in part."""
    words: set[str] = set()
    for text in texts:
        if text and "\0" not in text and len(text) < 2_000:
            words.update(_WORD.findall(text) if " " in text and not exactly else (), [text[:300]])
    files: set[str] = set()
    folders: set[str] = set()
    bases = _bases(project, modules)
    by_start = grouped(words, lambda word: word.lstrip("/").partition("/")[0])
    climbing = [word for word in words if word.startswith(("./", "../"))]
    guesses = [os.path.expanduser(w) for w in words if os.path.isabs(w) or w.startswith("~/")]
    for base in bases:  # Grows as folders are found.
        # One listing instead of a stat for each string: a reached table may hold millions.
        listed = [word for name in _listing(base) for word in by_start.get(name, ())]
        guesses += [os.path.join(base, word.lstrip("/")) for word in listed + climbing]
        while guesses:
            path = os.path.abspath(guesses.pop())
            if not (exactly or os.path.exists(path)) and path.startswith(str(project.root)):
                path = os.path.dirname(path)  # "prompts/{}.md", or the start of an f-string
            if not os.path.exists(path) or probes.name_of(project, ("", path)) in (None, "."):
                continue
            if os.path.isfile(path) and not path.endswith(_NOT_DATA):
                files.add(path)
            elif os.path.isdir(path) and path not in bases and not _is_common_root(path):
                bases.append(path)
                folders.add(path)
    return sorted(files), sorted(folders)


def _is_common_root(folder: str) -> bool:
    """Whether it is a folder that code names only to build other paths from, such as /tmp."""
    home, temporary = os.path.expanduser("~"), tempfile.gettempdir()
    return folder in (home, temporary, "/tmp", "/usr", "/var", "/etc", "/home", "/Users")


def _bases(project: Project, modules: Iterable[str]) -> list[str]:
    """Where a relative name may start from: here, or any folder from a module up to the root."""
    bases = {str(project.root), os.getcwd()}
    for module in modules:
        folder = os.path.dirname(module)
        while folder not in bases:
            bases.add(folder)
            if folder.startswith(os.path.join(project.root, "")):
                folder = os.path.dirname(folder)
    return sorted(bases)


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def read_by(
    project: Project, statements: Collection[tuple[str, range]], functions: Collection[object] = ()
) -> dict[Thing, str]:
    """What these top-level statements and functions read outside calls, as they found it."""
    codes = set(map(id, functions))  # Equal code in another file is another function.
    lines: dict[str, list[range]] = {}
    for file, span in statements:
        lines.setdefault(file, []).append(span)
    return as_read(
        project,
        [
            event
            for event in (list(hook.outside) if lines or functions else ())
            if not codes.isdisjoint(map(id, event.stack.functions))
            or any(
                line in span
                for file, line in event.stack.statements
                for span in lines.get(os.path.abspath(file), ())
            )
        ],
    )


def as_read(project: Project, events: Iterable[hook.Event]) -> dict[Thing, str]:
    """The digest that each of these reads from outside calls had at the time."""
    found = {}
    for event in events:
        action, target, seen = event.action, event.target, hook.outside[event]
        thing = probes.file_at(target) if action == probes.FILE else (action, target)
        if action == "append" or (action == ENV and not left_out.counts_variable(target)):
            continue
        if action != probes.FILE or seen == hook.signature(target):
            found[thing] = probes.look(project, *thing)
        elif isinstance(seen, bytes):
            found[thing] = probes.content_digest(thing[0], seen)
        else:
            found[thing] = probes.EDITED if seen else probes.MISSING
    return found
