"""`oryx init` and `oryx plan`."""

import json
import tomllib

import pytest
import yaml
from click.testing import CliRunner
from pydantic_evals import increment_eval_metric

import oryxeval as ev
from oryxeval.commands.main import main
from oryxeval.engine.stored import find_run
from oryxeval.stats.planning import Spread, cases_for_gap
from oryxeval.verdict.gate import decide
from oryxeval.verdict.policy import Policy
from oryxstore.project import Project
from oryxstore.store import Store


@pytest.fixture
def oryx(repo, monkeypatch):
    monkeypatch.chdir(repo.root)

    def oryx(*args, code=0):
        done = CliRunner().invoke(main, args, catch_exceptions=False)
        assert done.exit_code == code, done.output
        return json.loads(done.stdout) if "json" in args else done.output

    return oryx


def test_an_empty_repository_reaches_a_verdict(repo, monkeypatch):
    monkeypatch.delenv("ORYX_DIR")
    repo.oryx("init", "x")
    repo.oryx("cases", "check", "evals/x/cases.csv")
    (verdict,) = json.loads(repo.oryx("sweep", "--format", "json", cwd="evals").stdout)
    assert [arm["passes"] for arm in verdict["primary"]["arms"]] == [2, 10]
    assert verdict["primary"]["comparisons"][0]["state"] == "better"
    assert [arm["budget"] for arm in verdict["guardrails"][0]["arms"]] == ["within", "within"]
    assert verdict["holdout_cases"] == 1
    policy = yaml.safe_load((repo.root / "evals/x/policy.yaml").read_text())
    run = find_run(Store(Project.find(repo.root)), None)
    assert decide(run.table, run.spec, Policy.parse(policy, "policy.yaml")).exit_code == 0


def test_init_overwrites_nothing(repo, oryx):
    mine = repo.write("evals/x/plan.md", "mine")
    assert "evals/x/plan.md already exists" in oryx("init", "x", code=2)
    assert list(mine.parent.iterdir()) == [mine]
    assert mine.read_text() == "mine"
    for name in ("../up", ".hidden", 'a"b', ""):
        assert "cannot name a folder" in oryx("init", name, code=2)
    assert not (repo.root / ".oryx").exists()


def test_init_keeps_the_configuration(repo, oryx):
    config = repo.write(".oryx/config.toml", '# ours\nevals = ["old.py", "evals/b*/eval.py"]\n')
    oryx("init", "a")
    oryx("init", "b")
    assert config.read_text().startswith("# ours\n")
    assert tomllib.loads(config.read_text()) == {
        "evals": ["old.py", "evals/b*/eval.py", "evals/a/eval.py"]
    }


def test_a_plan_before_any_run(repo, oryx):
    size = oryx(
        "plan", "--gap", "20%", "--repeats", "3", "--cost-per-call", "0.5", "--format", "json"
    )
    (gap,) = size["gaps"]
    assert gap["cases"] == cases_for_gap(0.2, Spread.assumed(), 3)
    assert (gap["calls"], gap["cost"]) == (gap["cases"] * 6, gap["cases"] * 3)
    text = oryx("plan")
    assert "assuming a pass rate near 70%" in text
    assert "at most 5% failing: 72 cases if none fails" in text
    assert "Write 10% or 0.1" in oryx("plan", "--gap", "10", code=2)
    assert not (repo.root / ".oryx").exists()


def classify(number, model):
    increment_eval_metric("cost", 0.01)
    right = None if number >= 40 else number % 2 == 0 or (model == "large" and number < 4)
    return {"right": right, "polite": number != 0}


def test_a_plan_from_a_stored_run(oryx):
    verdict = ev.sweep(
        classify,
        cases=[{"input": number} for number in range(80)],
        model=["small", "large"],
        metric=ev.Metric("accuracy", "right"),
        guardrail=ev.Metric("politeness", "polite", budget=0.95),
    ).to_dict()
    size = oryx("plan", "--gap", "0.1", "--format", "json")
    (gap,), (budget,) = size["gaps"], size["budgets"]
    assert gap["cases"] == cases_for_gap(0.1, Spread(**verdict["variance"]))
    # The arms agree on most cases, so far fewer are needed than with no run to go by.
    assumed = oryx("plan", "--gap", "0.1", "--rate", "0.5", "--format", "json")
    assert gap["cases"] * 3 < assumed["gaps"][0]["cases"]
    assert (gap["cases_in_file"], gap["calls"]) == (gap["cases"] * 2, gap["cases"] * 4)
    assert gap["cost"] == pytest.approx(gap["calls"] * 0.01)
    assert (budget["cases"], budget["rate"]) == (72, pytest.approx(1 / 80))
    assert "politeness, at most 5% failing: 72 cases if none fails" in oryx("plan")
