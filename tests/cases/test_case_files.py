"""Case files as people save them."""

import csv
import datetime
import io
import json
import re
import sys
import zipfile
from functools import partial

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support.case_files import delimited, repacked, save_and_load, workbook

from oryxeval import load_cases
from oryxeval.cases.case import PlainCase
from oryxeval.spreadsheet import write_csv
from oryxstore.errors import InputError


@pytest.fixture
def load(tmp_path):
    return partial(save_and_load, tmp_path)


CSV = 'name,question,tier,expected,holdout\na,"where, dépôt?",007,no,false\nb,NA,gold,yes,true\n'
CASES = [
    PlainCase("a", {"question": "where, dépôt?", "tier": "007"}, "no", {"holdout": False}),
    PlainCase("b", {"question": "NA", "tier": "gold"}, "yes", {"holdout": True}),
]


ROWS = list(csv.reader(io.StringIO(CSV)))
SAVED = {
    "byte-order mark": "\ufeff" + CSV,
    "CRLF": CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "no last newline": CSV.strip(),
    "semicolons": delimited(ROWS, delimiter=";"),
    "tabs": delimited(ROWS, delimiter="\t"),
    "separator line": "sep=;\n" + delimited(ROWS, delimiter=";"),
    "all quoted": delimited(ROWS, quoting=csv.QUOTE_ALL),
    "blank rows": "\n,,,,\n" + CSV.replace("\n", "\n\n, ,,,\n"),
    "blank columns": delimited([["", *row[:2], "", *row[2:], ""] for row in ROWS]),
    "title": "Router cases\n" + CSV,
    "padded title": "Router cases,,,,\nExported,March,,,\n,,,,\n" + CSV,
    "title with a comma": "Cases, March\n" + delimited(ROWS, delimiter=";"),
    "header case": CSV.replace("name,question,tier,expected", " Name,QUESTION ,Tier,Expected"),
    "space after commas": CSV.replace(",", ", ").replace(",  ", ", "),
    "space after a label": CSV.replace("no,", "no ,"),
    "other flags": CSV.replace("true", "YES").replace("false", ""),
    "numeric flags": CSV.replace("true", "1").replace("false", "0"),
    "moved columns": delimited([row[::-1] for row in ROWS]),
    "index column": delimited([[n, *row] for n, row in zip(["", 0, 1], ROWS, strict=True)]),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_resaved_file_gives_the_same_cases(load, saved):
    assert repr(load(SAVED[saved])) == repr(CASES)


words = st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Cn"]) | st.just("\n"))
cells = (words | st.sampled_from(["007", "no", "NA", "1e3", "12:30", 'a,"b";c', "\u2028x"])).map(
    lambda text: text.strip().lstrip("@=#") or "null"
)


@given(st.lists(st.tuples(cells, cells, st.booleans()), min_size=1, max_size=4))
def test_every_form_gives_the_same_cases(tmp_path_factory, values):
    folder = tmp_path_factory.mktemp("forms")
    rows = [{"text": text, "expected": label, "synthetic": made} for text, label, made in values]
    table = [list(rows[0]), *values]
    forms = {
        "csv": delimited(table).encode(),
        "tsv": delimited(table, delimiter="\t").encode(),
        "xlsx": workbook(sheet=table),
        "json": json.dumps(rows).encode(),
        "jsonl": "\n".join(json.dumps(row, ensure_ascii=False) for row in rows).encode(),
        "yaml": yaml.safe_dump(rows).encode(),
    }
    wanted = load_cases(rows, files=False).rows
    assert [(case.inputs["text"], case.expected_output) for case in wanted] == [
        value[:2] for value in values
    ]
    for suffix, content in forms.items():
        (path := folder / f"cases.{suffix}").write_bytes(content)
        assert repr(load_cases(path, files=False).rows) == repr(wanted), suffix


@pytest.mark.parametrize(
    "lines",
    [["one", "two", "a;b", "c;d"], ["a|b", "plain"], ["Hi; there", "Bye; now"], ["name", "id"]],
)
def test_one_column_of_text_keeps_every_row(load, lines):
    cases = load("\n".join(["User question", *lines]))
    assert [case.inputs for case in cases] == [{"user_question": line} for line in lines]


def test_a_title_above_unknown_columns(load):
    assert load("Queries\ntext,category\nhi,greeting\n")[0].inputs == {
        "category": "greeting",
        "text": "hi",
    }


def test_a_megabyte_cell(load):
    text = "long, line\n" * 100_000
    assert load(delimited([["input", "expected"], [text, "x"]], delimiter=";"))[0].inputs == text


FAULTS = [
    ("cases.csv", "a,b,c\n1,2,3\n1,2\n", r"row 3, column 'c': the row ends after 2 of 3"),
    ("cases.csv", "a,b\n1,2\n1,2,3\n", r"row 3, column C: '3' has no header"),
    ("cases.csv", "a,,b\n1,2,3\n", r"row 2, column B: '2' has no header"),
    ("cases.csv", "User question\nHello, you\nBye, then\n", r"row 2, column B"),
    ("cases.csv", "a,b, A\n1,2,3\n", r"row 1: columns A and C are both headed"),
    ("cases.csv", 'a,b\n1,"2\n3,4\n', r"row 2: a cell opens with a quotation mark"),
    ("cases.csv", "a,b\n1,2\na,b\n3,4\n", r"row 3: this repeats the header"),
    ("cases.csv", "a,holdout\n1,no\n2,maybe\n", r"row 3, column 'holdout': 'maybe' is not a flag"),
    ("cases.csv", "a,b\n1,2\n".encode("utf-16")[:-1], r"line 2, column 4.*not utf-\d+ text"),
    ("cases.tsv", 'a\tb\n1\t"so" x\n2\n', r"row 2: a cell opens with a quotation mark"),
    ("cases.csv", "name,a\nx,1\n\nx,2\n", r"row 4: the name 'x' is already that of .*row 2"),
    ("cases.csv", "a,b\n", r"no cases"),
    ("cases.csv", "\n\n", r"is empty"),
    ("cases.xls", "", r"Save it as"),
    ("cases.xlsx", "a,b", r"cannot be read as a workbook"),
    ("cases.jsonl", '{"a": 1}\n\n{"a": }\n', r"line 3, column 7: not valid JSON"),
    ("cases.jsonl", '{"a": 1}\n[1]\n', r"line 2: a case needs named values"),
    ("cases.jsonl", '{"a": 1, "a": 2}', r"line 1: the key 'a' appears twice"),
    ("cases.json", '{"a": 1}', r"must hold a list of cases"),
    ("cases.yaml", "- input: a\n  input: b\n", r"line 2, column 3.*appears twice"),
    ("cases.yaml", "- input: @a.md\n", r"line 1, column 10.*quotes"),
    ("cases.yaml", "- input: !!python/name:os.getcwd ''\n", r"not valid YAML"),
    ("cases.yaml", "- 1: a\n", r"case 1: the key 1 is not text"),
    ("cases.json", "[" * 100_000, r"nested more than 64"),
    ("cases.jsonl", '{"input": ' + "[" * 65 + "]" * 65 + "}", r"nested more than 64"),
    ("cases.yaml", "[" * 100 + "]" * 100, r"nested more than 64"),
    ("cases.yaml", "[" * 100_000, r"line 1.*nest"),
    ("cases.yaml", "- &loop {input: *loop}", r"aliases written out"),
    (
        "cases.yaml",
        "- a0: &a0 [x]\n"
        + "".join(f"  a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)),
        r"aliases written out",
    ),
]


@pytest.mark.parametrize(("name", "content", "message"), FAULTS, ids=[f[2] for f in FAULTS])
def test_a_fault_is_refused_with_its_place(load, name, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        load(content, name)
    assert name in str(refusal.value)


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(257 * 2**20)
    with pytest.raises(InputError, match="limit of 256 MB"):
        load_cases(tmp_path / "big.csv")


def test_a_workbook_that_unpacks_too_large_is_refused(load):
    content = io.BytesIO(workbook(sheet=ROWS))
    with (
        zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/filler.xml", "w") as part,
    ):
        for _ in range(257):
            part.write(bytes(2**20))
    with pytest.raises(InputError, match="unpacked, is over the limit"):
        load(content.getvalue(), "cases.xlsx")


def test_yaml_means_what_json_means(load):
    text = "- &first\n  input: [no, On, 007, 12:30, 2024-01-02, 1_000, 3, 0.5, true, ~]\n"
    first, second = load(text + "- {<<: *first, expected: no}", "cases.yaml")
    assert first.inputs == ["no", "On", "007", "12:30", "2024-01-02", "1_000", 3, 0.5, True, None]
    assert (second.inputs, second.expected_output) == (first.inputs, "no")


def test_workbook_cells_read_as_they_show(load):
    def pad(tab):
        tab["B2"].number_format = "000"

    values = [3, 7, 0.1 + 0.2, datetime.datetime(2024, 1, 2), True, "a_x000D_\nb", None]
    (case,) = load(workbook(pad, sheet=[list("abcdefg"), values]), "cases.xlsx")
    assert list(case.inputs.values()) == ["3", "007", "0.3", "2024-01-02", "true", "a\r\nb", ""]


def test_a_formula_gives_its_value_and_needs_one(load):
    content = workbook(sheet=[["input", "expected"], ["sum", "=1+2"]])
    with pytest.raises(InputError, match=r"row 2, column B: .* never computed"):
        load(content, "cases.xlsx")
    computed = repacked(content, lambda xml: re.sub(rb"<v ?/>|<v></v>", b"<v>3</v>", xml))
    assert load(computed, "cases.xlsx")[0].expected_output == "3"
    with pytest.raises(InputError, match="row 2, column A: the cell holds the error #N/A"):
        load(workbook(sheet=[["input"], ["#N/A"]]), "cases.xlsx")


def test_a_merged_cell_holds_for_each_of_its_rows(load):
    rows = [["input", "expected"], ["a", "refund"], ["b"], ["c"]]
    content = workbook(lambda tab: tab.merge_cells("B2:B3"), sheet=rows)
    assert [c.expected_output for c in load(content, "cases.xlsx")] == ["refund", "refund", None]
    with pytest.raises(InputError, match="spans over"):
        load(repacked(content, lambda xml: xml.replace(b"B2:B3", b"B2:XFD999999")), "cases.xlsx")


def test_a_first_case_that_reads_like_a_header_stays_a_case(load):
    assert load(",text,topic\n0,Who am I?,name\n")[0].inputs == {
        "text": "Who am I?",
        "topic": "name",
    }


def test_a_wrongly_recorded_size_cuts_no_row_off(load):
    content = repacked(workbook(sheet=ROWS), lambda xml: xml.replace(b"A1:E3", b"A1:B2"))
    assert load(content, "cases.xlsx") == CASES


def test_the_sheet_of_cases_is_found_and_never_guessed(load):
    assert load(workbook(notes=[["Read me first"]], data=ROWS), "cases.xlsx") == CASES
    assert load(workbook(old=ROWS[:2], Cases=ROWS), "cases.xlsx") == CASES
    with pytest.raises(InputError, match="several sheets"):
        load(workbook(march=ROWS, april=ROWS), "cases.xlsx")


def test_csv_spectrum(public_data):
    paths = sorted((public_data / "csv-spectrum" / "csvs").glob("*.csv"))
    assert len(paths) == 11
    for path in paths:
        wanted = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_text("utf-8"))
        assert [case.inputs for case in load_cases(path).rows] == wanted, path.name


def test_banking77(public_data):
    cases = load_cases(public_data / "banking77" / "test.csv", rename={"category": "expected"}).rows
    assert len({case.name for case in cases}) == 3080
    assert len({case.expected_output for case in cases}) == 77
    assert sum("\n" in case.inputs["text"] for case in cases) == 3


def test_a_csv_file_loads_without_heavy_imports(folder):
    folder.write("cases.csv", CSV)
    code = "import sys, oryxeval; oryxeval.load_cases('cases.csv').rows; print(*sys.modules)"
    loaded = folder.run(sys.executable, "-c", code).stdout.split()
    assert not {"pydantic", "pydantic_evals", "yaml", "openpyxl", "pandas"} & set(loaded)


def test_exported_formulas_stay_text(tmp_path):
    cells = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\tx", -3, "-0.5", None, {"é": 1}, "\ud800"]
    write_csv({"=head": cells, "n": range(11)}, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        written = [row[0] for row in csv.reader(file)]
    assert written[:7] == ["'" + cell for cell in ["=head", *cells[:6]]]
    assert written[7:] == ["-3", "-0.5", "", '{"é": 1}', "\\ud800"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_unicode_text_from_a_spreadsheet(load, encoding):
    text = delimited(csv.reader(CSV.splitlines()), delimiter="\t")
    assert load(f"\N{BYTE ORDER MARK}{text}".encode(encoding), "cases.txt") == CASES


def test_a_quoted_cell_of_a_tsv_may_hold_indented_lines(load):
    (case,) = load('name\tcode\na\t"if x:\n\treturn"\n', "cases.tsv")
    assert case.inputs == {"code": "if x:\n\treturn"}
