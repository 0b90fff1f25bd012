"""Projects whose pages the tests of `oryx view` read, and the browser that opens them."""

import shutil
from contextlib import contextmanager
from pathlib import Path

ROUTER = Path(__file__).parents[1] / "docs" / "examples" / "router"
MARKUP = "</script><img src=x onerror=\"document.title='ran'\"><!-- {{ 7*7 }} &amp;"

SHAPES = f"""
from pydantic_evals import Dataset, increment_eval_metric
from pydantic_evals.evaluators import ConfusionMatrixEvaluator, EvaluationReason

import oryxeval as ev

MARKUP = {MARKUP!r}
CASES = [dict(name=f"c{{n}}", inputs=n, topic=["odd", "even"][n % 2 == 0]) for n in range(30)]
RIGHT = ev.Metric("accuracy", "right")


async def skilled(n, skill=20):
    return dict(right=n < skill, rude=n % 10 == 0 and skill > 20, seconds=(n + 1) * skill / 7)


async def flaky(n, model):
    if model == "old" and n in (3, 4):
        raise ValueError("overloaded")
    return dict(right=n % 3 > 0 or model == "new")


async def wordy(n, style):
    reply = "A line of a long reply that goes on.\\n" * 300 + f"needle{{n}}"
    unruly = MARKUP + " \\x1b[31m\\u202e\\ud800" + "x" * 400
    return dict(right=n > 1, reply=reply if n else unruly)


async def echo(n, style):
    return "same" if n > 4 else style


async def priced(n):
    increment_eval_metric("input_tokens", 100)
    return "yes" if n % 4 else "no"


def graded(ctx):
    if ctx.inputs == 7:
        raise TimeoutError("the judge is away")
    good = EvaluationReason(ctx.output == "yes", "It gave a view.")
    return dict(good=good, answered=ctx.inputs > 0)


labelled = ev.load_cases(
    [dict(case, expected="yes", human=n % 4 > 0, synthetic=n > 25) for n, case in enumerate(CASES)]
)
ev.sweep(priced, name="judged", evaluators=[graded],
         dataset=Dataset(name="judged", cases=list(labelled),
                         report_evaluators=[ConfusionMatrixEvaluator()]),
         metric=ev.Metric("quality", "good", where="answered", human="human", budget=0.9,
                          coverage=ev.Metric("answered", "answered")))
rude = ev.Metric("rudeness", "rude", higher_is_better=False, budget=0.05)
ev.sweep(skilled, name="one", cases=CASES, metric=RIGHT)
ev.sweep(skilled, name="eight", cases=CASES, metric=RIGHT, guardrail=rude, slices=["topic"],
         skill=[3, 6, 9, 12, 15, 18, 21, 30])
ev.sweep(skilled, name="numeric", cases=CASES, skill=[10, 30], baseline=10, slices=["topic"],
         metric=ev.Metric("latency", "seconds", higher_is_better=False))
ev.sweep(skilled, name="pooled", cases=CASES, skill=[10, 30], slices=["topic"],
         metric=ev.Metric("pooled", lambda rows: rows["right"].mean(), range=(0, 1)))
ev.sweep(flaky, name="errors", cases=CASES, metric=RIGHT, model=["old", "new"], repeats=3,
         retries=0)
ev.sweep(echo, name="unscored", cases=CASES, style=["a", "b"])
ev.sweep(wordy, name="markup", cases=[dict(case, topic=MARKUP) for case in CASES], slices=["topic"],
         metric=ev.Metric(MARKUP, "right"), style=["plain", MARKUP])
"""


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    offline = [
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
