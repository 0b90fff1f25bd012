"""Where each column goes, and what `load_cases` hands back."""

import json
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NotRequired, TypedDict

import pandas as pd
import pydantic_evals
import pytest
from pydantic import BaseModel, Field, ValidationError, field_validator
from pydantic_evals.evaluators import Contains, EqualsExpected
from support.case_files import save_and_load

from oryxeval import load_cases
from oryxeval.cases.case import PlainCase
from oryxeval.cases.load import as_cases
from oryxstore.errors import InputError


@pytest.fixture
def load(tmp_path):
    return partial(save_and_load, tmp_path)


class Turn(BaseModel):
    question: str
    phrasing: str = "plain"
    limit: int = 3


@dataclass
class PlainTurn:
    question: str
    phrasing: str = "plain"
    limit: int = field(default_factory=lambda: 3)


class TurnDict(TypedDict):
    question: str
    phrasing: NotRequired[str]
    limit: NotRequired[int]


@pytest.mark.parametrize("kind", [Turn, PlainTurn, TurnDict])
def test_fields_are_inputs_and_the_rest_is_metadata(load, kind):
    cases = load(
        "name,Question,phrasing,limit,Customer Tier,expect_tool,expected\n"
        "a,where?,vague,5,gold,TRUE,depot\n"
        "b,when?,,,,false,\n",
        inputs=kind,
    )
    first = kind(question="where?", phrasing="vague", limit=5)
    assert cases == [
        PlainCase("a", first, "depot", {"customer_tier": "gold", "expect_tool": True}),
        PlainCase("b", kind(question="when?"), None, {"customer_tier": None, "expect_tool": False}),
    ]
    assert cases[1].metadata["expect_tool"] is False


def test_inputs_by_column_name(load):
    text = "b,A,userId\n1,2,3\n"
    assert load(text, inputs="b")[0].inputs == "1"
    assert list(load(text, inputs=["b", "A"])[0].inputs.items()) == [("b", "1"), ("A", "2")]
    assert load(text, inputs="b", expected="A")[0].metadata == {"userId": "3"}


def test_nested_and_flat_rows_are_the_same_cases(load):
    row = {"id": 7, "input": {"question": "why?"}, "expected": {"label": "x"}, "topic": "t"}
    flat = "id,input.question,expected.label,topic\n7,why?,x,t\n"
    wanted = [PlainCase("7", {"question": "why?"}, {"label": "x"}, {"topic": "t"})]
    assert load(json.dumps(row), "cases.jsonl") == load(flat) == wanted
    assert load_cases([row], inputs=Turn).rows == load(flat, inputs=Turn)
    assert load(flat, inputs=Turn)[0].inputs == Turn(question="why?")


def test_cells_take_the_type_of_their_field(load):
    class Order(BaseModel):
        code: str = Field(alias="SKU")
        tags: list[str]
        size: Literal[1, 2]
        note: int | None

    wanted = Order(SKU="12", tags=["a"], size=2, note=None)
    assert load('sku,tags,size,note\n12,"[""a""]",2,\n', inputs=Order)[0].inputs == wanted
    row = {"code": 12, "tags": ["a"], "size": 2, "note": None}
    assert load_cases([row], inputs=Order).rows[0].inputs == wanted


def test_null_leaves_a_default_as_an_empty_cell_does():
    assert load_cases([{"question": "q", "limit": None}], Turn).rows[0].inputs == Turn(question="q")


def test_a_validators_own_refusal_is_reported(load):
    class Call(BaseModel):
        phone: str

        @field_validator("phone", mode="before")
        @classmethod
        def international(cls, text):
            assert text.startswith("+"), "add the country code"
            return text

    with pytest.raises(InputError, match=r"row 2, column 'phone'.*add the country code"):
        load("phone\n555", inputs=Call)


def test_expected_takes_a_type(load):
    text = "input,expected\na,3\nb,\n"
    assert [case.expected_output for case in load(text)] == ["3", None]
    assert [case.expected_output for case in load(text, expected=int)] == [3, None]
    cases = load("input,expected.question,expected.limit\na,q,\nb,,\n", expected=Turn)
    assert [case.expected_output for case in cases] == [Turn(question="q"), None]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("quesiton\nx", {"inputs": Turn}, "'quesiton'.* slip for 'question'"),
        ("question,phrasng\nx,y", {"inputs": Turn}, "'phrasng'.* slip for 'phrasing'"),
        ("question,limti\nx,1", {"inputs": PlainTurn}, "slip for 'limit'"),
        ("text\nx", {"inputs": Turn}, "no 'question' among 'text'"),
        ("text,Hold out\nx,1", {}, "slip for 'holdout'"),
        ("text,expceted\nx,1", {}, "slip for 'expected'"),
        ("name,question,limit\nc1,x,many", {"inputs": Turn}, r"row 2 \('c1'\), column 'limit'"),
        ("input,expected\nx,three", {"expected": int}, "row 2, column 'expected': 'three'"),
        ("input,expected.size\nx,1", {"expected": Turn}, "fields of Turn are question"),
        ("input,expected,expected.a\nx,1,2", {}, "already gives all of expected"),
        ("a,b,expected\n1,2,3", {"rename": {"b": "expected"}}, "both give expected"),
        ("a,b\n1,2", {"rename": {"c": "expected"}}, "no column 'c'"),
        ("a,b\n1,2", {"name_col": "key"}, "no column 'key'"),
        ("name,expected\n1,2", {}, "holds the inputs"),
        ("a\n1", {"inputs": InputError}, "not a type that pydantic can check"),
    ],
)
def test_a_wrong_column_is_named(load, text, options, message):
    with pytest.raises(InputError, match=message):
        load(text, **options)


def test_a_slip_in_one_row_is_found():
    with pytest.raises(InputError, match=r"row 2.*slip for 'phrasing'"):
        load_cases([{"question": "a", "phrasing": "b"}, {"question": "c", "phrasin": "d"}], Turn)
    with pytest.raises(InputError, match="slip for 'phrasing'"):
        load_cases([{"input": {"question": "c", "phrasin": "d"}}], Turn)


def test_a_similar_column_can_be_kept_as_the_message_says(load):
    (case,) = load("question,limits\nx,y", inputs=Turn, rename={"limits": "metadata.limits"})
    assert case.metadata == {"limits": "y"}


def test_names_survive_an_inserted_row_and_a_corrected_label(load):
    before = [case.name for case in load("text,expected\na,1\nb,1\nb,1\n")]
    after = [case.name for case in load("text,expected\nnew,1\na,2\nb,1\nb,1\n")]
    assert after[1:] == before
    assert len(set(after)) == 4


def test_a_name_column_can_be_another_or_none(load):
    text = "name,key\nAda,k1\nAda,k2\n"
    assert load(text, name_col="Key")[1] == PlainCase("k2", {"name": "Ada"})
    assert load(text, name_col=None)[1].inputs == {"key": "k2", "name": "Ada"}


def test_a_reference_is_the_files_text(repo):
    notes = repo.write("fixtures/a.md", "")
    notes.write_bytes(b"one\r\n@two\r\n")
    path = repo.write(
        "evals/cases.yaml", "- {name: '@x', input: {docs: ['@../fixtures/a.md'], by: '@@a.md'}}"
    )
    cases = load_cases(path)
    assert cases.rows == [PlainCase("@x", {"docs": ["one\n@two\n"], "by": "@a.md"})]
    assert cases.files == {file: repo.git("hash-object", file) for file in (path, notes)}
    assert load_cases(path, files=False).rows[0].inputs["by"] == "@@a.md"


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("../.env", "hidden"),
        ("../.git/HEAD", "hidden"),
        ("to-hidden", "hidden"),
        ("../../outside.txt", "outside the project"),
        ("to-outside", "outside the project"),
        ("{outside}", "outside the project"),
        ("fixtures/a.md", "names no file.*@@.*files=False"),
        ("fixtures/the long notes of May.md", "names no file"),
        ("my notes.md", "names no file"),
        ("query.sql", "names no file"),
        ("./Makefile", "names no file"),
        ("long" * 200 + ".md", "names no file"),
    ],
)
def test_a_reference_reaches_only_open_project_files(repo, reference, message):
    outside = repo.write("../outside.txt", "private")
    path = repo.write("evals/cases.csv", f"name,text\nc1,@{reference.format(outside=outside)}\n")
    (path.parent / "to-hidden").symlink_to(repo.write(".env", "private"))
    (path.parent / "to-outside").symlink_to(outside)
    with pytest.raises(InputError, match=rf"row 2 \('c1'\), column 'text'.*{message}"):
        load_cases(path)


@pytest.mark.parametrize("suffix", ["yaml", "json"])
def test_a_pydantic_evals_file_loads_with_its_evaluators(tmp_path, suffix):
    first = pydantic_evals.Case(
        name="a",
        inputs={"q": "no"},
        expected_output=3,
        metadata={"tier": "gold"},
        evaluators=(Contains(value="x"),),
    )
    cases = [first, pydantic_evals.Case(inputs="b")]
    dataset = pydantic_evals.Dataset[Any, Any, Any](
        name="d", cases=cases, evaluators=[EqualsExpected()]
    )
    dataset.to_file(tmp_path / f"d.{suffix}")
    one, two = load_cases(tmp_path / f"d.{suffix}").rows
    assert one == PlainCase(
        "a", {"q": "no"}, 3, {"tier": "gold"}, (Contains("x"), EqualsExpected())
    )
    assert two == PlainCase(two.name, "b", evaluators=(EqualsExpected(),))


def test_an_unknown_evaluator_is_refused(load):
    with pytest.raises(InputError, match="custom_evaluator_types"):
        load("cases: [{inputs: a}]\nevaluators: [Mine]", "cases.yaml")


def test_a_case_set_is_a_sequence_of_pydantic_evals_cases():
    cases = load_cases([{"name": name, "input": name} for name in "abc"])
    assert pydantic_evals.Dataset(name="d", cases=list(cases)).cases[2].inputs == "c"
    cases[0].evaluators.append(EqualsExpected())
    extra = pydantic_evals.Case(inputs="d", metadata={"holdout": "no"})
    rows = as_cases(cases[:1] + cases[2:] + [extra]).rows
    assert [row.inputs for row in rows] == ["a", "c", "d"]
    assert rows[0].evaluators == (EqualsExpected(),)
    assert rows[2].name.startswith("case-")
    assert rows[2].metadata == {"holdout": False}
    assert extra.name is None


def test_a_data_frame_is_a_list_of_rows():
    frame = pd.DataFrame({"input": [1, 2], "expected": ["a", None], "holdout": [None, True]})
    assert [(c.inputs, c.expected_output, c.metadata["holdout"]) for c in as_cases(frame).rows] == [
        (1, "a", False),
        (2, None, True),
    ]


def test_what_is_no_set_of_cases_is_refused():
    cases = load_cases([{"name": "a", "input": 1}])
    for given, message in [
        (cases + cases, "the name 'a' is already"),
        (cases[:0], "no cases"),
        ([], "no cases"),
        (["text"], "Give all cases as dicts"),
        ({"input": 1}, "a path, a list or a dict of columns"),
        (pydantic_evals.Dataset(name="d", cases=list(cases)), "dataset="),
        ("missing.csv", "Cannot read"),
    ]:
        with pytest.raises(InputError, match=message):
            as_cases(given)


@pytest.mark.parametrize(
    ("row", "field"),
    [
        ({"quesiton": "a"}, "question"),
        ({"text": "a"}, "question"),
        ({"question": "a", "phrasng": "b"}, "phrasing"),
        ({"input": {"question": "a", "phrasng": "b"}}, "phrasing"),
        ({"question": "a", "limit": "{few}"}, "limit"),
    ],
)
def test_a_case_that_does_not_fit_is_also_a_validation_error(row, field):
    with pytest.raises(ValidationError, match=f"^the cases, row 1.*{field}") as caught:
        load_cases([row], inputs=Turn)
    assert isinstance(caught.value, InputError)
    assert [fault["loc"] for fault in caught.value.errors()] == [(field,)]
