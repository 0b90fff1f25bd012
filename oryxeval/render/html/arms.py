"""How the page names and colours arms."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from oryxeval import escape

_HUES = 10
_LONGEST_KEPT = 24
# What a long name loses, in turn, for as long as the names stay distinct.
_SHORTENINGS = (
    (r"(?:^|(?<=, ))\w+=(?![-\d]|(?:True|False|None)\b)", ""),  # `model=`, but not `top_k=5`
    (r"(?<![\w-])[a-z][\w-]*:(?=[a-z][\w.]*[-\d/])", ""),  # the provider before a model
    (r"-20\d\d-?\d\d-?\d\d\b", ""),  # the date after a model
    (", ", " · "),
)


class ArmStyle(NamedTuple):
    label: str
    hue: str
    """A class in the style sheet."""


def arm_styles(arms: Iterable[str]) -> dict[str, ArmStyle]:
    names = list(dict.fromkeys(arms))
    labels = names
    for pattern, replacement in _SHORTENINGS if max(map(len, names)) > _LONGEST_KEPT else ():
        shorter = [re.sub(pattern, replacement, label) for label in labels]
        if all(shorter) and len(set(shorter)) == len(names):
            labels = shorter
    return {
        name: ArmStyle(escape.terminal(label), f"arm-{at % _HUES}")
        for at, (name, label) in enumerate(zip(names, labels, strict=True))
    }


def with_labels(sentence: str, styles: Mapping[str, ArmStyle]) -> str:
    """A verdict's sentence, with each arm called as the rest of the page calls it."""
    names = "|".join(map(re.escape, sorted(filter(None, styles), key=len, reverse=True)))
    return re.sub(names, lambda name: styles[name[0]].label, sentence) if names else sentence
