"""`Preference` between the working tree and a commit: sweep, gate and diff."""

from support.pair_judge import by_stars, judging

EVAL = """
from pathlib import Path

import oryxeval as ev
from oryxeval.evaluators import Preference


def reply(number):
    return f"{number} {Path('prompt.txt').read_text()}"


judge = Preference("openai-chat:gpt-4o-mini", "More stars.")
ev.sweep(reply, cases=[{"name": f"c{n}", "input": n} for n in range(8)], evaluators=[judge])
"""
POLICY = """
version: 1
rules:
  - {id: better, metric: preference, kind: superiority}
  - {id: floor, metric: preference, min: 0.55}
"""


def test_against_a_commit(repo, provider):
    provider.steer = judging(by_stars)
    repo.env |= {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "test"}
    repo.write("replies.py", EVAL)
    repo.write("policy.yaml", POLICY)
    repo.write("prompt.txt", "plain")
    repo.commit()
    repo.write("prompt.txt", "starred *")

    swept = repo.oryx("sweep", "replies.py", "--against", "main")
    assert "(8 wins, 0 ties, 0 losses)" in swept.stdout
    assert provider.paid() == 16
    assert repo.oryx("gate").stdout.count("PASS") == 2

    # Alone it ties with itself, which says nothing of how it stands to main.
    assert "there is none" in repo.oryx("sweep", "replies.py").stdout
    assert "oryx sweep --against main" in repo.oryx("gate", "--against", "main", code=5).stderr
    assert "better, outside noise" in repo.oryx("diff", "main").stdout
    repo.commit()
    twice = repo.oryx("sweep", "replies.py", "--against", "HEAD", "--against", "HEAD~1", code=2)
    assert "beside one baseline" in twice.stderr
    assert provider.paid() == 0
