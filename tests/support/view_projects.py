"""Projects whose pages the tests of `oryx view` read, and the browser that opens them."""

import shutil
from base64 import b64decode
from contextlib import contextmanager
from pathlib import Path

from support.provider import Answer

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
MARKUP = "</script><img src=x onerror=\"document.title='ran'\"><!-- {{ 7*7 }} &amp;"
PHOTO = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
FAMILY = "👨‍👩‍👧"

SHAPES = f"""
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_evals import Dataset, increment_eval_metric
from pydantic_evals.evaluators import ConfusionMatrixEvaluator, EvaluationReason

import oryxeval as ev
from oryxeval.evaluators import Preference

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


async def modelled(n, model, prompt):
    skill, price = MODELS[model]
    ev.current_case().record_usage(cost=price * (1 + len(prompt) / 10))
    return dict(right=n * 7 % 30 < skill + len(prompt) // 2, length=n * len(prompt) % 11)


MODELS = {{
    "anthropic:claude-sonnet-4-5-20250929": (24, 0.003),
    "anthropic:claude-haiku-4-5-20251001": (18, 0.001),
    "openai:gpt-4o-mini-2024-07-18": (10, 0.0002),
}}
ev.sweep(modelled, name="nine", cases=CASES, slices=["topic"], model=list(MODELS),
         prompt=["terse", "detailed", "step by step"], metric=[RIGHT, "length"])


async def spaced(n):
    return ["yes", "yes ", "x" * 597 + {FAMILY!r} * 3, "y" * 19_997 + {FAMILY!r}][n % 4]


ev.sweep(spaced, name="edges", cases=[dict(case, expected="yes") for case in CASES],
         evaluators=[lambda ctx: dict(right=ctx.output == "yes")], metric=RIGHT)


async def starred(n, draft):
    return "*" * (2 if draft == "old" else n + 1)


async def by_stars(messages, info):
    first, second = messages[-1].parts[-1].content.split("<output_B>")
    answer = dict(reason="stars", better="A" if first.count("*") > second.count("*") else "B")
    return ModelResponse([ToolCallPart(info.output_tools[0].name, answer)])


ev.sweep(starred, name="preferred", cases=CASES[:3], draft=["old", "new"], baseline="old",
         evaluators=[Preference(FunctionModel(by_stars), "Which has more stars?")])
"""

AGENT = """
import json

import openai
from pydantic_ai import BinaryContent
from pydantic_evals import set_eval_attribute

import oryxeval as ev

CLIENT = openai.OpenAI(max_retries=0)
NAMES = ["check_order", "refund"]
TOOLS = [dict(type="function", function=dict(name=name, parameters={})) for name in NAMES]
PROMPTS = dict(eager="Keep customers happy.", careful="Check the order before any refund.")


def use_tool(name, order):
    if (name, order) == ("check_order", "A3"):
        raise LookupError("the order book is locked")
    return f"{order} was delivered on Tuesday" if name == "check_order" else f"refunded {order}"


def support(inputs, prompt):
    messages = [dict(role="system", content=PROMPTS[prompt])]
    messages.append(dict(role="user", content=inputs["message"]))
    set_eval_attribute("desk", "returns")
    while True:
        reply = CLIENT.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=TOOLS)
        message = reply.choices[0].message
        if not message.tool_calls:
            ev.current_case().artifacts["steps"] = len(messages)
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = use_tool(call.function.name, **json.loads(call.function.arguments))
            messages.append(dict(role="tool", tool_call_id=call.id, content=result))


def checked(ctx):
    return any(turn.tool == "check_order" for turn in ctx.conversation)


photo = BinaryContent(open("photo.png", "rb").read(), media_type="image/png")
cases = [
    dict(name=f"order {n}", inputs=dict(message=f"It came broken. Refund A{n}", photo=photo))
    for n in range(6)
]
ev.sweep(support, name="agent", cases=cases, prompt=list(PROMPTS), evaluators=[checked],
         metric="checked", repeats=2, retries=0)
"""


def support_model(request):
    """Plays the model behind `AGENT`. It checks the order first only if it is told to."""
    system, asked, *rest = request.data["messages"]
    plan = ["check_order"] * ("Check" in system["content"]) + ["refund"]
    done = sum(message["role"] == "tool" for message in rest)
    if done == len(plan):
        return "Your money is on its way."
    return Answer(tools=[(plan[done], {"order": asked["content"].split()[-1]})])


QUIZ = """
from pathlib import Path

import oryxeval as ev

HERE = Path(__file__).parent


async def answer(n, tone):
    words = "".join((HERE / f"{name}.md").read_text() for name in ("shared", tone)).split()
    return dict(right=n < int(words[1]), rude="bluntly" in words and n % 2 == 0)


ev.sweep(answer, name="quiz", cases=[dict(name=f"q{n}", inputs=n) for n in range(40)],
         tone=["calm", "keen"], metric=ev.Metric("accuracy", "right"),
         guardrail=ev.Metric("rudeness", "rude", higher_is_better=False, budget=0.2))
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
