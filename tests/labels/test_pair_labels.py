"""Blind labels on pairs, which check and correct a preference."""

import csv

import pytest
from click.testing import CliRunner
from support.pair_judge import judging, model_at

import oryxeval as ev
from oryxeval.commands.main import main
from oryxeval.evaluators import Preference, Regex

METRICS = [ev.Metric("liked", "preference", human="people"), ev.Metric("ok", "ok", human="fine")]


def reply(number, style):
    """The wordy arm is longer and wrong. The arms agree on the first two cases."""
    texts = {"wordy": "wrong, at some length", "plain": "right", "terse": "no"}
    return f"{number} {'same' if number < 2 else texts[style]}"


def oryx(*args, code=0):
    done = CliRunner().invoke(main, args, catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.output


def fill(answer):
    with open("sheet.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with open("sheet.csv", "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"label.people": answer(row)} for row in rows)
    return rows


@pytest.fixture
def sweep(folder, monkeypatch, provider):
    monkeypatch.chdir(folder.root)
    provider.steer = judging(lambda shown: "AB"[len(shown["output_B"]) > len(shown["output_A"])])
    evaluators = [Preference(model_at(provider), "Right."), Regex(criterion="ok", pattern="1")]
    cases = [{"name": f"c{n}", "input": n} for n in range(14)]

    def run(*styles):
        options = {"baseline": styles[-1], "metric": METRICS, "evaluators": evaluators}
        return ev.sweep(reply, cases=cases, style=list(styles), **options)

    return run


def test_labels_on_pairs_overturn_a_judge_that_prefers_length(sweep):
    assert sweep("wordy", "plain").best().clean
    oryx("label", "export", "-o", "sheet.csv")
    rows = fill(lambda row: "a" if "right" in row["output.A"] else "B")
    assert list(rows[0]) == ["id", "input", "output.A", "output.B", "label.people"]
    assert len(rows) == 12
    assert {"right" in row["output.A"] for row in rows} == {True, False}
    oryx("label", "import", "sheet.csv")

    result = sweep("wordy", "plain")
    assert list(result.df.people.dropna()) == ["loss"] * 12
    [gap] = result.to_dict()["primary"]["comparisons"]
    assert (gap["value"], gap["state"]) == (pytest.approx(-6 / 14), "worse")
    assert "people chose the longer text in 0 of 12" in str(result)
    assert "nothing was written" in oryx("label", "export", "-o", "again.csv")
    assert "The judge is unchecked" in str(sweep("wordy", "terse"))


def test_mistakes_are_refused(sweep):
    sweep("wordy")
    assert "judged no pair" in oryx("label", "export", code=2)
    sweep("wordy", "plain")
    both = ("--name", "people", "--name", "fine")
    assert "Export a sheet for each" in oryx("label", "export", *both, code=2)
    oryx("label", "export", "-o", "sheet.csv")
    fill(lambda row: "yes")
    assert "Write A, B or tie" in oryx("label", "import", "sheet.csv", code=2)
