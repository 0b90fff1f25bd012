"""No paid call is lost to a kill, an interrupt or a second process."""

import random
import signal

import pytest
from conftest import ORYX
from support.killing import (
    CASES,
    CONCURRENCY,
    EVAL,
    paid,
    repeated_after_a_kill,
    start,
    wait_for_calls,
)


@pytest.mark.parametrize("seed", range(4))
def test_a_kill_costs_at_most_the_calls_in_flight(folder, seed):
    assert 0 <= repeated_after_a_kill(folder, ORYX, random.Random(seed)) <= CONCURRENCY


def test_ctrl_c_says_what_was_kept(folder):
    folder.write("eval.py", EVAL.replace("0.002", "0.02"))
    # A shell's background job ignores Ctrl-C, and would hand that down.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = start(folder, ORYX)
    signal.signal(signal.SIGINT, usual)
    wait_for_calls(folder, process, 40)
    process.send_signal(signal.SIGINT)
    _, message = process.communicate()
    assert process.returncode == 130
    assert "Traceback" not in message
    kept = folder.query("select count(*) as n from outputs")[0]["n"]
    assert f"Kept {kept} new outputs; the next run makes the other {CASES - kept}" in message
    assert kept >= len([call for call in paid(folder) if call.startswith("call")]) - CONCURRENCY


def test_processes_on_the_same_arm_pay_once_between_them(folder):
    folder.write("eval.py", EVAL)
    processes = [start(folder, ORYX) for _ in range(4)]
    for process in processes:
        verdict, message = process.communicate()
        assert f"(50/{CASES})" in verdict, message
    assert len(paid(folder)) == 2 * CASES
    folder.oryx("verify")


def test_calls_stop_when_they_can_no_longer_be_stored(folder):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))"
    folder.write("eval.py", EVAL.replace("import os, time", f"import os, time; {limit}"))
    message = folder.oryx("sweep", "eval.py", code=2).stderr
    assert "Traceback" not in message
    assert len(paid(folder)) < CASES
    folder.write("eval.py", EVAL)
    folder.oryx("sweep", "eval.py")
    assert len(paid(folder)) <= 2 * CASES + CONCURRENCY
