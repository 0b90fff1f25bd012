"""`@ev.request` on a function that stands for a local model."""

import uuid
from pathlib import Path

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
