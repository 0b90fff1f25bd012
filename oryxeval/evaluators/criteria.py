"""What our evaluators share: a name for their column, and the fields that they look at.

An output that lacks the field is a wrong answer. An expected value that lacks it is a fault in
the eval, so a scoring error. A case with no expected value at all is not measured.
"""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from oryxeval.identity import note, probes
from oryxstore.errors import InputError
from oryxstore.values import encode

ABSENT: Any = object()


@dataclass(kw_only=True, eq=False)
class Criterion:
    """An evaluator that fills one column, named `criterion`."""

    criterion: str

    def __post_init__(self) -> None:
        named = isinstance(self.criterion, str) and self.criterion.strip()
        self.require(named, "criterion= is the name of its column, such as 'exact_label'")

    @property
    def __name__(self) -> str:
        """Both oryx and pydantic-evals name a callable's result by this."""
        return self.criterion

    def require(self, holds: object, cure: str) -> None:
        if not holds:
            raise self.refusal(cure)

    def refusal(self, cure: str) -> InputError:
        return InputError(f"{type(self).__name__} {self.criterion!r}: {cure}.")


@dataclass(kw_only=True, eq=False)
class FieldCriterion(Criterion):
    """A criterion of the output, or of its `field`: a name, or a path such as `items.0.sku`."""

    is_judge: ClassVar[bool] = False
    is_instant: ClassVar[bool] = True

    field: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("field", "expected_field"):
            self.require(isinstance(getattr(self, name, None), str | None), f"{name}= takes a name")

    def expected_of(self, ctx: Any, expected_field: str | None) -> Any:
        """The expected value's `expected_field`, else its `field`, or all of it if it has none."""
        expected = ctx.expected_output
        if expected is None:
            return ABSENT
        path = expected_field or (self.field if _has_fields(expected) else None)
        if (found := pick(expected, path)) is ABSENT:
            raise LookupError(f"the expected value has no field {path!r}; see expected_field=")
        return found

    def lacking(self) -> Any:
        return failure(f"the output has no field {self.field!r}")


def read_setting(path: str | os.PathLike[str]) -> str:
    """A rubric or a schema, read on the user's behalf, so that runs are known to rest on it."""
    text = Path(path).read_text("utf-8-sig")
    note(probes.FILE, os.path.abspath(path))
    return text


def pick(value: Any, path: str | None) -> Any:
    """The part of a value at a dotted path, or `ABSENT`."""
    if path is None:
        return value
    if isinstance(value, Mapping) and path in value:
        return value[path]
    for step in path.split("."):
        if isinstance(value, Mapping):
            value = value.get(step, ABSENT)
        elif isinstance(value, list | tuple) and step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else ABSENT
        else:
            value = getattr(value, step, ABSENT) if _has_fields(value) else ABSENT
    return value


def _has_fields(value: Any) -> bool:
    if isinstance(value, str | int | float):  # a subclass of these may have a __dict__
        return False
    named = hasattr(value, "__dict__") or hasattr(value, "_fields")
    return named or isinstance(value, Mapping) or is_dataclass(value)


def as_data(value: Any) -> Any:
    """A value as a case file would hold it, so that a model equals the dict of its fields."""
    return value if type(value) is str else json.loads(encode(value)[0])


class _Explained(NamedTuple):
    value: bool | float
    reason: str | None


def failure(reason: str) -> Any:
    return explained(False, reason)


def explained(value: bool | float, reason: str | None) -> Any:
    """A result, with why. pydantic-evals accepts only its own class for that."""
    if "pydantic_evals" in sys.modules:
        from pydantic_evals.evaluators import EvaluationReason

        return EvaluationReason(value, reason)
    return _Explained(value, reason)
