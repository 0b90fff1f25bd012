"""A real Dask scheduler and single-threaded worker processes, on loopback only."""

import subprocess
import sys
from pathlib import Path

from distributed import Client, LocalCluster

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}


class DaskCluster:
    """The scheduler runs in this process. Workers have no nanny, so a killed one stays dead."""

    def __init__(self, folder):
        self._folder = folder
        self._processes = []

    def __enter__(self):
        self._scheduler = LocalCluster(n_workers=0, scheduler_port=0, **LOOPBACK)
        self.address = self._scheduler.scheduler_address
        self.client = Client(self.address, set_as_default=False)
        return self

    def __exit__(self, *_):
        self.client.close()
        for process in self._processes:
            process.kill()
            process.wait()
        self._scheduler.close()

    @property
    def workers(self):
        return sorted(self.client.nthreads())

    def grow_to(self, size):
        command = [Path(sys.executable).with_name("dask"), "worker", self.address, "--no-nanny"]
        command += ["--nthreads", "1", "--local-directory", self._folder, "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with open(self._folder / "dask.log", "a") as log:
            for _ in range(size - len(self.workers)):
                process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
                self._processes.append(process)
        self.client.wait_for_workers(size, timeout=120)
