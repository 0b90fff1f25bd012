"""Keeping paid results out of git's sight, and out of the way of `git clean -fdx`.

That command removes ignored files, but spares a folder that is a repository of its own. So each
folder of results holds an empty one. Git reads no .gitignore inside such a folder, and the command
removes one beside it, so the enclosing repository's `info/exclude` names the folders as well.
"""

import os
import re
from pathlib import Path

from oryxstore.files import ignored_folder, write_text
from oryxstore.project import common_git_dir

_PAID = ("objects", "local/journals")
_HIDDEN = ("objects/", "local/")


def shelter(home: Path) -> None:
    """Keep git from listing or cleaning away the store in this folder, unless that is done."""
    if not (home / ".gitignore").exists():  # for a repository that is made later
        home.mkdir(parents=True, exist_ok=True)
        lines = (f"/{name}\n" for name in (*_HIDDEN, ".gitignore"))
        write_text(home / ".gitignore", "".join(lines), durable=False)
    _exclude(home.resolve())
    ignored_folder(home / "local")
    for name in _PAID:
        repository = home / name / ".git"
        for folder in (repository / "objects", repository / "refs"):
            folder.mkdir(parents=True, exist_ok=True)
        if not (repository / "HEAD").exists():
            write_text(repository / "HEAD", "ref: refs/heads/main\n", durable=False)


def _exclude(home: Path) -> None:
    root = next((path for path in (home, *home.parents) if (path / ".git").exists()), None)
    if root is None:
        return
    file = common_git_dir(root) / "info" / "exclude"
    present = file.read_bytes().splitlines() if file.exists() else []
    paths = (os.fsencode((home / name).relative_to(root).as_posix()) for name in _HIDDEN)
    patterns = (b"/%b/" % re.sub(rb"[\\*?\[]", rb"\\\g<0>", path) for path in paths)
    if missing := [pattern for pattern in patterns if pattern not in present]:
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as opened:
            opened.write(b"\n# oryx's store\n%b\n" % b"\n".join(missing))
