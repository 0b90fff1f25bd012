"""The error for a case that does not fit its declared type. Importing it loads pydantic."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from oryxstore.errors import InputError


class MisfitError(InputError, ValidationError):
    """Reads as any InputError does, and is caught and inspected as pydantic's own error is."""

    def __str__(self) -> str:
        return self.title


def misfit(message: str, faults: list[Any]) -> InputError:
    """`faults` are in the form that `ValidationError.errors()` gives."""
    lines = [each | {"type": PydanticCustomError(each["type"], each["msg"])} for each in faults]
    return MisfitError.from_exception_data(message, lines)
