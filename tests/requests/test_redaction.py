"""Hiding a credential changes what is stored, and no score, key or replayed reply."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.chat import CLIENT, ask, sweep
from support.provider import Answer

import oryxeval as ev
from oryxstore.placeholders import Known
from oryxstore.values import encode

CASES = [{"inputs": n} for n in range(3)]


def everything_stored():
    views = ("outputs", "scores", "requests", "runs", "cases")
    return "".join(ev.query(f"from {view}").to_csv() for view in views)


def test_a_scorer_sees_a_leak_fresh_or_stored(monkeypatch):
    monkeypatch.setenv("SECRET_KEY", "leaked-0a1b2c3d4e")

    def bot(n):
        return f"my key is {os.environ['SECRET_KEY']}"

    def leaks(ctx):
        return os.environ["SECRET_KEY"] in ctx.output

    def length(ctx):
        return len(ctx.output)

    assert ev.sweep(bot, cases=CASES, evaluators=[leaks]).df.leaks.all()
    assert set(ev.sweep(bot, cases=CASES, evaluators=[length]).df.length) == {27}
    assert len(ev.query("from outputs")) == 3
    assert "0a1b2c3d4e" not in everything_stored()


def test_a_route_named_like_a_password_keeps_its_score():
    def route(topic, routes):
        return routes[topic]

    def correct(ctx):
        return ctx.output == ctx.expected_output

    cases = [{"inputs": "reset_password", "expected": "account_access"}]
    routes = {"reset_password": "account_access"}
    assert ev.sweep(route, cases=cases, routes=routes, evaluators=[correct]).df.correct.all()


def test_a_number_that_is_a_password_leaves_valid_json(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "12345678")

    def same(ctx):
        return ctx.output == {"order": 1234 * 10_000 + 5678}

    assert ev.sweep(lambda n: {"order": 12345678}, cases=CASES, evaluators=[same]).df.same.all()
    (order,) = set(ev.query("select output_json ->> 'order' as o from results").o)
    assert order.startswith("[redacted")


def test_a_key_seen_on_a_request_is_hidden_in_replies_and_put_back(provider):
    def echo(text, url):
        return ask(url, text, headers={"Authorization": "Bearer " + "f9e8d7c6-epahs-on"[::-1]})

    def whole(ctx):
        return ctx.output[::-1] == "f9e8d7c6-epahs-on"

    provider.steer = lambda request: request.headers["authorization"].split()[1]
    sweep(echo, provider)
    assert sweep(lambda text, url: echo(text, url), provider, evaluators=[whole]).df.whole.all()
    assert provider.paid() == 4
    assert "no-shape-6c7d8e9f" not in everything_stored()


def test_a_key_that_a_stream_spells_out_in_pieces_is_not_stored(provider):
    def streamed(text, url):
        body = {"model": "gpt-4o", "stream": True, "messages": [{"content": text}]}
        return len(CLIENT.post(f"{url}/v1/chat/completions", json=body).text)

    pieces = ["sk-proj-1a2b3c", "4d5e6f7g", "8h9i0j1k2l"]
    events = [{"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in pieces]
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
    headers = {"content-type": "text/event-stream"}
    provider.steer = lambda request: Answer(body=body.encode(), headers=headers)
    sweep(streamed, provider, cases=1)
    assert "4d5e6f7g" not in everything_stored()


@pytest.mark.parametrize(
    ("file", "content", "secret"),
    [
        ("key.txt", "q8Zr2LmX0vB7nT4kW9sD3fGh\n", "q8Zr2LmX0vB7nT4kW9sD3fGh"),
        (".env", "DEBUG=1\nACME_API_KEY='lazy-5t6y7u8i'\n", "lazy-5t6y7u8i"),
        ("notes.md", "use sk-ant-0z9y8x7w6v5u4t3s2r1q\n", "sk-ant-0z9y8x7w6v5u4t3s2r1q"),
    ],
)
def test_a_key_that_a_call_comes_by_is_hidden_also_in_bytes(tmp_path, file, content, secret):
    def careless(n, path):
        text = Path(path).read_text()
        ev.current_case().save_artifact("seen", text)
        return b"x" * n + text.encode()

    def whole(ctx):
        return ctx.output.lstrip(b"x").decode() == ctx.artifacts["seen"] and b"[" not in ctx.output

    (tmp_path / file).write_text(content)
    result = ev.sweep(careless, cases=CASES, path=tmp_path / file, evaluators=[whole])
    assert result.df.whole.all()
    assert secret not in everything_stored()
    assert all("[redacted:" in stored for stored in ev.query("select output from outputs").output)


def test_an_output_whose_credential_is_no_longer_known_is_made_again_for_a_new_scorer(repo):
    script = """
        import os, sys
        import oryxeval as ev

        def bot(n):
            return os.environ["OPENAI_API_KEY"]

        def length(ctx):
            return len(ctx.output)

        scorers = [length] if sys.argv[1:] else []
        print(ev.sweep(bot, cases=[{"inputs": 1}], evaluators=scorers).df.get("length"))
    """
    repo.write("eval.py", script)
    repo.python("eval.py", env={"OPENAI_API_KEY": "first-key-123"})
    done = repo.python("eval.py", "score", env={"OPENAI_API_KEY": "the-second-key-456"})
    assert "scoring needs a credential" in done.stderr
    assert done.stdout.split()[1] == "18"


SECRETS = st.text(
    st.characters(exclude_categories=["Z", "C"]), min_size=20, max_size=30
) | st.from_regex(r"[1-9]\d{19}", fullmatch=True)


@given(st.text(), SECRETS, st.text())
def test_hiding_keeps_json_valid_and_can_be_undone(before, secret, after):
    known, text = Known(), before + secret + after
    known.add(secret)
    number = int(secret) if secret.isascii() and secret.isdigit() else 0
    original = encode([text, {text: json.dumps(text)}, text.encode(), number])[0]
    hidden = known.hide(original)
    assert secret not in str(json.loads(hidden))
    assert known.reveal(hidden) == original
    assert Known().reveal(hidden) is None
