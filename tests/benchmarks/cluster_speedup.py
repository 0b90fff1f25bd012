"""How much faster two Dask workers run a CPU-bound function than one, start-up aside.

    python tests/benchmarks/cluster_speedup.py

Each figure is the time from the first call's start to the last call's end, once preflight is over.
It needs two idle cores.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.dask_cluster import DaskCluster

import oryxeval as ev


def seconds(client, calls, steps):
    def crunch(seed):
        started = time.time()
        for _ in range(steps):
            seed = (seed * 31 + 7) % 1_000_003
        return {"residue": seed, "started": started, "ended": time.time()}

    def odd(ctx):
        return ctx.output["residue"] % 2 == 1

    cases = [{"input": seed} for seed in range(calls + 1)]
    options = {"concurrency": 16, "reset": True, "confirm": False, "executor": client}
    table = ev.sweep(crunch, cases=cases, evaluators=[odd], **options).df.sort_values("started")
    return table.ended.max() - table.started.iloc[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100)
    parser.add_argument("--steps", type=int, default=2_000_000, help="loop turns in each call")
    size = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, DaskCluster(Path(folder)) as cluster:
        cluster.grow_to(1)
        os.environ["ORYX_DIR"] = str(Path(folder, "store"))
        one = seconds(cluster.client, size.calls, size.steps)
        cluster.grow_to(2)
        two = seconds(cluster.client, size.calls, size.steps)
    print(f"{size.calls} calls: one worker {one:.1f} s, two {two:.1f} s: {one / two:.2f} times")


if __name__ == "__main__":
    main()
