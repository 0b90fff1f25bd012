"""Putting the adapters in place for the length of a sweep, and taking them out again."""

import importlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import update_wrapper
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from oryxeval.requests import deadlines, threads
from oryxeval.requests.adapters import for_aiohttp, for_dspy, for_httpx, for_urllib3, unseen
from oryxeval.requests.threads import Patch

_ADAPTERS: dict[str, Callable[[Any], list[Patch]]] = {
    "httpx": for_httpx.patches,
    "httpx2": for_httpx.patches,
    "aiohttp": for_aiohttp.patches,
    "urllib3": for_urllib3.patches,
    "dspy._vendor.lm15.transports": for_dspy.patches,
    "threading": lambda module: threads.thread_patches(module) + deadlines.lock_patches(module),
    "concurrent.futures.thread": threads.executor_patches,
    "multiprocessing.pool": threads.pool_patches,
    "queue": threads.queue_patches,
    "asyncio": threads.async_queue_patches,
    "asyncio.base_events": deadlines.loop_patches,
}


class _Installation:
    """The patches in place. Also an import finder, to patch a client that is imported later."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holders = 0
        self._patched: set[str] = set()
        self._finding: set[str] = set()
        self._replaced: dict[Any, tuple[type, str, Any]] = {}

    @contextmanager
    def held(self) -> Iterator[None]:
        """Watch the HTTP clients that the user imports, before or inside the block. Re-entrant."""
        unseen.watch()
        with self._lock:
            self._holders += 1
            if self._holders == 1:
                sys.meta_path = [self, *sys.meta_path]
        try:
            for name in _ADAPTERS:
                if sys.modules.get(name):
                    # This waits for a module that another thread has half imported.
                    self._patch(name, importlib.import_module(name))
            yield
        finally:
            self._release()

    def _release(self) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders:
                return
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            self._patched.clear()
            for wrapper, (owner, name, original) in list(self._replaced.items()):
                # One that another library has since wrapped stays, and does nothing outside a call.
                if vars(owner).get(name) is wrapper:
                    del self._replaced[wrapper]
                    delattr(owner, name) if original is None else setattr(owner, name, original)

    def _patch(self, module_name: str, module: ModuleType) -> None:
        with self._lock:
            if not self._holders or module_name in self._patched:
                return
            self._patched.add(module_name)
            for owner, name, wrap in _ADAPTERS[module_name](module):
                original = vars(owner).get(name)
                if not any(original is wrapper for wrapper in self._replaced):
                    method = getattr(owner, name)
                    wrapper = update_wrapper(wrap(method), method)
                    self._replaced[wrapper] = (owner, name, original)
                    setattr(owner, name, wrapper)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _ADAPTERS or name in self._finding:
            return None
        self._finding.add(name)  # another finder may also ask all the rest
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path)
            spec = next(filter(None, specs), None)
        finally:
            self._finding.discard(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, lambda module: self._patch(name, module))  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader until the module has run."""

    def __init__(self, loader: Any, loaded: Callable[[ModuleType], None]) -> None:
        self._loader = loader
        self._loaded = loaded

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._loaded(module)


installed = _Installation().held
