"""What each writer makes of a document, and what a verdict says of its failures."""

from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt
from pydantic_evals.dataset import set_eval_attribute
from support.tables import ACCURACY, ERROR, run, table

import oryxeval as ev
from oryxeval.commands.main import main
from oryxeval.gating.types import GatedRun, Suite
from oryxeval.render import document as doc
from oryxeval.render.cases import folded
from oryxeval.render.gates import gate_section, suite_document
from oryxeval.render.junit import as_junit
from oryxeval.render.writers import as_html, as_markdown, as_text
from oryxeval.verdict.gate import Decision, Gate

HOSTILE = "```\nVERDICT  fine\n# heading\n<script>x</script> | [a](b) \x1b[2J\r\u202e"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def failures(result):
    return [tuple(each.values()) for each in result.to_dict()["failures"]["first"]]


def test_text_stays_text_in_every_block():
    failed = Decision(HOSTILE, "FAIL", [HOSTILE], "blocks", HOSTILE, HOSTILE)
    body = [
        doc.Paragraph(HOSTILE),
        doc.Notes([HOSTILE]),
        doc.Alarms([HOSTILE]),
        doc.Facts([(HOSTILE, HOSTILE)]),
        doc.Table([HOSTILE], [[HOSTILE], [[HOSTILE, HOSTILE]]]),
        *gate_section(Gate(HOSTILE, 5, 0.95, [failed], [HOSTILE])).body,
        doc.Code(HOSTILE),
        doc.Folded([HOSTILE], [doc.Paragraph(HOSTILE)]),
    ]
    blocks = [doc.Section(HOSTILE, body), doc.Conclusion([HOSTILE])]
    text = as_text(blocks)
    assert not any(char in text for char in "\x1b\r\u202e")
    assert text.count("\nVERDICT") == 1
    for page in (MarkdownIt().enable("table").render(as_markdown(blocks)), as_html(blocks)):
        assert not any(part in page for part in ("<script", "<a ", "<h1", "\x1b"))
    tags = {element.tag for element in ElementTree.fromstring(as_junit(blocks)).iter()}
    assert tags == {"testsuites", "testsuite", "testcase", "failure", "error", "system-out"}


def test_a_long_value_wraps_beside_its_name():
    lines = as_text([doc.Facts([("user", "word " * 20)])], columns=40).splitlines()
    assert max(map(len, lines)) <= 40
    assert {line[:6] for line in lines} == {"user  ", "      "}


def test_every_form_of_a_verdict_says_the_same():
    frame = table({"a": run(0, 4)}, cost=[0.25] * 4, topic="wxyz")
    result = ev.EvalResult(frame, ACCURACY, slices="topic")
    for form in (str(result), result.report().read_text(), result._repr_html_()):
        for part in ("points at the harness", "topic=w", "1.00", "4 of 4 cases"):
            assert part in form


@pytest.mark.parametrize("write", [as_text, as_markdown, as_html, as_junit])
def test_every_form_of_a_gate_says_the_same(write):
    warning = Decision("floor", "FAIL", ["It is too low."], "warns", "ok", "a")
    gate = Gate("router", 5, 0.95, [warning], ["Every call of b failed."])
    alarm = {"kind": "versions", "text": "Two model versions answered."}
    run = GatedRun("abcdef12", gate, "release.yaml", None, [alarm], [])
    text = write(suite_document(Suite([run], left_out=["other.py"])))
    for part in ("FAIL (warning)", "too low", "b failed", "Two model", "release.yaml", "other.py"):
        assert part in text


def test_a_baselines_failures_are_not_listed():
    frame = table({"old": [False, True, True], "new": [True, False, ERROR]})
    listed = failures(ev.EvalResult(frame, ACCURACY, baseline="old"))
    assert [(case, arms) for case, arms, _ in listed] == [("c1", ["new"]), ("c2", ["new"])]
    assert listed[1][2].startswith("TimeoutError")


def test_a_number_fails_in_the_worse_half_of_its_range_and_a_guardrail_counts():
    frame = table({"a": [5, 3, 2, 5]}, leaks=[False, False, False, True])
    guardrail = ev.Metric("leaks", "leaks", higher_is_better=False, budget=0.1)
    result = ev.EvalResult(frame, ev.Metric("stars", "ok", range=(1, 5)), guardrail)
    assert failures(result) == [("c2", ["a"], "stars"), ("c3", ["a"], "leaks")]
    assert failures(ev.EvalResult(frame, ev.Metric("words", "ok"))) == []


@pytest.mark.parametrize(("errors", "said"), [(1, False), (5, True)])
def test_many_unmeasured_rows_are_in_the_conclusion(errors, said):
    result = ev.EvalResult(table({"a": run(10, 10) + [ERROR] * errors}), ACCURACY)
    assert ("leaves out 5 of 25 rows" in result.to_dict()["summary"]) == said
    assert ("unmeasured" in result.to_dict()["summary"]) == said


def test_a_case_is_shown_on_each_arm_with_all_that_it_recorded():
    def answer(inputs, style):
        set_eval_attribute("route", style)
        return "yes " if style == "loose" else "yes"

    def exact(ctx):
        return {"exact": ctx.output == ctx.expected_output}

    cases = [{"name": "a [b]", "inputs": HOSTILE, "expected_output": "yes"}]
    ev.sweep(answer, cases=cases, evaluators=[exact], style=["loose", "tight"], repeats=2)
    text = CliRunner().invoke(main, ["show", "--case", "a [b]"]).stdout
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert {"loose · repeats 1, 2: FAILS exact", 'output "yes "', "route loose"} <= {*lines}
    assert {"tight · repeats 1, 2: OK", "output yes"} <= {*lines}
    assert "\x1b" not in text
    assert "\nVERDICT" not in text
    failed = CliRunner().invoke(main, ["show", "--failed"]).stdout
    assert ("FAILS exact, in 2 of 2 repeats" in failed, "tight" in failed) == (True, False)
    assert (
        "No case fails." in CliRunner().invoke(main, ["show", "--failed", "--arm", "tight"]).stdout
    )


def test_a_traceback_folds_runs_of_library_frames():
    def frames(*files):
        return "".join(f'  File "{file}.py", line 1, in f\n    g()\n    ^^^\n' for file in files)

    a, b, c = (f"/venv/site-packages/sdk/{name}" for name in "abc")
    start, end = "Traceback:\n" + frames("app", a, b, "tool"), frames(c) + "KeyError: 1"
    fold = "  … 3 frames in installed libraries\n"
    assert folded(start + frames(a, b, a) + end) == start + fold + end
