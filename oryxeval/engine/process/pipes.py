"""Both ends of the pipes between oryx and a process that runs user code for it.

A request is `(number, method, arguments)` and its answer `(number, value, problem)`. A message
numbered None answers nothing: its value is a `Read`, sent ahead of the attempt that rests on it,
or a note for the ledger (see `claims`).
The child ends when its input does, so it never outlives its parent.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from oryxeval.engine.failures import user_traceback
from oryxstore.errors import OryxError
from oryxstore.secrets import Scrubber

Request = tuple[int, str, tuple[Any, ...]]
Message = tuple[int | None, Any, str | None]


class Child:
    """A new Python that runs `module.main()`. A thread hands its messages over, then None."""

    def __init__(
        self,
        module: str,
        heard: Callable[[Message | None], object],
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
        self._listener = threading.Thread(target=self._listen, args=[heard], daemon=True)
        self._listener.start()

    def send(self, pickled_requests: bytes) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError, ValueError):  # it has ended, and the listener says so
            self.process.stdin.write(pickled_requests)
            self.process.stdin.flush()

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

    def _listen(self, heard: Callable[[Message | None], object]) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe:
            for message in _pickles(pipe):
                heard(message)
        heard(None)


class Line:
    """The child's end, moved aside so that the user's prints cannot get into it."""

    def __init__(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
        self._requests = _pickles(os.fdopen(os.dup(0), "rb"))
        self._out = os.fdopen(os.dup(1), "wb")
        self._lock = threading.Lock()
        os.dup2(2, 1)
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)

    def receive(self) -> Any:
        return next(self._requests, None)

    @contextmanager
    def first_request(self) -> Iterator[tuple[Any, Callable[[Any], None]]]:
        """Its argument, and how to answer it. A block that does not gives None, or its error."""
        number, _, (argument,) = self.receive()
        answered = False

        def answer(value: Any) -> None:
            nonlocal answered
            self.send(number, value)
            answered = True

        try:
            yield argument, answer
        except (Exception, SystemExit) as error:
            if not answered:
                self.refuse(number, error)
            sys.exit(1)
        if not answered:
            answer(None)

    def send(self, number: int | None, value: Any, problem: str | None = None) -> None:
        message = pickle.dumps((number, value, problem))
        with self._lock, suppress(BrokenPipeError):
            self._out.write(message)
            self._out.flush()

    def refuse(self, number: int, error: BaseException) -> None:
        text = str(error) if isinstance(error, OryxError) else user_traceback(error)
        self.send(number, None, Scrubber().message(text))


def _pickles(pipe: IO[bytes]) -> Iterator[Any]:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)
