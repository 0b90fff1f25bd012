"""What a stored result rested on that no commit holds: variables, libraries, files outside git.

A result belongs to a commit by its files alone. If two results also differ in their conditions,
the gap between them may not be the commits' doing, and must not be blamed on them.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from oryxeval.history.results import Measured
from oryxeval.identity import differing, probes
from oryxstore.keys import Key
from oryxstore.records import Read, Source
from oryxstore.store import Store

_DATA = (probes.FILE, probes.SETTINGS, probes.TABLE)
_PREFIXES = {probes.ENV: "$", probes.REF: "git ref "}
_OUTSIDE = ("library ", "$")
_DIGITS = 12  # as in an arm's parts


class Conditions:
    """The conditions that stored results were made in. `keeps` says if git could hold a path."""

    def __init__(
        self, store: Store, results: Iterable[Measured], keeps: Callable[[str], bool]
    ) -> None:
        arms = {measured.arm.sheet: measured.arm for measured in results}
        groups = store.read_groups(arms.values())
        reads = store.reads({group for own in groups.values() for group in own})
        keeps = cache(keeps)
        self._known: dict[Key, dict[str, str]] = {}
        for sheet, arm in arms.items():
            read = (
                each for group in sorted(groups.get(sheet, ())) for each in reads.get(group, ())
            )
            prompts = (source for source in arm.sources if source.role == "prompt")
            parts = {name: part for name, part in arm.parts.items() if name.startswith(_OUTSIDE)}
            self._known[sheet] = parts | dict(_outside_git([*prompts, *read], keeps))

    def of(self, measured: Measured) -> dict[str, str]:
        """A digest of each condition, by its name for people."""
        return self._known[measured.arm.sheet]

    def between(self, before: Measured, after: Measured) -> list[str]:
        """The conditions that differ. None can within one run, and an imported run has none."""
        if before.run.id == after.run.id or before.is_imported or after.is_imported:
            return []
        named = sorted(differing(self.of(before), self.of(after)))
        return named or list(_unexplained_values(before, after))


def _outside_git(
    reads: Iterable[Read | Source], keeps: Callable[[str], bool]
) -> Iterator[tuple[str, str]]:
    for read in reads:
        if read.kind in _PREFIXES or (read.kind in _DATA and not keeps(read.name)):
            yield _PREFIXES.get(read.kind, "") + read.name, read.digest[:_DIGITS]


def _unexplained_values(before: Measured, after: Measured) -> Iterator[str]:
    """The parts of the key that differ though the files behind it do not, such as `version=`."""

    def behind_the_key(measured: Measured) -> dict[str, str]:
        return {
            f"{source.kind} {source.name}": source.digest
            for source in measured.sources
            if source.role not in ("prompt", "cases", "scorer") or source.name in measured.arm.parts
        }

    old, new = before.arm, after.arm
    if not differing(behind_the_key(before), behind_the_key(after)):
        # An argument that prints alike and still differs stands for files, as a PromptArm does.
        alike = {
            f"argument {name}" for name in new.params if old.params.get(name) == new.params[name]
        }
        for name in sorted(differing(old.parts, new.parts)):
            if re.split(r"[.\[]", name)[0] not in alike:
                yield name
