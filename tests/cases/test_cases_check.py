"""`oryx cases check`."""

import json

import pytest
from click.testing import CliRunner
from support.case_files import workbook

from oryxeval.commands.main import main


@pytest.fixture
def check(repo, monkeypatch):
    monkeypatch.chdir(repo.root)
    repo.write(
        "evals/cases.csv",
        """
        Router cases
        name,text,setting,category,holdout,synthetic
        a,Where is my parcel?,signed in on the web,shipping,,
        b,I was charged twice,signed in on the web,billing,yes,
        c,Cancel the order now,signed in on the web,billing,,yes
        d,Cancel the order now,signed in on the web,billing,,
        e,thank you,on a call,Billing,,
        """,
    )

    def check(*flags, code=0):
        command = ["cases", "check", "evals/cases.csv", "--rename", "category=expected", *flags]
        done = CliRunner().invoke(main, command, catch_exceptions=False)
        assert done.exit_code == code, done.output
        return json.loads(done.stdout) if "json" in flags else done.output

    return check


def test_the_report(check):
    found = check("--inputs", "text", "--format", "json")
    assert found["routing"] == {
        "name": "name",
        "text": "inputs.text",
        "setting": "metadata.setting",
        "category": "expected",
        "holdout": "metadata.holdout",
        "synthetic": "metadata.synthetic",
    }
    assert [found[key] for key in ("cases", "holdout", "synthetic_share", "scored")] == [
        5,
        1,
        0.2,
        3,
    ]
    assert found["labels"] == {"expected": {"billing": 2, "shipping": 1, "Billing": 1}}
    assert found["duplicates"] == [{"cases": ["c", "d"], "conflicting": False}]
    text = check()
    assert "commonest label scores 50%" in text
    assert "row 1 is a title: 'Router cases'" in text
    assert "several ways: 'billing', 'Billing'" in text
    assert "not checked: no prompt file" in text


def test_a_case_quoted_in_a_prompt_must_be_held_out(check, repo):
    prompt = "Users are signed in on the web. Say thank you.\n- I was charged twice\n"
    repo.write("app/prompts/system.md", prompt)
    assert "none in app/prompts/system.md" in check()
    repo.write("app/prompts/system.md", prompt + '- "where is\n  my parcel"')
    assert check("--format", "json", code=1)["leaks"] == [
        {"case": "a", "prompt": "app/prompts/system.md"}
    ]


def test_prompts_can_be_named(check, repo):
    repo.write("app/llm.py", 'EXAMPLES = "first\\nWhere is my parcel?"')
    check()
    assert "!! a is in app/llm.py" in check("--prompts", "app", code=1)
    assert "matches no file" in check("--prompts", "*.md", code=2)


def test_equal_inputs_with_different_answers_fail(check, repo):
    repo.edit("evals/cases.csv", "billing,,yes", "shipping,,yes")
    assert "different expected values: c, d" in check(code=1)


def test_empty_inputs_are_flagged(check, repo):
    assert "EMPTY INPUTS\n  none" in check()
    repo.edit("evals/cases.csv", "Where is my parcel?", " ")
    assert check("--inputs", "text", "--format", "json")["empty_inputs"] == ["a"]
    assert "EMPTY INPUTS\n  !! a" in check("--inputs", "text")


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("a.csv", "Où?,là\n".encode("cp850"), ["--columns", "q,a", "--encoding", "cp850"]),
        ("a.json", b'{"x": [{}], "y": [{"q": "?", "a": "l\\u00e0"}]}', ["--at", "y"]),
        ("a.xlsx", workbook(cases=[["z"]], y=[["q", "a"], ["?", "là"]]), ["--sheet", "y"]),
    ],
    ids=["csv", "json", "xlsx"],
)
def test_the_options_of_load_cases(tmp_path, name, content, flags):
    (tmp_path / name).write_bytes(content)
    command = ["cases", "check", str(tmp_path / name), "--expected", "a", "--format", "json"]
    found = json.loads(CliRunner().invoke(main, command + flags).stdout)
    assert found["routing"] == {"q": "inputs.q", "a": "expected"}
    assert found["labels"] == {"expected": {"là": 1}}
