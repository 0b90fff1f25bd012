"""A new eval that runs as it stands, copied from the `files` folder."""

import re
from glob import glob
from pathlib import Path

import tomlkit

from oryxstore.errors import InputError
from oryxstore.files import write_text
from oryxstore.project import Project

STARTER = Path(__file__).with_name("files")


def scaffold(project: Project, name: str) -> list[Path]:
    """Write `evals/NAME/` and register it. If any of its files exists, nothing is written."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise InputError(
            f"{name!r} cannot name a folder. Use up to 64 letters, digits, - and _, as in 'router'."
        )
    folder = project.root / "evals" / name
    files = {
        folder / str(source.relative_to(STARTER)).removesuffix(".txt"): source
        for source in sorted(STARTER.rglob("*.*"))
    }
    for path in files:
        if path.exists() or path.is_symlink():
            raise InputError(
                f"{project.name_of(path)} already exists, so nothing was written. "
                "Choose another name."
            )
    project.config()  # a broken one is refused before anything is written
    try:
        for path, source in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(source.read_text("utf-8").replace("{{name}}", name))
        _register(project, folder)
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from None
    return list(files)


def _register(project: Project, folder: Path) -> None:
    """Add the eval to the configuration, keeping its comments and layout."""
    config, path = project.config(), project.config_path
    entry = project.name_of(folder / "eval.py")
    if any(
        entry in glob(pattern, root_dir=project.root, recursive=True) for pattern in config.evals
    ):
        return
    settings = tomlkit.parse(path.read_text("utf-8-sig") if path.exists() else "")
    settings.setdefault("evals", tomlkit.array()).append(entry)
    path.parent.mkdir(exist_ok=True)
    write_text(path, tomlkit.dumps(settings))
