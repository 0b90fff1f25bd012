"""Both ends of the pipes to a child process. They carry messages of bytes.

The child ends when its input does, so it never outlives its parent.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO


class Child:
    """A new Python that runs `module.main()`. A thread gives `receive` its messages, then None."""

    def __init__(
        self,
        module: str,
        receive: Callable[[bytes | None], object],
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {module} import main; main()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=cwd,
            env=env,
        )
        self._listener = threading.Thread(target=self._listen, args=[receive], daemon=True)
        self._listener.start()

    def send(self, message: bytes) -> None:
        assert self.process.stdin
        _write(self.process.stdin, message)

    def close(self) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._listener.join()

    def _listen(self, receive: Callable[[bytes | None], object]) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe:
            for message in _read(pipe):
                receive(message)
        receive(None)


def parent_pipes() -> tuple[Iterator[bytes], Callable[[bytes], None]]:
    """In a child: the messages from its parent, and a function that sends one back.

    The pipes are moved off standard input and output, so that the user's prints cannot get in.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    return _read(incoming), lambda message: _write(outgoing, message)


def _write(pipe: IO[bytes], message: bytes) -> None:
    with suppress(BrokenPipeError, ValueError):  # the other end is gone, which reading will show
        pipe.write(pickle.dumps(message))  # a buffered file keeps each thread's write whole
        pipe.flush()


def _read(pipe: IO[bytes]) -> Iterator[bytes]:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)
