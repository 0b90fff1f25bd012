"""What the hook adds to everyday calls, as ratios: `python tests/benchmarks/hook_speed.py`."""

import os
import tempfile
import time
import timeit
from pathlib import Path

WORK = {
    "os.environ.get, set": lambda: os.environ.get("REPLY_STYLE"),
    "os.environ.get, not set": lambda: os.environ.get("REPLY_TONE"),
    "os.environ[...]": lambda: os.environ["REPLY_STYLE"],
    "os.path.exists, there": lambda: os.path.exists(PRESENT),
    "os.path.exists, not there": lambda: os.path.exists(ABSENT),
}


def microseconds():
    timers = {name: timeit.Timer(work, timer=time.process_time) for name, work in WORK.items()}
    return {name: min(timer.repeat(9, 5_000)) * 200 for name, timer in timers.items()}


def first_times(folder):
    """Paths that nobody has asked after before, each of which becomes a dependency."""
    paths = [f"{folder}/{n}.md" for n in range(5_000)]
    started = time.process_time()
    any(map(os.path.exists, paths))
    return (time.process_time() - started) * 200


def main(root):
    plain, plain_first = microseconds(), first_times(root)
    import oryxeval as ev

    imported = microseconds()
    measured = []
    ev.sweep(lambda x: measured.append((microseconds(), first_times(x))), cases=[{"inputs": root}])
    [(in_call, first)] = measured
    print(f"{'':30}{'plain µs':>10}{'imported':>10}{'in a call':>11}")
    for name, base in plain.items():
        print(f"{name:30}{base:10.2f}{imported[name] / base:9.1f}×{in_call[name] / base:10.1f}×")
    print(f"{'os.path.exists, a new path':30}{plain_first:10.2f}{first / plain_first:20.1f}×")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(REPLY_STYLE="curt", ORYX_DIR=f"{folder}/store")
        PRESENT, ABSENT = f"{folder}/prompt.md", f"{folder}/extra.md"
        Path(PRESENT).touch()
        main(folder)
