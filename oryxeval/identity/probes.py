"""The kinds of thing that a call can read, and the digest of each as it is now."""

import glob
import hashlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from oryxeval import hook
from oryxeval.identity import left_out, syntax
from oryxstore.keys import blob_id, digest
from oryxstore.project import FOLDER as STORE_FOLDER
from oryxstore.project import Project
from oryxstore.secrets import is_credential, without_password

FILE = "file"  # git's blob id of its bytes
CODE = "code"  # a Python module, by its syntax tree
FOLDER = "folder"  # `listing_digest` of the names in it
GLOB = "glob"  # `listing_digest` of the matches, relative to the pattern's fixed start
TREE = "tree"  # a folder too large to read, by the names, sizes and times of its files
EXISTS = "exists"  # FILE, FOLDER or MISSING
SETTINGS = "settings"  # a file such as .env, without its credentials
RELATIVE = "relative"  # a FILE named from the working directory; holds where there is no such file
TABLE = "table"  # of a SQLite file. Only format-1 stores have these, and they no longer hold.
ENV = "env"  # a variable, or with `*` at its end all that start so, in any case
REF = "ref"  # where a git ref points: `ref`, or `ref:root` for another repository
REREAD = "reread"  # no dependency: it notes that each call read this anew, and kept no copy
BOOKKEEPING = (REREAD, RELATIVE)
"""The tracker's notes on other reads."""
CONTENTS = (FILE, SETTINGS)
MISSING = ""
"""The digest of anything that is not there."""
EDITED = "edited during the sweep"
"""A digest that matches nothing, so that a read with it never holds."""
UNLISTED = frozenset({"__pycache__", ".git", STORE_FOLDER, ".DS_Store"})

Thing = tuple[str, str]
"""A kind, and an absolute path or a name."""

_DATABASES = (".db", ".sqlite", ".sqlite3", ".duckdb")
_NOT_SOURCE = frozenset({"__pycache__", "node_modules", "site-packages", "build", "dist"})
_SETTINGS = re.compile(
    r"^\.env|\.env$|^\.?(secrets?|credentials?|config|settings)\b.*\.(ya?ml|toml|ini|json|cfg)$"
    r"|(^|[_.-])(key|token)(\.txt)?$"
)
ASSIGNMENT = re.compile(r"""\b([\w.-]{1,80})["']?[ \t]*[=:][ \t]*("[^"\n]*"|'[^'\n]*'|[^\n,{]*)""")
_SETTLED_NS = 50_000_000
_LARGE = 1 << 20
_BEING_SET = object()
_set_by_calls: dict[str, tuple[str | None, object]] = {}
_digests: dict[Thing, tuple[hook.Signature, str]] = {}


def look(project: Project, kind: str, target: str) -> str:
    """The digest of a path, pattern, variable or ref."""
    if kind == ENV:
        return _variables(project, target[:-1]) if "*" in target else _variable(project, target)
    if kind == REF:
        return _ref(target)
    if kind == EXISTS:
        return FOLDER if os.path.isdir(target) else FILE if os.path.exists(target) else MISSING
    if kind == GLOB:
        return listing_digest(matches(*split_pattern(target)))
    if kind == TREE:
        files = files_under(target)
        return digest([(f[len(target) :], (signature(f) or ())[:2]) for f in files]).hex()
    try:
        return listing_digest(os.listdir(target)) if kind == FOLDER else _file_digest(kind, target)
    except OSError:
        return MISSING


def current(project: Project, kind: str, name: str) -> str:
    """The digest of what a record names."""
    if kind == RELATIVE:
        return look(project, FILE, os.path.abspath(name))
    return look(project, kind, name if kind in (ENV, REF) else os.path.join(project.root, name))


def _variable(project: Project, name: str) -> str:
    value = _before_calls(name)
    if value is None:
        return MISSING
    root = re.escape(str(project.root)) + r"(?![\w.-])"
    return digest(re.sub(root, "", left_out.without_keys(value, []))).hex()


def _variables(project: Project, start: str) -> str:
    names = [name for name in list(os.environ) if name.upper().startswith(start)]
    found = {name: _variable(project, name) for name in filter(left_out.counts_variable, names)}
    return digest(sorted(pair for pair in found.items() if pair[1])).hex()


def call_sets(name: str) -> None:
    """A call is about to set a variable. What it depends on is the value that it found."""
    _set_by_calls[name] = _before_calls(name), _BEING_SET


def call_has_set(name: str) -> None:
    _set_by_calls[name] = _set_by_calls[name][0], os.environ.get(name)


def _before_calls(name: str) -> str | None:
    value = os.environ.get(name)
    before, after = _set_by_calls.get(name, (value, value))
    return before if after is _BEING_SET or after == value else value


def _ref(name: str) -> str:
    from oryxstore.git import GitError, Repository  # dulwich is slow to import

    ref, _, root = name.partition(":")
    try:
        with Repository(Path(root) if root else Project.find().root) as git:
            return git.resolve(ref).sha
    except GitError:
        return MISSING


def _file_digest(kind: str, path: str) -> str:
    before = signature(path)
    if before is None:
        return MISSING
    known = _digests.get((kind, path))
    if known and known[0] == before:
        return known[1]
    # Clocks tick coarsely: a second edit within one tick would leave the signature as it is.
    settled = time.time_ns() - before[2] > _SETTLED_NS
    with open(path, "rb") as file:
        if kind == FILE and before[0] > _LARGE:
            start = partial(hashlib.sha1, b"blob %d\0" % before[0], usedforsecurity=False)
            found = hashlib.file_digest(file, start).hexdigest()
        else:
            found = content_digest(kind, file.read())
    if _journal_of(path):
        found = digest(found, _file_digest(FILE, path + "-wal")).hex()
    if settled:
        _digests[kind, path] = before, found
    return found


def signature(path: str) -> hook.Signature:
    found = hook.signature(path)
    return found and found + _journal_of(path)


def _journal_of(path: str) -> tuple[int, ...]:
    """SQLite keeps the newest rows beside the database for as long as it is open."""
    found = hook.signature(path + "-wal") if path.endswith(_DATABASES) else None
    return found if found and found[0] else ()


def content_digest(kind: str, content: bytes) -> str:
    """The digest of a FILE, CODE or SETTINGS with these bytes."""
    if kind == SETTINGS:
        text = left_out.without_keys(content.decode("utf-8", "surrogateescape"), [])
        return _settings_digest(text, left_out.is_key)
    return syntax.source_digest(content) if kind == CODE else blob_id(content)


def stored_digests(kind: str, content: bytes) -> set[str]:
    """Each digest that a stored source with these bytes may have: format 1 left more out."""
    found = {content_digest(kind, content)}
    if kind == CODE:
        found.add(syntax.source_digest(content, is_credential))
    elif kind == SETTINGS:
        text = without_password(content.decode("utf-8", "surrogateescape"))
        found.add(_settings_digest(text, partial(is_credential, wary=True)))
        found.update([digest().hex()] if is_credential("key", text.strip()) else [])
    return found


def _settings_digest(text: str, is_key: Callable[[str, str], bool]) -> str:
    blanked = ASSIGNMENT.sub(lambda p: p[1] if is_key(p[1], p[2].strip("\"'")) else p[0], text)
    return digest(blanked).hex()


def listing_digest(names: Iterable[str]) -> str:
    return digest(sorted(set(names) - UNLISTED)).hex()


def matches(start: str, pattern: str) -> list[str]:
    found = glob.glob(pattern, root_dir=start, recursive=True, include_hidden=True)
    return [name for name in found if UNLISTED.isdisjoint(name.split(os.sep))]


def split_pattern(pattern: str) -> tuple[str, str]:
    """The folder that a glob pattern starts from, and the rest."""
    start, rest = os.path.split(pattern)
    while re.search(r"[*?[]", start) and not os.path.isdir(start):
        start, name = os.path.split(start)
        rest = os.path.join(name, rest)
    return start, rest


def files_under(folder: str, suffix: str = "") -> list[str]:
    """In a fixed order, and without hidden folders or environments."""
    found: list[str] = []
    for at, folders, names in os.walk(folder):
        if "pyvenv.cfg" in names:
            folders.clear()
            continue
        folders[:] = sorted(n for n in folders if not n.startswith(".") and n not in _NOT_SOURCE)
        found += [os.path.join(at, name) for name in sorted(names) if name.endswith(suffix)]
    return found


def file_at(path: str) -> Thing:
    return SETTINGS if _SETTINGS.search(os.path.basename(path).lower()) else FILE, path


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


def name_of(project: Project, thing: Thing) -> str | None:
    """A thing's name as records hold it, or None if it cannot be a dependency in this project."""
    kind, path = thing
    if kind in (ENV, REF):
        return path
    root, store = os.path.join(project.root, ""), os.path.join(project.store_dir, "")
    if not path.startswith(root):
        if not left_out.counts_path(path, in_project=False):
            return None
        path = os.path.realpath(path)  # The project may have been entered through a link.
    folder = os.path.join(path, "")
    # A baseline's root lies inside the store, and a store inside the root.
    in_store = folder.startswith(store) and not (root.startswith(store) and folder.startswith(root))
    if in_store or hook.origin(path) != hook.PROJECT:
        return None
    if folder.startswith(root):
        name = path[len(root) :].replace(os.sep, "/")
        counts = STORE_FOLDER not in name.split("/") and left_out.counts_path(name, in_project=True)
        return (name or ".") if counts else None
    installed = sys.prefix != "/usr" and folder.startswith(os.path.join(sys.prefix, ""))
    if installed or root.startswith(folder) or not left_out.counts_path(path, in_project=False):
        return None
    return path.replace(os.sep, "/")
