"""What one case's code sets is not seen by the next."""

import asyncio
from contextvars import ContextVar

import pytest

import oryxeval as ev

tone = ContextVar("tone", default="plain")


def plain(text):
    if text == "vip":
        tone.set("vip")
    return tone.get()


async def awaiting(text):
    plain(text)
    await asyncio.sleep(0)
    return tone.get()


async def scorer(ctx):
    return {"seen": tone.get(), "own": plain(ctx.inputs)}


@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize("function", [plain, awaiting, lambda text: awaiting(text)])
def test_a_context_variable_lasts_for_one_call_or_score(function, timeout):
    cases = [{"input": text} for text in ("x", "vip", "y", "z")]
    table = ev.sweep(function, cases=cases, evaluators=[scorer], concurrency=1, timeout=timeout).df
    assert list(table["output"]) == list(table["own"]) == ["plain", "vip", "plain", "plain"]
    assert set(table["seen"]) == {"plain"}
