"""Running some of the cases: which they are, and what such a run may claim."""

import json
import sys

import pytest
from click.testing import CliRunner

import oryxeval as ev
from oryxeval.commands.main import main

POLICY = "rules: [{id: floor, metric: ok, min: 0.1}]"


def case(n):
    """Sorted by how hard they are: the first 20 pass. The last two have the same inputs."""
    topic = "easy" if n < 20 else "hard"
    metadata = {"topic": topic, "tags": ["even"] * (n % 2 == 0), "urgent": n == 7}
    return {"name": f"{topic}-{n}", "inputs": {"n": min(n, 58)}, "metadata": metadata}


class Quiz(ev.TaskEval):
    dataset = [case(n) for n in range(60)]  # noqa: RUF012
    metric = ev.Metric("accuracy", "ok")
    level = ev.IntParameter(default=20)

    def case(self, inputs):
        sys.stderr.write(f"called {ev.current_case().id}\n")
        return {"ok": inputs["n"] < self.level}


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Gives what was printed, and the names of the cases that were called."""
    monkeypatch.chdir(tmp_path)

    def run(*args, task=Quiz, code=0):
        monkeypatch.setattr("oryxeval.engine.script._started", [])  # as in a new process
        with pytest.raises(SystemExit) as end:
            ev.cli(task, args)
        out, err = capsys.readouterr()
        assert end.value.code == code, out + err
        called = {line.split()[1] for line in err.splitlines() if line.startswith("called ")}
        return out + err, called

    return run


def test_the_top_of_a_sorted_file_is_not_called_saturated(run):
    text, called = run("--limit", "15")
    assert len(called) == 15
    assert text.count("15 of 60 cases") == 3  # the bill, the heading and the conclusion
    assert "saturated" not in text


def test_a_sample_is_random_the_same_each_time_and_part_of_the_whole(run):
    _, first = run("--sample", "15")
    assert len(first) == 15
    assert {name.split("-")[0] for name in first} == {"easy", "hard"}
    assert run("--sample", "15")[1] == set()
    _, more = run("--sample", "20")
    text, rest = run("--sample", "100")
    assert (len(more), len(rest)) == (5, 40)
    assert "33%  (20/60)" in text
    assert "This is only" not in text


def test_a_case_with_repeated_inputs_keeps_its_own_result(run):
    assert run("--case", "hard-59")[1] == {"hard-59"}
    assert run("--case", "hard-5[89]")[1] == {"hard-58"}


@pytest.mark.parametrize(
    ("flags", "numbers"),
    [
        ("--case easy-1?", range(10, 20)),
        ("--where topic=easy --where tags=even", range(0, 20, 2)),
        ("--where n=3 --where n=4", [3, 4]),
        ("--where urgent=true", [7]),
        ("--where topic=easy --limit 2", [0, 1]),
    ],
)
def test_which_cases_are_picked(run, flags, numbers):
    assert run(*flags.split())[1] == {f"easy-{n}" for n in numbers}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--case esay-1", "Did you mean 'easy-1'"),
        ("--where topic", "COLUMN=VALUE"),
        ("--where topci=easy", "Did you mean 'topic'"),
        ("--where topic=medium", "The values of topic are 'easy', 'hard'"),
        ("--failed", "has not run yet"),
    ],
)
def test_picking_nothing_is_refused_before_any_call(run, flags, message):
    text, called = run(*flags.split(), code=2)
    assert (message in text, called) == (True, set())


def test_cases_picked_for_failing_give_no_winner(run):
    run()
    text, called = run("--failed", "--level", "20", "--level", "60")
    assert called == {f"hard-{n}" for n in range(20, 60)}
    assert "VERDICT  None, on 40 of 60 cases." in text
    assert "100%  (40/40)" in text
    assert not any(word in text for word in ("wins", "outside noise", "95% CI", "!!"))


def test_a_partial_run_never_passes_a_gate(run, tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY)
    text, _ = run("--where", "topic=easy", "--policy", "policy.yaml", code=5)
    assert "only some of the cases" in text
    (listed,) = json.loads(CliRunner().invoke(main, ["runs", "--format", "json"]).stdout)
    assert listed["departures"]["partial"]["flags"] == "--where topic=easy"
    gate = CliRunner().invoke(main, ["gate", listed["run"], "--policy", "policy.yaml"])
    assert gate.exit_code == 5
    run("--policy", "policy.yaml", code=0)


def test_a_parameter_keeps_a_name_that_a_flag_has(run):
    class Sampler(Quiz):
        sample = ev.Parameter(default="greedy")

    text, called = run("--sample", "nucleus", "--case", "easy-?", task=Sampler)
    assert ("nucleus" in text, len(called)) == (True, 10)


def test_an_eval_without_such_a_case_is_passed_over(folder):
    folder.write(
        "two.py",
        """
        import oryxeval as ev

        for name in ("first", "second"):
            cases = [{"name": f"{name}-{n}", "inputs": n} for n in range(3)]
            ev.sweep(lambda n: {"ok": n > 0}, cases=cases, metric="ok", name=name).verdict()
        """,
    )
    done = folder.oryx("sweep", "two.py", "--case", "second-*", "--format", "json")
    assert [verdict["name"] for verdict in json.loads(done.stdout)] == ["second"]
    assert "Skipped. first has no case 'second-*'." in done.stderr
    assert "some cases only" in folder.oryx("gate", code=5).stderr
