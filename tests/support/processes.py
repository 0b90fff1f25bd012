"""Runs a test's programs, sparing Python scripts the time that importing libraries takes.

A script is forked from a server, and is still a process of its own. The forks of one server share
a hash seed and memory addresses, which would hide a key that rests on either. So two servers take
turns, and a rerun never shares them with the run before.
"""

import json
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path

ORYX = str(Path(sys.executable).with_name("oryx"))
TIMEOUT = 240

# oryx takes a file on the stack for the user's code, unless it is named like one of Python's own.
START = "import sys; exec(compile(open(sys.argv[1]).read(), '<frozen fork_server>', 'exec'))"
READ_AT_START = ("PYTHON", "LC_", "LANG", "TZ", "TMPDIR", "OTEL_", "PYDANTIC_")
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads spin in each process that loads numpy.
SERVERS_ENV = dict(os.environ)


def start_up_settings(env):
    return {name: value for name, value in env.items() if name.startswith(READ_AT_START)}


class Server:
    @cached_property
    def channel(self):
        """The server ends when this closes."""
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        source = Path(__file__).with_name("fork_server.py")
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", START, source, str(theirs.fileno())],
                env=SERVERS_ENV,
                pass_fds=[theirs.fileno()],
                # Python sets up its streams at the start, and a script's will be pipes.
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        return ours

    def answer(self):
        number = self.channel.recv(32)
        assert number, self.process.stderr.read().decode()
        return int(number)

    def run(self, argv, cwd, env, input):
        (stdin, typed), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
        request = json.dumps({"argv": argv, "cwd": str(cwd), "env": env}).encode()
        socket.send_fds(self.channel, [request], [stdin, stdout, stderr])
        for stream in (stdin, stdout, stderr):
            os.close(stream)
        child = self.answer()
        with ThreadPoolExecutor(4) as pool:
            pool.submit(write, typed, input)
            results = [pool.submit(self.answer), pool.submit(read, out), pool.submit(read, err)]
            try:
                return subprocess.CompletedProcess(argv, *(r.result(TIMEOUT) for r in results))
            finally:
                if not results[0].done():
                    os.kill(child, signal.SIGKILL)


def read(stream):
    with open(stream) as file:
        return file.read()


def write(stream, text):
    with open(stream, "w") as file:
        file.write(text)


# The servers pass messages over a kind of socket that only Linux has.
idle = deque([Server(), Server()] if sys.platform == "linux" else [])


def take_server():
    """None if threads have both, since a server runs one script at a time."""
    with suppress(IndexError):
        return idle.popleft()


def run(command, cwd, env, input, fresh):
    """Like `subprocess.run`. `fresh` asks for a new interpreter where a fork would do."""
    argv = command[1:] if command[0] == sys.executable else command
    is_script = command[0] == ORYX or (command[0] == sys.executable and argv[0].endswith(".py"))
    starts_alike = start_up_settings(env) == start_up_settings(SERVERS_ENV)
    if is_script and starts_alike and not fresh and (server := take_server()):
        done = server.run(argv, cwd, env, input)
        idle.append(server)
        return done
    return subprocess.run(
        command, cwd=cwd, env=env, input=input, capture_output=True, text=True, timeout=TIMEOUT
    )
