"""The places that a store is shared through: a folder, or a bucket by way of obstore.

Either holds `objects/FORMAT` and `objects/<table>/<hash>.parquet`, as a store does. Paths here are
relative to `objects/`. Both kinds raise OSError, and never show a file before it is whole.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from oryxstore.errors import InputError
from oryxstore.files import replacing
from oryxstore.project import Project

SCHEMES = {"s3": "AWS", "gs": "GOOGLE", "az": "AZURE"}
"""Each kind of bucket, and how its environment variables begin."""

# By default a whole transfer must take under 30 seconds. Give up only on one that has stalled.
_PATIENCE = {"timeout": "1d", "read_timeout": "5m"}
_CLIENT_OPTIONS = (
    *_PATIENCE,
    "connect_timeout",
    "allow_http",
    "allow_invalid_certificates",
    "proxy_url",
    "proxy_ca_certificate",
    "proxy_excludes",
)


class Folder:
    """A remote that is a folder, as on a network drive."""

    def __init__(self, root: Path) -> None:
        self.name = str(root)
        self.root = root

    def sizes(self, folder: str) -> dict[str, int]:
        """The path and size of each file in a folder."""
        try:
            entries = list(os.scandir(self.root / "objects" / folder))
        except FileNotFoundError:
            return {}
        files = (entry for entry in entries if entry.is_file(follow_symlinks=False))
        return {
            f"{folder}/{file.name}": file.stat().st_size
            for file in files
            if not file.name.startswith(".")  # someone's upload, about to be renamed
        }

    def download(self, path: str, file: Path) -> None:
        shutil.copyfile(self.root / "objects" / path, file)

    def upload(self, file: Path, path: str) -> None:
        # Parents are not made: a drive that is not mounted must not look like a new remote.
        self.root.mkdir(exist_ok=True)
        target = self.root / "objects" / path
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as temporary:
            shutil.copyfile(file, temporary)


class Bucket:
    """A remote in S3, Google Cloud Storage or Azure."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if "@" in parts.netloc or parts.query:
            raise InputError("Leave credentials out of the remote: they come from the environment.")
        if parts.scheme not in SCHEMES or not parts.netloc:
            forms = ", ".join(f"{scheme}://bucket/path" for scheme in SCHEMES)
            raise InputError(f"{url} is not a remote. Use a folder, or one of {forms}.")
        try:
            from obstore.store import from_url
        except ImportError:
            raise InputError(f"{url} needs obstore: install oryx with its remote extra.") from None
        self.name = url.rstrip("/")
        with _as_os_error():
            options = _client_options(SCHEMES[parts.scheme])
            self._store = from_url(f"{self.name}/objects", client_options=options)

    def sizes(self, folder: str) -> dict[str, int]:
        with _as_os_error():
            return {file["path"]: file["size"] for file in self._store.list(folder).collect()}

    def download(self, path: str, file: Path) -> None:
        with _as_os_error(), file.open("wb") as opened:
            opened.writelines(self._store.get(path))

    def upload(self, file: Path, path: str) -> None:
        with _as_os_error():
            self._store.put(path, file)


Remote = Folder | Bucket


def find_remote(project: Project, given: str | None) -> Remote:
    """The remote named on the command line, else the one in the configuration."""
    address = given or project.config().remote
    if not address:
        raise InputError(
            f'Name a folder or a bucket, or set remote = "..." in {project.config_path}.'
        )
    if "://" in address and not address.startswith("file://"):
        return Bucket(address)
    path = Path(address.removeprefix("file://")).expanduser()
    folder = (path if given else project.root / path).resolve()
    if folder.is_relative_to(project.store_dir.resolve()):
        raise InputError(f"{folder} is this project's own store. Name another folder.")
    return Folder(folder)


def _client_options(prefix: str) -> Any:
    """Once obstore is given any of these, it stops reading them from the environment."""
    given = {name: os.environ.get(f"{prefix}_{name.upper()}") for name in _CLIENT_OPTIONS}
    return _PATIENCE | {name: value for name, value in given.items() if value}


@contextmanager
def _as_os_error() -> Iterator[None]:
    from obstore.exceptions import BaseError

    try:
        yield
    except (BaseError, FileNotFoundError) as error:
        reason = str(error).partition("\n\nDebug source")[0]
        kind = FileNotFoundError if isinstance(error, FileNotFoundError) else OSError
        raise kind(reason) from error
