"""promptfoo's test files."""

import json
from functools import partial

import pytest
from support.case_files import save_and_load

import oryxeval as ev
from oryxstore.errors import InputError


@pytest.fixture
def load(tmp_path):
    return partial(save_and_load, tmp_path)


CONFIG = """
prompts: ["Answer {{name}}: {{question}}"]
providers: [{id: echo}]
defaultTest:
  vars: {name: Ada}
tests:
  - description: capital
    vars: {question: "Capital of Peru?", answer: Lima}
    metadata: {topic: places}
    assert:
      - {type: equals, value: "{{answer}}"}
      - {type: llm-rubric, value: Is polite}
  - vars: {question: "file://long question.txt"}
    assert:
      - {type: contains, value: x, transform: output.trim()}
      - {type: javascript, value: output.length > 1}
"""


def test_vars_are_the_inputs_and_what_is_not_run_is_named(load, tmp_path, caplog):
    (tmp_path / "long question.txt").write_text("Why?")
    first, second = load(CONFIG, "promptfooconfig.yaml")
    assert first.inputs == {"name": "Ada", "question": "Capital of Peru?"}
    assert first.expected_output == "Lima"
    assert first.metadata == {
        "answer": "Lima",
        "assert": [{"type": "equals", "value": "Lima"}],
        "assert_not_run": [{"type": "llm-rubric", "value": "Is polite"}],
        "description": "capital",
        "topic": "places",
    }
    assert (second.inputs["question"], second.evaluators) == ("Why?", ())
    for kind in ("llm-rubric", "contains", "javascript"):
        assert f"'{kind}' assertions (1)" in caplog.text
    assert load(CONFIG, "promptfooconfig.yaml", inputs="question")[0].inputs == "Capital of Peru?"


def test_answers_in_vars_and_tests_kept_elsewhere(load, caplog):
    test = {"vars": {"question": "Why?", "expected": "So"}, "assert": [{"$ref": "#/shared"}]}
    (case,) = load(json.dumps({"prompts": [], "tests": [test], "scenarios": [{}]}), "tests.json")
    assert (case.inputs, case.expected_output) == ({"question": "Why?"}, "So")
    assert "scenarios (1), {'$ref': '#/shared'} assertions (1)" in caplog.text


def test_the_csv_form(load, caplog):
    cases = load(
        "question,__expected1,__expected2,__metadata:topic,__prefix\n"
        "Capital?,Lima,,places,\n"
        "Open?,Note: closed,similar(0.8):shut,,Be brief\n"
    )
    assert [(case.inputs, case.expected_output) for case in cases] == [
        ({"question": "Capital?"}, "Lima"),
        ({"question": "Open?"}, "Note: closed"),
    ]
    assert cases[0].metadata["topic"] == "places"
    assert "'similar' assertions (1)" in caplog.text
    assert "the setting 'prefix' (1)" in caplog.text


def test_a_sweep_runs_the_assertions(tmp_path):
    checks = [
        ("Lima", "Lima", "lima"),
        ("contains: im", "Lima", "LIMA"),
        ("icontains:IM", "Lima", "Oslo"),
        ("not-contains:im", "Oslo", "Lima"),
        ("contains-any:a, b", "b", "c"),
        ("icontains-all:A, b", "Ba", "a"),
        ("starts-with:Li", "Lima", "a Lima"),
        ("regex:^\\d+$", "12", "12a"),
        ("is-json", "[1]", "[1"),
    ]
    lines = [f'{text},"{check}"' for check, *texts in checks for text in texts]
    (tmp_path / "tests.csv").write_text("\n".join(["text,__expected", *lines]))

    def echo(inputs):
        return inputs["text"]

    result = ev.sweep(echo, cases=tmp_path / "tests.csv")
    assert list(result.df["assertions"]) == [True, False] * len(checks)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([{"vars": {"question": "Why?", "answer": "So"}}], "Which column is which"),
        ([{"vars": {"question": "file://make.py"}}], "is code or a pattern"),
        ({"prompts": ["x"], "tests": "file://tests.csv"}, "load it instead"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(load, document, message):
    with pytest.raises(InputError, match=message):
        load(json.dumps(document), "tests.json")


def test_columns_that_the_caller_names_are_read_as_they_are(load):
    (case,) = load("text,__expected\nx,contains:y\n", expected="__expected")
    assert (case.expected_output, case.evaluators) == ("contains:y", ())
