"""Both ends of the pipes to a child process. They carry messages of bytes.

The child ends when its input does, so it never outlives its parent.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from oryxstore.exiting import exit_quickly

CHECKOUT = "oryxeval.workers.checkout.child"
_PROGRAM = "from oryxstore.bulk import in_bulk\nwith in_bulk(): from {} import main; main()"

_waiting: dict[str, list[subprocess.Popen[bytes]]] = defaultdict(list)


@contextmanager
def started_early(module: str, count: int) -> Iterator[None]:
    """Start processes for `Child` to take over, so that they do their imports while we do ours."""
    _waiting[module] += [_start(module) for _ in range(count)]
    try:
        yield
    finally:
        while _waiting[module]:
            with _waiting[module].pop() as unused:
                unused.kill()


def _start(module: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-c", _PROGRAM.format(module)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


class Child:
    """A new Python that runs `module.main()`. `receive` gets its messages, then its exit status."""

    def __init__(self, module: str, receive: Callable[[bytes | int], object]) -> None:
        self.process = _waiting[module].pop() if _waiting[module] else _start(module)
        self._listener = threading.Thread(target=self._listen, args=[receive], daemon=True)
        self._listener.start()

    def send(self, message: bytes) -> None:
        assert self.process.stdin
        _write(self.process.stdin, message)

    def close(self) -> None:
        assert self.process.stdin
        _close(self.process.stdin)
        self._listener.join(5)
        self.process.kill()
        self._listener.join()

    def _listen(self, receive: Callable[[bytes | int], object]) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe:
            for message in _read(pipe):
                receive(message)
        receive(self.process.wait())


def parent_pipes() -> tuple[Iterator[bytes], Callable[[bytes], None]]:
    """In a child: the messages from its parent, and a function that sends one back.

    The pipes are moved off standard input and output, so that the user's prints cannot get in.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    exit_quickly()  # the parent waits for this process to end
    atexit.register(_close, outgoing)
    return _read(incoming), lambda message: _write(outgoing, message)


def _write(pipe: IO[bytes], message: bytes) -> None:
    with suppress(BrokenPipeError, ValueError):  # the other end is gone, which reading will show
        pipe.write(pickle.dumps(message))  # a buffered file keeps each thread's write whole
        pipe.flush()


def _close(pipe: IO[bytes]) -> None:
    with suppress(BrokenPipeError):
        pipe.close()


def _read(pipe: IO[bytes]) -> Iterator[bytes]:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)
