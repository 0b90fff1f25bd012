"""Tables of results: read rightly, or refused with the cure."""

import random
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import oryxeval as ev
from oryxeval.history.diff import diff
from oryxstore.errors import InputError
from oryxstore.project import Project


@pytest.fixture(autouse=True)
def outside_git(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def imported(text, name="results.csv", **options):
    Path(name).write_text(text)
    return ev.import_results(name, **{"eval": "quiz"} | options)


def test_a_shuffled_table_reads_the_same_in_every_format():
    dice = random.Random(0)
    rows = [
        {"id": f"q{case}", "variant": arm, "epoch": rep, "input": f'Say "{case}",\né'}
        | {"output": f"={dice.random()}", "correct": dice.random() < 0.5, "score": dice.random()}
        | {"prompt_tokens": dice.randrange(99), "latency_ms": 250, "topic": f"t{case % 2}"}
        for case in range(5)
        for arm in "ab"
        for rep in (1, 2, 3)
    ]
    dice.shuffle(rows)
    frame = pd.DataFrame(rows).round(6)
    frame.to_csv("t.csv", index=False)
    frame.to_json("t.jsonl", orient="records", lines=True)
    frame.to_parquet("t.parquet")
    for source in ("t.csv", "t.jsonl", "t.parquet", frame):
        (result,) = ev.import_results(source, eval="quiz")
    assert len(ev.query("FROM runs")) == 1
    found = ev.load_run(result.run_id).df
    assert set(found.duration) == {0.25}
    ours = ["case_name", "arm", "rep", "inputs", "output", "correct", "score", "input_tokens"]
    frame["epoch"] -= 1
    assert sorted(found[[*ours, "topic"]].values.tolist()) == sorted(
        frame.drop(columns="latency_ms").values.tolist()
    )


def test_blanks_are_not_measured_and_errors_are_not_wrong_answers():
    (result,) = imported(
        "question,answer,got,grade,error,hard\n"
        "a,1,1,PASS,false,true\nb,2,3,fail,,false\nc,3,3,n/a,,false\nd,4,,fail,timeout,false\n",
        inputs="question",
        scores="grade",
        rename={"answer": "expected", "got": "output"},
    )
    stored = ev.load_run(result.run_id)
    assert "(1/2)" in str(stored)
    assert list(stored.df.hard) == [True, False, False, False]
    found = ev.query("SELECT avg(scores['grade']), count(error), count(duration) FROM results")
    assert found.values.tolist() == [[0.5, 1, 0]]


def test_one_table_may_hold_many_runs():
    results = imported(
        "date,input,correct\n2026-01-05,a,0\n2026-01-05,b,0\n2026-02-09,a,1\n2026-02-09,b,0\n"
    )
    assert [result.df.correct.sum() for result in results] == [0, 1]
    days = ev.query("SELECT created::DATE::TEXT FROM runs ORDER BY 1")
    assert days.values.tolist() == [["2026-01-05"], ["2026-02-09"]]


def test_objects_of_scores_and_usage_and_unnumbered_repeats():
    line = '{"input": {"q": 1}, "scores": {"tone": %s}, "usage": {"cost": 0.5}, "seed": %d}\n'
    (result,) = imported(line % (4, 1) + line % (2, 2), "r.jsonl", repeats=True)
    assert result.df[["rep", "q", "tone", "cost", "seed"]].values.tolist() == [
        [0, 1, 4, 0.5, 1],
        [1, 1, 2, 0.5, 2],
    ]


def test_a_parquet_map_of_scores():
    duckdb.sql("COPY (SELECT 'a' AS input, MAP {'tone': 0.25} AS scores) TO 'map.parquet'")
    (result,) = ev.import_results("map.parquet", eval="quiz")
    assert list(result.df.tone) == [0.25]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("input,correct\na,1\n", {"eval": None}, "Name it with --eval"),
        ("input,correct\n", {}, "no results"),
        ("question,correct\na,1\n", {}, "Name each with --input. Its columns are 'question'"),
        ("input,grade\na,1\n", {}, "Name each with --score"),
        ("input,correct\na,1\n", {"scores": "grade"}, "no column 'grade'"),
        ("input,correct\na,1\n", {"rename": {"model": "arm"}}, "no column 'model'"),
        ("input,correct,a\na,1,0\n", {"rename": {"a": "correct"}}, "already has a column"),
        ("input,model,correct\na,x,1\na,y,0\n", {}, "row 3 .* as row 2.* --rename model=arm"),
        ("id,input,arm,correct\n1,a,x,1\n1,b,y,0\n", {}, "row 3 is the same case as row 2"),
        ("input,correct\na,1\nb,maybe\n", {}, "'maybe' for the case 'b'"),
        ("input,correct,cost\na,1,$3\n", {}, "row 2, column 'cost'"),
        ("input,correct,date\na,1,03/04/2026\n", {}, "row 2, column 'date'"),
        ("input,correct,date\na,1,1701011200000\n", {}, "row 2, column 'date'"),
        ("input,correct\na,1\nb,0\n,0.5\n", {}, "row 4 has no inputs"),
        ("input,correct,commit\na,1,abc1\na,1,abc2\n", {"commit": "HEAD"}, "several commits"),
        ("input,correct,run\na,1,x\na,1,y\na,0,y\n", {}, "row 4 has the same case"),
    ],
)
def test_what_could_be_misread_is_refused_and_nothing_is_stored(
    text, options, message, scratch_store
):
    with pytest.raises(ev.OryxError, match=message):
        imported(text, **options)
    assert not scratch_store.exists()


def test_cases_pair_by_inputs_whatever_their_types_names_and_metadata():
    def run(*cases):
        rows = [{"id": name, "input": inputs, "expected": expected, "correct": 1, "note": name}
                for name, inputs, expected in cases]  # fmt: skip
        return ev.import_results(rows, eval="quiz")[0].run_id

    before = run(
        *[("a", {"x": 1, "y": True}, 5), ("twin-1", "same", "1"), ("twin-2", "same", "2")],
        *[("edited", "q", "old"), ("gone", {"x": 1, "z": True}, None)],
    )
    after = run(
        *[("twin-2", {"text": "same"}, 2), ("twin-1", {"text": "same"}, 1)],
        *[("b", {"y": "true", "x": "1"}, None), ("edited", "q", "new"), ("fresh", "r", None)],
    )
    (entry,) = diff(Project.find(), [before, after])["arms"]
    counts = {name: number for name, number in entry["cases"].items() if number}
    assert counts == {"paired": 3, "added": 1, "removed": 1, "edited": 1}


@pytest.mark.parametrize(
    ("dates", "runs"),
    [
        (("2026-01-01T23:59:59", "2026-01-02T00:00:00"), 1),
        (("2026-01-01 00:00:00", "2026-01-02 00:00:00"), 2),
        (("2026-01-01", "2026-01-02T09:00:00"), 2),
    ],
)
def test_days_divide_runs_and_a_time_at_midnight_does_not(dates, runs):
    assert len(imported("input,correct,date\na,1,{}\nb,0,{}\n".format(*dates))) == runs


def test_a_total_is_no_call_and_a_zero_is_no_error():
    with pytest.raises(InputError, match="row 4 is a total"):
        imported("input,output,correct\na,x,1\nb,y,0\nTotal,,1\n")
    (result,) = imported("input,output,correct,error\nTotal,7,1,0.0\nb,y,1,0.0\nc,,,1.0\n")
    assert ev.load_run(result.run_id).df.error.notna().tolist() == [False, False, True]
