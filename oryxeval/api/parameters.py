"""The parameters of a `TaskEval`: each is a setting, or with several values an axis."""

from collections.abc import Iterable
from enum import Enum
from numbers import Integral
from typing import Any, Generic, Self, TypeVar, overload

from oryxeval.verdict.metric import is_number
from oryxstore.errors import InputError

T = TypeVar("T")
REQUIRED: Any = object()


class Parameter(Generic[T]):
    """Any value in Python, and text on the command line. A list as `default` is an axis."""

    kind: type = str
    """What its command-line flag parses."""
    form = "any value"
    name = "parameter"

    def __init__(self, default: T | list[T] = REQUIRED, description: str | None = None) -> None:
        self.default = default
        self.description = description
        if type(self) is Parameter and default is not REQUIRED:
            # `--top-k 5` must give the arm that `default=5` gives, not the text "5".
            kinds = set(map(type, default if isinstance(default, list) else [default]))
            self.kind = kinds.pop() if kinds in ({int}, {float}, {bool}) else str

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, task: None, owner: type) -> Self: ...
    @overload
    def __get__(self, task: object, owner: type) -> T: ...
    def __get__(self, task: object, owner: type) -> Any:
        """A task holds its own values, which come before this."""
        if task is not None:
            raise AttributeError(f"{self.name} has no value until TaskEval.__init__ has run")
        return self

    def checked(self, given: Any) -> Any:
        """One value, or an axis of them, in the form that keys and `case()` get."""
        if isinstance(given, list | range):
            return [self._checked(value) for value in given]
        return self._checked(given)

    def _checked(self, value: Any) -> Any:
        if value is None and self.default is None:
            return None
        if not self._fits(value):
            raise InputError(f"The parameter {self.name} takes {self.form}, not {value!r}.")
        return self.kind(value) if isinstance(self, IntParameter | FloatParameter) else value

    def _fits(self, value: Any) -> bool:
        return True


class IntParameter(Parameter[int]):
    kind, form = int, "a whole number"

    def _fits(self, value: Any) -> bool:
        return isinstance(value, Integral) and not isinstance(value, bool)


class FloatParameter(Parameter[float]):
    kind, form = float, "a number"

    def _fits(self, value: Any) -> bool:
        return is_number(value)


class BoolParameter(Parameter[bool]):
    kind, form = bool, "True or False"

    def __init__(self, default: bool | list[bool] = False, description: str | None = None) -> None:
        super().__init__(default, description)

    def _fits(self, value: Any) -> bool:
        return isinstance(value, bool)


class ChoiceParameter(Parameter[T]):
    """One of `choices`: a list of values, or an Enum."""

    def __init__(
        self,
        choices: Iterable[T],
        default: T | list[T] = REQUIRED,
        description: str | None = None,
    ) -> None:
        super().__init__(default, description)
        if isinstance(choices, str) or not (listed := list(choices)):
            raise InputError("ChoiceParameter needs a list, such as choices=['small', 'large'].")
        self.choices = {str(c.value if isinstance(c, Enum) else c): c for c in listed}
        """Each choice, by how the command line spells it."""
        self.form = f"one of {', '.join(self.choices)}"

    def _fits(self, value: Any) -> bool:
        return value in self.choices.values()
