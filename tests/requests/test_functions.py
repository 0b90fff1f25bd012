"""`@ev.request` on a function that stands for a local model."""

import uuid
from contextvars import ContextVar
from pathlib import Path
from types import SimpleNamespace

import pytest

import oryxeval as ev

CASES = [{"inputs": n} for n in range(3)]


def outputs(function, **options):
    return list(ev.sweep(function, cases=CASES, **options).df.output)


@ev.request
def generate(prompt, style="plain"):
    ev.current_case().record_usage(input_tokens=7, cost=0.25)
    ev.current_case().save_artifact("style", style)
    return prompt, uuid.uuid4().hex


@ev.request
async def generate_later(prompt):
    return uuid.uuid4().hex


def test_it_is_replayed_with_its_type_usage_and_artifacts():
    first = outputs(lambda n: generate(n))
    df = ev.sweep(lambda n: generate(style="plain", prompt=n)[::-1], cases=CASES).df
    assert list(df.output) == [pair[::-1] for pair in first]
    assert (set(df.cost), set(df.input_tokens), set(df["artifacts.style"])) == (
        {0.25},
        {7},
        {"plain"},
    )
    assert ev.query("select sum(cost) as cost from requests").cost[0] == 0.75
    assert set(outputs(lambda n: generate(n, "bold"))).isdisjoint(first)


def test_it_may_be_async():
    async def louder(n):
        return (await generate_later(n)).upper()

    assert outputs(louder) == [text.upper() for text in outputs(generate_later)]


def test_it_runs_again_when_a_file_that_it_read_changes(tmp_path):
    @ev.request
    def from_file(path):
        return f"{Path(path).read_text()} {uuid.uuid4().hex}"

    (prompt := tmp_path / "prompt.txt").write_text("old")
    first = outputs(lambda n, path: from_file(path[::-1]), path=str(prompt)[::-1])

    def refactored(n, path):
        return from_file("".join(reversed(path)))

    assert outputs(refactored, path=str(prompt)[::-1]) == first
    prompt.write_text("new")
    assert {text[:3] for text in outputs(refactored, path=str(prompt)[::-1])} == {"new"}


def test_outside_a_sweep_it_is_the_plain_function():
    plain = ev.request(lambda: uuid.uuid4())
    assert plain() != plain()
    with pytest.raises(ev.OryxError, match="returns its result"):
        ev.request(lambda: (yield))


SETTINGS = {"system": None}
STYLE = ContextVar("style")
MODEL = None


@ev.request
def from_state(prompt):
    global MODEL
    MODEL = MODEL or SimpleNamespace(loaded=uuid.uuid4().hex)
    return f"{SETTINGS['system']} {STYLE.get()} {uuid.uuid4().hex}"


def test_it_is_keyed_by_the_state_that_a_call_sets_and_not_by_what_it_loads():
    def answer(n, system, style):
        SETTINGS["system"] = system
        STYLE.set(style)
        return from_state(n)

    def run(function):
        global MODEL
        MODEL = SETTINGS["system"] = None
        axes = {"system": ["terse", "kind"], "style": ["a", "b"]}
        return ev.sweep(function, cases=CASES, concurrency=1, **axes).df

    df = run(answer)
    assert list(df.output.str[:-33]) == list(df.system + " " + df["style"])
    assert list(run(lambda n, **arm: answer(n, **arm)).output) == list(df.output)
