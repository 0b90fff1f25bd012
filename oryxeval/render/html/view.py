"""`view()`: stored results as a page in the browser. It calls no model and runs no eval code."""

import os
import re
import webbrowser
from pathlib import Path

from oryxeval.render.html.diff_page import diff_page
from oryxeval.render.html.run_page import run_page
from oryxstore.errors import InputError
from oryxstore.files import ignored_folder
from oryxstore.project import Project
from oryxstore.store import Store


def view(
    *runs: str,
    eval: str | None = None,
    path: str | os.PathLike[str] | None = None,
    open: bool = True,
) -> Path:
    """Write one self-contained HTML file, and return its path.

    Args:
        runs: Run ids or git refs. None shows the latest run; two, or `A..B`, how B differs from A;
            `A..`, how the working tree does.
        eval: Which eval, where there are several.
        path: Where to write. The default is under `.oryx/local/views/`, which git ignores.
        open: Whether to open the file in a browser.
    """
    if len(runs) > 2:
        raise InputError("Give one run to show, or two to compare.")
    store = Store(Project.find())
    if len(runs) == 2 or ".." in "".join(runs):
        # `diff` compares a lone commit with the working tree.
        lone = re.fullmatch(r"(.*[^.])\.\.", runs[0]) if len(runs) == 1 else None
        name, pieces = diff_page(store, [lone[1]] if lone else runs, eval)
    else:
        name, pieces = run_page(store, next(iter(runs), None), eval)
    local = store.project.store_dir / "local"
    safe_name = re.sub(r"[^\w-]+", "-", name, flags=re.ASCII)[-120:]
    target = Path(path or local / "views" / f"{safe_name}.html").resolve()
    try:
        if not path:
            ignored_folder(local)
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("w", encoding="utf-8") as file:
            file.writelines(pieces)
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror}. Choose another file with --output."
        ) from None
    if open:
        webbrowser.open(target.as_uri())
    return target
