"""Several people's labels on the same outputs: which one counts, and how well they agree."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

from oryxeval.verdict.numbers import amount
from oryxstore.keys import Key, digest
from oryxstore.records import Label
from oryxstore.values import from_json

Question = tuple[Key, Key, str]
"""A case, an output and a label's name."""

UNNAMED = "unnamed"


class Agreement(NamedTuple):
    labellers: tuple[str, str]
    shared: int
    """How many labels both gave."""
    same: int
    kappa: float | None
    """Cohen's. None if both gave one and the same answer throughout."""

    def text(self, name: str, noun: str) -> str:
        kappa = "n/a" if self.kappa is None else f"{self.kappa:.2f}"
        return (
            f"{' and '.join(self.labellers)} agree on {name} in {self.same:,} of the "
            f"{self.shared:,} {noun} that both labelled "
            f"({amount(self.same / self.shared, 'rate')}, kappa {kappa})."
        )


def standing(labels: Iterable[Label]) -> dict[Question, dict[str, Label]]:
    """Each labeller's newest answer to each question.

    A label with no author may be anybody's, so any later one is taken for its correction.
    """
    answers: dict[Question, dict[str, Label]] = {}
    for label in sorted(labels, key=lambda label: label.created):
        given = answers.setdefault((label.case, label.output, label.name), {})
        given.pop(UNNAMED, None)
        given[label.author or UNNAMED] = label
    return answers


def combined(question: Question, labels: Iterable[Label]) -> Any:
    """The mean of numbers, and otherwise the majority's answer.

    A tie is settled by a lot that the question fixes. Leaving such outputs out would drop the
    hard ones from the sample, and any rule would favour one answer or one labeller.
    """
    votes = Counter(label.value for label in labels)
    if len(votes) > 1:
        values = [from_json(text) for text in votes.elements()]
        if all(type(value) in (int, float) for value in values):
            return fmean(values)
    return from_json(max(votes, key=lambda text: (votes[text], digest(*question, text))))


def agreements(answers: Mapping[str, Sequence[Any]]) -> Iterator[Agreement]:
    """For each two labellers who overlap. `answers` has None where a labeller gave no label."""
    for first, second in combinations(sorted(answers), 2):
        both = [x for x in zip(answers[first], answers[second], strict=True) if None not in x]
        if not both:
            continue
        same = sum(one == other for one, other in both)
        ones, others = map(Counter, zip(*both, strict=True))
        chance = sum(ones[answer] * others[answer] for answer in ones) / len(both) ** 2
        kappa = (same / len(both) - chance) / (1 - chance) if chance < 1 else None
        yield Agreement((first, second), len(both), same, kappa)


def column_by(name: str, labeller: str) -> str:
    """The per-case table's column for one person's labels, where several gave them."""
    return f"{name}.by.{labeller}"
