"""Kill a sweep at a random moment, run it again, and count what was paid for twice."""

import subprocess
import time

CASES, CONCURRENCY = 150, 4

EVAL = f"""
    import os, time
    import oryxeval as ev

    def note(text):
        with open(os.path.dirname(__file__) + "/calls.log", "a") as log:
            log.write(text + "\\n")
        time.sleep(0.002)

    def answer(n):
        note(f"call-{{n}}")
        return n % 3

    def judge(ctx):
        note(f"judge-{{ctx.inputs}}")
        return ctx.output == 0

    ev.sweep(answer, cases=[{{"input": n}} for n in range({CASES})], evaluators=[judge],
             concurrency={CONCURRENCY})
"""


def paid(workspace):
    log = workspace.root / "calls.log"
    return log.read_text().split() if log.exists() else []


def start(workspace, oryx):
    return subprocess.Popen(
        [oryx, "sweep", "eval.py"],
        cwd=workspace.root,
        env=workspace.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_for_calls(workspace, process, count):
    while len(paid(workspace)) < count and process.poll() is None:
        time.sleep(0.001)


def repeated_after_a_kill(workspace, oryx, rng):
    """Half the kills land among the calls, and half after them, while segments are written."""
    workspace.write("eval.py", EVAL)
    process = start(workspace, oryx)
    if rng.random() < 0.5:
        wait_for_calls(workspace, process, rng.randint(1, 2 * CASES))
    else:
        wait_for_calls(workspace, process, 2 * CASES)
        time.sleep(rng.uniform(0, 0.5))
    process.kill()
    process.communicate()
    assert f"(50/{CASES})" in workspace.oryx("sweep", "eval.py").stdout
    workspace.oryx("verify")
    return len(paid(workspace)) - 2 * CASES
