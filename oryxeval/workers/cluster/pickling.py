"""Pickling a notebook's or a test's code so that it has the same fingerprint once loaded.

cloudpickle keeps what a function needs to run. A key rests on more: the function's source, found
by its file name, the globals that only its decorators and annotations name, and the full names of
classes.
"""

import functools
import io
import linecache
import marshal
import pickle
import sys
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import cloudpickle

from oryxeval import hook
from oryxeval.identity import read_function
from oryxstore.errors import InputError

_MEMOISED = type(functools.cache(print))


class Pickled(NamedTuple):
    python: tuple[int, int]
    pickles: bytes
    """The value, then what was left out of each function and class that was pickled whole."""
    modules: dict[str, bytes]
    cells: dict[str, list[str]]

    @classmethod
    def of(cls, value: object) -> "Pickled":
        file = io.BytesIO()
        pickler = _Pickler(file)
        pickler.dump(value)
        files = set()
        for each in pickler.whole:  # grows meanwhile
            if isinstance(each, type):
                pickler.dump((each, each.__qualname__))
            elif hook.origin(each.__code__.co_filename) == hook.PROJECT:
                files.add(each.__code__.co_filename)
                names = {chain[0] for chain in read_function(each.__code__)[1].chains}
                known = each.__globals__
                pickler.dump((each, {name: known[name] for name in names & known.keys()}))
        modules = {name: hook.loaded[name] for name in files & hook.loaded.keys()}
        cells = {name: linecache.getlines(name) for name in files - modules.keys()}
        return cls(sys.version_info[:2], file.getvalue(), modules, cells)

    def load(self) -> Any:
        if self.python != sys.version_info[:2]:
            raise InputError("It needs Python {}.{}.".format(*self.python))
        # A module that is imported here replaces its entry with the source that it really has.
        hook.loaded.update(self.modules)
        linecache.cache.update({name: (0, None, lines, name) for name, lines in self.cells.items()})
        file = io.BytesIO(self.pickles)
        unpickler = pickle.Unpickler(file)
        value = unpickler.load()
        while file.tell() < len(self.pickles):
            each, left_out = unpickler.load()
            if isinstance(each, FunctionType):
                each.__globals__.update(left_out)
            elif each.__qualname__ != left_out:
                each.__qualname__ = left_out
        return value


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.whole: list[FunctionType | type] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, _MEMOISED) and value.__module__ == "__main__":
            return _memoised, (value.__wrapped__, value.cache_parameters())
        recipe = super().reducer_override(value)
        if recipe is not NotImplemented and isinstance(value, FunctionType | type):
            self.whole.append(value)
        return recipe


def _memoised(function: Any, settings: dict[str, Any]) -> Any:
    return functools.lru_cache(**settings)(function)
