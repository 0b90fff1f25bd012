"""Files and variables that calls may rest on without being seen to read them.

Native readers and subprocesses raise no audit event, and what was cached before a sweep is not
read again. So whatever the reached code names, and whatever was read on its behalf earlier, is
held as a dependency until the calls show otherwise.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from oryxeval.identity import hook, imports, probes, witness
from oryxeval.identity.graph import Findings
from oryxeval.identity.syntax import ENVIRONMENT
from oryxeval.identity.witness import Touch
from oryxstore.project import Project

_NATIVE_READERS = frozenset(
    {"subprocess", "pyarrow", "duckdb", "polars", "faiss", "lancedb", "chromadb", "h5py", "cv2"}
    | {"lxml", "fitz", "pymupdf", "onnxruntime", "llama_cpp", "tokenizers", "safetensors", "ctypes"}
    | {"multiprocessing", "joblib", "concurrent.futures.process"}
)
NATIVE_FILES = (".parquet", ".arrow", ".feather", ".orc", ".faiss", *probes.DATABASES)
_NOT_DATA = (".py", ".log", "-wal", "-shm", "-journal")
_VARIABLE = re.compile(r"\$?[A-Z][A-Z0-9_]+")
_WORD = re.compile(r"[\w./*-]*[./][\w./*-]*\w")
_ENDING = re.compile(r"([_-][\w-]*)?\.\w{1,8}")
_MOST_FILES = 5_000
_MOST_GUESSES = 3_000


class Suspect(NamedTuple):
    kind: str
    target: str
    seen: str | None = None
    """Its digest when it was read, if it was. Else it is looked at when the calls start."""
    site: object = None
    """The name of the function that read it."""
    folder: str | None = None
    """Set if it is held only for lying in this folder."""


def find(project: Project, found: Findings, arguments: Collection[str]) -> list[Suspect]:
    """`arguments` are the folders that the arm's own arguments name."""
    blind = is_blind(found)
    suspects = by_name(project, found, blind)
    for folder in arguments:
        suspects += _in_folder(folder, "")
    suspects += [Suspect(probes.ENV, name) for name in _variables(found.texts)]
    return suspects + list(_read_earlier(project, found))


def by_name(project: Project, found: Findings, blind: bool) -> list[Suspect]:
    """The files that the code names. If `blind`, also those whose names it could work out."""
    # A command or a query has paths in it; a prompt that mentions README.md does not read it.
    texts = {text for text in found.texts if blind or " " not in text or os.path.isabs(text)}
    files, folders = named(project, texts | found.paths, found.files)
    bases = _bases(project, found.files)
    suspects = []
    for text in sorted(found.paths):
        places = [os.path.abspath(os.path.join(base, text)) for base in bases]
        if not any(map(os.path.exists, places)):
            suspects += [Suspect(probes.EXISTS, place) for place in places]
    # pandas opens most files through Python, and hands a few kinds to native readers.
    if blind or any(module.partition(".")[0] == "pandas" for module in found.modules):
        kinds = "" if blind else NATIVE_FILES
        endings = tuple(filter(_ENDING.fullmatch, texts))  # as in f"{name}.parquet"
        beside = [os.path.join(base, name) for base in bases for name in sorted(_listing(base))]
        files += [f for f in beside if f.endswith(endings) and f.endswith(kinds) and _is_data(f)]
        suspects += [suspect for folder in folders for suspect in _in_folder(folder, kinds)]
    return suspects + [Suspect(probes.kind_of_file(file), file) for file in files]


def _in_folder(folder: str, kinds: str | tuple[str, ...]) -> list[Suspect]:
    inside = list(filter(_is_data, imports.files_under(folder, kinds, _MOST_FILES)))
    if not 0 < len(inside) <= _MOST_FILES:
        return []
    # Seeing Python read in a folder says nothing of what a native reader does there.
    return [Suspect(probes.FOLDER, folder, folder=folder)] + [
        Suspect(
            probes.kind_of_file(file), file, folder=None if file.endswith(NATIVE_FILES) else folder
        )
        for file in inside
    ]


def variable_names(texts: Iterable[str]) -> set[str]:
    return {text for text in texts if _VARIABLE.fullmatch(text)}


def _is_data(file: str) -> bool:
    return not (file.endswith(_NOT_DATA) or file in witness.cases)


def is_blind(found: Findings) -> bool:
    """Whether the code may read files, or have read them, where the hook cannot see."""
    if not hook.filled_early.keys().isdisjoint(found.caches):
        return True
    packages = {module.partition(".")[0] for module in found.modules}
    return not _NATIVE_READERS.isdisjoint(packages | found.modules)


def named(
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
    by_start: dict[str, list[str]] = {}
    for word in words:
        by_start.setdefault(word.lstrip("/").partition("/")[0], []).append(word)
    rooted = [word for word in words if word.startswith(("/", "."))][:_MOST_GUESSES]
    guesses = [word for word in rooted if os.path.isabs(word)]
    for base in bases:  # Grows as folders are found.
        # One listing instead of a stat for each string: a reached table may hold millions.
        listed = [word for name in _listing(base) for word in by_start.get(name, ())]
        climbing = [word for word in rooted if word.startswith(("./", "../"))]
        guesses += [os.path.join(base, word.lstrip("/")) for word in listed + climbing]
        while guesses:
            path = os.path.abspath(guesses.pop())
            if not (exactly or os.path.exists(path)) and path.startswith(str(project.root)):
                path = os.path.dirname(path)  # "prompts/{}.md", or the start of an f-string
            if probes.is_machinery(path) or probes.name_in(project, path) in (None, "."):
                continue
            if os.path.isfile(path) and not path.endswith(_NOT_DATA):
                files.add(path)
            elif os.path.isdir(path) and path not in bases and len(bases) < 200:
                bases.append(path)
                folders.add(path)
    return sorted(files), sorted(folders)


def read_by(statements: Collection[tuple[str, range]]) -> dict[Touch, str]:
    """What these top-level statements were seen to read."""
    lines: dict[str, list[range]] = {}
    for file, span in statements:
        lines.setdefault(file, []).append(span)
    return {
        touch: seen
        for touch, seen in (list(witness.outside.items()) if lines else ())
        if any(
            line in span
            for file, line in touch.stack.statements
            for span in lines.get(os.path.abspath(file), ())
        )
    }


def as_read(project: Project, touch: Touch, seen: str) -> str:
    """The digest of an earlier read. A large file was not hashed then: its signature was kept."""
    if touch.kind == probes.ENV or seen == repr(probes.signature(touch.target)):
        return probes.look(project, touch.kind, touch.target)
    return seen


def _read_earlier(project: Project, found: Findings) -> Iterator[Suspect]:
    by_statements = read_by(found.statements)
    keepers = {type(cache).__module__.partition(".")[0] for cache in found.caches.values()}
    latest = {}
    for touch, seen in list(witness.outside.items()) if found.caches or by_statements else ():
        cached = not found.memoised.isdisjoint(touch.stack.functions)
        if cached or touch in by_statements or not keepers.isdisjoint(touch.stack.libraries):
            latest[touch.kind, touch.target, witness.site_of(touch)] = touch, seen
    for (kind, target, site), (touch, seen) in latest.items():
        yield Suspect(kind, target, as_read(project, touch, seen), site)


def _variables(texts: Collection[str]) -> list[str]:
    """Code that searches a copy of the environment is not seen asking for any one variable."""
    words = variable_names(texts)
    starts = tuple(word for word in words if word.endswith("_"))
    names = {name for name in list(os.environ) if name in words or name.startswith(starts)}
    if ENVIRONMENT in texts:  # Those that are not set today count as well.
        names |= {word + "*" * word.endswith("_") for word in words if not word.startswith("$")}
    names |= {word[1:] for word in words if word.startswith("$")}
    return sorted(name for name in names if probes.is_setting(name, by_project=False))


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
