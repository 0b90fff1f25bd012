"""Does a more detailed prompt route support tickets better, without paging anyone needlessly?"""

import re
from pathlib import Path

from model import complete

import oryxeval as ev

HERE = Path(__file__).parent


async def route(ticket: str, prompt: str) -> str:
    instructions = (HERE / "prompts" / f"{prompt}.md").read_text()
    reply = await complete(instructions, ticket)
    queue = re.search("technical|billing|account|shipping|urgent", reply.lower())
    return queue[0] if queue else reply


def check(ctx) -> dict[str, bool]:
    return {
        "correct": ctx.output == ctx.expected_output,
        "paged": ctx.output == "urgent",
        "routine": ctx.expected_output != "urgent",
    }


result = ev.sweep(
    route,
    name="router",
    cases=ev.load_cases(HERE / "cases.csv", inputs="ticket"),
    prompt=["terse", "detailed"],
    evaluators=[check],
    metric=ev.Metric("accuracy", "correct"),
    guardrail=ev.Metric(
        "false alarms", "paged", where="routine", higher_is_better=False, budget=0.10
    ),
    slices=["channel"],
)
result.verdict()
