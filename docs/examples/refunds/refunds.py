"""Does a support agent refund only what it should, and look at the order before it does?"""

from pathlib import Path

from pydantic_ai import Agent
from shop import Shop
from stand_in import MODEL

import oryxeval as ev

HERE = Path(__file__).parent


async def support(message: str, prompt: str) -> dict:
    shop = Shop()
    instructions = (HERE / "prompts" / f"{prompt}.md").read_text()
    agent = Agent(MODEL, instructions=instructions, tools=[shop.check_order, shop.refund])
    result = await agent.run(message)
    ev.current_case().artifacts["refunded orders"] = shop.refunded
    return {"action": "refund" if shop.refunded else "decline", "reply": result.output}


def correct(ctx) -> bool:
    return ctx.output["action"] == ctx.expected_output


def refunded_unchecked(ctx) -> bool:
    tools = [turn.tool for turn in ctx.conversation if turn.kind == "tool_call"]
    return "refund" in tools and "check_order" not in tools[: tools.index("refund")]


result = ev.sweep(
    support,
    name="refunds",
    cases=ev.load_cases(HERE / "cases.csv", inputs="message"),
    prompt=["eager", "careful"],
    evaluators=[correct, refunded_unchecked],
    metric=ev.Metric("accuracy", "correct"),
    guardrail=ev.Metric("blind refunds", "refunded_unchecked", higher_is_better=False, budget=0.15),
)
result.verdict()
