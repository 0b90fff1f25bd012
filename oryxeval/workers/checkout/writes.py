"""Keep a commit's Python code from writing through a checkout's links.

The user's own links to outside files stay links in a checkout, and installed packages are linked.
Just before Python changes such a file, the link gives way to a copy.
"""

import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from oryxeval import hook

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_CHANGED_BY: dict[str, Callable[..., Iterable[Any]]] = {
    "open": lambda path, _, flags: [path] if flags & _WRITING else [],
    "os.rename": lambda old, new, *_: [old, new],
    "sqlite3.connect": lambda path: [os.fsdecode(path) + end for end in ("", "-wal", "-shm")],
    **dict.fromkeys(("os.link", "os.symlink"), lambda old, new, *_: [new]),
    **dict.fromkeys(
        ("os.mkdir", "os.remove", "os.rmdir", "os.truncate", "shutil.rmtree"),
        lambda path, *_: [path],
    ),
}


def keep_writes_in(root: Path) -> None:
    """For the rest of this process."""
    lock = threading.RLock()

    def audit(event: str, args: tuple[Any, ...]) -> None:
        # A hook outlives its module's globals, which Python sets to None at exit.
        if event in (_CHANGED_BY or ()) and not hook.thread.busy:
            for path in _CHANGED_BY[event](*args):
                if not isinstance(path, int):
                    with lock:
                        hook.unobserved(detach, root, Path(os.path.abspath(os.fsdecode(path))))

    sys.addaudithook(audit)


def detach(root: Path, path: Path) -> None:
    """Make a path in the checkout its own. The other files of a linked folder stay links."""
    if not path.is_relative_to(root):
        return
    place = root
    for part in path.relative_to(root).parts:
        place /= part
        if not place.is_symlink() or (source := place.resolve()).is_relative_to(root):
            continue
        own = place.with_name(f".{os.urandom(8).hex()}.tmp")
        if source.is_dir():
            own.mkdir()
            for child in source.iterdir():
                (own / child.name).symlink_to(child)
            place.unlink()
            own.rename(place)
        elif source.is_file():
            shutil.copy2(source, own)
            own.replace(place)
        elif not source.exists():
            place.unlink()
