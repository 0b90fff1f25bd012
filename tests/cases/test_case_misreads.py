"""Files that could be read wrongly without an error, and the look-alikes that must still load."""

from functools import partial

import pytest
from support.case_files import save_and_load

from oryxeval import load_cases
from oryxeval.cases.case import PlainCase
from oryxstore.errors import InputError


@pytest.fixture
def load(tmp_path):
    return partial(save_and_load, tmp_path)


QUIZ = "Which tool drives a nail?,Saw,Hammer,File,Clamp,B\nWhat cuts wood?,Saw,Glue,Tape,Pin,A\n"
QUIZ_COLUMNS = ["question", "a", "b", "c", "d", "expected"]


@pytest.mark.parametrize(
    "text",
    [
        QUIZ,
        QUIZ.splitlines()[0],
        "hello,greeting\nbye,farewell\nhi,greeting\n",
        "q1,parcel late\nq2,wrong size\n",
        "two plus two,4\nten less one,9\n",
        "nail,saw,hammer,B\nwood,axe,glue,A\n",
        "please tell me where my parcel is\nI want my money back\n",
        "荷物はどこですか？,配送\n返品できますか？,返品\n",
    ],
)
def test_a_table_with_no_header_is_refused(load, text):
    with pytest.raises(InputError, match=r"row 1: .* looks like a case.*columns=\[\.\.\.\]"):
        load(text)
    with pytest.raises(InputError, match=r"columns=\["):
        load(text, inputs="question")


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_columns_names_a_table_with_no_header(load, separator):
    cases = load(QUIZ.replace(",", separator), columns=QUIZ_COLUMNS)
    assert [(case.inputs["question"], case.expected_output) for case in cases] == [
        ("Which tool drives a nail?", "B"),
        ("What cuts wood?", "A"),
    ]


def test_one_case_a_line(load):
    cases = load("Hello, is it late?\nIt is\n", "cases.txt", columns=["input"])
    assert [case.inputs for case in cases] == ["Hello, is it late?", "It is"]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        (QUIZ, ["input"], "row 1, column B: 'Saw' has no header"),
        (QUIZ, [*QUIZ_COLUMNS, "topic"], "row 1, column 'topic': the row ends after 6 of 7"),
        (QUIZ, "question", "a name for each column"),
        ("question,answer\nWhy?,So\n", ["input", "expected"], "row 1: this is a header"),
    ],
)
def test_columns_must_fit_the_table(load, text, columns, message):
    with pytest.raises(InputError, match=message):
        load(text, columns=columns)


@pytest.mark.parametrize(
    "text",
    [
        "Ticket,Is it urgent?\nMy parcel is late,yes\n",
        "Text of the message from the customer,Team\nMy parcel is late again today,post\n",
        "0,1\nlate,3\n",
        "question,2023,2024\nHow many?,4,5\n",
        "turn1,turn2\nhello,bye\n",
        "text,kind\nWho?,kind\n",
    ],
)
def test_an_unusual_header_is_still_a_header(load, text):
    (case,) = load(text)
    assert sorted(case.inputs.values()) == sorted(text.splitlines()[1].split(","))


def test_a_header_that_reads_like_a_case_can_be_named(load):
    text = "What did you ask us?\nWhere is my parcel?\n"
    assert load(text, inputs="What did you ask us?")[0].inputs == "Where is my parcel?"


@pytest.mark.parametrize(
    "text",
    [
        "@@ -1 +1 @@\n-old\n+new",
        "@@ -1 +1 @@",
        "@shop my parcel is late",
        "@shop the form on example.com",
        "@shop and/or @post please help.",
        "@shop",
        "@@shop",
        "@ada@example.org",
        '@app.route("/a.html")',
        "@a.md\nand more",
        "@3.50",
        "@",
    ],
)
def test_text_that_starts_with_an_at_sign_is_unchanged(text):
    assert load_cases([{"input": text}]).rows[0].inputs == text


def test_any_file_that_exists_can_be_named(load, tmp_path):
    for name in ("Makefile", "notes from the call in May.rst"):
        (tmp_path / name).write_text("content")
        assert [case.inputs for case in load(f"input\n@{name}\n@@{name}\n@@@{name}")] == [
            "content",
            f"@{name}",
            f"@@{name}",
        ]


NAMED = "name,question,urgent\nc1,Where is it?,true\nc2,Can I return it?,false\n"
UNNAMED = "question,expected,urgent\nWhere is it?,post,true\nCan I return it?,refund,false\n"


@pytest.mark.parametrize("table", [NAMED, UNNAMED])
@pytest.mark.parametrize("inputs", ["question", None])
@pytest.mark.parametrize(
    "footer",
    [
        "Total,,7",
        ",,Checked in May",
        ",,7",
        "\nChecked in May,,",
        "* from the May export,,",
        "Total:,,7\n,,\nSource: tickets,,",
    ],
)
def test_a_footer_is_left_out_with_a_warning(load, caplog, table, inputs, footer):
    assert load(table + footer, inputs=inputs) == load(table, inputs=inputs)
    assert "is left out as a total or a footnote" in caplog.text
    assert f"row {3 + len(footer.splitlines())}, " in caplog.text


def test_a_total_with_no_gap_is_known_by_its_sum(load):
    assert len(load("input,points\na,3\nb,4\nTotal,7\n")) == 2
    assert len(load("input,points\na,3\nb,4\nTotal,1\n")) == 3


@pytest.mark.parametrize(
    ("table", "row"),
    [
        (NAMED, "c3,,"),
        (NAMED, "c3,,true"),
        (NAMED, ",What about me?,"),
        (UNNAMED, "What is new,,"),
        (UNNAMED, "Count apples,,"),
        (UNNAMED, "\nWhat is new?,,"),
        (UNNAMED, ",refuse,"),
        (UNNAMED, "Total,billing,false"),
        ("input\na\n", "Total"),
    ],
)
def test_an_unfinished_last_case_is_kept(load, caplog, table, row):
    assert (
        len(load(table + row, inputs="question" if "," in table else None)) == len(load(table)) + 1
    )
    assert not caplog.text


@pytest.mark.parametrize("answer", ["answer", "Label", "ground_truth", "Correct Answer"])
def test_an_answer_is_not_given_to_the_function_unasked(load, answer):
    text = f"question,{answer}\nWhy?,So\n"
    cure = f"Which column is which.*inputs=\\['question'\\], expected='{answer}'"
    with pytest.raises(InputError, match=cure):
        load(text)
    with pytest.raises(InputError, match=cure):
        load_cases([{"question": "Why?", answer: "So"}])
    (case,) = load(text, inputs=["question"], expected=answer)
    assert case == PlainCase(case.name, {"question": "Why?"}, "So")
    assert load(text, inputs=["question", answer])[0].inputs == {"question": "Why?", answer: "So"}


def test_an_answer_is_an_input_when_something_else_is_expected(load):
    (case,) = load("question,answer,expected\nWhy?,So,wrong\n")
    assert case.inputs == {"answer": "So", "question": "Why?"}


def test_an_answer_is_known_in_any_spelling_and_inside_an_object():
    names = "expectedOutput correctAnswer expected_sql ground_truths canonical_solution"
    for name in [*names.split(), "answer_text", "target_text"]:
        with pytest.raises(InputError, match=f"{name}.*looks like the answer"):
            load_cases([{"question": "Why?", name: "So"}])
    item = {"question": "Why?", "answer": "So"}
    with pytest.raises(InputError, match="its field 'answer' looks like the answer"):
        load_cases([{"item": item}])
    assert load_cases([{"item": item}], inputs=["item"]).rows[0].inputs == {"item": item}
    plain = {"text": "a", "target_language": "fr", "answer_format": "short", "user": {"tier": 1}}
    assert load_cases([plain]).rows[0].inputs == plain


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        ("input,expected,n\nq1,a1,3\nq2,a2,4\nTotal,,7\nChecked in May,,\n", ["q1", "q2"]),
        ("id,input,expected\n1,q1,a\n2,,\n3,q2,b\n" + "44,,\n" * 30, ["q1", "q2"]),
        ("id,input,expected\n1,q1,a\n2,,b\n", ["q1", ""]),
        ("id,input\n1,q1\n2,\n3,q2\n4,\n", ["q1", "", "q2"]),
    ],
)
def test_notes_under_a_total_and_spare_numbered_rows_are_no_cases(load, caplog, text, inputs):
    assert [case.inputs for case in load(text)] == inputs
    assert ("left out" in caplog.text) == (len(inputs) < text.count("\n") - 1)


def test_a_git_lfs_pointer_is_not_taken_for_its_file(load, tmp_path):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:aa\nsize 3\n"
    (tmp_path / "dot.png").write_text(pointer)
    for text in ("input\n@dot.png\n", pointer):
        with pytest.raises(InputError, match="git lfs pull"):
            load(text)


def test_promptfoo_tests_need_no_other_key(load):
    text = "tests:\n- vars: {q: x}\n  assert: [{type: assert-set, assert: [{type: is-json}]}]\n"
    assert [case.inputs for case in load(text, "tests.yaml")] == [{"q": "x"}]
