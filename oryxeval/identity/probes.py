"""The kinds of thing that a call can read, and the digest of each as it is now."""

import glob
import hashlib
import os
import re
import stat
import sys
import time
from collections.abc import Iterable

from oryxeval.identity import hook, tables
from oryxstore.keys import blob_id, digest
from oryxstore.project import FOLDER as STORE_FOLDER
from oryxstore.project import Project
from oryxstore.secrets import is_credential, names_credential, without_password

FILE = "file"  # git's blob id of its bytes
CODE = "code"  # a Python module, by `code_digest`
FOLDER = "folder"  # `listing_digest` of the names in it
GLOB = "glob"  # `listing_digest` of the matches, relative to the pattern's fixed start
EXISTS = "exists"  # FILE, FOLDER or MISSING
SETTINGS = "settings"  # a file such as .env, without its credentials
RELATIVE = "relative"  # a FILE named from the working directory; holds where there is no such file
TABLE = "table"  # of a SQLite file that calls write to, as `tables` names it
ENV = "env"  # a variable, or with `*` at its end the names of those that start so
REF = "ref"  # a git ref, by `prompts.ref_digest`
REREAD = "reread"  # no dependency: evidence that the group's owner read this for itself alone
BOOKKEEPING = (REREAD, RELATIVE)
"""The tracker's notes on other reads."""
MISSING = ""
"""The digest of anything that is not there."""
UNLISTED = frozenset({"__pycache__", ".git", STORE_FOLDER, ".DS_Store"})
DATABASES = (".db", ".sqlite", ".sqlite3", ".duckdb")

Signature = tuple[int, ...] | None

_SYSTEM = re.compile(
    r"/(proc|sys|dev(?!/shm)|run(?!/media)|bin|lib|(private/)?etc|usr/(lib|share|bin)|System|Library)/"
)
_PERSONAL = re.compile(
    re.escape(os.path.expanduser("~"))
    + r"/\.(aws|azure|ssh|kube|docker|cache|config/gcloud|ipython|jupyter|gitconfig|logfire)\b"
)
_IGNORED = re.compile(r"/(__pycache__|\.git|\.netrc|\.pgpass)(/|$)|\.(pyc|pem|crt|p12)$")
_SETTINGS = re.compile(
    r"^\.env|\.env$|^\.?(secrets?|credentials?|config|settings)\b.*\.(ya?ml|toml|ini|json|cfg)$"
    r"|(^|[_.-])(key|token)(\.txt)?$"
)
_ASSIGNMENT = re.compile(r"""\b([\w.-]{1,80})["']?[ \t]*[=:][ \t]*("[^"\n]*"|'[^'\n]*'|[^\n,{]*)""")
_MACHINE = re.compile(
    r"(?i)_.*|home|path|pwd|user(name|profile)?|logname|shell|lang(uage)?|lc_.*|tz|te?mp(dir)?|ci"
    r"|.*term.*|.*colou?r.*|columns|lines|.*_proxy|.*ssl.*|.*_ca_bundle|netrc|.*_log(_level)?|tty_.*"
    r"|(python|pytest|xdg_|otel_|logfire_|jupyter|git_|pydantic_|conda_|virtual_env|dask_).*"
)
_SETTLED_NS = 50_000_000
_LARGE = 1 << 20
_BEING_SET = object()
_set_by_calls: dict[str, tuple[str | None, object]] = {}
_digests: dict[tuple[str, str], tuple[Signature, str]] = {}


def look(project: Project, kind: str, target: str) -> str:
    """The digest of a path, pattern, variable or ref."""
    if kind == TABLE:
        return tables.digest_of(target)
    if kind == ENV and target.endswith("*"):
        names = [name for name in list(os.environ) if name.startswith(target[:-1])]
        return listing_digest(name for name in names if is_setting(name, by_project=False))
    if kind == ENV:
        value = _before_calls(target)
        if value is None:
            return MISSING
        return digest(without_password(value).replace(str(project.root), "")).hex()
    if kind == REF:
        from oryxeval.identity import prompts

        return prompts.ref_digest(target)
    return _look_at_path(kind, target)


def call_sets(name: str) -> None:
    """A call is about to set a variable. What it depends on is the value that it found."""
    _set_by_calls[name] = _before_calls(name), _BEING_SET


def call_has_set(name: str) -> None:
    _set_by_calls[name] = _set_by_calls[name][0], os.environ.get(name)


def _before_calls(name: str) -> str | None:
    value = os.environ.get(name)
    before, after = _set_by_calls.get(name, (value, value))
    return before if after is _BEING_SET or after == value else value


def first_look(kind: str, target: str) -> str:
    """Like `look`, before any project is known, and cheap: most such reads matter to no call."""
    if kind == ENV:
        return MISSING
    found = signature(target)
    return repr(found) if found and found[0] > _LARGE else _look_at_path(kind, target)


def _look_at_path(kind: str, path: str) -> str:
    if kind == EXISTS:
        return FOLDER if os.path.isdir(path) else FILE if os.path.exists(path) else MISSING
    if kind == GLOB:
        return listing_digest(matches(*split_pattern(path)))
    try:
        return listing_digest(os.listdir(path)) if kind == FOLDER else _file_digest(kind, path)
    except OSError:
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
            header = b"blob %d\0" % before[0]
            found = hashlib.file_digest(
                file, lambda: hashlib.sha1(header, usedforsecurity=False)
            ).hexdigest()
        else:
            found = content_digest(kind, file.read())
    if _journal_of(path):
        found = digest(found, _file_digest(FILE, path + "-wal")).hex()
    if settled:
        _digests[kind, path] = before, found
    return found


def signature(path: str) -> Signature:
    """Changes whenever a regular file does: a program can set mtime back, but not ctime."""
    try:
        found = hook.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(found.st_mode):
        return None
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino, *_journal_of(path)


def _journal_of(path: str) -> tuple[int, ...]:
    """SQLite keeps the newest rows beside the database for as long as it is open."""
    found = signature(path + "-wal") if path.endswith(DATABASES) else None
    return found if found and found[0] else ()


def content_digest(kind: str, content: bytes) -> str:
    """The digest of a FILE, CODE or SETTINGS with these bytes."""
    return {CODE: code_digest, SETTINGS: _settings_digest}.get(kind, blob_id)(content)


def code_digest(source: bytes) -> str:
    """A module's digest, which comments and layout do not change."""
    from oryxeval.identity.syntax import source_digest

    return source_digest(source)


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


def _settings_digest(content: bytes) -> str:
    text = without_password(content.decode("utf-8", "surrogateescape"))
    if is_credential("key", text.strip()):
        return digest().hex()
    blanked = _ASSIGNMENT.sub(
        lambda pair: (
            pair[1] if is_credential(pair[1], pair[2].strip("\"'"), wary=True) else pair[0]
        ),
        text,
    )
    return digest(blanked).hex()


def kind_of_file(path: str) -> str:
    return SETTINGS if _SETTINGS.search(os.path.basename(path).lower()) else FILE


def is_setting(name: str, by_project: bool) -> bool:
    """Whether a variable can shape an output, rather than admit the caller or suit the machine."""
    if names_credential(name) or is_credential(name, os.environ.get(name, ""), wary=True):
        return False
    if name in ("ORYX_DIR", "HOME", "PATH", "PWD", "TMPDIR", "TEMP", "TMP"):
        return False
    return by_project or not _MACHINE.fullmatch(name)


def is_machinery(path: str) -> bool:
    """Whether a path belongs to Python, git or the operating system."""
    if hook.origin(path) != hook.PROJECT or path.startswith(("/proc/", "/sys/")):
        return True
    return bool(_IGNORED.search(path.replace(os.sep, "/")))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


def name_in(project: Project, path: str) -> str | None:
    """A path as records hold it, or None if it cannot be a dependency in this project."""
    root, store = os.path.join(project.root, ""), os.path.join(project.store_dir, "")
    if not path.startswith(root):
        path = os.path.realpath(path)  # The project may have been entered through a link.
    folder = os.path.join(path, "")
    # A baseline's root lies inside the store, and a store inside the root.
    if folder.startswith(store) and not (root.startswith(store) and folder.startswith(root)):
        return None
    if folder.startswith(root):
        name = path[len(root) :].replace(os.sep, "/")
        return None if STORE_FOLDER in name.split("/") else name or "."
    installed = sys.prefix != "/usr" and folder.startswith(os.path.join(sys.prefix, ""))
    system = installed or is_machinery(path) or _SYSTEM.match(folder) or _PERSONAL.match(path)
    if system or root.startswith(folder):
        return None
    return path.replace(os.sep, "/")


def current(project: Project, kind: str, name: str) -> str:
    """The digest of what a record names."""
    if kind == RELATIVE:
        return look(project, FILE, os.path.abspath(name))
    return look(project, kind, name if kind in (ENV, REF) else os.path.join(project.root, name))
