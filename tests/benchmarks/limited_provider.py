"""A chat provider on loopback with a rate limit or a queue, cheap enough not to be what is timed.

It prints its port. `GET /` gives what it has seen.
"""

import argparse
import asyncio
import contextlib
import json
import re
import time

CHOICE = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "yes"}}
REPLY = {
    "id": "1",
    "object": "chat.completion",
    "created": 1,
    "model": "gpt-4o-mini",
    "choices": [CHOICE],
    "usage": {"prompt_tokens": 20, "completion_tokens": 1, "total_tokens": 21},
}
REFUSAL = {"error": {"message": "Rate limit reached.", "code": "rate_limit_exceeded"}}


def response(status, data, headers=""):
    body = json.dumps(data)
    head = f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{head}\r\n{headers}\r\n{body}".encode()


class Provider:
    """Its allowance refills at `rate` a second, and holds one second's worth."""

    def __init__(self, seconds, rate, at_once):
        self.seconds, self.rate, self.places = seconds, rate, asyncio.Semaphore(at_once)
        self.allowance, self.refilled = rate, time.monotonic()
        self.first = self.last = None
        self.held = 0
        self.seen = {"requests": 0, "refused": 0, "most_held": 0, "answered": 0}

    async def serve(self, reader, writer):
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                if head.startswith(b"GET"):
                    seconds = self.last - self.first if self.last else 0
                    writer.write(response("200 OK", self.seen | {"seconds": seconds}))
                    continue
                await reader.readexactly(int(re.search(rb"(?i)content-length: *(\d+)", head)[1]))
                writer.write(await self.answer())
        writer.close()

    async def answer(self):
        now, seen = time.monotonic(), self.seen
        self.first = self.first or now
        self.allowance = min(self.rate, self.allowance + (now - self.refilled) * self.rate)
        self.refilled = now
        seen["requests"] += 1
        if self.allowance < 1:
            seen["refused"] += 1
            return response("429 Too Many Requests", REFUSAL, "Retry-After: 1\r\n")
        self.allowance -= 1
        self.held += 1
        seen["most_held"] = max(seen["most_held"], self.held)
        async with self.places:
            await asyncio.sleep(self.seconds)
        self.held -= 1
        seen["answered"] += 1
        self.last = time.monotonic()
        return response("200 OK", REPLY)


async def main(arguments):
    provider = Provider(arguments.seconds, arguments.rate, arguments.at_once)
    server = await asyncio.start_server(provider.serve, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="the time that a reply takes")
    parser.add_argument("--rate", type=float, default=1e9, help="requests a second")
    parser.add_argument("--at-once", type=int, default=10**9, help="the rest wait their turn")
    asyncio.run(main(parser.parse_args()))
