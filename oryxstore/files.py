"""Durable writes, file digests and locks."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
from xxhash import xxh3_128

from oryxstore.errors import StoreError


def content_name(path: Path) -> str:
    """The name that a segment with these bytes has."""
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, xxh3_128).hexdigest()}.parquet"


def sync(path: Path) -> None:
    """Put a file's bytes, or a folder's names, on the disk."""
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Give a temporary path that becomes `path`, all at once, if the block succeeds."""
    temporary = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        yield temporary
        if durable:
            sync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    if durable:
        sync(path.parent)


def write_text(path: Path, text: str, durable: bool = True) -> None:
    """Replace a file all at once, so that no reader sees half of it."""
    with replacing(path, durable) as temporary:
        temporary.write_text(text, "utf-8")


def ignored_folder(folder: Path) -> Path:
    """Make a folder that git leaves alone, whatever the project's own .gitignore says."""
    if not (folder / ".gitignore").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_text(folder / ".gitignore", "*\n", durable=False)
    return folder


def is_held(path: Path) -> bool:
    """Whether some process, this one included, holds the lock at `path`."""
    try:
        with filelock.FileLock(path).acquire(blocking=False):
            return False
    except filelock.Timeout:
        return True


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Explain a full disk or a read-only store."""
    try:
        yield
    except OSError as error:
        raise unwritable(folder, error) from error


def unwritable(folder: Path, error: OSError) -> StoreError:
    """The error to show when the store cannot be written."""
    reason = os.strerror(error.errno) if error.errno else error
    return StoreError(
        f"Cannot write to the store in {folder}: {reason}. What it holds is intact. "
        "Free some space or make it writable, or set ORYX_DIR to another folder."
    )
