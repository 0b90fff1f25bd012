"""A release policy: the rules that a run must satisfy, checked as they are read."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, Field, StrictBool, ValidationError, model_validator
from pydantic_core import ErrorDetails

from oryxeval.verdict.metric import Spec, require, unknown
from oryxstore.errors import InputError

Blocking = Literal["FAIL", "INSUFFICIENT_EVIDENCE", "MANUAL_REVIEW"]
Kind = Literal["threshold", "observed_count", "non_inferiority", "superiority", "equivalence"]
_Name = Annotated[str, Field(strict=True, min_length=1)]
_Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]

_COMPARISONS = ("non_inferiority", "superiority", "equivalence")
_LIMITS = {
    "threshold": ("min", "max"),
    "observed_count": ("max_failures",),
    **dict.fromkeys(_COMPARISONS, ("margin",)),
}
_CURES = {
    "version": "only version: 1 is known",
    "confidence_level": "confidence_level must be from 0.5 to under 1, such as 0.95",
    "rules": "rules must list at least one rule, each with an id, a metric and a limit",
    "max_failures": "max_failures must be a whole number, 0 or more",
    "margin": "margin must be a number, 0 or more, such as 0.05 for 5 points",
    **{key: f"{key} must be a name" for key in ("id", "metric", "arm")},
    **{key: f"{key} must be a number, such as 0.8 for 80%" for key in ("min", "max")},
    **{key: f"{key} must be a list, such as [FAIL]" for key in ("block_on", "warn_on")},
}


class Rule(BaseModel, frozen=True, extra="forbid"):
    id: _Name
    metric: _Name
    """A Metric's label, or a column."""
    kind: Kind = "threshold"
    min: _Number | None = None
    max: _Number | None = None
    max_failures: int = Field(default=0, strict=True, ge=0)
    margin: _Number = Field(default=0.0, ge=0)
    arm: Annotated[str, BeforeValidator(str)] | None = None  # YAML reads 0.7 as a number
    """The one arm that the rule is for. By default it is for every arm but a baseline."""
    higher_is_better: StrictBool | None = None
    """By default, as the eval's own Metric on this column has it."""
    requires_manual_review: StrictBool = False

    @property
    def compares(self) -> bool:
        """Whether the rule is about the gap to a baseline."""
        return self.kind in _COMPARISONS

    @model_validator(mode="after")
    def _limits_suit_the_kind(self) -> Self:
        homes = {key: kind for kind, keys in reversed(_LIMITS.items()) for key in keys}
        given = [key for key in homes if key in self.model_fields_set]
        for key in given:
            if key not in _LIMITS[self.kind]:
                raise ValueError(f"{key} needs a kind such as {homes[key]}, not {self.kind}")
            if getattr(self, key) is None:
                raise ValueError(_CURES[key])
        if not given and self.kind != "superiority":
            raise ValueError(f"add {' or '.join(_LIMITS[self.kind])}")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so nothing could pass")
        return self


class Policy(BaseModel, extra="forbid"):
    version: Literal[1] = 1
    confidence_level: _Number = Field(default=0.95, ge=0.5, lt=1)
    block_on: tuple[Blocking, ...] = get_args(Blocking)
    warn_on: tuple[Blocking, ...] = ()
    rules: tuple[Rule, ...] = Field(min_length=1)
    _source: str | Path = "policy="

    @classmethod
    def parse(cls, data: object, source: str | Path) -> "Policy":
        """`source` is the file that the data came from, or what to call it in messages."""
        try:
            policy = cls.model_validate(data)
        except ValidationError as error:
            # A misspelt key also makes the right one missing, and says more.
            first = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
            raise _refusal(first, str(source)) from None
        policy._source = source
        return policy

    @property
    def source(self) -> str | Path:
        return self._source

    @model_validator(mode="after")
    def _ids_differ(self) -> Self:
        ids: set[str] = set()
        for rule in self.rules:
            if rule.id in ids:
                raise ValueError(f"two rules have the id {rule.id!r}")
            ids.add(rule.id)
        return self

    def effect(self, state: str) -> Literal["blocks", "warns", "none"]:
        """What a rule's state does to the gate. `warn_on` overrides the default `block_on`."""
        warns = state in self.warn_on
        if state in self.block_on and (not warns or "block_on" in self.model_fields_set):
            return "blocks"
        return "warns" if warns else "none"

    def check(self, columns: Collection[str], spec: Spec) -> None:
        """Refuse a rule on anything but these columns and the labels of the spec's metrics."""
        known = [*(metric.label for metric in spec.metrics()), *columns]
        for rule in self.rules:
            require(rule.metric, known, f"{self.source}: rule {rule.id!r} names the metric")

    @contextmanager
    def blaming(self, rule: Rule) -> Iterator[None]:
        """Put the policy and the rule before the message of an `InputError` raised within."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.source}, rule {rule.id!r}: {error}") from None


def _refusal(error: ErrorDetails, place: str) -> InputError:
    """One of pydantic's errors, as the place in the policy and the cure."""
    path, keys = error["loc"], list(Policy.model_fields)
    if len(path) > 1 and path[0] == "rules":
        place, path, keys = f"{place}, rule {int(path[1]) + 1}", path[2:], list(Rule.model_fields)
    if error["type"] == "value_error":
        return InputError(f"{place}: {error['ctx']['error']}.")
    if not path:
        return InputError(f"{place} must be a mapping, with keys among {', '.join(keys)}.")
    key = str(path[0])
    if key not in keys:
        return unknown(key, keys, f"{place} has the key")
    if key == "kind":
        return unknown(error["input"], get_args(Kind), f"{place} has the kind")
    if len(path) > 1:
        return unknown(error["input"], get_args(Blocking), f"{place}: {key} names the state")
    return InputError(f"{place}: {_CURES.get(key, f'{key} must be true or false')}.")
