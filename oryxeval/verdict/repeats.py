"""Ways to combine a case's repeats into one value, other than their mean.

Each way is an average over every choice of k of the repeats. To add one, write that function and
list it in `_WAYS`. Raising a repeat's value must never lower the result, since missing rows are
allowed for by filling in the extremes.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import comb
from numbers import Integral
from typing import NamedTuple

from oryxstore.errors import InputError


def _any_of(values: Sequence[float], k: int) -> float:
    """Of all ways to pick k of the repeats, the share with a pass among them."""
    return 1 - comb(values.count(0), k) / comb(len(values), k)


def _all_of(values: Sequence[float], k: int) -> float:
    """Of all ways to pick k of the repeats, the share with nothing but passes."""
    return comb(values.count(1), k) / comb(len(values), k)


def _majority(values: Sequence[float], k: int) -> float:
    """More than half pass just when the middle one does, or the lower of two middle ones."""
    return _ranked(values, k, (k - 1) // 2)


def _median(values: Sequence[float], k: int) -> float:
    return (_ranked(values, k, (k - 1) // 2) + _ranked(values, k, k // 2)) / 2


def _ranked(values: Sequence[float], k: int, below: int) -> float:
    """Over all ways to pick k of the repeats, the mean of the one with `below` others under it."""
    n, ordered = len(values), sorted(values)
    ways: Counter[float] = Counter()
    for at in range(below, below + n - k + 1):
        ways[ordered[at]] += comb(at, below) * comb(n - 1 - at, k - 1 - below)
    return sum(value * (times / comb(n, k)) for value, times in ways.items())


class _Way(NamedTuple):
    combine: Callable[[Sequence[float], int], float]
    title: str
    takes_numbers: bool = False
    uses_all: bool = False


_WAYS = {
    "pass_at": _Way(_any_of, "pass@{k}"),
    "pass_all": _Way(_all_of, "pass^{k}"),
    "majority": _Way(_majority, "majority", uses_all=True),
    "median": _Way(_median, "median", takes_numbers=True, uses_all=True),
}


@dataclass(frozen=True)
class Repeats:
    """How a metric combines a case's repeats. A case needs at least `k` measured ones."""

    way: str
    k: int = 1

    def __post_init__(self) -> None:
        if self.way not in _WAYS:
            raise InputError(f"{self.way!r} is no way to combine repeats. {CHOICES}.")
        if not isinstance(self.k, Integral) or isinstance(self.k, bool) or self.k < 1:
            raise InputError(f"{self.way}() takes a whole number from 1 up, not {self.k!r}.")
        object.__setattr__(self, "k", int(self.k))

    def combine(self, values: Sequence[float], at_a_time: int = 0) -> float:
        """One case's value. With `at_a_time`, its average over each choice of that many repeats."""
        k = (at_a_time or len(values)) if self.uses_all else self.k
        return _WAYS[self.way].combine(values, k)

    @property
    def uses_all(self) -> bool:
        """Whether k is however many repeats there are. Only equal numbers of them then compare."""
        return _WAYS[self.way].uses_all

    @property
    def takes_numbers(self) -> bool:
        """Whether it also works on values other than true and false."""
        return _WAYS[self.way].takes_numbers

    def __str__(self) -> str:
        return _WAYS[self.way].title.format(k=self.k)


CHOICES = "repeats= takes ev.pass_at(k), ev.pass_all(k), 'majority' or 'median'"


def pass_at(k: int) -> Repeats:
    """For a metric's `repeats=`: the chance that at least one of k tries passes (pass@k)."""
    return Repeats("pass_at", k)


def pass_all(k: int) -> Repeats:
    """For a metric's `repeats=`: the chance that all of k tries pass (pass^k)."""
    return Repeats("pass_all", k)
