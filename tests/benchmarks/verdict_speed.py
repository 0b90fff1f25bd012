"""A verdict on 1,000,000 rows, against pandas grouping them by arm and case.

python tests/benchmarks/verdict_speed.py
"""

import time

import numpy as np
import pandas as pd

import oryxeval as ev


def cpu_seconds(work):
    def once():
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(once() for _ in range(4))


def compare(arms, cases, repeats):
    arm, case, rep = np.indices((arms, cases, repeats)).reshape(3, -1)
    lists = {
        "arm": [f"arm{index}" for index in arm],
        "case_name": [f"case{index}" for index in case],
        "rep": rep.tolist(),
        "error": [None] * len(arm),
        "correct": (np.random.default_rng(0).random(len(arm)) < 0.7 + arm / 100).tolist(),
    }
    frame, metric = pd.DataFrame(lists), ev.Metric("accuracy", "correct")
    grouping = cpu_seconds(lambda: frame.groupby(["arm", "case_name"])["correct"].mean())
    verdict = cpu_seconds(lambda: str(ev.EvalResult(frame, metric)))
    from_lists = cpu_seconds(lambda: str(ev.EvalResult(lists, metric)))
    print(
        f"{arms} arms × {cases:,} cases × {repeats} reps: pandas {grouping:.3f} s, "
        f"verdict {verdict:.3f} s ({verdict / grouping:.1f}×), from lists {from_lists:.3f} s"
    )


if __name__ == "__main__":
    for shape in ((2, 500_000, 1), (2, 100_000, 5), (4, 25_000, 10), (8, 12_500, 10)):
        compare(*shape)
