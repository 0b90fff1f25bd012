"""The error for a case that does not fit its declared type. Importing it loads pydantic."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from oryxstore.errors import InputError


class CaseValidationError(InputError, ValidationError):
    """Prints as any InputError does, and can be caught and inspected as pydantic's own error."""

    def __str__(self) -> str:
        return self.title


def validation_error(message: str, faults: list[Any]) -> InputError:
    """Build the error from `faults`, in the form that `ValidationError.errors()` gives."""
    lines = [each | {"type": PydanticCustomError(each["type"], each["msg"])} for each in faults]
    return CaseValidationError.from_exception_data(message, lines)
