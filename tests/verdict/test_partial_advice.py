"""What a verdict on some of the cases advises."""

import oryxeval as ev
from oryxeval.verdict.partial import of_a_part


def test_a_partial_run_is_told_to_run_the_rest():
    table = {"arm": [*"aabb"], "case_name": [1, 2, 1, 2], "ok": [True, False, False, True]}
    verdict = ev.EvalResult(table, "ok").to_dict()
    part = of_a_part(verdict, {"of": 60, "flags": "--sample 2", "picked": None})
    assert part["advice"]["text"].startswith("Run the other 58 cases")
