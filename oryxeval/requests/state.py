"""The plain values that a `@request` function can see besides its arguments.

Its code key is worked out once, but a call may set a global or a context variable before each
request. So those values are looked at every time. An object that appears later, such as a model
that the function loads for itself, is not looked into.
"""

import re
from collections.abc import Callable
from contextvars import ContextVar
from types import CellType, FunctionType, ModuleType
from typing import Any

from oryxeval.identity import Fingerprint
from oryxstore.keys import Key, digest

_PLAIN = (str, bytes, bool, int, float)
_DEPTH = 4
_MOST_MEMBERS = 1000


class State:
    def __init__(self, function: Callable[..., Any], code: Fingerprint) -> None:
        # A global that is not in the code key, such as a log, does not count here either.
        keyed = {word for piece in code.pieces for word in re.findall(r"\w+", piece)}
        reached = [(name, space) for (_, name), space in code.found.globals.items()]
        self._globals = sorted((each for each in reached if each[0] in keyed), key=lambda g: g[0])
        self._cells = function.__closure__ or ()
        self._objects: dict[int, object] = {}
        self._first = True
        self.key()
        self._first = False

    def key(self) -> Key:
        values = [space.get(name) for name, space in self._globals]
        return digest([self._plain(value, _DEPTH) for value in (*values, *self._cells)])

    def _plain(self, value: Any, depth: int) -> object:
        if isinstance(value, CellType):
            value = value.cell_contents
        is_the_calls = isinstance(value, ContextVar)
        if is_the_calls:
            value = value.get(None)
        elif self._first:
            self._objects[id(value)] = value
        if isinstance(value, _PLAIN):
            return repr(value)
        if not depth or isinstance(value, type | FunctionType | ModuleType):
            return None
        if isinstance(value, list | tuple | dict):
            members = list(value.items() if isinstance(value, dict) else enumerate(value))
        elif is_the_calls or id(value) in self._objects:
            members = list(getattr(value, "__dict__", {}).items())
        else:
            return None
        found = ((name, self._plain(each, depth - 1)) for name, each in members[-_MOST_MEMBERS:])
        return [(self._plain(name, 0), plain) for name, plain in found if plain] or None
