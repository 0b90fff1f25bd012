"""A real Dask scheduler and worker processes, on loopback only."""

import json
import subprocess
import sys
import time
from pathlib import Path

from distributed import Client

DASK = str(Path(sys.executable).with_name("dask"))
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class DaskCluster:
    def __init__(self, folder, workers):
        self._folder, self._size = folder, workers
        self._processes = []

    def __enter__(self):
        try:
            note = self._folder / "scheduler.json"
            self._start("scheduler", "--port", "0", "--scheduler-file", note)
            wait_until(lambda: note.exists() and note.read_text().endswith("}"))
            self.address = json.loads(note.read_text())["address"]
            assert self.address.startswith("tcp://127.0.0.1:")
            self.add_workers(self._size)
            self.client = Client(self.address, set_as_default=False)
            self.client.wait_for_workers(self._size, timeout=120)
        except BaseException:
            self._kill()
            raise
        return self

    def __exit__(self, *_):
        self.client.close()
        self._kill()

    @property
    def workers(self):
        return sorted(self.client.nthreads())

    def add_workers(self, count):
        for _ in range(count):
            options = ["--no-nanny", "--nthreads", "1", "--local-directory", self._folder]
            self._start("worker", self.address, *options)

    def _start(self, *words):
        with open(self._folder / "dask.log", "a") as log:
            command = [DASK, *map(str, words), *LOOPBACK]
            self._processes.append(
                subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
            )

    def _kill(self):
        for process in self._processes:
            process.kill()
            process.wait()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
