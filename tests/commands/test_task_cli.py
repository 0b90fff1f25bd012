"""`ev.cli`, and classes under `oryx sweep`."""

import csv
import json

import pytest

import oryxeval as ev
from oryxeval.evaluators import ExactMatch


@pytest.fixture
def calls():
    return []


@pytest.fixture
def Greet(calls):
    class Greet(ev.TaskEval):
        """Is the greeting right?"""

        dataset = tuple({"name": who, "input": who, "expected": f"hi {who}"} for who in "abcd")
        evaluators = (ExactMatch(criterion="right"),)
        baseline = "hi"
        opening_word = ev.Parameter(default="hi", description="What to say first.")
        width = ev.Parameter(default=4)
        heat = ev.FloatParameter(default=0)
        loud = ev.BoolParameter()
        seed = ev.ChoiceParameter([1, 2], default=1)

        def case(self, who):
            calls.append((self.width, self.heat, self.loud, self.seed))
            return f"{self.opening_word} {who}"

    return Greet


@pytest.fixture
def cli(capsys):
    def cli(task, words, code=0):
        with pytest.raises(SystemExit) as ending:
            ev.cli(task, words.split())
        printed = capsys.readouterr()
        assert ending.value.code == code, printed.err
        return printed

    return cli


def test_help_lists_a_flag_for_each_parameter(Greet, cli):
    shown = cli(Greet, "--help").out
    for words in ("Is the greeting right?", "--opening-word TEXT", "What to say first.", "[1|2]"):
        assert words in shown


def test_flags_give_the_arms_that_python_gives(Greet, cli, calls):
    cli(Greet, "--width 4 --heat 0 --loud false --seed 1")
    assert calls == [(4, 0.0, False, 1)] * 4
    ev.sweep(Greet)
    assert len(calls) == 4
    assert "'3' is not one of" in cli(Greet, "--seed 3", code=2).err


def test_a_repeated_flag_is_an_axis_and_a_single_one_a_setting(Greet, cli, calls, tmp_path):
    table = tmp_path / "table.csv"
    words = "--opening-word hi --opening-word =yo --seed 2 --repeats 2"
    assert "Δ  =yo − hi" in cli(Greet, f"{words} --csv {table}").out
    with table.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), rows[-1]["output"], rows[-1]["error"]) == (16, "'=yo d", "")
    assert "re-scored 16" in cli(Greet, f"{words} --rescore").err
    assert len(calls) == 16
    cli(Greet, f"{words} --reset --max-calls 3", code=5)
    assert len(calls) == 19


def test_check_always_calls_and_its_first_call_is_kept(Greet, cli, calls):
    assert cli(Greet, "--check").out == "Greet: preflight OK.\n"
    run = ev.sweep(Greet).run_id
    assert len(calls) == 4
    cli(Greet, "--check")
    assert (ev.sweep(Greet).run_id, len(calls)) == (run, 5)

    class Locked(Greet):
        def preflight(self):
            raise PermissionError("no key")

    failure = cli(Locked, "--check", code=5).err
    assert "Traceback" in failure
    assert "PermissionError: no key" in failure
    Locked.preflight = None
    assert "nothing was checked" in cli(Locked, "--check").out


def test_the_exit_code_is_the_gates(Greet, cli, tmp_path):
    policy = tmp_path / "release.yaml"
    policy.write_text("rules: [{id: all, metric: right, kind: observed_count, max_failures: 0}]")
    assert "GATE" in cli(Greet, f"--policy {policy}").out
    cli(Greet, f"--policy {policy} --opening-word yo", code=1)


def test_each_class_of_a_file_runs_once(folder):
    folder.write(
        "shared.py",
        """
        import oryxeval as ev

        class Imported(ev.TaskEval):
            dataset = [{"input": "a"}, {"input": "b"}]

            def case(self, text):
                return text
        """,
    )
    folder.write(
        "evals.py",
        """
        import abc
        import oryxeval as ev
        from shared import Imported

        class Base(ev.TaskEval):
            dataset = Imported.dataset

        class Abstract(Imported, abc.ABC):
            @abc.abstractmethod
            def prompt(self): ...

        class Unmentioned(Base):
            def case(self, text):
                return text * 2

        class Swept(Imported):
            times = ev.IntParameter()

        class Commanded(Imported):
            pass

        class Forgetful(ev.TaskEval):
            def case(self, text): ...

        ev.sweep(Swept, times=[1, 2]).verdict()
        if __name__ == "__main__":
            ev.cli(Commanded)
        """,
    )
    done = folder.oryx("sweep", "evals.py", "--repeats", "3", "--format", "json")
    found = [(verdict["name"], verdict["rows"]) for verdict in json.loads(done.stdout)]
    assert found == [("Swept", 12), ("Commanded", 6), ("Unmentioned", 6)]
    assert "Forgetful is not run: it needs cases" in done.stderr
