"""The formats, encodings and layouts that cases are kept in."""

import gzip
import io
import json
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from support.case_files import delimited, save_and_load, workbook

from oryxeval import load_cases
from oryxeval.cases.case import PlainCase
from oryxeval.cases.load import as_cases
from oryxstore.errors import InputError


@pytest.fixture
def load(tmp_path):
    return partial(save_and_load, tmp_path)


COLUMNS = {"name": ["a", "b"], "question": ["Où?", "007"], "expected": ["here", None]}
ROWS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
TABLE = [list(COLUMNS), *(list(row.values()) for row in ROWS)]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
CASES = [PlainCase("a", {"question": "Où?"}, "here"), PlainCase("b", {"question": "007"})]


def parquet(table):
    content = io.BytesIO()
    pq.write_table(table, content)
    return content.getvalue()


FILES = {
    "cases.parquet": parquet(pa.table(COLUMNS)),
    "indexed.parquet": pd.DataFrame(COLUMNS, index=["x", "y"]).to_parquet(),
    "cases.csv.gz": gzip.compress(delimited(TABLE).encode()),
    "cases.jsonl.gz": gzip.compress(LINES.encode()),
    "lines.json": LINES,
    "list.jsonl": json.dumps(ROWS, indent=2),
    "examples.json": json.dumps({"version": 2, "tags": ["x"], "examples": ROWS}),
    "data.json": json.dumps({"result": {"data": ROWS}}),
    "tests.yaml": yaml.safe_dump({"tests": ROWS}),
    "owner.xlsx": workbook(sheet=[["Owner:", "Support"], *TABLE]),
}


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file_gives_the_same_cases(load, caplog, name):
    assert repr(load(FILES[name], name)) == repr(CASES)
    assert not caplog.text


@pytest.mark.parametrize(
    "data",
    [COLUMNS, COLUMNS | {"name": np.array(["a", "b"])}, pa.table(COLUMNS), pd.DataFrame(COLUMNS)],
    ids=["lists", "numpy", "arrow", "pandas"],
)
def test_columns_in_python_give_the_same_cases(data):
    assert repr(load_cases(data).rows) == repr(as_cases(data).rows) == repr(CASES)


def test_parquet_keeps_lists_and_numbers(load):
    row = {"input": {"tags": ["fig"], "limit": 3}, "expected": 0.5}
    (case,) = load(parquet(pa.Table.from_pylist([row])), "cases.parquet")
    assert (case.inputs, case.expected_output) == (row["input"], 0.5)


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.parquet", "input\nx", {}, "cannot be read as Parquet"),
        ("a.csv.gz", "input\nx", {}, "cannot be unpacked"),
        ("a.csv.gz", gzip.compress(b"input\nx")[:-6], {}, "cannot be unpacked"),
        ("a.json", '{"input": 1}\n{"input": }', {}, "line 2, column 11: not valid JSON"),
        ("a.json", '[\n{"input": 1}\n]\n// May', {}, "line 4.* at '// May'.*no comment"),
        ("a.json", '{"input": "x", "turns": [{"a": 1}]}', {}, "must hold a list of cases"),
        ("a.json", json.dumps({"dev": ROWS, "test": ROWS}), {}, "at='dev' or at='test'"),
        ("a.json", json.dumps({"dev": ROWS}), {"at": "test"}, "key 'test', but finds only 'dev'"),
        ("a.json", json.dumps({"dev": ROWS}), {"at": "dev.name"}, "holds 'a', not a list"),
        ("a.csv", "input\nx", {"sheet": "x"}, "sheet= does not apply"),
        ("a.json", "[]", {"columns": ["x"]}, "columns= does not apply"),
        ("a.csv", "input\ncafé".encode("cp1252"), {"encoding": "utf-8"}, "line 2, column 4 "),
        ("a.xlsx", workbook(may=TABLE), {"sheet": "june"}, "no sheet 'june'.*only 'may'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_fault_names_the_file(load, name, content, options, message):
    with pytest.raises(InputError, match=message) as refusal:
        load(content, name, **options)
    assert name in str(refusal.value)


def test_small_files_that_unpack_too_large_are_refused(load):
    with pytest.raises(InputError, match="unpacked, is over the limit"):
        load(gzip.compress(bytes(2**20)) * 257, "cases.csv.gz")
    with pytest.raises(InputError, match="over 10,000,000 values"):
        load(parquet(pa.table({"input": pa.nulls(10_000_001)})), "cases.parquet")


def test_columns_of_unequal_length_are_refused():
    with pytest.raises(InputError, match="'input' has 2, 'expected' has 1"):
        load_cases({"input": [1, 2], "expected": [1]})


def test_at_reaches_through_nested_lists(load):
    def paragraph(context, *ids):
        questions = [{"id": id, "question": "Who?", "answers": [{"text": "Ada"}]} for id in ids]
        return {"context": context, "qas": questions}

    article = {"title": "Mills", "paragraphs": [paragraph("one", "a", "b"), paragraph("two", "c")]}
    squad = json.dumps({"version": "2", "data": [article]})
    with pytest.raises(InputError, match=r"at='data\.paragraphs\.qas'"):
        load(squad, "squad.json")
    options = {"inputs": ["context", "question"], "expected": "answers"}
    cases = load(squad, "squad.json", at="data.paragraphs.qas", **options)
    assert cases == [
        PlainCase(id, {"context": text, "question": "Who?"}, [{"text": "Ada"}], {"title": "Mills"})
        for id, text in (("a", "one"), ("b", "one"), ("c", "two"))
    ]
    assert load(json.dumps(article), "squad.jsonl", at="paragraphs.qas", **options) == cases


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "“Où est le dépôt?” – it’s £5"),
        ("cp1251", "Где моя посылка? Она не пришла"),
        ("cp1250", "Gdzie jest moja przesyłka? Proszę o odpowiedź"),
        ("cp932", "荷物はどこですか。まだ届いていません"),
        ("mac-roman", "Où est le dépôt? Très près"),
    ],
)
def test_an_encoding_other_than_unicode_is_read_and_named(load, caplog, encoding, text):
    content = f"input,expected\n{text},yes\n".encode(encoding)
    assert load(content, encoding=encoding)[0].inputs == text
    assert not caplog.text
    assert load(content)[0].inputs == text
    assert f"cases.csv: read as {encoding}, which gives " in caplog.text


def test_one_accent_at_the_end_of_a_long_file(load):
    content = ("input\n" + "plain words\n" * 20_000 + "café\n").encode("cp1252")
    assert load(content)[-1].inputs == "café"


@given(st.text(st.characters(codec="utf-8")), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
@example("+AGEAYgBj- x", "utf-8")
@example("~{<:Ky2;S{#,~}", "utf-8")
@example("\x1b[0m\x01\x02", "utf-8")
@example('<meta charset="shift_jis">~\\', "utf-8")
@example('<meta charset="windows-1252">é', "utf-8")
def test_unicode_is_never_taken_for_another_encoding(tmp_path_factory, text, encoding):
    path = tmp_path_factory.mktemp("text") / "cases.csv"
    path.write_bytes(delimited([["name", "input"], ["a", text]]).encode(encoding))
    assert load_cases(path, files=False).rows[0].inputs == text


@pytest.mark.parametrize(
    "cells",
    [['"Stop," she said.', '"Go"'], ['"so', 'a nail of 5"'], ['"never closed', "plain"]],
)
def test_a_tsv_with_stray_quotes_keeps_them(load, caplog, cells):
    text = "name\tinput\texpected\n" + "".join(f"{n}\t{c}\tx\n" for n, c in enumerate(cells))
    assert [case.inputs for case in load(text, "cases.tsv")] == cells
    assert "row 2 has a quotation mark" in caplog.text


@dataclass
class Order:
    fruit: list[str]
    count: int = 0
    price: float = 0


def test_lists_as_pandas_writes_them(load):
    fruit = [["fig", "plum"], ["it's"], [], np.array(["fig", "a long name " * 9, "plum"])]
    cases = load(pd.DataFrame({"fruit": fruit}).to_csv(), inputs=Order)
    assert [case.inputs.fruit for case in cases] == list(map(list, fruit))
    with pytest.raises(InputError, match="does not fit Order"):
        load("fruit\n[print('fig')]", inputs=Order)


def test_numbers_with_their_thousands_grouped(load):
    def order(count, price):
        table = [["fruit", "count", "price"], ["[]", count, price]]
        return load(delimited(table), inputs=Order)[0].inputs

    assert order("1,500", "1,500.25") == Order([], 1500, 1500.25)
    assert order("-1\u202f500\u202f000", "1,500,000") == Order([], -1_500_000, 1.5e6)
    assert order("1", "12,5").price == 12.5
    assert order("1", "1.200,25") == order("1", "1\u00a0200,25") == Order([], 1, 1200.25)
    assert load('input,expected\nx,"1,500"', expected=int)[0].expected_output == 1500
    for count, price in [("1,50", "1"), ("0,500", "1"), ("1", "1,500")]:
        with pytest.raises(InputError, match="does not fit Order"):
            order(count, price)


@pytest.mark.parametrize("header", [["input", "expected"], ["question", "expected"]])
@pytest.mark.parametrize("above", [[["Owner:", "Support"]], [["Name:", "Router"], ["By:", "QA"]]])
def test_labelled_lines_above_the_header(load, above, header):
    table = [header, ["Why?", "So"]]
    assert load(workbook(sheet=above + table), "a.xlsx") == load(delimited(table))


def test_labelled_lines_above_unknown_columns(load):
    text = "Owner:,Support\nticket,team,tier\nlate,post,gold\n"
    assert load(text)[0].inputs == {"team": "post", "ticket": "late", "tier": "gold"}
    assert load("Ticket:,Team\nlate,post\n")[0].inputs == {"team": "post", "ticket:": "late"}


def test_sheet_names_the_sheet_to_read(load):
    def hide(tab):
        tab.sheet_state = "hidden"

    content = workbook(hide, May=TABLE, Cases=TABLE[:2])
    assert load(content, "cases.xlsx") == CASES[:1]
    assert load(content, "cases.xlsx", sheet="may") == CASES
