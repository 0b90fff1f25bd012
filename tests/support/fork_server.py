"""Imports the heavy libraries once, then forks a process for each script that it is sent.

A script runs as `python SCRIPT` would run it, and at its end Python waits for threads and calls
exit handlers. Only the freeing of objects after that is skipped. oryx is never imported here.
The libraries are out of `sys.modules` until the script imports them, because oryx looks there to
decide what to patch and what to spare.
"""

import atexit
import builtins
import gc
import json
import os
import socket
import sys
from collections import defaultdict
from contextlib import suppress
from importlib import import_module
from importlib.machinery import PathFinder, SourceFileLoader
from types import ModuleType

LIBRARIES = """
    anyio._backends._asyncio asyncio chardet click duckdb dulwich.attrs dulwich.ignore dulwich.index
    dulwich.repo dulwich.worktree filelock genai_prices.data jinja2 jsonschema numpy
    openai.lib.streaming openai.resources.chat opentelemetry.sdk.trace orjson pandas pyarrow.compute
    pyarrow.parquet pydantic_evals rich.console rich.table scipy.special statistics tomllib xxhash
    yaml
"""
LONGEST_MESSAGE = 1 << 20


def package_of(name):
    return name.partition(".")[0]


class SetAside:
    """An import finder and loader for packages that have run already."""

    def __init__(self, libraries):
        self.modules, self.needs = defaultdict(dict), defaultdict(set)
        at_start = set(map(package_of, sys.modules))
        builtins.__import__, real_import = self.noting(builtins.__import__), builtins.__import__
        for library in libraries:
            import_module(library)
        builtins.__import__ = real_import
        packages = {
            name
            for name, module in sys.modules.items()
            if name not in at_start and (spec := PathFinder.find_spec(name)) and "." not in name
            if spec.origin == getattr(module, "__file__", None)
        }
        for name in [name for name in sys.modules if package_of(name) in packages]:
            self.modules[package_of(name)][name] = sys.modules.pop(name)

    def noting(self, real_import):
        def note(name, globals=None, locals=None, fromlist=(), level=0):
            if globals and not level:
                self.needs[package_of(globals.get("__name__", ""))].add(package_of(name))
            return real_import(name, globals, locals, fromlist, level)

        return note

    def find_spec(self, name, path, target=None):
        if name not in self.modules:
            return None
        spec = PathFinder.find_spec(name)
        if spec.origin == self.modules[name][name].__spec__.origin:  # or the project has its own
            spec.loader = self
        return spec

    def create_module(self, spec):
        module = self.modules[spec.name][spec.name]
        spec.loader_state = module.__spec__
        return module

    def exec_module(self, module):
        module.__spec__ = module.__spec__.loader_state
        module.__loader__ = module.__spec__.loader
        sys.modules.update(self.modules.pop(module.__spec__.name))
        for package in sorted(self.needs[module.__spec__.name] & self.modules.keys()):
            import_module(package)


def serve(channel):
    """Answer each message with a process id and then an exit code. Returns only in a child."""
    while True:
        message, streams, _, _ = socket.recv_fds(channel, LONGEST_MESSAGE, 3)
        if not message:
            os._exit(0)
        child = os.fork()
        for number, stream in enumerate(streams):
            if not child:
                os.dup2(stream, number)
            os.close(stream)
        if not child:
            return json.loads(message)
        channel.send(b"%d" % child)
        channel.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def run(argv, cwd, env):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    script = os.path.join(os.getcwd(), argv[0])
    sys.argv = argv
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__, main.__loader__ = script, SourceFileLoader("__main__", script)
    main.__builtins__ = builtins
    with open(script, "rb") as file:
        code = compile(file.read(), script, "exec")
    exec(code, vars(main))


def leave():
    """The last exit handler. Freeing every object would take a fifth of a short script's time."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(ValueError):  # closed
            stream.flush()
    os._exit(exit_code)


if __name__ == "__main__":
    exit_code = 1
    atexit.register(leave)
    gc.disable()
    finder = SetAside(LIBRARIES.split())
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    gc.freeze()
    gc.enable()
    with socket.socket(fileno=int(sys.argv[2])) as channel:
        request = serve(channel)
    if generator := finder.modules["numpy"].get("numpy.random"):
        generator.seed()  # Only Python's own generator is seeded anew by a fork.
    try:
        run(**request)
        exit_code = 0
    except SystemExit as end:
        exit_code = end.code if isinstance(end.code, int) else int(end.code is not None)
        raise
