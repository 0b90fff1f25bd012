"""`oryx gate`: which runs it decides, and what it refuses to."""

import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from oryxeval.commands.main import main

EVAL = """
    import os
    from pathlib import Path
    import oryxeval as ev
    from oryxeval.evaluators import ExactMatch

    def answer(n):
        with open("calls.log", "a") as log:
            log.write(".")
        return int(n) < int(Path("prompt.txt").read_text())

    cases = ev.load_cases("cases.jsonl")
    ev.evaluate(answer, cases, [ExactMatch(criterion="right")], name="first")
"""


@pytest.fixture
def project(repo, monkeypatch):
    repo.write("eval.py", EVAL)
    repo.write("prompt.txt", "40")
    repo.write("cases.jsonl", "".join(f'{{"input": {n}, "expected": true}}\n' for n in range(40)))
    repo.write("release.yaml", "rules: [{id: floor, metric: right, min: 0.8}]")
    repo.write(".oryx/config.toml", 'evals = ["eval.py"]\npolicy = "release.yaml"')
    repo.write(".gitignore", "calls.log")
    monkeypatch.delenv("ORYX_DIR")
    monkeypatch.chdir(repo.root)
    return repo


def gate(*words, code=0):
    done = CliRunner().invoke(main, ["gate", *words], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


def decided(*words, code=0):
    return json.loads(gate(*words, "--format", "json", code=code).stdout)


def test_a_stored_run_is_gated_without_a_call_until_it_is_stale(project):
    assert "No sweep has run" in gate(code=5).stderr
    project.python("eval.py")
    [run] = decided()["runs"]
    assert "PASS" in gate().stdout
    assert "| floor |" in gate("--format", "markdown").stdout

    for rule, state, code in [
        ("max: 0.5", "FAIL", 1),
        ("min: 0.99", "INSUFFICIENT_EVIDENCE", 3),
        ("min: 0.8, requires_manual_review: true", "MANUAL_REVIEW", 4),
    ]:
        project.write("other.yaml", f"rules: [{{id: r, metric: right, {rule}}}]")
        assert decided("--policy", "other.yaml", code=code)["decisions"][0]["state"] == state
        suites = gate("--policy", "other.yaml", "--format", "junit", code=code).stdout
        assert ElementTree.fromstring(suites).find(".//failure").get("type") == state
    for text in ("rules: [{id: r, metric: rihgt, min: 0.1}]", "rules: [", ""):
        project.write("other.yaml", text)
        assert "other.yaml" in gate("--policy", "other.yaml", code=2).stderr
    gate("", code=2)

    for name, old, new in [
        ("prompt.txt", "40", "04"),
        ("cases.jsonl", '"input": 39', '"input": 99'),
        ("eval.py", "int(n) <", "int(n) >"),
    ]:
        project.edit(name, old, new)
        assert f"{name} changed" in gate(code=5).stderr
        assert f"{name} changed" in gate(run["run"][:8]).stderr
        project.edit(name, new, old)
    project.edit("eval.py", "import os", "import os  # a comment")
    gate()
    assert len((project.root / "calls.log").read_text()) == 40


def test_a_gate_that_cannot_decide_still_prints_its_report(project):
    def check(why, *words, code, kind):
        suites = ElementTree.fromstring(gate(*words, "--format", "junit", code=code).stdout)
        assert (suites.get("tests"), suites.get("errors")) == ("1", "1")
        error = suites.find("testsuite/testcase/error")
        assert error.get("type") == kind
        assert why in error.get("message")
        report = decided(*words, code=code)
        assert (report["exit_code"], report["passed"], report["runs"]) == (code, False, [])
        assert why in report["error"]
        assert why in gate(*words, "--format", "markdown", code=code).stdout
        assert not gate(*words, code=code).stdout

    check("No sweep has run", code=5, kind="INCOMPLETE")
    project.edit("eval.py", "import os", "import os, pytest")  # which is not to run under it
    project.python("eval.py")
    check("abcdef12", "abcdef12", code=2, kind="BAD_INPUT")
    check("which does not exist", "--eval", "<\x1b&\ufffe>", code=2, kind="BAD_INPUT")
    project.write("prompt.txt", "4")
    check("prompt.txt changed", code=5, kind="INCOMPLETE")


def test_the_whole_of_the_last_sweep_is_gated_or_none_of_it(project):
    second = """
    rules = {"rules": [{"id": "own", "metric": "right", "min": 0.5}]}
    ev.evaluate(lambda n: False, cases, [ExactMatch(criterion="right")], rules, name="second")
    ev.evaluate(answer, cases, [ExactMatch(criterion="right")], name="third")
    assert not os.environ.get("BREAK_LATE")
    """
    project.write("eval.py", EVAL + second)
    verdicts = json.loads(project.oryx("sweep", "--format", "json", code=1).stdout)
    assert [verdict.get("gate", {}).get("exit_code") for verdict in verdicts] == [None, 1, None]
    assert [item["rule_id"] for item in decided(code=1)["decisions"]] == ["floor", "own", "floor"]
    assert [run["exit_code"] for run in decided(code=1)["runs"]] == [0, 1, 0]
    gate("--eval", "third")

    project.oryx("sweep", env={"BREAK_LATE": "1"}, code=1)
    assert "did not finish" in gate("--eval", "first", code=5).stderr
    project.oryx("sweep", "--reset", "--max-calls", "2", code=5)
    assert "did not finish first" in gate(code=5).stderr
    project.oryx("sweep", "--limit", "30", code=5)
    assert "--limit 30" in gate("--eval", "first", code=5).stderr


def test_comparisons_use_the_stored_results_of_a_ref(project):
    rule = "{id: no-worse, metric: right, kind: non_inferiority, margin: 0.1}"
    project.write("release.yaml", f"rules: [{rule}]")
    project.write("prompt.txt", "3")
    unswept = project.commit()
    project.write("prompt.txt", "40")
    project.python("eval.py")
    project.commit()
    assert "--against REF" in gate(code=2).stderr
    assert f"oryx sweep --against {unswept}" in gate("--against", unswept, code=5).stderr
    gate("--against", "main")

    project.write("prompt.txt", "20")
    project.python("eval.py")
    [decision] = decided("--against", "main", code=1)["decisions"]
    assert (decision["against"], decision["value"]) == ("main", -0.5)
    assert "REGRESSION" in CliRunner().invoke(main, ["diff"]).stdout

    # A baseline that lacks a case cannot vouch for it.
    project.edit("cases.jsonl", '"input": 39', '"input": 41')
    project.python("eval.py")
    assert "only 39 of its 40 cases" in gate("--against", "main", code=5).stderr
    project.oryx("sweep", "--against", "main")
    assert decided(code=1)["decisions"] == decided("--against", "main", code=1)["decisions"]


def test_files_that_oryx_reads_for_the_script_count_too(project):
    project.write("../shared.txt", "0")
    project.write("schema.json", '{"type": "boolean"}')
    project.write(
        "eval.py",
        """
        from pathlib import Path
        from pydantic_evals import Dataset
        import oryxeval as ev
        from oryxeval.evaluators import JsonSchema

        @ev.step
        def limit():
            return int(Path("prompt.txt").read_text())

        LIMIT = limit()
        check = JsonSchema(criterion="right", schema="schema.json")
        dataset = Dataset(name="d", cases=list(ev.load_cases("cases.jsonl")), evaluators=[check])
        SHARED = Path("../shared.txt")
        ev.evaluate(lambda n: n < LIMIT + int(SHARED.read_text()), dataset, policy="release.yaml")
        """,
    )
    project.python("eval.py")
    project.edit("release.yaml", "0.8", "0.7")
    gate()
    for name in ("schema.json", "cases.jsonl", "prompt.txt", "../shared.txt"):
        text = (path := project.root / name).read_text()
        path.write_text(text + "\n")
        assert f"{path.name} changed" in gate(code=5).stderr
        path.write_text(text)
