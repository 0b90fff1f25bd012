"""The types given as `inputs=` and `expected=`: their fields, and values made to fit them."""

import dataclasses
import typing
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from difflib import SequenceMatcher
from typing import Any

import typing_extensions

from oryxeval.cases.literals import reread
from oryxeval.cases.sheet import CellError, brief, fold
from oryxstore.errors import InputError


class DeclaredType:
    """A pydantic model, a dataclass, a TypedDict, or any other type that pydantic validates."""

    def __init__(self, kind: Any, argument: str) -> None:
        import pydantic

        self.name: str = getattr(kind, "__name__", str(kind))
        self._invalid = pydantic.ValidationError
        self.fields: dict[str, bool] = {}
        """Each field, under the name that validation takes, and whether it is required."""
        self.spellings: dict[str, str] = {}
        """The field for each folded column name that means it."""
        try:
            self._validate = pydantic.TypeAdapter(_validatable(kind)).validate_python
            for name, key, required in _fields(kind):
                self.fields[key] = required
                self.spellings |= {fold(name): key, fold(key): key}
        except (pydantic.PydanticUserError, NameError, TypeError) as error:
            raise InputError(
                f"{argument}={self.name} is not a type that pydantic can check: "
                f"{str(error).splitlines()[0]}"
            ) from None

    def from_cells(self, cells: dict[str, Any], tabular: bool, prefix: str = "") -> Any:
        """Build from one value a field. A blank leaves the field's default, if it has one."""
        if tabular:
            cells = {
                key: cell
                for key, cell in cells.items()
                if type(cell) is not str or cell.strip() or self.fields.get(key)
            }
        return self._fit(cells, prefix.rstrip("."), prefix)

    def from_value(self, value: Any, column: str) -> Any:
        """Build from one column's value."""
        if isinstance(value, dict):
            spare = [key for key in value if key not in self.fields and isinstance(key, str)]
            if slip := misspelling(spare, [field for field in self.fields if field not in value]):
                problem = f"{slip[0]!r} looks like a slip for {slip[1]!r}. Fix it."
                raise CellError(column, problem, missing(slip[1], value))
        return self._fit(value, column, f"{column}.")

    def _fit(self, value: Any, column: str, prefix: str) -> Any:
        """Validate; a cell that fails gets a second reading before the first fault is reported."""
        try:
            return self._validate(value)
        except self._invalid as error:
            first = error
        faults = first.errors(include_url=False)
        try:
            return self._validate(self._second_reading(value, faults))
        except self._invalid as error:
            fault = error.errors(include_url=False)[0]
        fault = next((each for each in faults if each["loc"] == fault["loc"]), fault)
        where = prefix + ".".join(map(str, fault["loc"])) if fault["loc"] else column
        if fault["type"] == "missing":
            raise CellError(where, f"{self.name} needs a value here.", faults) from first
        found = "an empty cell" if fault["input"] == "" else brief(fault["input"])
        raise CellError(
            where, f"{found} does not fit {self.name}. {fault['msg']}.", faults
        ) from first

    def _second_reading(self, value: Any, faults: list[Any]) -> Any:
        """The value with each part that failed read another way, such as text read as JSON."""
        # What the user's own validator refused was read rightly, and is wrong.
        faults = [each for each in faults if each["type"] not in ("value_error", "assertion_error")]
        if not isinstance(value, dict):
            return reread(value, {fault["type"] for fault in faults}) if faults else value
        failed = defaultdict(set)
        for fault in faults:
            if fault["loc"]:
                failed[fault["loc"][0]].add(fault["type"])
        return {
            key: reread(item, failed[key]) if key in failed else item
            for key, item in value.items()
            if key not in failed or item is not None or self.fields.get(key, True)
        }


def missing(field: str, given: object) -> list[Any]:
    """The fault that pydantic reports for a field that has no value."""
    return [{"type": "missing", "loc": (field,), "msg": "Field required", "input": given}]


def misspelling(columns: Iterable[str], absent: Collection[str]) -> tuple[str, str] | None:
    """A column that is a slip of the keyboard away from an absent name, and that name."""
    for column in columns:
        for name in absent:
            if _near(fold(column), fold(name)):
                return column, name
    return None


def _near(one: str, other: str) -> bool:
    if abs(len(one) - len(other)) > 1 or len(other) < 4:
        return False
    if one.rstrip("0123456789") == other.rstrip("0123456789"):  # turn1 and turn2 are two things
        return one == other
    swapped = sorted(one) == sorted(other) and sum(map(str.__ne__, one, other)) == 2
    return swapped or SequenceMatcher(None, one, other).ratio() >= 0.8


def _fields(kind: Any) -> Iterable[tuple[str, str, bool]]:
    """Each field's name, the key that validation takes for it, and whether it is required."""
    declared = getattr(kind, "__pydantic_fields__", None)
    if isinstance(declared, Mapping):
        if getattr(kind, "__pydantic_root_model__", False):
            return
        for name, field in declared.items():
            alias = getattr(field.validation_alias, "choices", [field.validation_alias])[0]
            yield name, alias if isinstance(alias, str) else name, field.is_required()
    elif dataclasses.is_dataclass(kind):
        for each in dataclasses.fields(kind):
            if each.init:
                required = each.default is each.default_factory is dataclasses.MISSING
                yield each.name, each.name, required
    elif hasattr(kind, "__required_keys__"):
        for name in kind.__annotations__:
            yield name, name, name in kind.__required_keys__


def _validatable(kind: Any) -> Any:
    """The type, but a copy of a standard TypedDict, which pydantic refuses on Python 3.11."""
    if not typing.is_typeddict(kind):
        return kind
    hints = typing.get_type_hints(kind, include_extras=True)
    return typing_extensions.TypedDict(kind.__name__, hints, total=kind.__total__)  # type: ignore[operator]
