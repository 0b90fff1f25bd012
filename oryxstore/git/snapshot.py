"""One commit's files, as a program running in a checkout of it would see them.

A tree is not yet a folder: links must be followed, submodules entered, LFS pointers replaced, and
line endings and encodings converted. Whatever cannot be restored from this machine raises
`UnavailableError` and is never passed off as content.
"""

import hashlib
import os
import posixpath
import re
import stat
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dulwich.object_store import MemoryObjectStore
from dulwich.objects import ObjectID

from oryxstore.git.repository import SUBMODULE, GitError, Repository, TreeEntry
from oryxstore.keys import blob_id

if TYPE_CHECKING:
    from dulwich.attrs import GitAttributes

_MAX_LINKS = 40
_IDENT = re.compile(rb"\$Id(?:: ?[^$\s]* ?)?\$")
_LFS_POINTER = b"version https://git-lfs"


class UnavailableError(GitError):
    """The commit has this path, but its content cannot be had here."""


class File(NamedTuple):
    content: bytes
    executable: bool = False


class Place(NamedTuple):
    """Where a path leads after links and submodules."""

    snapshot: "Snapshot"
    name: str
    entry: TreeEntry

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.entry.mode)

    def children(self) -> list[str]:
        return list(self.snapshot.git.folder(self.entry.id))

    def committed(self) -> bytes:
        """The file's bytes as they were committed."""
        content = self.snapshot.content(self.name, self.entry)
        if content.startswith(_LFS_POINTER):
            return self._from_lfs(content)
        program = self._attributes().get(b"filter")
        if isinstance(program, bytes) and program != b"lfs":
            return self._from_working_tree(program.decode(errors="replace"))
        return content

    @property
    def is_verbatim(self) -> bool:
        """Whether git surely writes the blob as it is."""
        return self.snapshot.git.line_endings[1] == b"false" and not self._attributes()

    def verbatim_id(self) -> str | None:
        """`blob_id` of the working copy's bytes, if that is known without reading them."""
        return self.entry.id.decode() if self.is_verbatim and len(self.entry.id) == 40 else None

    def spellings(self) -> list[bytes]:
        """What a working copy may hold while git calls it unchanged; a checkout's bytes first."""
        texts = self._with_line_endings()
        return list(dict.fromkeys(map(self._encoded, [*map(self._with_ident, texts), *texts])))

    def checked_out(self) -> bytes:
        """The bytes with today's line endings, so that these never count as a change of prompt."""
        spellings = self.spellings()
        if len(spellings) == 1 or not (today := self.snapshot.git.root / self.name).is_file():
            return spellings[0]
        if (working := today.read_bytes()) in spellings:
            return working
        has_crlf = b"\r\n" in working.replace(b"\0", b"")  # in UTF-16 too
        text = (max if has_crlf else min)(self._with_line_endings(), key=len)
        return self._encoded(self._with_ident(text))

    def _with_line_endings(self) -> list[bytes]:
        from dulwich.line_ending import CRLFAction, convert_lf_to_crlf, resolve_crlf_action

        content = self.committed()
        action = resolve_crlf_action(self._attributes(), *self.snapshot.git.line_endings)
        if action == CRLFAction.BINARY or b"\0" in content or b"\r" in content:
            return [content]
        crlf = convert_lf_to_crlf(content)
        is_crlf = action in (CRLFAction.AUTO_CRLF, CRLFAction.TEXT_CRLF)
        return [crlf, content] if is_crlf else [content, crlf]

    def _with_ident(self, text: bytes) -> bytes:
        if self._attributes().get(b"ident") is not True:
            return text
        return _IDENT.sub(b"$Id: " + self.entry.id + b" $", text)

    def _encoded(self, text: bytes) -> bytes:
        """Git keeps a file with a `working-tree-encoding` as UTF-8."""
        named = self._attributes().get(b"working-tree-encoding")
        if not isinstance(named, bytes) or not named or not text:
            return text
        encoding = named.decode(errors="replace").upper()
        mark = "\N{BYTE ORDER MARK}" if encoding.endswith("-BOM") else ""
        try:
            return (mark + text.decode()).encode(encoding.removesuffix("-BOM"))
        except (LookupError, UnicodeError):
            raise self.snapshot.unavailable(
                self.name,
                f"has the working-tree-encoding {encoding}, which Python cannot write it in. "
                "Keep the file as UTF-8",
            ) from None

    def _attributes(self) -> Mapping[bytes, Any]:
        return self.snapshot.attributes.match_path(os.fsencode(self.name))

    def _from_lfs(self, text: bytes) -> bytes:
        from dulwich.lfs import LFSPointer

        pointer, git = LFSPointer.from_bytes(text), self.snapshot.git
        if pointer is None or not pointer.oid.isalnum():
            return text
        oid = pointer.oid
        cached = Path(git.repo.commondir(), "lfs", "objects", oid[:2], oid[2:4], oid)
        for path in (cached, git.root / self.name):
            if path.is_file() and hashlib.sha256(content := path.read_bytes()).hexdigest() == oid:
                return content
        raise self.snapshot.unavailable(
            self.name,
            "is kept in Git LFS and has not been fetched. "
            f"Run `git lfs fetch origin {self.snapshot.sha}`",
        )

    def _from_working_tree(self, program: str) -> bytes:
        """A filter's output is known only where git has already written it for this very blob."""
        if self.snapshot.git.holds_unedited(self.name, self.entry):
            return (self.snapshot.git.root / self.name).read_bytes()
        raise self.snapshot.unavailable(
            self.name,
            f"passes through the git filter {program!r}, which oryx never runs. "
            "Check that commit out with `git worktree add` and run the sweep there",
        )


class Snapshot:
    """The files of one commit, read without checking them out."""

    def __init__(self, git: Repository, sha: str, tree: bytes | None = None) -> None:
        self.git, self.sha = git, sha
        self.tree = tree or git.commit(sha).tree

    def find(self, name: str, links: int = 0) -> Place | None:
        """What a normalised, relative path leads to; None if there is nothing."""
        entry, parts = TreeEntry(stat.S_IFDIR, self.tree), name.split("/") if name != "." else []
        for depth, part in enumerate(parts, 1):
            if not stat.S_ISDIR(entry.mode) or part not in (folder := self.git.folder(entry.id)):
                return None
            entry = folder[part]
            if stat.S_ISLNK(entry.mode):
                link = "/".join(parts[:depth])
                if links == _MAX_LINKS:
                    raise self.unavailable(link, "is a loop of links. Commit the file itself")
                target = posixpath.join(self.link_target(link, entry), *parts[depth:])
                return self.find(posixpath.normpath(target), links + 1)
            if entry.mode == SUBMODULE:
                inner = self.submodule("/".join(parts[:depth]), entry)
                return inner.find("/".join(parts[depth:]) or ".", links)
        return Place(self, name, entry)

    def files(self, name: str, above: tuple[bytes, ...] = ()) -> Iterator[tuple[str, Place]]:
        """Every file at or under a path, by the name that leads to it."""
        place = self.find(name)
        if place is None:
            return
        if not place.is_folder:
            yield name, place
            return
        if place.entry.id in above:
            raise self.unavailable(name, "links to a folder above it. Name narrower paths")
        for child in place.children():
            path = child if name == "." else f"{name}/{child}"
            yield from self.files(path, (*above, place.entry.id))

    def content(self, name: str, entry: TreeEntry) -> bytes:
        try:
            return self.git.content(entry.id)
        except GitError:
            raise self.unavailable(
                name,
                "is not in this partial clone. "
                f"Run `git fetch origin {entry.id.decode()}` for that one file, or "
                "`git fetch --refetch --no-filter` for all",
            ) from None

    def link_target(self, link: str, entry: TreeEntry) -> str:
        """Where a link points, from the top of the tree."""
        text = os.fsdecode(self.content(link, entry))
        target = Path(os.path.normpath(self.git.root / posixpath.dirname(link) / text))
        if not target.is_relative_to(self.git.root):
            raise self.unavailable(
                link,
                f"is a link to {text}, outside the repository, so git does not know what it held. "
                "Commit the file itself, or have the eval name the outside path",
            )
        return target.relative_to(self.git.root).as_posix()

    def submodule(self, name: str, entry: TreeEntry) -> "Snapshot":
        try:
            return Snapshot(self.git.submodule(name), entry.id.decode())
        except GitError:
            raise self.unavailable(
                name,
                f"is a submodule whose commit {entry.id[:7].decode()} is not on this machine. "
                f"Run `git submodule update --init {name}`, then `git -C {name} fetch`",
            ) from None

    def unavailable(self, name: str, problem: str) -> UnavailableError:
        return UnavailableError(f"At commit {self.sha[:7]}, {name} {problem}.")

    @cached_property
    def attributes(self) -> "GitAttributes":
        return self.git.repo.get_gitattributes(self.tree)


def tree_id(files: Mapping[str, File]) -> str:
    """The id that git gives a tree of these files in a SHA-1 repository."""
    from dulwich.index import commit_tree

    blobs = [
        (
            os.fsencode(name),
            ObjectID(blob_id(file.content).encode()),
            0o100755 if file.executable else 0o100644,
        )
        for name, file in files.items()
    ]
    return commit_tree(MemoryObjectStore(), blobs).decode()
