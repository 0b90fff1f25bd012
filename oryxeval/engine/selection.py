"""Running only some of an eval's cases.

Cases are picked after they are keyed, so what a partial run pays for is reused by the next whole
one. A run that left cases out says so in its notes, and `verdict/partial.py` limits its verdict.
"""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from oryxeval.engine.events import tell
from oryxeval.engine.items import Item
from oryxeval.engine.stored import StoredRun, left_out_by
from oryxeval.verdict.metric import near_matches
from oryxeval.verdict.numbers import some
from oryxeval.verdict.types import Partial
from oryxstore.errors import InputError
from oryxstore.keys import Key, digest
from oryxstore.records import Case
from oryxstore.store import Store


class NoCaseError(InputError):
    """The selection leaves no case of this eval, though it may suit another."""


@dataclass(frozen=True)
class Selection:
    """Each field is the flag of that name. They apply in this order."""

    case: Sequence[str] = ()
    where: Sequence[str] = ()
    failed: bool = False
    sample: int | None = None
    limit: int | None = None

    def pick(
        self, items: list[Item], store: Store, title: str
    ) -> tuple[list[Item], Partial | None]:
        """The chosen cases of the eval with this title and, unless that is all, how they differ."""
        chosen = items
        if self.case:
            names = set(matching([item.case.name for item in items], self.case, title))
            chosen = [item for item in chosen if item.case.name in names]
        if self.where:
            chosen = _where(chosen, self.where, title)
        if self.failed:
            chosen = _failed(chosen, store, title)
        if self.sample:
            drawn = {item.record.key for item in sorted(chosen, key=shuffled)[: self.sample]}
            chosen = [item for item in chosen if item.record.key in drawn]
        chosen = chosen[: self.limit]
        if len(chosen) == len(items):
            return items, None
        partial = Partial(of=len(items), flags=str(self), picked="failed" if self.failed else None)
        if not self.failed and any(item.case.name in self.case for item in chosen):
            partial["picked"] = "named"
        return chosen, partial

    def __str__(self) -> str:
        return shlex.join(self._flags())

    def _flags(self) -> Iterator[str]:
        for name, given in vars(self).items():
            for value in given if isinstance(given, Sequence) else filter(None, [given]):
                yield from [f"--{name}"] if value is True else [f"--{name}", str(value)]


def shuffled(item: Item) -> Key:
    """Sorts cases into an order that is random, yet the same on every run and every machine."""
    return digest("order", item.record.key)


def matching(names: Sequence[str], patterns: Sequence[str], title: str) -> list[str]:
    """The names that equal a pattern, or else match it as a glob. Raises if there are none."""
    known, found, unmatched = set(names), set(), []
    for pattern in patterns:
        own = [pattern] if pattern in known else [x for x in names if fnmatchcase(x, pattern)]
        found.update(own)
        if not own:
            hint = near_matches(pattern, names) or f" There are: {some(names, 5)}."
            unmatched.append(f"{title} has no case {pattern!r}.{hint}")
    if not found:
        raise NoCaseError(" ".join(unmatched))
    if unmatched:
        tell(*unmatched)
    return [name for name in names if name in found]


def _where(items: list[Item], conditions: Sequence[str], title: str) -> list[Item]:
    """Values given for one column are alternatives, and every column must match."""
    wanted: dict[str, set[str]] = {}
    for condition in conditions:
        column, equals, value = condition.partition("=")
        if not (column and equals):
            raise InputError(f"--where takes COLUMN=VALUE, as in topic=billing, not {condition!r}.")
        wanted.setdefault(column, set()).add(value)
    cases = [(item, _columns(item.record)) for item in items]
    names = list(dict.fromkeys(name for _, columns in cases for name in columns))
    for column, values in wanted.items():
        if column not in names:
            hint = near_matches(column, names) or f" There are: {some(names, 10)}."
            raise NoCaseError(f"The cases of {title} have no column {column!r}.{hint}")
        texts = [_spellings(columns.get(column)) for _, columns in cases]
        cases = [case for case, own in zip(cases, texts, strict=True) if values & set(own)]
        if not cases:
            seen = list(dict.fromkeys(repr(own[0][:40]) for own in texts if own))
            raise NoCaseError(
                f"No case of {title} has {' and '.join(conditions)}. "
                f"The values of {column} are {some(seen, 10)}."
            )
    return [item for item, _ in cases]


def _columns(case: Case) -> dict[str, Any]:
    """Named as in the per-case table."""
    columns: dict[str, Any] = {"case_name": case.name}
    for part in ("metadata", "inputs", "expected"):
        value = json.loads(getattr(case, part) or "null")
        if isinstance(value, dict):
            columns |= {f"{part}.{name}": field for name, field in value.items()}
            columns |= {} if part == "expected" else value
        elif value is not None:
            columns[part] = value
    return columns


def _spellings(value: Any) -> list[str]:
    """How a value may be typed. A list, as of tags, goes by any of its items."""
    if isinstance(value, list):
        return [text for each in value for text in _spellings(each)]
    if value is None:
        return [""]
    whole = [str(int(value))] if isinstance(value, float) and value.is_integer() else []
    return [value] if isinstance(value, str) else [json.dumps(value), str(value), *whole]


def _failed(items: list[Item], store: Store, title: str) -> list[Item]:
    """Each case goes by the latest run that has it, so trying one case forgets no other."""
    by_key: dict[Key, bool] = {}
    by_name: dict[str, bool] = {}
    for stored in _back_to_a_whole_run(store, title):
        failing = {row.case.name for _, row, _ in stored.failing()}
        for case in (row.case for rows in stored.rows.values() for row in rows):
            by_key.setdefault(case.key, case.name in failing)
            by_name.setdefault(case.name, case.name in failing)
    if not by_key:
        raise NoCaseError(f"{title} has not run yet, so no case has failed. Run `oryx sweep`.")
    # By its name, a case whose inputs were edited is still the one that failed.
    chosen = [x for x in items if by_key.get(x.record.key, by_name.get(x.case.name))]
    if not chosen:
        raise NoCaseError(f"No such case of {title} failed last time. `oryx sweep` runs them all.")
    return chosen


def _back_to_a_whole_run(store: Store, title: str) -> Iterator[StoredRun]:
    """The eval's runs of the working tree, starting from the one last made here."""
    for run in filter(None, [store.latest(), *store.runs(imported=False)]):
        if run.title == title and not run.imported and not all(arm.ref for arm in run.arms):
            stored = StoredRun(store, run)
            yield stored
            if not (left_out_by(run) or (run.verdict.get("stopping") or {}).get("stopped")):
                return
