"""Other readings of a cell that does not fit its declared type as it stands."""

import ast
import io
import json
import re
import tokenize
import warnings
from collections.abc import Collection
from contextlib import suppress
from itertools import pairwise
from typing import Any

_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([, '’])[0-9]{3}(\1[0-9]{3})*(\.[0-9]+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?([0-9]+|[0-9]{1,3}([ .][0-9]{3})+),[0-9]{1,2}")


def reread(value: Any, faults: Collection[str]) -> Any:
    """What else a value may mean. `faults` are pydantic's names for why it did not fit."""
    if type(value) is int:
        return str(value)
    if not isinstance(value, str):
        return value
    if not (text := value.strip()):
        return None
    fractional = "float_parsing" in faults or "decimal_parsing" in faults
    if fractional or "int_parsing" in faults:
        text = _plain_number(text, fractional)
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if text[0] in "[{(":
        with suppress(
            ValueError, TypeError, SyntaxError, tokenize.TokenError, MemoryError, RecursionError
        ):
            return _python_literal(text)
    return text


def _plain_number(text: str, fractional: bool) -> str:
    """`1,500` as `1500` and `12,5` as `12.5`. Other text is unchanged."""
    plain = re.sub(r"\s", " ", text)
    if grouped := _GROUPED.fullmatch(plain):
        # Where fractions are allowed, 1,500 may also be one and a half.
        ambiguous = fractional and grouped[1] == "," and not (grouped[2] or grouped[3])
        return text if ambiguous else plain.replace(grouped[1], "")
    if fractional and _DECIMAL_COMMA.fullmatch(plain):
        return re.sub("[ .]", "", plain).replace(",", ".")
    return text


def _python_literal(text: str) -> Any:
    """A list or dict as pandas writes it into a cell: `['fig', 'plum']`. This runs no code."""
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    parts = []
    for token, following in pairwise(each for each in tokens if each.type != tokenize.NL):
        # numpy writes `['fig' 'plum']`, which Python would read as one word.
        no_comma = token.type == following.type and token.type in (tokenize.STRING, tokenize.NUMBER)
        parts.append(token.string + "," * no_comma)
    with warnings.catch_warnings(action="ignore"):  # of unknown escapes
        return ast.literal_eval(" ".join(parts))
