"""Memory follows the job and not its history, and outputs too long to hold are still whole."""

import pickle
import tracemalloc

import pandas as pd
import pytest
from support.parity import numbers, sweep
from support.tally import Tally

import oryxeval as ev
from oryxstore import spool
from oryxstore.project import Project
from oryxstore.query import as_data
from oryxstore.records import Output
from oryxstore.store import Store


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_edits_to_a_prompt_or_a_rubric_add_nothing_to_a_cached_sweep(tmp_path):
    prompt, rubric, calls = tmp_path / "prompt.txt", tmp_path / "rubric.txt", Tally()

    def answer(n):
        calls.append(n)
        return prompt.read_text() * 20_000

    def correct(ctx):
        calls.append(ctx.inputs)
        return {"correct": True, "notes": rubric.read_text() * 20_000}

    def run(edition):
        prompt.write_text(str(edition))
        rubric.write_text(str(edition))
        return sweep(answer, 50, evaluators=[correct])

    run(0)
    at_first = peak_of(lambda: run(0))
    for edition in range(1, 7):
        run(edition)
    assert peak_of(lambda: run(6)) < 1.3 * at_first
    df = run(2).df
    assert set(df.output) == set(df.notes) == {"2" * 20_000}
    assert len(calls) == 7 * 100


def test_long_outputs_are_not_all_held(monkeypatch):
    monkeypatch.setattr(spool, "IN_MEMORY", 0)

    def run(cases=400, **options):
        def answer(n, arm):
            return f"{n:5}" * 10_000

        found = sweep(answer, cases, arm=["a", "b"], evaluators=[len_of], metric=None, **options)
        assert found.to_dict()["primary"]["arms"][0]["value"] == 50_000

    run(2)  # for the imports
    for options in ({}, {"rescore": True}):
        assert peak_of(lambda: run(**options)) < 800 * 50_000 / 2  # noqa: B023


def len_of(ctx):
    return len(ctx.output)


def essay(inputs, arm):
    n = inputs["n"]
    ev.current_case().save_artifact("draft", f"é{n}" * 900)
    text = f"é{n % 3}" * 900
    fields = {"text": text, "words": (n, [text]), "odd": n % 2 == 1, "context": inputs["context"]}
    return text if n == 5 else {"odd": False} if n == 6 else fields


def test_outputs_that_are_not_held_give_the_same_table_and_verdict(monkeypatch, tmp_path):
    cases = [{"name": f"c{n}", "input": {"n": n, "context": f"{n}" * 2000}} for n in range(9)]
    length = ev.Metric("length", lambda df: df.text.str.len().mean())

    def run(store):
        monkeypatch.setenv("ORYX_DIR", str(tmp_path / store))
        options = {"metric": [ev.Metric("odd", "odd"), length], "slices": ["text"]}
        result = ev.sweep(essay, cases=cases, arm=["a", "b"], **options)
        stored = ev.load_run(result.run_id)
        tables = [each.df.drop(columns="duration") for each in (result, stored)]
        pd.testing.assert_frame_equal(*tables)
        verdict = result.to_dict()
        report = stored.side_by_side(tmp_path / "report.md", all=True).read_text()
        parts = [verdict[part] for part in ("primary", "others", "slices", "alarms")]
        return tables[0], parts, report

    held = run("held")
    monkeypatch.setattr(spool, "IN_MEMORY", 0)
    for _ in ("fresh", "cached"):
        spooled = run("spooled")
        pd.testing.assert_frame_equal(spooled[0], held[0])
        assert spooled[1:] == held[1:]


def test_a_spooled_output_copies_as_a_plain_one(monkeypatch):
    monkeypatch.setattr(spool, "IN_MEMORY", 0)
    output = Output(1, b"", b"", 0, 0, 0.0, value="1" * 2000, artifacts="{}")
    light = spool.Spool().lightened(output)
    assert type(light) is spool.SpooledOutput
    assert pickle.loads(pickle.dumps(light)) == light._replace(id=1) == Output(*light) == output


def test_a_query_too_long_to_hold_gives_every_row_in_order(monkeypatch):
    monkeypatch.setattr(spool, "IN_MEMORY", 1000)
    sql = "SELECT n, if(n % 2 = 0, 'é' || n, NULL) FROM range(500) t(n)"
    rows = as_data(Store(Project.find()), sql, dict).rows
    assert type(rows) is spool.SpooledRows
    assert list(rows) == list(rows) == [[n, None if n % 2 else f"é{n}"] for n in range(500)]


@pytest.mark.parametrize(
    ("cases", "repeats", "message"),
    [(1, 1_000_000, "repeats must be at most 10,000"), (201, 10_000, "at most 2,000,000")],
)
def test_a_job_past_the_limit_is_refused(cases, repeats, message):
    with pytest.raises(ev.OryxError, match=message):
        sweep(abs, cases=numbers(cases), repeats=repeats)
