"""The model behind the agent. Set REFUNDS_MODEL to any pydantic-ai model name to use a real one."""

import os
import re

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel


async def stand_in(messages, info) -> ModelResponse:
    """Not a language model: it follows the few rules that it can find in the prompt."""
    prompt, asked = messages[0].instructions, messages[0].parts[-1].content
    parts = [part for message in messages for part in message.parts]
    results = {part.tool_name: part.content for part in parts if isinstance(part, ToolReturnPart)}
    order = re.search(r"A\d+", asked)[0]

    if "refund" in results:
        part = TextPart(f"I am sorry about that. I have refunded {order}.")
    elif "check_order" not in results and ("Always check" in prompt or "?" in asked):
        part = ToolCallPart("check_order", {"order": order})
    elif reason := objection(prompt, results.get("check_order")):
        part = TextPart(f"I cannot refund {order}: {reason}.")
    else:
        part = ToolCallPart("refund", {"order": order})
    return ModelResponse([part])


def objection(prompt: str, order: dict | None) -> str | None:
    if order is None:
        return None
    if order["status"] != "delivered":
        return f"its status is {order['status']}"
    limit = re.search(r"(\d+) days", prompt)
    if limit and int(order["days"]) > int(limit[1]):
        return f"it was delivered more than {limit[0]} ago"
    return None


MODEL = os.environ.get("REFUNDS_MODEL") or FunctionModel(stand_in, model_name="stand-in")
