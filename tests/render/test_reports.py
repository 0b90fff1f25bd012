from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support.tables import ACCURACY, ERROR, run, table

import oryxeval as ev
from oryxeval import escape
from oryxeval.render.tables import markdown_table, text_table
from oryxeval.render.verdicts import verdict_document
from oryxeval.render.writers import as_markdown, as_text
from oryxeval.verdict.judge import judge
from oryxeval.verdict.metric import Spec

HOSTILE = "```\n# heading\n<script>x</script> | [a](b) \x1b[2J\ud800"
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_second_report_never_replaces_a_different_one():
    def report(passes):
        return ev.EvalResult(table({"a": run(passes, 2)}), ACCURACY, name="../my eval").report()

    first, second = report(3), report(4)
    assert (first.parent.name, first.name) == ("results", f"{date.today()}-my-eval.md")
    assert second.name == f"{date.today()}-my-eval-2.md"
    assert report(3) == first
    assert "| a | 60% | (3/5) |" in first.read_text()


def test_side_by_side_shows_disagreements_and_errors():
    frame = table(
        {"a": [True, True, False, True], "b": [True, False, False, ERROR]},
        repeats=3,
        inputs="wxyz",
        output={"a": "ABCD", "b": "EFGH"},
        duration={"a": [1, 2, 3, 4], "b": [5, 6, 7, 8]},
    )
    frame.loc[(frame.case_name == "c1") & (frame.arm == "a") & (frame.rep == 2), "ok"] = False
    result = ev.EvalResult(frame, ACCURACY, ev.Metric("time", "duration", budget=9))
    text = result.side_by_side().read_text()
    headings = [line for line in text.splitlines() if line.startswith("##")]
    assert headings == ["## c1", "### a", "### a, repeat 3", "### b", "## c3", "### a", "### b"]
    assert "### b\n\n```text\nF\n```\n\n- ok: False" in text
    assert "TimeoutError" in text
    assert result.side_by_side(all=True).read_text().count("\n## ") == 4


def test_a_template_is_text_or_a_path(tmp_path):
    result = ev.EvalResult(table({"a": run(1, 1), "b": run(0, 2)}), ACCURACY)
    layout = "{% for case in cases %}{{ case.name }}{% endfor %}"
    (tmp_path / "layout.j2").write_text(layout)
    for template in (layout, "layout.j2", tmp_path / "layout.j2"):
        assert result.side_by_side(template=template).read_text() == "c0"
    for template in ("layuot.j2", "{{ casse }}"):
        with pytest.raises(ev.OryxError, match="template"):
            result.side_by_side(template=template)


def test_model_output_stays_text_everywhere():
    columns = ("arm", "case_name", "output", "topic")
    rows = {name: [HOSTILE, "plain"] for name in columns} | {"ok": [True, False]}
    result = ev.EvalResult(rows, ev.Metric(HOSTILE, "ok"), slices="topic", name=HOSTILE)
    pages = [PARSER.render(x.read_text()) for x in (result.report(), result.side_by_side())]
    for page in (*pages, result._repr_html_()):
        assert "&lt;script&gt;" in page
        assert not any(part in page for part in ("<script", "<a ", "<h1>heading", "\x1b"))
    assert "<table>" in result._repr_html_()
    assert "\x1b" not in str(result)
    assert "\n# heading" not in str(result)


@given(st.text("a1 \\`*_[]()<>&|~#!:.-+=$;", min_size=1).map(str.strip).filter(bool))
def test_escaped_markdown_reads_as_written(text):
    for page in (escape.markdown(text), markdown_table([text], [])):
        (inline,) = [token for token in PARSER.parse(page) if token.type == "inline"]
        assert [(child.type, child.content) for child in inline.children] == [("text", text)]


def test_text_tables_align_figures_and_wide_letters():
    lines = text_table(["name", "n"], [["日本", 5], ["a", 120], [None, None]]).split("\n")
    assert lines == ["name    n", "日本    5", "a     120", ""]


def test_report_evaluators_results_are_shown():
    labels = [f"k{index}" for index in range(12)]
    wide = [[9 if row == 3 and column == 7 else 0 for column in range(12)] for row in range(12)]
    matrix = {"type": "confusion_matrix", "title": "Intents"}
    results = [
        matrix | {"class_labels": ["x", "y"], "matrix": [[4, 1], [0, 5]]},
        matrix | {"class_labels": labels, "matrix": wide},
        {"type": "scalar", "title": "AUC", "value": 0.91, "unit": None},
    ]
    verdict = judge(table({"a": run(9, 1)}), Spec("x", ACCURACY, analyses={"a": results}))
    lines = [" ".join(line.split()) for line in as_text(verdict_document(verdict)).splitlines()]
    assert {"x 4 1", "k3 k7 9", "AUC for a: 0.91"} <= set(lines)
    assert "| y | 0 | 5 |" in as_markdown(verdict_document(verdict))


def test_a_sweeps_result_keeps_whole_outputs(tmp_path):
    def reply(inputs, style):
        return {"text": inputs * (300 if style == "long" else 1) + "\ud800", "ok": style == "long"}

    result = ev.sweep(
        reply, cases=[{"name": "c", "inputs": "z"}], style=["long", "short"], metric="ok"
    )
    assert [len(text) for text in result.df["text"]] == [301, 2]
    assert [len(text) for text in result.df["text_preview"]] == [200, 2]
    assert "z" * 300 in result.side_by_side(tmp_path / "out.md").read_text()
