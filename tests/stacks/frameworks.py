"""The heavy frameworks pay for a request once. Run with `make test-stacks`."""

import json

import pytest
from applications import DSPY, LANGCHAIN, LITELLM, OPENAI_AGENTS
from support.provider import Answer, Provider

# Each of these would otherwise fetch something from the internet, or report to it.
OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "ANONYMIZED_TELEMETRY": "False",
    "AWS_EC2_METADATA_DISABLED": "true",
}
CASES = 3
# Dollars for a request of 100 input and 10 output tokens, from the list prices for a million.
GPT, CLAUDE = (100 * 0.15 + 10 * 0.6) / 1e6, (100 * 1 + 10 * 5) / 1e6
SWEEPS = """
    import inspect, json
    import oryxeval as ev

    def edited(function):
        def call(text):
            return "before: " + function(text)

        async def async_call(text):
            return "before: " + await function(text)

        return async_call if inspect.iscoroutinefunction(function) else call

    found = {}
    for function in [FUNCTIONS]:
        cases = [{"input": f"{function.__name__} {n}"} for n in range(CASES)]
        rows = ev.sweep(edited(function), cases=cases, name=function.__name__, confirm=False).df
        columns = ["output", "input_tokens", "output_tokens", "cost"]
        found[function.__name__] = rows[columns].to_dict("list")
    print(json.dumps(found))
"""


def steer(request):
    if request.data.get("tools") and "rain in" not in request.text:
        return Answer(tools=[("weather", {"city": "Oslo"})])
    if "<answer>" in request.text:  # DSPy's format
        return f"<answer>reply {request.number}</answer>"
    return None


@pytest.fixture
def provider(folder, tmp_path):
    folder.env |= OFFLINE | {"DSPY_CACHEDIR": str(tmp_path / "dspy")}
    with Provider(steer) as provider:
        yield provider


def run(folder):
    return json.loads(folder.python("eval.py").stdout.splitlines()[-1])


def records(folder):
    counts = "select (select count(*) from outputs) calls, (select count(*) from requests) requests"
    return folder.query(counts)


@pytest.mark.parametrize(
    ("application", "requests"),
    [
        (
            LITELLM,
            dict.fromkeys(
                ["plain", "streamed", "routed", "routed_async", "claude_async_streamed"], 1
            ),
        ),
        (
            LANGCHAIN,
            {"by_agent": 2, "by_agent_async": 2, "by_graph": 2, "batched": 2, "streamed": 1},
        ),
        (DSPY, {"predicted": 1, "predicted_async": 1, "streamed": 1}),
        (OPENAI_AGENTS, {"ran": 2, "streamed": 2}),
    ],
    ids=["litellm", "langchain", "dspy", "openai-agents"],
)
def test_a_framework_pays_once_and_its_cost_is_known(folder, provider, application, requests):
    sweeps = SWEEPS.replace("FUNCTIONS", ", ".join(requests)).replace("CASES", str(CASES))
    folder.write("eval.py", application.replace("URL", repr(provider.url)) + sweeps)
    first = run(folder)
    assert provider.paid() == CASES * sum(requests.values())
    for name, count in requests.items():
        assert len(set(first[name]["output"])) == CASES
        assert first[name]["input_tokens"] == [100 * count] * CASES
        assert first[name]["output_tokens"] == [10 * count] * CASES
        cost = count * (CLAUDE if "claude" in name else GPT)
        assert first[name]["cost"] == pytest.approx([cost] * CASES)
    stored = records(folder)
    assert stored[0]["requests"] == CASES * sum(requests.values())

    assert run(folder) == first
    assert provider.paid() == 0
    unchanged = records(folder)

    folder.edit("eval.py", "before: ", "after: ")
    assert run(folder) == json.loads(json.dumps(first).replace("before: ", "after: "))
    assert provider.paid() == 0
    assert unchanged == stored


BESIDE = """
    import httpx, respx, vcr
    import oryxeval as ev
    from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
    from opentelemetry.instrumentation.threading import ThreadingInstrumentor
    from opentelemetry.sdk.trace import TracerProvider

    def sweep(edition):
        def ask(text):
            body = {"model": "gpt-4o-mini", "messages": [text]}
            return edition + httpx.post(URL + "/v1/chat/completions", json=body).json()["id"]

        return ev.sweep(ask, cases=[{"input": "one"}], confirm=False).df["output"][0]

    original = httpx.HTTPTransport.handle_request
    with respx.mock:
        respx.post().respond(json={"id": "mock", "choices": [{"message": {}}]})
        assert sweep("a ") == "a mock"
    HTTPXClientInstrumentor().instrument(tracer_provider=TracerProvider())
    ThreadingInstrumentor().instrument()
    assert sweep("b ") == "b chatcmpl-1"
    assert sweep("c ") == "c chatcmpl-1"
    HTTPXClientInstrumentor().uninstrument()
    with vcr.use_cassette("cassette.yaml"):
        assert sweep("d ") == "d chatcmpl-1"
    assert httpx.HTTPTransport.handle_request is original
"""


def test_oryx_works_beside_other_libraries_that_patch_httpx(folder, provider):
    folder.write("eval.py", BESIDE.replace("URL", repr(provider.url)))
    folder.python("eval.py")
    assert provider.paid() == 1
    assert "traceparent" in provider.requests[0].headers


LOGFIRE = """
    import json
    import logfire, openai
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider
    import oryxeval as ev

    client = openai.AsyncOpenAI(base_url=URL + "/v1", api_key="test")
    logfire.configure(send_to_logfire=False, console=False)
    logfire.instrument_pydantic_ai()
    logfire.instrument_openai(client)
    agent = Agent(OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(openai_client=client)))

    async def ask(text):
        return (await agent.run(text)).output

    rows = ev.sweep(ask, cases=[{"input": "one"}], confirm=False).df
    print(json.dumps(rows[["requests", "input_tokens", "output_tokens", "cost"]].values.tolist()))
"""


def test_nothing_is_counted_twice_beside_logfire(folder, provider):
    folder.write("eval.py", LOGFIRE.replace("URL", repr(provider.url)))
    assert run(folder) == [pytest.approx([1, 100, 10, GPT])]
