"""A model provider on loopback that speaks each API well enough for the real SDKs.

    with Provider() as provider:
        client = openai.OpenAI(base_url=provider.url + "/v1", api_key="test")
        provider.steer = lambda request: Answer(status=429) if request.number == 1 else None

Every reply differs from every other, so an equal output shows that a reply was used again.
"""

import contextlib
import dataclasses
import json
import re
import socket
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from support.provider_replies import JSON, plain, reply_to

FORMATS = {
    "/chat/completions": "chat",
    "/completions": "completions",
    "/responses": "responses",
    "/v1/messages|:(streamR|r)awPredict": "messages",
    "/api/(chat|generate)": "ollama",
    "/api/embed": "ollama-embeddings",
    "/embeddings": "embeddings",
    "/rerank": "rerank",
    ":(streamG|g)enerateContent": "gemini",
    ":(embedContent|batchEmbedContents)": "gemini-embeddings",
    "/converse(-stream)?": "converse",
    "/invoke(-with-response-stream)?": "invoke",
}


@dataclasses.dataclass
class Answer:
    """How to answer one request."""

    text: str | None = None  # "reply N" unless there are tool calls
    tools: list = dataclasses.field(default_factory=list)  # (name, arguments) pairs
    version: str | None = None  # the model that the reply names; the one asked for by default
    status: int = 200
    headers: dict = dataclasses.field(default_factory=dict)
    body: object = None  # JSON data or bytes to send in place of the format's reply
    delay: float = 0
    gate: threading.Event | None = None  # nothing is sent until it is set
    pause: threading.Event | None = None  # a stream waits for it after its first piece
    cut: int | None = None  # a stream ends after this many pieces; negative counts from the end
    drop: bool = False  # the connection is lost before the body's end
    gzip: bool = False
    input_tokens: int = 100  # the cached ones included
    output_tokens: int = 10  # the reasoning ones included
    cached_tokens: int = 0
    reasoning_tokens: int = 0


@dataclasses.dataclass
class Request:
    """What the provider received. `format` is None if it was not for a model."""

    method: str
    path: str
    headers: dict  # with lower-case names
    body: bytes
    number: int = 0  # from 1, counted apart for model requests and for others

    def __post_init__(self):
        path = self.path.partition("?")[0]
        fits = (name for end, name in FORMATS.items() if re.search(f"({end})$", path))
        self.format = next(fits, None) if self.method == "POST" else None
        self.data = json.loads(self.body) if self.format else {}
        in_path = re.search(r"/models/([^/:]+):|/model/(.+)/", path)
        self.model = unquote(in_path[in_path.lastindex]) if in_path else self.data.get("model")
        self.stream = "stream" in path or self.data.get("stream", self.format == "ollama")

    @property
    def text(self):
        return self.body.decode()


class Provider(ThreadingHTTPServer):
    """`requests` lists the model requests received, and `others` the rest.

    `steer(request)` may return an `Answer`, a text, or None for the usual reply. `GET /prompt`
    gives `prompt`, and any other path, such as `/orders`, gives `{"number": N}`.
    """

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, steer=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steer = steer
        self.prompt = "Be brief."
        self.requests = []
        self.others = []
        self.closing = threading.Event()
        self._arrived = threading.Condition()
        self._connections = set()
        self._counted = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def wait_for(self, count, timeout=60):
        """Block until `count` model requests have arrived in all."""
        with self._arrived:
            arrived = self._arrived.wait_for(lambda: len(self.requests) >= count, timeout)
        assert arrived, f"{len(self.requests)} of {count} requests arrived"

    def paid(self):
        """How many model requests arrived since this was last asked."""
        before, self._counted = self._counted, len(self.requests)
        return self._counted - before

    def answer(self, request):
        with self._arrived:
            log = self.requests if request.format else self.others
            log.append(request)
            request.number = len(log)
            self._arrived.notify_all()
        steered = self.steer(request) if self.steer and request.format else None
        answer = steered if isinstance(steered, Answer) else Answer(text=steered)
        usual = "" if answer.tools else f"reply {request.number}"
        text = usual if answer.text is None else answer.text
        return dataclasses.replace(answer, text=text, version=answer.version or request.model)

    def finish_request(self, connection, address):
        self._connections.add(connection)
        with contextlib.suppress(ConnectionError):  # a client may hang up at any time
            super().finish_request(connection, address)
        self._connections.discard(connection)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, self.read_body())
        answer = self.server.answer(request)
        if answer.delay:
            self.server.closing.wait(answer.delay)
        if answer.gate:
            answer.gate.wait(60)
        content_type, pieces = self.content(request, answer)
        self.send(answer, content_type, pieces[: answer.cut])

    do_GET = do_PUT = do_DELETE = do_POST

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def content(self, request, answer):
        if answer.body is not None:
            return (JSON, [answer.body]) if isinstance(answer.body, bytes) else plain(answer.body)
        if answer.status != 200:
            return plain({"error": {"type": "error", "message": answer.text}})
        if request.format:
            return reply_to(request, answer)
        if request.path.startswith("/prompt"):
            return "text/plain", [self.server.prompt.encode()]
        return plain({"number": request.number})

    def send(self, answer, content_type, pieces):
        headers = {"Content-Type": content_type}
        if answer.gzip:
            headers["Content-Encoding"] = "gzip"
            packer = zlib.compressobj(wbits=31)
            pieces = [packer.compress(p) + packer.flush(zlib.Z_SYNC_FLUSH) for p in pieces]
            pieces[-1] += packer.flush()
        if content_type in (JSON, "text/plain"):
            headers["Content-Length"] = sum(map(len, pieces))
            pieces = [piece[:-9] for piece in pieces] if answer.drop else pieces
        else:
            headers["Transfer-Encoding"] = "chunked"
            pieces = [b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces]
            pieces += [] if answer.drop else [b"0\r\n\r\n"]
        lines = [f"HTTP/1.1 {answer.status} {self.responses.get(answer.status, ['Other'])[0]}"]
        lines += [f"{name}: {value}" for name, value in (headers | answer.headers).items()]
        self.wfile.write("\r\n".join([*lines, "", ""]).encode() + b"".join(pieces[:1]))
        if answer.pause:
            answer.pause.wait(60)
        for piece in pieces[1:]:
            self.wfile.write(piece)
        self.close_connection |= answer.drop
