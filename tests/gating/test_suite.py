"""A suite of evals under the gate: their policies, what differs from a ref, and the comment."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from click.testing import CliRunner
from conftest import ORYX
from markdown_it import MarkdownIt
from support.tables import run, table

import oryxeval as ev
from oryxeval.commands.main import main
from oryxeval.gating.types import GatedRun, Suite
from oryxeval.render.comment import suite_comment
from oryxeval.verdict.gate import decide
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.policy import Policy

APP = """
    from pathlib import Path
    import oryxeval as ev

    def route(n):
        ev.current_case().record_usage(cost=0.01)
        return "right" if n < int(Path("prompt.txt").read_text()) else "@team wrong"
"""
EVAL = """
    from pathlib import Path
    from app.router import route
    import oryxeval as ev

    def {name}(n):
        return {answer}

    def check(ctx):
        return {{"right": ctx.output == "right"}}

    cases = ev.load_cases(Path(__file__).with_name("cases.jsonl"))
    ev.sweep({name}, cases=cases, evaluators=[check], metric=ev.Metric("accuracy", "right"))
"""
RULES = """
    rules:
      - {id: no-worse, metric: accuracy, kind: non_inferiority, margin: 0.2}
      - {id: floor, metric: accuracy, min: 0.1}
"""


def add_eval(repo, name, answer, cases):
    repo.write(f"evals/{name}/eval.py", EVAL.format(name=name, answer=answer))
    repo.write(f"evals/{name}/policy.yaml", RULES)
    set_cases(repo, name, cases)


def set_cases(repo, name, cases):
    lines = (json.dumps({"name": f"q{n}", "input": n}) for n in range(cases))
    repo.write(f"evals/{name}/cases.jsonl", "\n".join(lines))


def gate(*words, code=0):
    done = CliRunner().invoke(main, ["gate", *words], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.stdout


def states(*words, code=0):
    decisions = json.loads(gate(*words, "--format", "json", code=code))["decisions"]
    return {(item["eval"], item["rule_id"]): item["state"] for item in decisions}


@pytest.fixture
def here(repo, monkeypatch):
    monkeypatch.delenv("ORYX_DIR")
    monkeypatch.chdir(repo.root)
    return repo


@pytest.fixture
def suite(here):
    here.write("app/router.py", APP)
    here.write("prompt.txt", "30")
    here.write(".oryx/config.toml", 'evals = ["evals/*/eval.py"]')
    add_eval(here, "routing", "route(n)", 30)
    add_eval(here, "steady", '"right"', 4)
    here.commit()
    return here


def test_each_eval_is_held_to_its_own_policy(here):
    for name in "abc":
        CliRunner().invoke(main, ["init", name], catch_exceptions=False)
    here.edit("evals/b/policy.yaml", "max: 0.25", "min: 0.9")
    here.edit(".oryx/config.toml", "evals = ", 'policy = "evals/a/policy.yaml"\nevals = ')
    own = 'policy={"rules": [{"id": "own", "metric": "false alarms", "max": 0.5}]}, slices='
    here.edit("evals/c/eval.py", "slices=", own)
    here.oryx("sweep")
    found = states(code=1)
    assert (found["a", "false-alarms"], found["b", "false-alarms"]) == ("PASS", "FAIL")
    assert [rule for name, rule in found if name == "c"] == ["own"]
    assert "rules from evals/b/policy.yaml" in gate(code=1)
    assert set(states("--policy", "evals/a/policy.yaml").values()) == {"PASS"}

    ev.evaluate(str.upper, [{"input": "a test's own eval"}])
    assert states(code=1) == found


def test_a_comparison_rule_is_skipped_on_a_sweep_with_no_baseline():
    compares = {"id": "no-worse", "metric": "ok", "kind": "non_inferiority", "margin": 0.1}
    floor = {"id": "floor", "metric": "ok", "min": 0.5}

    def swept(*rules, ok=True):
        cases = [{"input": n} for n in range(10)]
        return ev.sweep(lambda n: {"ok": ok}, cases=cases, policy={"rules": rules})

    result = swept(compares, floor)
    assert [item.state for item in result.gate.decisions] == ["SKIPPED", "PASS"]
    result.assert_passes()
    assert "--against REF" in CliRunner().invoke(main, ["gate", result.run_id]).stderr
    with pytest.raises(AssertionError, match="SKIPPED"):
        swept(compares).assert_passes()
    assert swept(compares, floor, ok=False).gate.exit_code == 1
    assert swept(compares, ok=None).gate.exit_code == 5


def test_nothing_measured_is_exit_5(here):
    here.write(
        "eval.py",
        """
        import oryxeval as ev

        def refused(_):
            raise PermissionError("401 Unauthorized")

        def short(ctx):
            return True

        cases = [{"input": "a"}, {"input": "b"}]
        ev.evaluate(refused, cases, [short], name="calls")
        ev.sweep(str.upper, cases=cases, evaluators=[short, refused], name="judge")
        ev.sweep(lambda _: {"ok": None}, cases=cases, metric="ok", name="silent")
        ev.sweep(str.upper, cases=cases, evaluators=[short], name="sound")
        """,
    )
    said = re.findall("^NOT MEASURED  (.*)", here.oryx("sweep", "eval.py", code=5).stderr, re.M)
    assert [line.partition(" failed")[0] for line in said] == [
        "calls: Every call of default",
        "judge: Every score by refused",
        "silent: No row has a value for ok.",
    ]
    assert "401 Unauthorized" in said[0]
    here.write("policy.yaml", "rules: [{id: r, metric: short, min: 0.01}]")
    assert "401 Unauthorized" in gate("--eval", "judge", code=5)
    junit = ElementTree.fromstring(gate("--eval", "calls", "--format", "junit", code=5))
    assert junit.attrib == {"name": "oryx", "tests": "2", "failures": "1", "errors": "1"}


def test_the_comment_on_a_regression_and_on_hiding_it(suite):
    suite.write("prompt.txt", "15")
    suite.oryx("sweep", "--against", "main")
    comment = gate("--format", "markdown", code=1)
    assert comment.startswith("## oryx gate failed\n\nThis run paid \\$0.6")
    assert re.search(r"\| routing \| failed.* \| accuracy \| 100% \| 50% \| −50pp", comment)
    assert "| q15 | 1 → 0 | 15 | right | @&NoBreak;team wrong |" in comment
    assert "- code and prompts: prompt.txt" in comment
    assert "Worse than at main: 15 cases, of which the 10" in comment
    assert re.search(r"\| steady \| passed.* \| 100% \| 100% \| unchanged \|", comment)
    assert "are identical" not in comment
    assert "accuracy is unchanged" in comment.partition("### steady passed")[2]

    set_cases(suite, "routing", 15)
    assert "results are missing" in gate("--format", "markdown", code=5)
    assert "15 cases" in suite.oryx("sweep", "--against", "main").stdout
    assert states(code=4)["routing", "no-worse"] == "MANUAL_REVIEW"
    comment = gate("--format", "markdown", code=4)
    assert "This run paid nothing" in comment
    assert "Gone since main: 15 cases that may have passed there" in comment


def test_new_renamed_and_removed_evals(suite):
    suite.git("mv", "evals/routing", "evals/triage")
    suite.edit("evals/triage/eval.py", "routing", "triage")
    suite.write("prompt.txt", "15")
    suite.git("rm", "-rq", "evals/steady")
    suite.write(
        "evals/tone/eval.py",
        """
        import oryxeval as ev
        from app.tone import is_polite
        polite = ev.Metric("accuracy", "polite")
        ev.sweep(is_polite, cases=[{"input": n} for n in range(9)],
                 metric=polite, name="tone")
        """,
    )
    suite.write("app/tone.py", 'def is_polite(n): return {"polite": n > 0}')
    suite.write("evals/tone/policy.yaml", RULES)
    assert "MANUAL_REVIEW  steady" in suite.oryx("sweep", "--against", "main").stderr
    assert states(code=1) == {
        ("tone", "no-worse"): "SKIPPED",
        ("tone", "floor"): "PASS",
        ("triage", "no-worse"): "FAIL",
        ("triage", "floor"): "PASS",
        ("steady (evals/steady/eval.py)", "eval removed"): "MANUAL_REVIEW",
    }
    assert "| tone | passed | accuracy |  | 89% | new eval |" in gate(
        "--format", "markdown", code=1
    )
    gate("--eval", "tone", code=4)


def test_diff_and_the_gate_agree_that_an_eval_is_gone_though_its_function_stays(suite):
    call = 'ev.sweep(route, cases=cases, evaluators=[check], metric="right", name="router")'
    suite.edit("evals/steady/eval.py", "ev.sweep(", f"{call}\nev.sweep(")
    suite.oryx("sweep")
    suite.commit()
    suite.edit("evals/steady/eval.py", call, "")
    suite.oryx("sweep")
    gone = states("--against", "main", code=4)
    assert gone["router (evals/steady/eval.py)", "eval removed"] == "MANUAL_REVIEW"
    assert "router: this eval is gone" in suite.oryx("diff").stdout


@pytest.mark.parametrize("whole_file", [False, True])
def test_an_eval_with_a_computed_name_is_missed_though_the_ref_has_no_results(suite, whole_file):
    looped = EVAL.format(name="tone", answer='"right"').replace(
        "ev.sweep(tone,", 'for tongue in ("en", "de"): ev.sweep(tone, name=f"tone-{tongue}",'
    )
    add_eval(suite, "tone", "", 30)
    suite.write("evals/tone/eval.py", looped)
    suite.commit()
    if whole_file:
        suite.git("rm", "-rq", "evals/tone")
    else:
        suite.edit("evals/tone/eval.py", '"en", "de"', '"en",')
    suite.oryx("sweep", "--against", "HEAD")
    gone = "an eval with a computed name" if whole_file else "tone-de"
    removed = [name for name, rule in states(code=4) if rule == "eval removed"]
    assert removed == [f"{gone} (evals/tone/eval.py)"]


def test_an_eval_that_the_refs_script_does_not_reach_is_not_taken_for_new(suite):
    first = 'print(len(ev.sweep(route, cases=cases, name="router").df))'
    suite.edit("evals/steady/eval.py", "ev.sweep(", f"{first}\nev.sweep(")
    suite.commit()
    done = suite.oryx("sweep", "evals/steady/eval.py", "--against", "HEAD", code=2)
    assert "uses the result of router before it reaches steady" in done.stderr
    gate(code=5)


@pytest.mark.parametrize("evals", [2, 40, 2000])
def test_a_comment_fits_and_keeps_text_as_text(evals):
    rules = Policy.parse({"rules": [{"id": "floor", "metric": "ok", "min": 0.8}]}, "policy=")
    passed, failed = (decide(table({"a": run(n, 30 - n)}), Spec("e"), rules) for n in (30, 3))
    text = "<img src=x> | [a](b) #12 " + "語" * 5000
    case = {"arm": "a", "case": "q", "before": 1, "after": 0, "input": text}
    worse = [case | {"output_before": f"{text} yes", "output_after": f"{text} no"}] * 50
    since = {"ref": "main", "is_new": False, "renamed_from": None, "worse": worse}
    since |= {key: [] for key in ("changed", "scorers", "removed", "edited", "held_out")}
    alarm = {"kind": "errors", "text": "Errors fall mostly on a."}
    runs = [GatedRun("0" * 8, passed, "p", None, [], [since])] * (evals - 1)
    comment = suite_comment(Suite([*runs, GatedRun("1" * 8, failed, "p", None, [alarm], [since])]))

    assert len(comment.encode()) < 65_536
    assert comment.index("| failed · 1 alarm |") < comment.index("| passed |")
    assert ("Cut short" in comment) == (evals == 2000)
    assert "Errors fall mostly on a." in comment
    assert ("語 yes |" in comment) == (evals == 2)
    html = MarkdownIt("commonmark").enable("table").render(comment)
    assert not re.search(r"<img|<a |#12", html)


def test_the_documented_workflow_picks_its_baseline(repo, tmp_path):
    page = (Path(__file__).parents[2] / "docs/gates.md").read_text()
    workflow = yaml.safe_load(re.search(r'evals.yml"\n(.*?)^```', page, re.S | re.M)[1])
    steps = {step.get("name"): step for step in workflow["jobs"]["gate"]["steps"]}

    def baseline(event, branch, before):
        exported = tmp_path / "env"
        exported.write_text("")
        env = {"GITHUB_EVENT_NAME": event, "GITHUB_REF_NAME": branch, "GITHUB_ENV": str(exported)}
        env |= {"BEFORE": before, "TRUNK": "main"}
        repo.run("bash", "-eo", "pipefail", "-c", steps["Choose the baseline"]["run"], env=env)
        return exported.read_text().strip().removeprefix("BASE=")

    repo.write("a.txt", "a")
    first = repo.commit()
    assert repo.git("ls-tree", baseline("push", "main", "0" * 40)) == ""
    second = repo.commit("second")
    assert baseline("push", "main", first) == first
    repo.git("update-ref", "refs/remotes/origin/main", second)
    repo.git("checkout", "-qb", "topic", first)
    repo.commit("one")
    repo.commit("two")
    assert baseline("push", "topic", "0" * 40) == first
    repo.git("checkout", "-q", "--detach", second)
    repo.git("merge", "-q", "--no-ff", "-m", "merge", "topic")
    assert baseline("pull_request", "1/merge", "") == second


def test_commands_survive_a_narrow_encoding_and_a_closed_pipe(here):
    here.write(
        "eval.py",
        """
        import oryxeval as ev
        cases = [{"input": n} for n in range(4)]
        r = ev.sweep(lambda n, tone: {"ok": n > 0}, cases=cases, tone=["語", "b"], metric="ok")
        r.verdict()
        """,
    )
    here.commit()
    commands = f"""
        {Path(ORYX).with_name("python")} eval.py
        {ORYX} sweep eval.py; {ORYX} show; {ORYX} log; {ORYX} query 'FROM results' --format csv
    """
    narrow = {"PYTHONIOENCODING": "cp1252"}
    here.run("bash", "-ec", f"({commands}) >../out 2>../err", env=narrow)
    printed = (here.root.parent / "out").read_text("cp1252")
    assert printed.count("\\u8a9e - b") + printed.count("b - \\u8a9e") == 3

    unread = f"exec 3> >(true); wait $!; {ORYX} sweep eval.py >&3"
    assert "Error" not in here.run("bash", "-c", unread, code=1).stderr
