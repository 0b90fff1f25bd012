"""Requests across a crash, a baseline's process and a cluster."""

import signal
import subprocess
import sys
import threading

from support.provider import Answer

APP = """
    import os
    import httpx
    import oryxeval as ev

    client = httpx.Client(base_url=os.environ["PROVIDER"], verify=False, timeout=60)

    def ask(text):
        body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}
        reply = client.post("/v1/chat/completions", json=body)
        return reply.json()["choices"][0]["message"]["content"]

    async def answer(text):
        for turn in range(TURNS):
            text = ask(f"{turn}: {text}")
        return ask(f"Finish: {text}")

    ev.sweep(answer, cases=[{"inputs": n} for n in range(CASES)])
"""


def write_app(repo, provider, turns, cases):
    repo.env["PROVIDER"] = provider.url
    repo.write("eval.py", APP.replace("TURNS", str(turns)).replace("CASES", str(cases)))


def test_a_kill_at_the_ninth_turn_loses_the_one_in_flight(repo, provider):
    write_app(repo, provider, turns=11, cases=1)
    provider.steer = lambda request: Answer(gate=threading.Event()) if request.number == 9 else None
    with subprocess.Popen([sys.executable, "eval.py"], cwd=repo.root, env=repo.env) as sweep:
        provider.wait_for(9)
        sweep.send_signal(signal.SIGKILL)
    repo.python("eval.py")
    assert len(provider.requests) == 12 + 1


def test_a_baseline_shares_replies_keeps_to_the_cap_and_is_rechecked(repo, provider):
    write_app(repo, provider, turns=1, cases=5)
    repo.commit()
    repo.edit("eval.py", "Finish", "End")
    against = ("sweep", "eval.py", "--against", "HEAD")
    repo.oryx(*against, "--max-calls", 7, code=5)
    assert provider.paid() == 7
    repo.oryx(*against)
    assert provider.paid() == 5 + 5 + 5 - 7
    assert "cached 10 · new 0 · re-checked 10" in repo.oryx(*against).stderr
    assert provider.paid() == 0


def test_an_object_with_a_random_id_pays_nothing_and_adds_no_record(repo, provider):
    write_app(repo, provider, turns=1, cases=3)
    agent = "import types, uuid\nagent = types.SimpleNamespace(id=uuid.uuid4(), url='/prompt')\n"
    repo.edit("eval.py", "import os\n", f"import os\n{agent}")
    repo.edit("eval.py", "Finish:", "{client.get(vars(agent)['url']).text}")
    repo.python("eval.py")
    stored = sorted((repo.root / ".oryx/objects").rglob("*.parquet"))
    assert "cached 3 · new 0 · re-checked 3" in repo.python("eval.py").stderr
    assert sorted((repo.root / ".oryx/objects").rglob("*.parquet")) == stored
    assert provider.paid() == 6
    provider.prompt = "Be thorough."
    assert "cached 0 · new 3" in repo.python("eval.py").stderr
    assert provider.paid() == 3
