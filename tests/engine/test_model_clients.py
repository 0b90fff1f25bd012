"""The real OpenAI client, a pydantic-ai agent and `LLMJudge`, against a service that falters."""

import json
import time

import pytest
from support.provider import Answer

KEY = "sk-planted-0123456789abcdefghij"


class Faltering:
    """Uses the first tool once, if there is one, and then repeats the last message in capitals.

    `faults` maps a request's number to a status, or to "hang".
    """

    def __init__(self):
        self.faults, self.arrivals, self.answers = {}, [], []

    @property
    def answered(self):
        return len(self.answers)

    def __call__(self, request):
        self.arrivals.append(time.monotonic())
        if fault := self.faults.get(request.number):
            headers = {"Retry-After": "1"} if fault == 429 else {}
            refusal = Answer(f"not now, {KEY}", status=fault, headers=headers)
            return Answer(delay=60) if fault == "hang" else refusal
        self.answers.append(request)
        last = request.data["messages"][-1]
        if not request.data.get("tools") or last["role"] == "tool":
            return last["content"].upper()
        tool = request.data["tools"][0]["function"]
        grade = {"reason": "loud", "pass": True, "score": 1.0}
        grading = "pass" in tool["parameters"]["properties"]
        return Answer(tools=[(tool["name"], grade if grading else {"city": "Oslo"})])


@pytest.fixture
def server(folder, provider):
    folder.env |= {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": KEY}
    provider.steer = Faltering()
    return provider.steer


def sweep(folder):
    done = folder.oryx("sweep", "eval.py", "--format", "json")
    return json.loads(done.stdout)[0], done.stderr


CLIENT = """
    import openai
    import oryxeval as ev

    client = openai.OpenAI(max_retries=0)

    def shout(text):
        messages = [{"role": "user", "content": text}]
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages)
        return reply.choices[0].message.content

    def correct(ctx):
        return ctx.output == ctx.inputs.upper()

    ev.sweep(shout, cases=[{"input": f"case {n}"} for n in range(20)], evaluators=[correct],
             timeout=2, concurrency=2)
"""


def test_the_sweep_slows_down_and_loses_no_case(folder, server):
    folder.write("eval.py", CLIENT)
    server.faults = {2: "hang", 5: 429, 6: 429, 7: 429, 10: 500, 14: 503}
    verdict, _ = sweep(folder)
    assert verdict["primary"]["arms"][0]["passes"] == server.answered == 20
    assert server.arrivals[7] - server.arrivals[4] >= 2


def test_a_bad_key_costs_one_request_and_is_not_repeated_back(folder, server):
    folder.write("eval.py", CLIENT)
    server.faults = {1: 401}
    message = folder.oryx("sweep", "eval.py", code=5).stderr
    assert len(server.arrivals) == 1
    assert "AuthenticationError" in message
    assert KEY not in message + json.dumps(folder.query("select error from outputs"))


AGENT = """
    from openai import AsyncOpenAI
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_evals.evaluators import LLMJudge, ToolCorrectness
    import oryxeval as ev

    provider = OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0))
    agent = Agent(OpenAIChatModel("gpt-4o-mini", provider=provider), instructions="Be brief.")

    @agent.tool_plain
    def weather(city: str) -> str:
        return f"rain in {city}"

    async def ask(question):
        return (await agent.run(question)).output

    judge = LLMJudge(rubric="It is loud.", model=OpenAIChatModel("gpt-4o", provider=provider))
    ev.sweep(ask, cases=[{"input": f"question {n}"} for n in range(5)], concurrency=1,
             evaluators=[judge, ToolCorrectness(expected_tools=["weather"])])
"""


def test_an_agent_and_its_judge_are_measured_and_paid_for_once(folder, server):
    folder.write("eval.py", AGENT)
    server.faults = {3: 429, 5: 500}  # the first judge call, and the start of the second case
    verdict, bill = sweep(folder)
    assert "new 5 · judge calls 5" in bill
    assert server.answered == 5 * 2 + 5
    assert [
        reading["arms"][0]["passes"] for reading in (verdict["primary"], *verdict["others"])
    ] == [5, 5]
    usage = {column: arms["default"] for column, arms in verdict["usage"].items()}
    assert (usage["input_tokens"], usage["output_tokens"]) == (1000, 100)
    assert 0 < usage["cost"] < usage["judge_cost"]

    folder.edit("eval.py", '["weather"]', '["calendar"]')
    verdict, bill = sweep(folder)
    assert (server.answered, verdict["others"][0]["arms"][0]["passes"]) == (15, 0)

    folder.edit("eval.py", "It is loud.", "It is very loud.")
    sweep(folder)
    assert server.answered == 20

    folder.edit("eval.py", "rain in", "snow in")
    (status,) = json.loads(folder.oryx("status", "eval.py", "--format", "json").stdout)
    assert status["cost"] == pytest.approx(usage["cost"] + usage["judge_cost"])
    assert status["arms"][0]["reasons"] == ["eval.py: weather changed"]
