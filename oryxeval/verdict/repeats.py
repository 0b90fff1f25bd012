"""Ways to combine a case's repeats into one value, other than their mean.

To add one, write a function of the repeats' values and list it in `_WAYS`. Raising a repeat's
value must never lower the result, since missing rows are allowed for by filling in the extremes.
"""

import statistics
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


class _Way(NamedTuple):
    combine: Callable[[Sequence[float], int], float]
    title: str
    takes_numbers: bool = False


_WAYS = {
    "pass_at": _Way(_any_of, "pass@{k}"),
    "pass_all": _Way(_all_of, "pass^{k}"),
    "majority": _Way(lambda values, _: float(2 * sum(values) > len(values)), "majority"),
    "median": _Way(lambda values, _: statistics.median(values), "median", takes_numbers=True),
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

    def combine(self, values: Sequence[float]) -> float:
        return _WAYS[self.way].combine(values, self.k)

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
