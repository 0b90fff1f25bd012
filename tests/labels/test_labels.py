"""`oryx label export` and `oryx label import`."""

import csv
import json

import openpyxl
import pytest
from click.testing import CliRunner

import oryxeval as ev
from oryxeval.commands.main import main
from oryxeval.engine.stored import find_run
from oryxeval.verdict.labellers import combined, standing
from oryxstore.keys import digest
from oryxstore.project import Project
from oryxstore.records import Label
from oryxstore.store import Store


def reply(number, style):
    """The arms agree on the first four cases."""
    text = f"={number} {'same' if number < 4 else 'good' if style == 'alpha' else 'poor'}"
    return (
        {"text": text, "style": style, "judged": number % 5 > 0}
        if number >= 4
        else {
            "text": text,
            "judged": True,
        }
    )


def essay(number):
    return "\x1b" + "long " * 8000 + "end"


def oryx(*args, code=0):
    done = CliRunner().invoke(main, args, catch_exceptions=False)
    assert done.exit_code == code, done.output
    return json.loads(done.stdout) if "json" in args else done.output


def read(name="sheet.csv"):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write(rows, **dialect):
    with open("sheet.csv", "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)


def latest():
    return find_run(Store(Project.find()), None)


def labels(column="fine"):
    table = latest().table
    pairs = zip(table["text"], table.get(column, [None] * len(table["text"])), strict=True)
    return {text: label for text, label in pairs if label is not None}


@pytest.fixture
def sheet(repo, monkeypatch):
    """A run of 20 real cases and one synthetic, exported whole."""
    monkeypatch.chdir(repo.root)
    repo.git("config", "user.name", "first")
    ev.sweep(
        reply,
        cases=[{"input": number, "synthetic": number == 20} for number in range(21)],
        style=["alpha", "beta"],
        repeats=2,
        metric=ev.Metric("quality", "judged", human="fine"),
    )
    oryx("label", "export", "-o", "sheet.csv")
    return read()


def test_the_sheet_is_a_blind_sample_of_whole_cases(sheet):
    assert list(sheet[0]) == ["id", "input", "output.text", "label.fine"]
    assert len(sheet) == 4 + 16 * 2
    order = list(dict.fromkeys(int(row["input"]) for row in sheet))
    assert order != sorted(order) == list(range(20))
    first_shown = {row["input"]: row["output.text"].split()[1] for row in reversed(sheet)}
    assert {"good", "poor"} <= set(first_shown.values())

    oryx("label", "export", "-o", "few.csv", "--cases", "5")
    assert read("few.csv") == [row for row in sheet if int(row["input"]) in order[:5]]
    oryx("label", "export", "-o", "other.csv", "--cases", "5", "--seed", "1")
    assert read("other.csv") != read("few.csv")
    assert "may hold someone's labels" in oryx("label", "export", "-o", "sheet.csv", code=2)


def test_labels_reach_their_outputs_from_a_sorted_resaved_partly_filled_sheet(sheet):
    for row in sheet[:30]:
        row["label.fine"] = "FALSE" if "poor" in row["output.text"] else " Yes"
    wanted = {row["output.text"][1:]: "poor" not in row["output.text"] for row in sheet[:30]}
    resaved = [{"Notes": "", **{name.upper(): row[name] for name in row}} for row in sheet]
    write(sorted(resaved, key=lambda row: row["OUTPUT.TEXT"]), delimiter=";")

    counts = oryx("label", "import", "sheet.csv", "--format", "json")
    assert [counts[name] for name in ("new", "changed", "unchanged", "blank")] == [30, 0, 0, 6]
    assert labels() == wanted
    alpha, beta = (arm["judge"] for arm in latest().verdict["primary"]["arms"])
    assert alpha["agreement"] > 0.5 > beta["agreement"]
    assert oryx("query", "select count(*) as n from labels", "--format", "json") == [{"n": 30}]

    oryx("label", "export", "-o", "rest.csv")
    assert read("rest.csv") == sheet[30:]


def test_a_second_import_stores_only_corrections(sheet):
    write([row | {"label.fine": "pass"} for row in sheet])
    oryx("label", "import", "sheet.csv")
    assert "nothing was written" in oryx("label", "export")
    write([sheet[0] | {"label.fine": "fail"}, sheet[1] | {"label.fine": "1"}])
    assert "0 new labels by first · changed 1 · unchanged 1" in oryx("label", "import", "sheet.csv")
    assert [text for text, label in labels().items() if not label] == [sheet[0]["output.text"][1:]]


def test_a_second_labeller_adds_to_the_first(sheet):
    def give(answers, *by):
        write([row | {"label.fine": word} for row, word in zip(sheet, answers, strict=False)])
        return oryx("label", "import", "sheet.csv", *by)

    give(["yes"] * 10 + ["no"] * 10)
    oryx("label", "export", "-o", "second.csv", "--by", "second")
    assert read("second.csv") == sheet
    said = give(["yes"] * 8 + ["no"] * 12 + ["yes"] * 4, "--by", "second")
    assert "24 new labels by second · changed 0" in said
    assert "first and second agree on fine in 18 of the 20 outputs" in said
    assert "(90%, kappa 0.80)" in said
    assert "first and second agree on fine in" in oryx("show")
    counts = "select author, count(*) as n from labels group by all order by all"
    assert oryx("query", counts, "--format", "json") == [
        {"author": "first", "n": 20},
        {"author": "second", "n": 24},
    ]
    assert (len(labels()), len(labels("fine.by.first"))) == (24, 20)

    give(["no"] * 10, "--by", "third")
    majority = [labels()[row["output.text"][1:]] for row in sheet[:10]]
    assert majority == [True] * 8 + [False] * 2


def test_a_case_shows_only_the_labels_that_count(sheet):
    stored = latest()
    row = stored.rows["alpha"][0]
    question = row.case.key, digest(row.output.value), "fine"
    with stored.store.journal() as journal:
        journal.append(Label(*question, "true", 1, None))
        journal.append(Label(*question, "false", 2, "second"))
    shown = oryx("show", "--case", row.case.name)
    assert "false (labelled by second)" in shown
    assert "(labelled)" not in shown


@pytest.mark.parametrize("most_calls", [1000, 40])
def test_the_page_shows_labels_that_came_after_the_run(sheet, monkeypatch, most_calls):
    monkeypatch.setattr("oryxeval.render.html.cases.MOST_CALLS", most_calls)
    write([row | {"label.fine": "no"} for row in sheet])
    oryx("label", "import", "sheet.csv")
    assert '["fine","no","plain"]' in ev.view(open=False).read_text("utf-8")


def test_a_tie_favours_no_answer_and_no_labeller():
    def label(n, value, author, created=0):
        return Label(digest(n), digest("output"), "fine", value, created, author)

    ties = standing(label(n, *vote) for n in range(400) for vote in [("true", "a"), ("false", "b")])
    settled = [combined(question, given.values()) for question, given in ties.items()]
    assert 160 < sum(settled) < 240
    assert settled == [combined(q, reversed(given.values())) for q, given in ties.items()]

    [(question, given)] = standing([label(0, "4.0", "a"), label(0, "5.0", "b")]).items()
    assert combined(question, given.values()) == 4.5
    [given] = standing([label(0, "false", "a", 2), label(0, "true", None, 1)]).values()
    assert list(given) == ["a"]


def test_a_sheet_with_a_fault_stores_nothing(sheet):
    good, second, third = (row | {"label.fine": "yes"} for row in sheet[:3])
    for rows, message in [
        ([good, second | {"label.fine": "maybe"}], "row 3, column 'label.fine': 'maybe'"),
        ([good, second | {"label.fine": "x"}], "'x' is not a label"),
        ([good, good | {"label.fine": "no"}], "row 2 gives this output another label"),
        ([good, second | {"id": second["id"][:-1]}], "names no stored output"),
        ([good, second | {"id": third["id"]}], "only some columns are sorted"),
        ([{"id": good["id"], "fine": "yes"}], "needs the `id` and `label.…` columns"),
        (sheet, "no label yet"),
    ]:
        write(rows)
        assert message in oryx("label", "import", "sheet.csv", code=2)
    assert labels() == {}


def test_a_workbook_round_trip_with_labels_of_other_kinds(sheet):
    assert "another column" in oryx("label", "export", "--name", "text", code=2)
    oryx("label", "export", "--name", "stars", "--name", "tone")
    book = openpyxl.load_workbook("labels.xlsx")
    tab = book.active
    assert tab["C2"].value.startswith("=")
    assert tab["C2"].data_type == "s"
    tab["D2"], tab["E2"] = 4, "curt"
    book.save("labels.xlsx")
    oryx("label", "import", "labels.xlsx")
    assert labels("stars") == {tab["C2"].value: 4}
    assert labels("tone") == {tab["C2"].value: "curt"}


def test_a_long_output_is_shown_whole(repo, monkeypatch):
    monkeypatch.chdir(repo.root)
    ev.sweep(essay, cases=[{"input": 1}])
    oryx("label", "export")
    header, row = openpyxl.load_workbook("labels.xlsx").active.values
    assert header[-1] == "label.human"
    assert "".join(row[2:-1]) == "\\x1b" + essay(1)[1:]


def test_a_verdict_that_cannot_take_new_labels_is_withheld(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORYX_DIR", str(tmp_path / ".oryx"))
    judged = ev.Metric("judged", "judged", human="fine")
    rail = ev.Metric("rail", lambda d: d["judged"].mean(), budget=0.3)
    cases = [{"input": number} for number in range(8)]

    def sweep():
        ev.sweep(reply, cases=cases, style="alpha", metric=judged, guardrail=rail)

    sweep()
    oryx("label", "export", "-o", "sheet.csv")
    write([row | {"label.fine": "no"} for row in read()])
    oryx("label", "import", "sheet.csv")
    assert "Withheld: human labels have changed" in oryx("show")
    sweep()
    assert "Withheld" not in oryx("show")
    assert "judge vs 8 human labels" in oryx("show")
