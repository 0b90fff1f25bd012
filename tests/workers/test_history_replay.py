"""A commit's code runs in its own process, and its requests are replayed like any others."""

import json

from support.chat import said

APP = """
    import os
    import httpx

    client = httpx.Client(base_url=os.environ["PROVIDER"], verify=False, timeout=60)

    def answer(number):
        body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": f"Say {number}"}]}
        reply = client.post("/v1/chat/completions", json=body)
        return reply.json()["choices"][0]["message"]["content"]
"""
EVAL = """
    import oryxeval as ev
    from app import answer

    def right(ctx):
        return ctx.output.startswith("Say")

    ev.sweep(answer, cases=[{"inputs": n} for n in range(12)], evaluators=[right])
"""


def test_diff_and_bisect_pay_nothing_for_a_commit_that_only_refactors(repo, provider):
    provider.steer = said
    repo.env["PROVIDER"] = provider.url
    repo.write(".oryx/config.toml", 'evals = ["eval.py"]')
    repo.write("app.py", APP)
    repo.write("eval.py", EVAL)
    commits = [repo.commit()]
    for old, new in [("body", "asked"), ("reply", "got"), ("Say", "Skip"), ("got", "response")]:
        repo.edit("app.py", old, new)
        commits.append(repo.commit())

    repo.oryx("diff", commits[0], commits[1], "--run")
    assert (len(repo.query("select 1 from outputs")), provider.paid()) == (24, 12)

    found = json.loads(repo.oryx("bisect", commits[0], commits[4], "--format", "json").stdout)
    assert (found["commit"], provider.paid()) == (commits[3], 12)
