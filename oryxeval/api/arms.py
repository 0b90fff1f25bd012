"""Keywords become arms: a list is an axis, and anything else is a setting for every arm."""

import difflib
import inspect
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any

from oryxeval.verdict.metric import SOLE_ARM
from oryxstore import secrets
from oryxstore.errors import InputError

MAX_ARMS = 1000
_NAME_LENGTH = 40


def expand(keywords: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """Each arm's name, its parameters, and its label on each axis."""
    axes = {
        name: list(values) for name, values in keywords.items() if isinstance(values, list | range)
    }
    secrets.learn_environment()
    secrets.learn(dict(keywords))
    labels = {name: _labels(name, values) for name, values in axes.items()}
    combinations = itertools.product(*(range(len(values)) for values in axes.values()))
    picks = list(itertools.islice(combinations, MAX_ARMS + 1))
    if len(picks) > MAX_ARMS:
        raise InputError(
            f"The axes {', '.join(axes)} make over {MAX_ARMS:,} arms. "
            "To pass a list as one setting, make it a tuple."
        )
    for pick in picks:
        chosen = dict(zip(axes, pick, strict=True))
        shown = {axis: labels[axis][at] for axis, at in chosen.items()}
        if len(shown) > 1:
            name = ", ".join(f"{axis}={label}" for axis, label in shown.items())
        else:
            name = str(next(iter(shown.values()), SOLE_ARM))
        yield name, {**keywords, **{axis: axes[axis][at] for axis, at in chosen.items()}}, shown


def _labels(axis: str, values: Sequence[Any]) -> list[Any]:
    if not values:
        raise InputError(f"The axis {axis}=[] has no value. List at least one.")
    if axis in ("case_name", "rep", "error"):
        raise InputError(f"{axis!r} is a column of every result, so rename that axis.")
    plain = [value for value in values if isinstance(value, str | int | float)]
    for text, count in Counter(map(repr, plain)).items():
        if count > 1:
            twice = secrets.message(text)
            raise InputError(f"The axis {axis} lists {twice} twice. For more calls, use repeats=.")
    labels = [_label(value) for value in values]
    counts = Counter(map(str, labels))
    return [
        label if counts[str(label)] == 1 else f"{label} #{at}" for at, label in enumerate(labels, 1)
    ]


def _label(value: Any) -> Any:
    if isinstance(value, Enum):
        value = value.value
    if value is None or isinstance(value, int | float):
        return value
    if not isinstance(value, str):
        names = (getattr(value, field, None) for field in ("model_name", "__name__"))
        named = next((name for name in names if isinstance(name, str)), None)
        if isinstance(value, Mapping):
            value = secrets.shown(dict(value))
        # A default repr holds an address, which would rename the arm on every run.
        value = named or (type(value).__name__ if " at 0x" in str(value) else str(value))
    text = secrets.text(value)
    one_line = " ".join(text.split())
    is_prose = len(one_line) > _NAME_LENGTH and " " in one_line
    return one_line[: _NAME_LENGTH - 1] + "…" if is_prose else one_line


def takes(function: Callable[..., Any], keyword: str) -> bool:
    """Whether the function could be given this keyword beside a case's inputs."""
    try:
        inspect.signature(function).bind_partial(None, **{keyword: None})
    except (TypeError, ValueError):
        return False
    return True


def check_signature(
    function: Callable[..., Any], keywords: Mapping[str, Any], own: Sequence[str]
) -> None:
    """Refuse keywords that the function cannot take. `own` are oryx's, in case of a typo."""
    name = getattr(function, "__name__", type(function).__name__)
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-ins have none
        return
    try:
        signature.bind_partial(None, **keywords)
        signature.bind(None, **keywords)
    except TypeError as error:
        unknown = [keyword for keyword in keywords if keyword not in signature.parameters]
        near = unknown and difflib.get_close_matches(unknown[0], [*signature.parameters, *own], 1)
        call = ", ".join(["inputs", *(f"{keyword}=..." for keyword in keywords)])
        raise InputError(
            f"Each case is run as {name}({call}), but {name} takes "
            f"({', '.join(signature.parameters)}): {error}."
            + (f" Did you mean {near[0]}=?" if near else "")
        ) from None
