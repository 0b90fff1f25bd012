"""What recording adds to a request, and what a replay takes.

    python tests/benchmarks/request_overhead.py

Each call sends one request that oryx sees and one that it does not, with the same client to the
same loopback server. The figures are medians of the calling thread's CPU time, so they leave out
the server's work, which flatters the live request.
"""

import contextvars
import os
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx
import openai

import oryxeval as ev

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.provider import Answer, Provider

CASES = 600
WORDS = "the card was charged twice and I would like a refund for my last transfer please".split()  # noqa: SIM905


def senders(url):
    plain = httpx.Client(headers={"authorization": "Bearer a-key-for-the-benchmark"})
    sdk = openai.OpenAI(base_url=url + "/v1", api_key="a-key-for-the-benchmark")
    return {
        "httpx": lambda body: plain.post(url + "/v1/chat/completions", json=body),
        "openai": lambda body: sdk.chat.completions.create(**body),
    }


def measure(name, send, size, edition):
    """Milliseconds for a request that oryx sees, and for one that it does not."""
    prompt = " ".join(random.Random(0).choices(WORDS, k=size // 4))[:size]

    def timed(body):
        started = time.thread_time()
        send(body)
        return (time.thread_time() - started) * 1e3

    def call(number):
        body = {
            "model": "gpt-4o-mini",
            "messages": [{"role": "user", "content": f"{prompt} {number}"}],
        }
        ways = {"seen": timed, "unseen": lambda body: contextvars.Context().run(timed, body)}
        order = sorted(ways, reverse=number % 2 == 0)  # the second of two finds warmer caches
        return {way: ways[way](body) for way in order} | {"edition": edition}

    cases = [{"input": number} for number in range(CASES)]
    # Under one name, the first edition would be re-checked as a stand-in for the second.
    rows = ev.sweep(call, cases=cases, name=edition, concurrency=1, confirm=False).df
    return [median(rows[way]) for way in ("seen", "unseen")]


def main():
    lines = [f"{'client':8}{'prompt':>8}{'live':>10}{'recording adds':>16}{'replay / live':>15}"]
    with Provider(lambda request: Answer(" ".join(WORDS * 5))) as provider:
        for name, send in senders(provider.url).items():
            for size in (2_000, 20_000):
                with tempfile.TemporaryDirectory() as store:
                    os.environ["ORYX_DIR"] = store
                    recorded, live = measure(name, send, size, "first")
                    assert provider.paid() == 2 * CASES
                    replayed, again = measure(name, send, size, "second")
                    assert provider.paid() == CASES
                lines.append(
                    f"{name:8}{size // 1000:5} kB{live:7.2f} ms{recorded - live:13.2f} ms"
                    f"{replayed / again:15.2f}"
                )
    print("\n".join(lines))


if __name__ == "__main__":
    main()
