"""Where a project, its configuration and its store are."""

import os
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from oryxstore.errors import InputError

FOLDER = ".oryx"
_CONFIG_BYTES = 16_384  # parsing time grows with the square of a key's depth


class Config(NamedTuple):
    """The settings in `.oryx/config.toml`."""

    evals: tuple[str, ...] = ()
    """Eval files or glob patterns, relative to the project root."""
    remote: str | None = None
    policy: str | None = None


class Project(NamedTuple):
    """The folder that holds a user's evals, and the place of its store."""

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
        """The project's settings, or the defaults if it has none."""
        path = self.config_path
        if not path.exists():
            return Config()
        if path.stat().st_size > _CONFIG_BYTES:
            raise InputError(f"{path} is over {_CONFIG_BYTES:,} bytes. Shorten it.")
        try:
            settings = tomllib.loads(path.read_text("utf-8-sig"))
        except ValueError as error:
            raise InputError(f"{path} is not valid TOML: {error}") from None
        except RecursionError:
            raise InputError(
                f"{path} is nested too deeply. A value is text or a list of texts."
            ) from None
        return _checked(settings, path) if settings else Config()

    def name_of(self, path: str | os.PathLike[str]) -> str:
        """A path as records hold it: relative inside the project, absolute outside it."""
        full = Path(os.path.abspath(path))
        return (full.relative_to(self.root) if full.is_relative_to(self.root) else full).as_posix()


def _checked(settings: dict[str, Any], path: Path) -> Config:
    # pydantic's validator without its models, which would add a tenth of a second to each command.
    from pydantic_core import SchemaValidator, ValidationError, core_schema

    text = core_schema.str_schema()
    kinds = {"evals": core_schema.tuple_variable_schema(text), "remote": text, "policy": text}
    fields = {name: core_schema.typed_dict_field(kind) for name, kind in kinds.items()}
    schema = core_schema.typed_dict_schema(fields, total=False, extra_behavior="forbid")
    try:
        return Config(**SchemaValidator(schema).validate_python(settings))
    except ValidationError as error:
        key = error.errors()[0]["loc"][0]
    if key not in Config._fields:
        raise InputError(f"{path}: unknown key {key!r}. Use {', '.join(Config._fields)}.")
    form = '["evals/router.py"]' if key == "evals" else '"..."'
    raise InputError(f"{path}: write {key} = {form}")


def common_git_dir(root: Path) -> Path:
    """The git folder of the repository at `root`. A linked worktree shares its main checkout's."""
    git_dir = _git_dir(root)
    pointer = git_dir / "commondir"
    if pointer.exists():
        return (git_dir / os.fsdecode(pointer.read_bytes()).strip()).resolve()
    return git_dir


def _git_dir(root: Path) -> Path:
    link = root / ".git"
    if link.is_file():  # a linked worktree or a submodule
        return root / os.fsdecode(link.read_bytes()).removeprefix("gitdir:").strip()
    return link


def _main_worktree(root: Path) -> Path:
    """Linked worktrees share the store of the checkout that they were made from."""
    if not (_git_dir(root) / "commondir").exists():
        return root
    common = common_git_dir(root)
    return common.parent if common.name == ".git" else common
