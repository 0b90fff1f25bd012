"""Small per-case tables for the verdict's tests."""

import pandas as pd

import oryxeval as ev

ACCURACY = ev.Metric("accuracy", "ok")
MISFIRES = ev.Metric("misfires", "misfire", higher_is_better=False, budget=0.05)
ERROR = object()


def run(passes, fails, *, errors=0, unmeasured=0):
    return [True] * passes + [False] * fails + [ERROR] * errors + [None] * unmeasured


def table(arms, repeats=1, **columns):
    """`arms` gives each arm's `ok`, by case. Any other column is one list, or one for each arm."""
    return pd.DataFrame(
        {
            "arm": arm,
            "case_name": f"c{case}",
            "rep": rep,
            "ok": None if value is ERROR else value,
            "error": "TimeoutError" if value is ERROR else None,
            **{
                name: (cells[arm] if isinstance(cells, dict) else cells)[case]
                for name, cells in columns.items()
            },
        }
        for arm, values in arms.items()
        for case, value in enumerate(values)
        for rep in range(repeats)
    )


def gap_of(result):
    (gap,) = result.to_dict()["primary"]["comparisons"]
    return gap


def alarms_of(result):
    return [alarm["kind"] for alarm in result.to_dict()["alarms"]]
