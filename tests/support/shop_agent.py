"""A tool-calling agent on the OpenAI client, and a model on loopback that obeys its prompt."""

import json

from support.provider import Answer

AGENT = """
    import json
    from pathlib import Path

    import openai

    import oryxeval as ev

    CLIENT = openai.OpenAI()
    ORDERS = {"A1": "delivered", "A2": "in transit", "A3": "delivered", "A4": "in transit"}
    TOOLS = [{"type": "function", "function": {"name": name}} for name in ("lookup", "refund")]


    def use(tool, order):
        return {"status": ORDERS[order]} if tool == "lookup" else {"refunded": order}


    def agent(inputs):
        messages = [
            {"role": "system", "content": Path("prompt.md").read_text()},
            {"role": "user", "content": inputs["question"]},
        ]
        ask = CLIENT.chat.completions.create
        while True:
            reply = ask(model="gpt-4o-mini", messages=messages, tools=TOOLS)
            message = reply.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                result = json.dumps(use(call.function.name, **json.loads(call.function.arguments)))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


    def right(ctx):
        return ctx.output == ctx.expected_output


    cases = ev.load_cases("cases.csv", inputs=["question"])
    ev.sweep(agent, name="shop", cases=cases, evaluators=[right], metric="right")
"""
CASES = """
    name,question,expected,topic
    broken,Please refund A1,Refunded.,refund
    early,Please refund A2,It is still on its way.,refund
    late,Where is A3,It was delivered.,status
    impatient,Please refund A4,It is still on its way.,refund
    typo,Where is A9,No such order.,status
    curious,Where is A2,It is still on its way.,status
"""
PROMPT = (
    "You help the customers of a small online shop.\nBe brief, and use the tools that you have.\n"
)
CAREFUL = PROMPT.replace("Be brief,", "Check each order first,")


def model(request):
    """Refunds at once, unless the prompt says to check the order first."""
    system, user, *rest = request.data["messages"]
    order = {"order": user["content"][-2:]}
    wants_refund = "refund" in user["content"]
    last = json.loads(rest[-1]["content"]) if rest else None
    if last is None:
        hasty = wants_refund and "Check" not in system["content"]
        return Answer(tools=[("refund" if hasty else "lookup", order)])
    if "refunded" in last:
        return "Refunded."
    if last["status"] == "in transit":
        return "It is still on its way."
    return Answer(tools=[("refund", order)]) if wants_refund else "It was delivered."


def set_up(repo, provider):
    provider.steer = model
    repo.env |= {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "test"}
    repo.write("shop.py", AGENT)
    repo.write("cases.csv", CASES)
    repo.write("prompt.md", PROMPT)
    repo.write(".oryx/config.toml", 'evals = ["shop.py"]\n')
    repo.commit("Add the agent")
