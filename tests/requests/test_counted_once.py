"""A request that a tracer, pydantic-ai or the user also reports is counted once, and in full."""

import json

import pytest
from support.provider import Provider

COST = (100 * 0.15 + 10 * 0.6) / 1e6

# One process, since tracing is global. The user's settings change between its sweeps.
SCRIPT = """
    import itertools, json
    import openai
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider, sampling
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from pydantic_ai import Agent, InstrumentationSettings
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider
    import oryxeval as ev

    client = openai.AsyncOpenAI(base_url=URL + "/v1", api_key="test")
    agent = Agent(OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(openai_client=client)))
    found = {}

    async def ask(text):
        return (await agent.run(text)).output

    async def ask_and_record(text):
        usage = (await agent.run(text)).usage
        ev.current_case().record_usage(
            input_tokens=usage.input_tokens, output_tokens=usage.output_tokens
        )
        return text

    async def ask_inside_a_span(text):  # as an instrumented SDK beneath pydantic-ai reports it
        usage = {"gen_ai.request.model": "gpt-4o-mini", "gen_ai.operation.name": "chat"}
        usage |= {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}
        with trace.get_tracer("own").start_as_current_span("chat", attributes=usage):
            return await ask(text)

    def sweep(name, function=ask):
        cases = [{"input": f"{name} {n}"} for n in range(6)]
        rows = ev.sweep(function, cases=cases, name=name, confirm=False).df
        found[name] = rows[["requests", "input_tokens", "output_tokens", "cost"]].values.tolist()
"""
NO_TRACER = """
    sweep("plain")
    sweep("recorded", ask_and_record)
    sweep("twice traced", ask_inside_a_span)
    print(json.dumps(found))
"""
OWN_TRACER = """
    class EveryOther(sampling.StaticSampler):
        turns = itertools.cycle([sampling.ALWAYS_ON, sampling.ALWAYS_OFF])

        def should_sample(self, *args, **kwargs):
            return next(self.turns).should_sample(*args, **kwargs)

    exporter = InMemorySpanExporter()
    tracer = TracerProvider(sampling.ParentBased(EveryOther(sampling.Decision.DROP)))
    tracer.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(tracer)

    def exported():
        return " ".join(span.to_json() for span in exporter.get_finished_spans())

    sweep("not instrumented")
    assert "gen_ai.request.model" not in exported()
    Agent.instrument_all(InstrumentationSettings(include_content=False))
    sweep("sampled")
    sweep("sampled twice", ask_inside_a_span)
    assert "gen_ai.request.model" in exported()
    assert "reply " not in exported() and "sampled 1" not in exported()
    assert trace.get_tracer_provider() is tracer
    print(json.dumps(found))
"""


@pytest.mark.parametrize("sweeps", [NO_TRACER, OWN_TRACER], ids=["no tracer", "own tracer"])
def test_each_request_is_counted_once(folder, sweeps):
    with Provider() as provider:
        folder.write("eval.py", SCRIPT.replace("URL", repr(provider.url)) + sweeps)
        found = json.loads(folder.python("eval.py").stdout.splitlines()[-1])
    assert provider.paid() == 18
    assert list(found.values()) == [[pytest.approx([1, 100, 10, COST])] * 6] * 3
