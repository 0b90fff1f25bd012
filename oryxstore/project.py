"""Where a project, its configuration and its store are."""

import os
from pathlib import Path
from typing import NamedTuple

from oryxstore.errors import InputError

FOLDER = ".oryx"


class Config(NamedTuple):
    evals: tuple[str, ...] = ()
    """Eval files or glob patterns, relative to the project root."""
    remote: str | None = None
    policy: str | None = None


class Project(NamedTuple):
    root: Path
    """Project paths are recorded relative to this folder."""
    store_dir: Path

    @classmethod
    def find(cls, start: str | os.PathLike[str] = ".") -> "Project":
        """The project around a file or folder: its git repository, else the nearest `.oryx`."""
        here = Path(start).resolve()
        folders = [here, *here.parents] if here.is_dir() else list(here.parents)
        root = next(
            (path for marker in (".git", FOLDER) for path in folders if (path / marker).exists()),
            folders[0],
        )
        override = os.environ.get("ORYX_DIR")
        return cls(root, Path(override).resolve() if override else _main_worktree(root) / FOLDER)

    @property
    def config_path(self) -> Path:
        return self.root / FOLDER / "config.toml"

    def config(self) -> Config:
        import tomllib

        if not self.config_path.exists():
            return Config()
        try:
            settings = tomllib.loads(self.config_path.read_text("utf-8-sig"))
        except ValueError as error:
            raise InputError(f"{self.config_path} is not valid TOML: {error}") from None
        for name, value in settings.items():
            if name not in Config._fields:
                known = ", ".join(Config._fields)
                raise InputError(f"{self.config_path}: unknown key {name!r}. Use {known}.")
            texts = value if name == "evals" else [value]
            if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
                form = '["evals/router.py"]' if name == "evals" else '"..."'
                raise InputError(f"{self.config_path}: write {name} = {form}")
        settings["evals"] = tuple(settings.get("evals", ()))
        return Config(**settings)

    def name_of(self, path: str | os.PathLike[str]) -> str:
        """A path as records hold it: relative inside the project, absolute outside it."""
        full = Path(os.path.abspath(path))
        return (full.relative_to(self.root) if full.is_relative_to(self.root) else full).as_posix()


def _main_worktree(root: Path) -> Path:
    """Linked worktrees share the store of the checkout that they were made from."""
    link = root / ".git"
    if not link.is_file():
        return root
    git_dir = root / os.fsdecode(link.read_bytes()).removeprefix("gitdir:").strip()
    pointer = git_dir / "commondir"
    if not pointer.exists():  # a submodule
        return root
    common = (git_dir / os.fsdecode(pointer.read_bytes()).strip()).resolve()
    return common.parent if common.name == ".git" else common
