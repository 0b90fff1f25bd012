"""Find a failure, read it, edit, run it again: on an agent that uses the OpenAI client."""

import json
import re

import pytest
from click.testing import CliRunner
from support import shop_agent

from oryxeval.commands.main import main


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.fixture
def shop(repo, provider, monkeypatch):
    shop_agent.set_up(repo, provider)
    monkeypatch.chdir(repo.root)
    monkeypatch.delenv("ORYX_DIR")
    return repo


def read(*args, code=0):
    """For the commands that run no eval, a process adds nothing."""
    done = CliRunner().invoke(main, args)
    assert done.exit_code == code, done.output
    return done.output


def test_the_loop_from_a_verdict_to_a_mended_case(shop, provider):
    verdict = words(shop.oryx("sweep").stdout)
    assert "FAILING 3 of 6 cases" in verdict
    assert "early right: expected 'It is still on its way.', got 'Refunded.'" in verdict
    assert any(re.match("VERDICT .* leaves out 1 of 6 rows", line) for line in verdict)
    listing, one = (line.partition("oryx ")[2].split() for line in verdict[-2:])

    failed = words(read(*listing))
    assert [line for line in failed if line in ("broken", "early", "typo")] == ["early", "typo"]
    assert {"expected It is still on its way.", "tools refund", "output Refunded."} <= {*failed}
    assert failed[-1] == "after an edit: oryx sweep shop.py --case early"
    assert "the first 1. -n shows more" in read(*listing, "-n", "1")
    assert '3 tool call refund(order="A2")' in words(read(*one))

    raised = read("show", "--case", "typo")
    assert re.search(r'lookup\(order="A9"\).*shop.py", line \d+, in use.*KeyError', raised, re.S)
    assert "oryxeval" not in raised
    assert "requests 1 · input tokens 100" in raised

    shop.write("prompt.md", shop_agent.CAREFUL)
    assert "`oryx sweep --case early`" in read("diff", "--case", "early", code=5)
    sent = len(provider.requests)
    again = words(shop.oryx("sweep", "--case", "early").stdout)
    assert len(provider.requests) == sent + 2
    assert {"default: OK", '4 tool result lookup → {"status": "in transit"}'} <= {*again}
    assert again[-1].startswith("VERDICT None, on 1 of 6 cases.")

    parted = words(read("diff", "--case", "early"))
    assert "They part at turn 1 (system). The model's replies part at turn 3." in parted
    assert "[-Be brief,-] {+Check each order first,+} and use the tools that you have." in parted
    assert {'- 3 tool call refund(order="A2")', '+ 3 tool call lookup(order="A2")'} <= {*parted}

    # The case that was mended is left out, and one that still raises does not end the run.
    (rest,) = json.loads(shop.oryx("sweep", "--failed", "--format", "json").stdout)
    assert (rest["cases"], rest["leader"], rest["failures"]["cases"]) == (2, None, 1)
    assert "(2 of 6 cases)" in read("runs")
    assert "results are missing" in read("diff", code=5)
    assert "some cases only (--failed)" in read("gate", code=5)

    (case,) = json.loads(read("show", "--case", "broken", "--format", "json"))["cases"]
    assert [turn["kind"] for turn in case["calls"][0]["conversation"]][2] == "tool_call"
    assert "Did you mean 'broken'?" in read("show", "--case", "brokn", code=2)
