"""A stand-in for an OpenAI-compatible service, on loopback, that misbehaves on cue."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ModelServer(ThreadingHTTPServer):
    """`faults` maps a request's number to 429, another status, or "hang"."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.faults = {}
        self.arrivals = []
        self.answered = 0
        self.lock = threading.Lock()
        self.closing = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.arrivals.append(time.monotonic())
            fault = self.server.faults.get(len(self.server.arrivals))
            self.server.answered += fault is None
        if fault == "hang":
            self.server.closing.wait(60)
        elif fault:
            key = self.headers["Authorization"]
            self.reply(fault, {"error": {"message": f"not now, {key}"}})
        else:
            usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
            choice = {"index": 0, "finish_reason": "stop", "message": answer(request)}
            envelope = {"id": "1", "object": "chat.completion", "created": 1, "usage": usage}
            self.reply(200, envelope | {"model": request["model"], "choices": [choice]})

    def reply(self, status, data):
        body = json.dumps(data).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def answer(request):
    """Use the first tool once, if there is one; then repeat the last message in capitals."""
    last = request["messages"][-1]
    if not request.get("tools") or last["role"] == "tool":
        return {"role": "assistant", "content": last["content"].upper()}
    tool = request["tools"][0]["function"]
    grading = "pass" in tool["parameters"]["properties"]
    arguments = {"reason": "loud", "pass": True, "score": 1.0} if grading else {"city": "Oslo"}
    function = {"name": tool["name"], "arguments": json.dumps(arguments)}
    call = {"id": "call", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}
