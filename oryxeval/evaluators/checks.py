"""Free checks of an output against the expected value or a pattern."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from oryxeval.evaluators.criteria import ABSENT, FieldCriterion, as_data, failure, pick


@dataclass(kw_only=True, eq=False)
class _WithAnswers(FieldCriterion):
    any_of: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.any_of:
            # The class's default serves. As an attribute it would change the key of stored scores.
            del self.any_of


@dataclass(kw_only=True, eq=False)
class ExactMatch(_WithAnswers):
    """The output equals the expected value. Spaces around text count only with `strip=False`.

    With `any_of=True`, an expected value that is a list holds the acceptable answers.
    """

    expected_field: str | None = None
    strip: bool = True
    casefold: bool = False

    def __call__(self, ctx: Any) -> Any:
        if (expected := self.expected_of(ctx, self.expected_field)) is ABSENT:
            return {}
        expected = as_data(expected)
        accepted = expected if self.any_of and isinstance(expected, list) else [expected]
        if not accepted:
            return {}
        if (output := pick(ctx.output, self.field)) is ABSENT:
            return self.lacking()
        given, wanted = (_normal(v, self.strip, self.casefold) for v in (as_data(output), accepted))
        return given in wanted


@dataclass(kw_only=True, eq=False)
class Contains(_WithAnswers):
    """The output, be it text or a list, holds `value`, or else the expected value.

    A list of things to find must all be there or, with `any_of=True`, one of them.
    """

    expected_field: str | None = None
    value: Any = None
    casefold: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        both = self.value is not None and self.expected_field
        self.require(not both, "give value= or expected_field=, not both")
        self.require(self.value not in ("", [], ()), "every output would contain an empty value=")

    def __call__(self, ctx: Any) -> Any:
        wanted = self.expected_of(ctx, self.expected_field) if self.value is None else self.value
        if wanted is ABSENT or (wanted := as_data(wanted)) in (None, "", []):
            return {}
        if (output := pick(ctx.output, self.field)) is ABSENT:
            return self.lacking()
        output = _normal(as_data(output), False, self.casefold)
        if not isinstance(output, str | list):
            return failure("the output is neither text nor a list; see field=")
        parts = wanted if isinstance(wanted, list) else [wanted]
        if isinstance(output, str):
            if any(isinstance(part, dict | list) for part in parts):
                raise TypeError("text cannot contain the whole expected value; see expected_field=")
            # Any text holds an empty one, so a blank among the answers would pass every output.
            given = (part for part in parts if part is not None and str(part).strip())
            parts = list(map(str, given if self.any_of else parts))
        found = {_normal(part, False, self.casefold) in output for part in parts}
        return any(found) if self.any_of else all(found)


@dataclass(kw_only=True, eq=False)
class Regex(FieldCriterion):
    """`pattern` is found somewhere in the output's text, or with `pass_if="no_match"`, nowhere."""

    pattern: str | re.Pattern[str]
    pass_if: Literal["match", "no_match"] = "match"
    flags: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.pass_if in ("match", "no_match"), "pass_if= is 'match' or 'no_match'")
        try:
            compiled = re.compile(self.pattern, self.flags)
        except (re.error, TypeError, ValueError) as error:
            raise self.refusal(f"the pattern is not valid: {error}") from None
        self.pattern, self.flags = compiled.pattern, int(compiled.flags)

    def __call__(self, ctx: Any) -> Any:
        if (output := pick(ctx.output, self.field)) is ABSENT:
            return self.lacking()
        output = as_data(output)
        if not isinstance(output, str | int | float):
            return failure("the output is not text; see field=")
        return bool(re.search(self.pattern, str(output), self.flags)) == (self.pass_if == "match")


def _normal(data: Any, strip: bool, casefold: bool) -> Any:
    if isinstance(data, str):
        data = data.strip() if strip else data
        return data.casefold() if casefold else data
    if isinstance(data, list):
        return [_normal(item, strip, casefold) for item in data]
    if isinstance(data, dict):
        return {key: _normal(item, strip, casefold) for key, item in data.items()}
    return (data,) if isinstance(data, bool) else data  # True is not 1
