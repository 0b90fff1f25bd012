"""2,000 calls of 200 ms at a concurrency of 100, which would ideally take 4 s."""

import asyncio
import time

import oryxeval as ev

moments = []


async def answer(inputs, variant):
    moments.append(time.perf_counter())
    await asyncio.sleep(0.2)
    moments.append(time.perf_counter())


ev.sweep(answer, cases=ev.load_cases("cases.jsonl"), variant=["v1", "v2"], concurrency=100)
span = moments[-1] - moments[0]
print(f"{len(moments) // 2:,} calls of 200 ms: {span:.2f} s, {span / 4:.3f} times the ideal")
