"""Every format, a trace and a list of messages read as the same turns."""

import asyncio
import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.provider import Answer
from support.provider import Request as Received
from support.provider_replies import reply_to

from oryxeval.requests.conversations import Turn, from_messages, from_requests, from_trace
from oryxeval.requests.formats import read_reply, recognise
from oryxstore.records import Request

OSLO, ID = {"city": "Oslo"}, "call_1_0"
STORY = [
    ("system", "Be brief.", None, None),
    ("user", "Weather?", None, None),
    ("assistant", "Looking.", None, None),
    ("tool_call", "", "weather", OSLO),
    ("tool_result", "rain", "weather", None),
    ("assistant", "It rains.", None, None),
]


def said(role, content, **more):
    return {"role": role, "content": content} | more


SYSTEM, USER = said("system", "Be brief."), said("user", "Weather?")
FUNCTION = {"name": "weather", "arguments": '{ "city":"Oslo" }'}
CHAT = [
    said(
        "assistant", "Looking.", tool_calls=[{"id": ID, "type": "function", "function": FUNCTION}]
    ),
    said("tool", "rain", tool_call_id=ID),
]
RESPONSES = [
    said("assistant", [{"type": "output_text", "text": "Looking."}], type="message"),
    {"type": "function_call", "call_id": ID} | FUNCTION,
    {"type": "function_call_output", "call_id": ID, "output": "rain"},
]
USE = {"type": "tool_use", "id": ID, "name": "weather", "input": OSLO}
MESSAGES = [
    said("assistant", [{"type": "text", "text": "Looking."}, USE]),
    said("user", [{"type": "tool_result", "tool_use_id": ID, "content": "rain"}]),
]
CONVERSE = [
    said("user", [{"text": "Weather?"}, {"cachePoint": {"type": "default"}}]),
    said("assistant", [{"text": "Looking."}, {"toolUse": {"toolUseId": ID} | USE}]),
    said("user", [{"toolResult": {"toolUseId": ID, "content": [{"text": "rain"}]}}]),
]
GEMINI = [
    {"role": "user", "parts": [{"text": "Weather?"}]},
    {
        "role": "model",
        "parts": [{"text": "Looking."}, {"functionCall": {"name": "weather", "args": OSLO}}],
    },
    {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": "rain"}}]},
]
OLLAMA = [
    said(
        "assistant", "Looking.", tool_calls=[{"function": {"name": "weather", "arguments": OSLO}}]
    ),
    said("tool", "rain", tool_name="weather"),
]
INSTRUCTION = {"systemInstruction": {"role": "user", "parts": [{"text": "Be brief."}]}}
# A path, its streamed form, the fixed fields, and the field that holds the history, with it.
FORMATS = [
    ("/chat/completions", None, {}, "messages", [SYSTEM, USER, *CHAT]),
    ("/responses", None, {"instructions": "Be brief."}, "input", [USER, *RESPONSES]),
    ("/v1/messages", None, {"system": "Be brief."}, "messages", [USER, *MESSAGES]),
    (
        "/model/m/invoke",
        "/model/m/invoke-with-response-stream",
        {"system": "Be brief."},
        "messages",
        [USER, *MESSAGES],
    ),
    (
        "/model/m/converse",
        "/model/m/converse-stream",
        {"system": [{"text": "Be brief."}]},
        "messages",
        CONVERSE,
    ),
    (
        "/models/m:generateContent",
        "/models/m:streamGenerateContent?alt=sse",
        INSTRUCTION,
        "contents",
        GEMINI,
    ),
    ("/api/chat", None, {}, "messages", [SYSTEM, USER, *OLLAMA]),
]
LOOKING = Answer("Looking.", [("weather", OSLO)])


def record(path, data, answer, cut=None):
    body = json.dumps({"model": "m"} | data).encode()
    answer = Answer(answer) if isinstance(answer, str) else answer
    answer.version = "m"
    content_type, pieces = reply_to(Received("POST", path, {}, body, number=1), answer)
    asked, reply = recognise("POST", path, body), b"".join(pieces[:cut])
    usage = read_reply(asked, path, content_type, reply)
    return Request(
        **dict.fromkeys(Request._fields)
        | {"format": asked.format, "model": asked.model, "duration": 0.5, "error": usage.error}
        | {"body": body.decode(), "reply": reply.decode(errors="surrogateescape")}
        | {"content_type": content_type, "input_tokens": usage.figures.get("input_tokens")}
    )


def chat(messages, answer, **options):
    return record("/chat/completions", {"messages": messages, "stream": True}, answer, **options)


def story(turns):
    return [(turn.kind, turn.text, turn.tool, turn.arguments) for turn in turns]


def texts(*requests):
    return [turn.text for turn in from_requests(requests)]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("path", "streamed", "fixed", "field", "history"), FORMATS)
def test_an_agent_reads_the_same_in_every_format(path, streamed, fixed, field, history, stream):
    path = streamed if stream and streamed else path
    fixed = fixed | {"stream": stream, "stream_options": {"include_usage": True}}
    opening = history[: 2 if history[0] is SYSTEM else 1]
    turns = from_requests(
        [
            record(path, fixed | {field: opening}, LOOKING),
            record(path, fixed | {field: history}, "It rains."),
        ]
    )
    assert story(turns) == STORY
    assert [turn.model for turn in turns] == [None, None, "m", "m", None, "m"]
    assert [turn.input_tokens for turn in turns] == [None, None, 100, None, None, 100]
    assert sum(turn.seconds or 0 for turn in turns) == 1


def test_history_that_is_trimmed_or_given_a_new_system_prompt_is_not_repeated():
    one, two, yes = said("assistant", "one"), said("assistant", "two"), said("user", "yes")
    assert texts(
        chat([SYSTEM, USER], "one"),
        chat([SYSTEM, USER, one, yes], "two"),
        chat([said("system", "Sum up."), yes, two, yes], "three"),
    ) == ["Be brief.", "Weather?", "one", "yes", "two", "Sum up.", "yes", "three"]


def test_a_tool_that_is_called_again_with_the_same_result_shows_each_time():
    turns = from_requests(chat([SYSTEM, USER, *CHAT * n], LOOKING) for n in range(3))
    assert story(turns) == STORY[:2] + STORY[2:5] * 2 + STORY[2:4]


def test_separate_steps_are_shown_whole():
    steps = chat([SYSTEM, USER], "one"), chat([said("system", "Be long."), USER], "two")
    assert texts(*steps) == ["Be brief.", "Weather?", "one", "Be long.", "Weather?", "two"]


def test_a_conversation_kept_on_the_server_shows_its_instructions_once():
    first = {"instructions": "Be brief.", "input": "Weather?"}
    second = first | {"input": RESPONSES[-1:], "previous_response_id": "resp_1"}
    requests = record("/responses", first, LOOKING), record("/responses", second, "It rains.")
    assert story(from_requests(requests)) == STORY


def test_a_broken_reply_keeps_what_arrived_and_its_retry_repeats_nothing():
    turns = from_requests([chat([USER], "abcd", cut=1), chat([USER], "abcd")])
    assert [(turn.kind, turn.text) for turn in turns] == [
        ("user", "Weather?"),
        ("assistant", "ab"),
        ("error", "the reply is cut off or unfinished"),
        ("assistant", "abcd"),
    ]


def test_an_embedding_and_a_users_own_endpoint_have_turns():
    embedding = record("/embeddings", {"input": "rain"}, "")
    own = embedding._replace(format="other", body="a=1", reply="ok", content_type=None)
    assert [(turn.kind, turn.text) for turn in from_requests([embedding, own])] == [
        ("other", "rain"),
        ("user", "a=1"),
        ("assistant", "ok"),
    ]


PNG = base64.b64encode(bytes(3000)).decode()


@pytest.mark.parametrize(
    "image",
    [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
        {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
        {"inlineData": {"mimeType": "image/png", "data": PNG}},
        {"image": {"format": "png", "source": {"bytes": PNG}}},
    ],
)
def test_an_image_is_a_short_reference(image):
    linked = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    [turn] = from_messages([said("user", [{"type": "text", "text": "See"}, image, linked])])
    assert (turn.text, turn.attachments[1]) == ("See", "https://example.com/a.png")
    assert turn.attachments[0].removeprefix("image/")[:-8] == "png, 3,000 bytes, "


@pytest.mark.parametrize(
    "message",
    [
        said("assistant", None, reasoning_content="Hmm."),
        said("assistant", [{"type": "thinking", "thinking": "Hmm.", "signature": "x"}]),
        said("assistant", [{"reasoningContent": {"reasoningText": {"text": "Hmm."}}}]),
        {"role": "model", "parts": [{"text": "Hmm.", "thought": True}]},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm."}]},
    ],
)
def test_reasoning_is_a_turn_of_its_own(message):
    assert from_messages([USER, message])[1:] == [Turn("reasoning", "Hmm.")]


def test_only_an_output_that_is_a_chat_is_a_conversation():
    assert story(from_messages([SYSTEM, USER, *CHAT, said("assistant", "It rains.")])) == STORY
    langchain = [
        {"type": "human", "content": "Weather?"},
        {"type": "ai", "content": "Looking.", "tool_calls": [{"name": "weather", "args": OSLO}]},
        {"type": "tool", "content": "rain", "name": "weather"},
    ]
    assert story(from_messages({"messages": langchain})) == STORY[1:5]
    for output in ["text", ["a"], [{"role": "user", "name": "Ann"}], {"messages": 3}, None]:
        assert from_messages(output) == []


def test_a_pydantic_ai_run_reads_the_same_from_its_trace_and_its_messages():
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from pydantic import TypeAdapter
    from pydantic_ai import Agent, InstrumentationSettings, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_evals.otel import SpanNode

    def weather(city: str):
        return "rain"

    def model(messages, info):
        looking = [TextPart("Looking."), ToolCallPart("weather", OSLO)]
        return ModelResponse(looking if len(messages) == 1 else [TextPart("It rains.")])

    tracer, exporter = TracerProvider(), InMemorySpanExporter()
    tracer.add_span_processor(SimpleSpanProcessor(exporter))
    agent = Agent(FunctionModel(model, model_name="m"), instructions="Be brief.", tools=[weather])
    agent.instrument = InstrumentationSettings(tracer_provider=tracer)
    run = asyncio.run(agent.run("Weather?"))
    spans = [SpanNode.from_readable_span(span) for span in exporter.get_finished_spans()]
    turns = from_trace(TypeAdapter(list[SpanNode]).dump_json(spans).decode())
    assert story(turns) == STORY
    assert turns[-1].model == "m"
    assert sum(turn.input_tokens or 0 for turn in turns) == run.usage.input_tokens
    assert story(from_messages(json.loads(run.all_messages_json()))) == STORY


NAMES = "role content parts type text choices delta message tool_calls index output candidates"
NAMES += " messages function arguments done response toolUse toolResult image source data input"
WORDS = ["user", "assistant", "tool", "image", "tool_use", "tool_result", "reasoning", "", "{"]
ODD = st.recursive(
    st.none() | st.integers(0, 1) | st.sampled_from(WORDS),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(NAMES.split()), inner),
    max_leaves=25,
)


@given(ODD, st.lists(ODD))
def test_odd_data_raises_nothing(body, events):
    request = chat([USER], "")._replace(
        body=json.dumps({"messages": body}), reply=json.dumps(events)
    )
    for turn in [*from_requests([request, request]), *from_messages(events)]:
        assert isinstance(turn.text, str)
