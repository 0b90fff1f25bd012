"""Several people's labels on the same outputs: which one counts, and how well they agree."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

from oryxeval.verdict.numbers import amount
from oryxstore.keys import Key, digest
from oryxstore.records import Label
from oryxstore.values import from_json

Question = tuple[Key, Key, str]
"""A case, an output and a label's name."""

UNNAMED = "unnamed"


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


def agreements(answers: Mapping[str, Sequence[Any]], name: str, noun: str) -> Iterator[str]:
    """A sentence on each two labellers who overlap. `answers` has None where one gave no label."""
    for first, second in combinations(sorted(answers), 2):
        both = [x for x in zip(answers[first], answers[second], strict=True) if None not in x]
        if not both:
            continue
        same = sum(one == other for one, other in both)
        ones, others = map(Counter, zip(*both, strict=True))
        chance = sum(ones[answer] * others[answer] for answer in ones) / len(both) ** 2
        kappa = f"{(same / len(both) - chance) / (1 - chance):.2f}" if chance < 1 else "n/a"
        yield (
            f"{first} and {second} agree on {name} in {same:,} of the {len(both):,} {noun} "
            f"that both labelled ({amount(same / len(both), 'rate')}, kappa {kappa})."
        )


def column_by(name: str, labeller: str) -> str:
    """The per-case table's column for one person's labels, where several gave them."""
    return f"{name}.by.{labeller}"
