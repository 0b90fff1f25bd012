"""Making sure that what is read from a segment is what was written.

A segment is named by the hash of its bytes. It is hashed when first seen and whenever its size,
times or inode change, so most damage is known for the price of a `stat`. Decay on a disk changes
none of those, and DuckDB ignores Parquet's checksums. So what is read is hashed too: a small
segment whole, and a large one block by block, against sums noted when it last matched its name.
"""

import json
import threading
from array import array
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_64_intdigest, xxh3_128

from oryxstore.files import ignored_folder, replacing, write_text
from oryxstore.manifest import Segment

BLOCK = 32 << 10
SMALL = 2 << 20


class DecayError(OSError):
    """A segment that looked unchanged was not. The next snapshot leaves it out."""


class Checks:
    """Checks segments against their hashes, and remembers which ones were sound.

    Segments are named by their paths in `folder`, and what is learnt is noted in `local`.
    """

    def __init__(self, folder: Path, local: Path) -> None:
        self.folder = folder
        self._local = local
        self._mutex = threading.RLock()
        self._stamps: dict[str, list[int]] = {}
        self._sums: dict[str, Sequence[int]] = {}
        with suppress(OSError, ValueError, TypeError):
            self._stamps = dict(json.loads((local / "checked.json").read_bytes()))

    def faults(self, listed: Iterable[Segment], doubted: Collection[str]) -> dict[Segment, str]:
        """Why each damaged segment cannot be read. The `doubted` are hashed whatever their look."""
        with self._mutex:
            found, stamps = {}, {}
            for segment in listed:
                try:
                    stat = (self.folder / segment.path).stat()
                    stamp = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]
                    if segment.path in doubted or self._stamps.get(segment.path) != stamp:
                        self._hash(segment.path)
                    stamps[segment.path] = stamp
                except DecayError:
                    found[segment] = "truncated or altered"
                except FileNotFoundError:
                    found[segment] = "missing"
                except OSError as error:
                    found[segment] = f"unreadable ({error.strerror})"
            self._note(stamps)
            return found

    def is_small(self, path: str) -> bool:
        return (self.folder / path).stat().st_size <= SMALL

    def require_whole(self, path: str) -> None:
        """Hash a segment, unless this process has."""
        if path not in self._sums:
            self._hash(path)

    def require_blocks(self, path: str, first: int, data: bytes) -> None:
        """Check the blocks that were just read from a segment, from number `first` on."""
        view = memoryview(data)
        found = [xxh3_64_intdigest(view[at : at + BLOCK]) for at in range(0, len(data), BLOCK)]
        if path not in self._sums:
            with suppress(OSError, ValueError):
                self._sums[path] = array("Q", self._sums_file(path).read_bytes())
        if list(self._sums.get(path, ())[first : first + len(found)]) != found:
            self._hash(path)  # it may be the sums that are lost or damaged
            if list(self._sums[path][first : first + len(found)]) != found:
                raise DecayError(f"objects/{path} gives different bytes each time it is read")

    def _hash(self, path: str) -> None:
        whole, sums = xxh3_128(), array("Q")
        with (self.folder / path).open("rb") as file:
            while block := file.read(BLOCK):
                whole.update(block)
                sums.append(xxh3_64_intdigest(block))
        if whole.hexdigest() != Path(path).stem:
            with self._mutex:
                self._note({other: at for other, at in self._stamps.items() if other != path})
            raise DecayError(f"objects/{path} is truncated or altered")
        self._sums[path] = sums
        if len(sums) * BLOCK > SMALL:
            with suppress(OSError):  # a read-only store is hashed on every start
                (ignored_folder(self._local) / "sums").mkdir(exist_ok=True)
                with replacing(self._sums_file(path), durable=False) as temporary:
                    temporary.write_bytes(sums)

    def _note(self, stamps: dict[str, list[int]]) -> None:
        if stamps == self._stamps:
            return
        gone, self._stamps = self._stamps.keys() - stamps.keys(), stamps
        with suppress(OSError):
            write_text(
                ignored_folder(self._local) / "checked.json", json.dumps(stamps), durable=False
            )
            for path in gone:
                self._sums_file(path).unlink(missing_ok=True)

    def _sums_file(self, path: str) -> Path:
        return self._local / "sums" / Path(path).stem
