"""Sweeping a client twice, with the code around it changed in between."""

import inspect

import oryxeval as ev


def sweep(ask, url, edition, cases=("one", "two"), **options):
    """The rows of a sweep of `ask(url, text)`. Each edition is different code."""

    def call(text):
        return f"{edition}: {ask(url, text)}"

    async def async_call(text):
        return f"{edition}: {await ask(url, text)}"

    target = async_call if inspect.iscoroutinefunction(ask) else call
    cases = [{"name": text, "input": text} for text in cases]
    return ev.sweep(target, cases=cases, name="client", confirm=False, **options).df


def replies(rows):
    return [output.partition(": ")[2] for output in rows["output"]]


def check_paid_once(ask, provider, **options):
    """Each case pays for one request, which changed code then gets free. Returns the last rows."""
    first = sweep(ask, provider.url, "first", **options)
    assert provider.paid() == len(set(replies(first))) == len(first)
    second = sweep(ask, provider.url, "second", **options)
    assert provider.paid() == 0
    assert list(second["output"]) == [f"second: {reply}" for reply in replies(first)]
    return second
