"""A release policy: the rules that a run must satisfy, checked as they are read."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from oryxeval.verdict.metric import Spec, is_number, require
from oryxstore.errors import InputError

RuleState = Literal["PASS", "FAIL", "INSUFFICIENT_EVIDENCE", "MANUAL_REVIEW"]
COMPARISONS = ("non_inferiority", "superiority", "equivalence")

_BLOCKING: tuple[RuleState, ...] = get_args(RuleState)[1:]
_LIMITS = {
    "threshold": ("min", "max"),
    "observed_count": ("max_failures",),
    **dict.fromkeys(COMPARISONS, ("margin",)),
}


@dataclass(frozen=True)
class Rule:
    id: str
    metric: str
    """A Metric's label, or a column."""
    kind: str = "threshold"
    min: float | None = None
    max: float | None = None
    max_failures: int = 0
    margin: float = 0.0
    arm: str | None = None
    """The one arm that the rule is for. By default it is for every arm but a baseline."""
    higher_is_better: bool | None = None
    """By default, as the eval's own Metric on this column has it."""
    requires_manual_review: bool = False

    @classmethod
    def parse(cls, data: object, place: str) -> "Rule":
        given = _mapping(data, [item.name for item in fields(cls)], place)
        for key in ("id", "metric"):
            _expect(isinstance(given.get(key), str) and given[key], place, f"{key} must be a name")
        place = f"{place} ({given['id']})"
        kind = given.get("kind", "threshold")
        require(str(kind), _LIMITS, f"{place} has the kind")
        limits = [key for key in ("min", "max", "max_failures", "margin") if key in given]
        for key in limits:
            home = next(other for other, keys in _LIMITS.items() if key in keys)
            _expect(key in _LIMITS[kind], place, f"{key} needs a kind such as {home}, not {kind}")
            _expect(is_number(given[key]), place, f"{key} must be a number, such as 0.8 for 80%")
        _expect(limits or kind == "superiority", place, f"add {' or '.join(_LIMITS[kind])}")
        for key in ("higher_is_better", "requires_manual_review"):
            _expect(isinstance(given.get(key, True), bool), place, f"{key} must be true or false")
        if given.get("arm") is not None:
            given["arm"] = str(given["arm"])
        rule = cls(**given)
        whole = isinstance(rule.max_failures, int) and rule.max_failures >= 0
        _expect(whole, place, "max_failures must be a whole number, 0 or more")
        _expect(rule.margin >= 0, place, "margin must be 0 or more")
        ordered = rule.min is None or rule.max is None or rule.min <= rule.max
        _expect(ordered, place, "min is above max, so nothing could pass")
        return rule


@dataclass(frozen=True)
class Policy:
    rules: tuple[Rule, ...]
    source: str = "the policy"
    confidence_level: float = 0.95
    block_on: tuple[RuleState, ...] = _BLOCKING
    warn_on: tuple[RuleState, ...] = ()

    @classmethod
    def parse(cls, data: object, source: str) -> "Policy":
        """From a policy file's data. `source` names the file in messages."""
        keys = ("version", "confidence_level", "block_on", "warn_on", "rules")
        given = _mapping(data, keys, source)
        _expect(given.get("version", 1) == 1, source, "only version: 1 is known")
        level = given.get("confidence_level", cls.confidence_level)
        sound = is_number(level) and 0.5 <= level < 1
        _expect(sound, source, "confidence_level must be from 0.5 to under 1, such as 0.95")
        listed = given.get("rules") or None
        _expect(isinstance(listed, list | tuple), source, "rules must list at least one rule")
        rules = [
            Rule.parse(rule, f"{source}, rule {number}")
            for number, rule in enumerate(given["rules"], 1)
        ]
        ids: set[str] = set()
        for rule in rules:
            _expect(rule.id not in ids, source, f"two rules have the id {rule.id!r}")
            ids.add(rule.id)
        warn_on = _states(given.get("warn_on", ()), f"{source}: warn_on")
        unwarned = [state for state in _BLOCKING if state not in warn_on]
        block_on = _states(given.get("block_on", unwarned), f"{source}: block_on")
        return cls(tuple(rules), source, level, block_on, warn_on)

    def check(self, columns: Collection[str], spec: Spec | None = None) -> None:
        """Refuse a rule on anything but these columns and the labels of the spec's metrics."""
        known = [*(metric.label for metric in (spec.metrics() if spec else ())), *columns]
        for rule in self.rules:
            require(rule.metric, known, f"{self.source}: rule {rule.id!r} names the metric")

    @contextmanager
    def blaming(self, rule: Rule) -> Iterator[None]:
        """Name the rule in a refusal raised within."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.source}, rule {rule.id!r}: {error}") from None


def _mapping(data: object, keys: Collection[str], place: str) -> dict[str, Any]:
    if not isinstance(data, Mapping):
        raise InputError(f"{place} must be a mapping, with keys among {', '.join(keys)}.")
    for key in data:
        require(key, keys, f"{place} has the key")
    return dict(data)


def _states(given: Any, place: str) -> tuple[RuleState, ...]:
    _expect(isinstance(given, list | tuple), place, "write a list, such as [FAIL]")
    for state in given:
        require(state, _BLOCKING, f"{place} names the state")
    return tuple(given)


def _expect(holds: object, place: str, cure: str) -> None:
    if not holds:
        raise InputError(f"{place}: {cure}.")
