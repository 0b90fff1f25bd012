"""What each provider's API sends back, whole or as a stream, for `support.provider`."""

import base64
import json
import struct
import zlib

JSON, SSE = "application/json", "text/event-stream"
NDJSON, AWS = "application/x-ndjson", "application/vnd.amazon.eventstream"


def reply_to(request, answer):
    """The content type and the pieces of a reply. A plain reply has one piece."""
    return WRITERS[request.format](request, answer)


def plain(data):
    return JSON, [json.dumps(data).encode()]


def sse(events, named=False):
    def frame(event):
        name = f"event: {event['type']}\n" if named else ""
        return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()

    return SSE, [frame(event) for event in events]


def aws_frame(name, payload, kind="event"):
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": JSON}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = json.dumps(payload).encode()
    message = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]] if text else []


def calls(request, answer):
    """The tool calls to make, each with an id, its name and its arguments."""
    return [(f"call_{request.number}_{n}", *call) for n, call in enumerate(answer.tools)]


def openai_usage(answer, sent, received):
    return {
        f"{sent}_tokens": answer.input_tokens,
        f"{received}_tokens": answer.output_tokens,
        "total_tokens": answer.input_tokens + answer.output_tokens,
        f"{sent}_tokens_details": {"cached_tokens": answer.cached_tokens},
        f"{received}_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
    }


def chat(request, answer):
    head = {"id": f"chatcmpl-{request.number}", "created": 1, "model": answer.version}
    usage = {"usage": openai_usage(answer, "prompt", "completion")}
    tools = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        for id, name, args in calls(request, answer)
    ]
    finish = "tool_calls" if tools else "stop"
    if not request.stream:
        message = {"role": "assistant", "content": answer.text or None}
        message |= {"tool_calls": tools} if tools else {}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return plain(head | {"object": "chat.completion", "choices": [choice]} | usage)
    head["object"] = "chat.completion.chunk"
    deltas = [{"role": "assistant", "content": part} for part in halves(answer.text)]
    deltas += [{"role": "assistant", "tool_calls": [{"index": n} | t]} for n, t in enumerate(tools)]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    events = [head | {"choices": [choice]} for choice in choices]
    if (request.data.get("stream_options") or {}).get("include_usage"):
        events.append(head | {"choices": []} | usage)
    return sse([*events, "[DONE]"])


def completions(request, answer):
    data = {"id": f"cmpl-{request.number}", "object": "text_completion", "created": 1}
    data["choices"] = [{"index": 0, "text": answer.text, "finish_reason": "stop"}]
    data |= {"model": answer.version, "usage": openai_usage(answer, "prompt", "completion")}
    return sse([data, "[DONE]"]) if request.stream else plain(data)


def responses(request, answer):
    part = {"type": "output_text", "text": answer.text, "annotations": []}
    message = {"type": "message", "id": f"msg_{request.number}", "role": "assistant"}
    output = [message | {"status": "completed", "content": [part]}] if answer.text else []
    output += [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name}
        | {"arguments": json.dumps(args), "status": "completed"}
        for id, name, args in calls(request, answer)
    ]
    head = {"id": f"resp_{request.number}", "object": "response", "created_at": 1, "error": None}
    head |= {"model": answer.version, "tools": [], "tool_choice": "auto", "metadata": {}}
    head |= {"parallel_tool_calls": True}
    usage = openai_usage(answer, "input", "output")
    whole = head | {"status": "completed", "output": output, "usage": usage}
    if not request.stream:
        return plain(whole)
    events = [("created", {"response": head | {"status": "in_progress", "output": []}})]
    for index, item in enumerate(output):
        at = {"output_index": index}
        if item["type"] == "message":
            inside = at | {"item_id": item["id"], "content_index": 0, "logprobs": []}
            events += [
                ("output_item.added", at | {"item": item | {"content": []}}),
                ("content_part.added", inside | {"part": part | {"text": ""}}),
                *(("output_text.delta", inside | {"delta": text}) for text in halves(answer.text)),
                ("output_text.done", inside | {"text": answer.text}),
                ("content_part.done", inside | {"part": part}),
            ]
        else:
            events.append(("output_item.added", at | {"item": item}))
        events.append(("output_item.done", at | {"item": item}))
    events.append(("completed", {"response": whole}))
    numbered = enumerate(events)
    return sse(
        [{"type": f"response.{name}", "sequence_number": n} | e for n, (name, e) in numbered], True
    )


def anthropic_events(request, answer):
    """A whole message, and the events that stream it."""
    blocks = [{"type": "text", "text": answer.text}] if answer.text else []
    blocks += [
        {"type": "tool_use", "id": id, "name": name, "input": args}
        for id, name, args in calls(request, answer)
    ]
    usage = {"input_tokens": answer.input_tokens - answer.cached_tokens, "output_tokens": 1}
    usage |= {"cache_read_input_tokens": answer.cached_tokens, "cache_creation_input_tokens": 0}
    final = {"output_tokens": answer.output_tokens}
    stop = {"stop_reason": "tool_use" if answer.tools else "end_turn", "stop_sequence": None}
    head = {"id": f"msg_{request.number}", "type": "message", "role": "assistant"}
    head |= {"model": answer.version, "content": [], "stop_reason": None, "usage": usage}
    events = [{"type": "message_start", "message": head}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": text} for text in halves(block["text"])]
        else:
            empty = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": stop, "usage": final}, {"type": "message_stop"}]
    return head | stop | {"content": blocks, "usage": usage | final}, events


def messages(request, answer):
    whole, events = anthropic_events(request, answer)
    return sse(events, named=True) if request.stream else plain(whole)


def invoke(request, answer):
    whole, events = anthropic_events(request, answer)
    if not request.stream:
        return plain(whole)
    metrics = {"inputTokenCount": answer.input_tokens, "outputTokenCount": answer.output_tokens}
    events[-1]["amazon-bedrock-invocationMetrics"] = metrics
    packed = (base64.b64encode(json.dumps(event).encode()).decode() for event in events)
    return AWS, [aws_frame("chunk", {"bytes": event}) for event in packed]


def converse(request, answer):
    tools = [{"toolUseId": id, "name": n, "input": args} for id, n, args in calls(request, answer)]
    usage = {"inputTokens": answer.input_tokens - answer.cached_tokens}
    usage |= {"cacheReadInputTokens": answer.cached_tokens, "outputTokens": answer.output_tokens}
    usage["totalTokens"] = answer.input_tokens + answer.output_tokens
    tail = {"usage": usage, "metrics": {"latencyMs": 1}}
    stop = {"stopReason": "tool_use" if tools else "end_turn"}
    if not request.stream:
        content = [{"text": answer.text}] * bool(answer.text) + [{"toolUse": t} for t in tools]
        return plain(
            {"output": {"message": {"role": "assistant", "content": content}}} | stop | tail
        )
    events = [("messageStart", {"role": "assistant"})]
    for text in halves(answer.text):
        events.append(("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": text}}))
    events += [("contentBlockStop", {"contentBlockIndex": 0})] * bool(answer.text)
    for index, tool in enumerate(tools, bool(answer.text)):
        at, arguments = {"contentBlockIndex": index}, json.dumps(tool.pop("input"))
        events += [
            ("contentBlockStart", at | {"start": {"toolUse": tool}}),
            ("contentBlockDelta", at | {"delta": {"toolUse": {"input": arguments}}}),
            ("contentBlockStop", at),
        ]
    events += [("messageStop", stop), ("metadata", tail)]
    return AWS, [aws_frame(*event) for event in events]


def gemini(request, answer):
    usage = {"promptTokenCount": answer.input_tokens}
    usage["candidatesTokenCount"] = answer.output_tokens - answer.reasoning_tokens
    usage["thoughtsTokenCount"] = answer.reasoning_tokens
    usage["cachedContentTokenCount"] = answer.cached_tokens
    usage["totalTokenCount"] = answer.input_tokens + answer.output_tokens

    def event(parts, last):
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}}
        candidate |= {"finishReason": "STOP"} if last else {}
        counts = usage if last else {"promptTokenCount": answer.input_tokens}
        return {"candidates": [candidate], "modelVersion": answer.version, "usageMetadata": counts}

    texts = halves(answer.text) if request.stream else [answer.text] * bool(answer.text)
    parts = [{"text": text} for text in texts]
    parts += [{"functionCall": {"name": name, "args": args}} for name, args in answer.tools]
    if not request.stream:
        return plain(event(parts, True))
    events = [event([part], n == len(parts)) for n, part in enumerate(parts, 1)]
    return sse(events) if "alt=sse" in request.path else plain(events)


def ollama(request, answer):
    def event(text, **more):
        message = {"role": "assistant", "content": text} | more
        said = {"message": message} if "messages" in request.data else {"response": text}
        return {"model": answer.version, "done": False} | said

    tools = [{"function": {"name": name, "arguments": args}} for name, args in answer.tools]
    last = event("" if request.stream else answer.text, **({"tool_calls": tools} if tools else {}))
    last |= {"done": True, "done_reason": "stop"}
    last |= {"prompt_eval_count": answer.input_tokens, "eval_count": answer.output_tokens}
    if not request.stream:
        return plain(last)
    return NDJSON, [f"{json.dumps(e)}\n".encode() for e in [*map(event, halves(answer.text)), last]]


def vectors(request, texts):
    count = len(texts) if isinstance(texts, list) and not isinstance(texts[0], int) else 1
    return [[float(request.number), float(n), 0.5] for n in range(count)]


def embeddings(request, answer):
    found = vectors(request, request.data["input"])
    if request.data.get("encoding_format") == "base64":
        found = [base64.b64encode(struct.pack("<3f", *vector)).decode() for vector in found]
    data = [{"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(found)]
    usage = {"prompt_tokens": answer.input_tokens, "total_tokens": answer.input_tokens}
    return plain({"object": "list", "model": answer.version, "data": data, "usage": usage})


def gemini_embeddings(request, answer):
    found = [{"values": vector} for vector in vectors(request, request.data.get("requests"))]
    return plain({"embeddings": found} if "requests" in request.data else {"embedding": found[0]})


def ollama_embeddings(request, answer):
    data = {"model": answer.version, "embeddings": vectors(request, request.data["input"])}
    return plain(data | {"prompt_eval_count": answer.input_tokens})


def rerank(request, answer):
    ranks = range(len(request.data["documents"]))
    results = [{"index": n, "relevance_score": 1 / (request.number + n)} for n in ranks]
    usage = {"total_tokens": answer.input_tokens}
    return plain({"model": answer.version, "results": results, "usage": usage})


WRITERS = {
    writer.__name__.replace("_", "-"): writer
    for writer in (
        *(chat, completions, responses, messages, invoke, converse, gemini, ollama, rerank),
        *(embeddings, gemini_embeddings, ollama_embeddings),
    )
}
