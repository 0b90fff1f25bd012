"""A file's bytes: read within the size limit, unpacked, and decoded to text."""

import gzip
import io
import re
import zlib
from pathlib import Path
from typing import NamedTuple

from oryxeval.cases.sheet import MAX_BYTES, check_size
from oryxstore.errors import InputError

# What spreadsheets save. Among all encodings, text such as "+AGEA-" would pass for UTF-7.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (437, 850, 874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5hkscs", "mac-roman"),
)
_LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\r?\n(oid|ext-)")


class FileContent(NamedTuple):
    path: Path
    content: bytes

    @classmethod
    def read(cls, path: Path) -> "FileContent":
        try:
            check_size(path, path.stat().st_size)
            content = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path.absolute()}: {error.strerror}.") from None
        if _LFS_POINTER.match(content):
            raise InputError(f"{path} is a Git LFS pointer. Fetch the file with `git lfs pull`.")
        return cls(path, content)

    def gunzipped(self) -> "FileContent":
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(self.content)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self.path} cannot be unpacked ({error}). Gzip it again.") from None
        check_size(f"{self.path}, unpacked,", len(content))
        return self._replace(content=content)

    def decode(self, encoding: str | None = None) -> tuple[str, list[str]]:
        """The text, and a warning if its encoding was detected as something other than Unicode."""
        chosen = encoding or self._detected_encoding()
        try:
            text = self.content.decode(chosen).removeprefix("\N{BYTE ORDER MARK}")
        except LookupError:
            raise InputError(f"{chosen!r} is not an encoding. Try 'utf-8' or 'cp1252'.") from None
        except UnicodeDecodeError as error:
            lines = re.split("\r\n|\r|\n", error.object[: error.start].decode(chosen))
            after = f" (after {lines[-1][-30:]!r})" if lines[-1] else ""
            raise InputError(
                f"{self.path}, line {len(lines)}, column {len(lines[-1]) + 1}{after}: this is not "
                f"{chosen} text. Save the file as UTF-8, or name its encoding with encoding=."
            ) from None
        if encoding or chosen.startswith("utf") or not (odd := re.search("[^\0-\x7f]", text)):
            return text, []
        sample = text[max(0, odd.start() - 15) : odd.end() + 15]
        return text, [
            f"read as {chosen}, which gives {sample!r}. If that is wrong, save the file as UTF-8, "
            "or name its encoding with encoding=."
        ]

    def _detected_encoding(self) -> str:
        import chardet

        found = chardet.detect(
            self.content,
            max_bytes=len(self.content) + 1,
            include_encodings=_ENCODINGS,
            compat_names=False,
        )
        # chardet names none for text with many control characters, such as terminal output.
        return found["encoding"] or "utf-8"
