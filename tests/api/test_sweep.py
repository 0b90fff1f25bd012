"""`ev.sweep`, inside this process."""

import asyncio
import dataclasses
import datetime as dt
import math
import threading
import time
import types

import numpy as np
import pytest
from pydantic import BaseModel
from pydantic_evals import Case, Dataset, increment_eval_metric, set_eval_attribute
from pydantic_evals.evaluators import (
    ConfusionMatrixEvaluator,
    Contains,
    EqualsExpected,
    EvaluationReason,
    Evaluator,
    HasMatchingSpan,
    MaxToolCalls,
)
from support.parity import ACCURACY, correct, numbers, sweep

import oryxeval as ev


@pytest.fixture
def calls():
    return []


@pytest.fixture
def parity(calls):
    def parity(n, style="right"):
        calls.append((n, style))
        return n % 2 if style == "right" else 0

    return parity


def test_lists_are_axes_and_other_keywords_are_settings():
    def echo(n, size, tone, stop):
        return f"{size} {tone} {stop}"

    df = sweep(echo, 2, size=[1, 2], tone=["dry", "warm"], stop=("a",), repeats=3).df
    assert len(df) == 2 * 4 * 3
    row = df[(df["size"] == 2) & (df.tone == "dry")].iloc[0]
    assert (row.arm, row.output) == ("size=2, tone=dry", "2 dry ('a',)")
    assert sorted(set(df.rep)) == [0, 1, 2]


def test_only_what_is_new_is_called(parity, calls, capsys):
    first = sweep(parity, style=["right", "zero"])
    assert len(calls) == 20  # the two probes are among them
    assert first.df.groupby("arm").correct.sum().to_dict() == {"right": 10, "zero": 5}
    assert sweep(parity, style=["right", "zero"]).run_id == first.run_id
    assert len(calls) == 20
    sweep(parity, 11, style=["right", "zero"])
    assert len(calls) == 22
    sweep(parity, 11, style=["right", "zero"], repeats=2)
    assert len(calls) == 44
    bills = capsys.readouterr().err
    for line in ("cached 20 · new 0", "1 new: 1 new case", "11 new: 11 new repeats"):
        assert line in bills


def test_a_redefined_metric_is_a_new_run_and_an_unchanged_one_is_not(parity):
    def run_id(scale):
        return sweep(parity, metric=ev.Metric("size", lambda d: d.output.mean() * scale)).run_id

    assert run_id(1) == run_id(1) != run_id(2)


def test_equal_inputs_are_separate_calls(parity, calls):
    sweep(parity, cases=[{"name": name, "input": 1, "expected": 1} for name in "abc"])
    assert len(calls) == 3


def test_reset_calls_again_and_rescore_only_scores(parity, calls):
    scored = []

    def correct(ctx):
        scored.append(ctx.output)
        return True

    old = sweep(parity, evaluators=[correct])
    sweep(parity, evaluators=[correct], rescore=True)
    assert (len(calls), len(scored)) == (10, 20)
    new = sweep(parity, evaluators=[correct], reset=True)
    assert (len(calls), len(scored)) == (20, 30)
    assert sweep(parity, evaluators=[correct]).run_id == new.run_id != old.run_id
    assert len(old.df) == 10


def test_a_result_that_read_its_case_name_is_tied_to_it():
    def name_length(n):
        return len(ev.current_case().id)

    for name in ("a", "bbb"):
        cases = [{"name": name, "input": 1, "expected": 3}]
        assert list(sweep(name_length, cases=cases).df.output) == [len(name)]


def test_a_function_that_edits_its_input_spoils_no_other_call():
    def append(messages):
        messages.append("reply")
        return len(messages)

    df = sweep(append, cases=[{"input": ["hello"], "expected": 2}], repeats=3).df
    assert list(df.output) == [2, 2, 2]


class Note(BaseModel):
    text: str
    tags: list[str] | None


@pytest.mark.parametrize("tags", [None, []])
def test_nor_does_one_that_edits_a_model(tags):
    def append(note):
        note.text += "!"
        if note.tags is not None:
            note.tags.append("seen")
        return note.text, note.tags

    df = sweep(append, cases=[Case(inputs=Note(text="a", tags=tags))], repeats=2).df
    assert list(df.output) == [("a!", None if tags is None else ["seen"])] * 2


@dataclasses.dataclass
class Several(Evaluator):
    def evaluate(self, ctx):
        if ctx.inputs == "skip":
            return {}
        return {"long": EvaluationReason(len(ctx.output) > 2, "counted"), "size": len(ctx.output)}


def test_a_dataset_with_every_kind_of_evaluator():
    async def shout(text):
        increment_eval_metric("input_tokens", 7)
        set_eval_attribute("route", "fast")
        return text.upper()

    dataset = Dataset(
        name="words",
        cases=[
            Case(name="c", inputs="skip"),
            Case(name="a", inputs="abc", expected_output="ABC", evaluators=[Contains("B")]),
            Case(name="b", inputs="x", expected_output="Y", evaluators=[Contains("Q")]),
        ],
        evaluators=[EqualsExpected(), Several()],
        report_evaluators=[ConfusionMatrixEvaluator()],
    )
    for _ in ("fresh", "cached"):
        result = ev.sweep(shout, dataset=dataset, metric=ev.Metric("long", "long"))
        rows = result.df.set_index("case_name")
        columns = ["EqualsExpected", "Contains", "long", "long_reason", "size", "input_tokens"]
        assert list(rows.loc["a", [*columns, "route"]]) == [True] * 3 + ["counted", 3, 7, "fast"]
        assert not rows.loc["b", "Contains"]
        assert rows.loc["c", columns[:3]].isna().all()
        assert result.to_dict()["primary"]["arms"][0]["n"] == 2
        assert result.to_dict()["analyses"][0]["title"] == "Confusion Matrix"


def test_traces_are_stored_and_scored_again_for_free(calls):
    from opentelemetry import trace

    def search(n):
        calls.append(n)
        if n:
            with trace.get_tracer("test").start_as_current_span("lookup"):
                pass

    def spans(*evaluators):
        return sweep(search, 2, evaluators=evaluators, metric=None).df

    assert list(spans(HasMatchingSpan({"name_equals": "lookup"})).HasMatchingSpan) == [False, True]
    assert not spans(HasMatchingSpan({"name_equals": "other"})).HasMatchingSpan.any()
    assert list(spans(MaxToolCalls(1)).MaxToolCalls.isna()) == [True, False]
    assert len(calls) == 2


class Rich(BaseModel):
    text: str
    day: dt.date
    raw: bytes
    score: float


def test_evaluators_see_the_original_type_fresh_or_cached(calls):
    def answer(n):
        calls.append(n)
        rich = Rich(text="x" * 10_000_000, day=dt.date(2024, 1, 2), raw=b"\xff", score=math.nan)
        return {"rich": rich, "odd": "\udc80", "vector": np.arange(3)}

    def whole(ctx):
        rich = ctx.output["rich"]
        return (
            (type(rich), len(rich.text), rich.day.day, rich.raw) == (Rich, 10_000_000, 2, b"\xff")
            and math.isnan(rich.score)
            and ctx.output["odd"] == "\udc80"
            and ctx.output["vector"].sum() == 3
        )

    for rescore in (False, True):
        df = sweep(answer, 1, evaluators=[whole], metric=None, rescore=rescore).df
        assert list(df.whole) == [True]
        assert df.odd[0] == "\udc80"
    assert len(calls) == 1


@pytest.mark.parametrize("form", ["async", "plain"])
def test_concurrency_holds_across_arms_and_judges(form):
    lock, flying, peaks, full = threading.Lock(), [], [], threading.Event()

    def blocks(n, arm="judge"):
        with lock:
            is_preflight = len(peaks) < 4  # two calls and their scores
            flying.append(arm)
            peaks.append(list(flying))
            if len(flying) == 5:
                full.set()
        assert is_preflight or full.wait(30)
        flying.remove(arm)
        return True

    async def waits(n, arm):
        await asyncio.to_thread(blocks, n, arm)

    options = {"concurrency": 5, "evaluators": [blocks], "metric": None}
    sweep(waits if form == "async" else blocks, 12, arm=["a", "b"], **options)
    assert max(map(len, peaks)) == 5
    assert any({"a", "b"} <= set(peak) for peak in peaks)


def test_a_scorer_that_turns_slow_goes_back_to_threads(monkeypatch):
    threads, minutes = {}, []
    monkeypatch.setattr(time, "perf_counter", lambda: 60.0 * len(minutes))

    def correct(ctx):
        threads[ctx.inputs] = threading.current_thread()
        if ctx.inputs >= 390:
            minutes.append(1)
        return True

    sweep(lambda n: n, 400, evaluators=[correct], concurrency=1)
    assert threading.main_thread() in threads.values()
    assert threading.main_thread() not in (threads[0], threads[399])


def test_it_works_inside_a_running_loop(parity, calls):
    async def notebook():
        blocking = sweep(parity)
        options = {"cases": numbers(12), "evaluators": [correct], "metric": ACCURACY}
        both = await asyncio.gather(ev.asweep(parity, **options), ev.asweep(parity, **options))
        return [len(result.df) for result in (blocking, *both)]

    assert asyncio.run(notebook()) == [10, 12, 12]
    assert len(calls) == 12


def test_a_flag_in_a_model_takes_the_words_that_a_file_does(parity):
    flags = [types.SimpleNamespace(holdout=word) for word in ("y", " X", "no", "")]
    cases = [Case(inputs=n, expected_output=0, metadata=flag) for n, flag in enumerate(flags)]
    assert sweep(parity, cases=cases).to_dict()["holdout_cases"] == 2


def test_held_out_cases_are_never_called(parity, calls):
    cases = [row | {"holdout": row["input"] < 3} for row in numbers(10)]
    assert sweep(parity, cases=cases).to_dict()["holdout_cases"] == 3
    assert min(calls)[0] == 3


def test_early_stopping_saves_calls_and_a_second_run_is_free(parity, calls):
    for _ in range(2):
        result = sweep(parity, 400, style=["right", "zero"], early_stop=True)
        assert len(calls) < 120
        assert result.to_dict()["winner"] == "right"
        assert result.to_dict()["stopping"]["calls_saved"] == 800 - len(result.df)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"styl": ["a"]}, "Did you mean style="),
        ({"repeat": 3}, "Did you mean repeats="),
        ({"style": []}, "has no value"),
        ({"style": ["a", "a"]}, "twice"),
        ({"cases": []}, "no cases"),
        ({"cases": None}, "cases= or dataset="),
        ({"cases": [{"name": "a", "input": 1}, {"name": "a", "input": 2}]}, "'a'"),
        ({"cases": [{"input": 1, "arm": "x"}]}, "column named 'arm'"),
        ({"cases": [{"input": 1, "style": "x"}], "style": ["a"]}, "column named 'style'"),
        ({"cases": [{"input": 1, "holdout": True}]}, "held out"),
        ({"cases": [Case(name="odd", inputs=object())]}, "'odd': inputs cannot be stored"),
        ({"style": ["right", "zero"], "baseline": "rihgt"}, "Did you mean 'right'"),
        ({"early_stop": True}, "two arms"),
        ({"repeats": 0}, "repeats must be"),
        ({"max_failure_rate": 20}, "fraction"),
        ({"evaluators": [EqualsExpected]}, r"EqualsExpected\(\)"),
    ],
)
def test_bad_input_is_refused_before_any_call(parity, calls, options, message):
    with pytest.raises(ev.OryxError, match=message):
        sweep(parity, **options)
    assert calls == []


def test_an_unknown_column_is_named_after_preflight(parity, calls):
    with pytest.raises(ev.OryxError, match="Did you mean 'correct'"):
        sweep(parity, metric=ev.Metric("accuracy", "corect"))
    assert len(calls) == 1


def test_a_column_that_only_some_cases_get_passes_preflight(parity):
    def check(ctx):
        return {"caught": ctx.output == 1} if ctx.expected_output else {"alarm": ctx.output == 1}

    result = sweep(parity, evaluators=[check], metric=ev.Metric("recall", "caught"))
    assert result.to_dict()["primary"]["arms"][0]["n"] == 5


def test_a_clash_of_column_names_is_never_silent(capsys):
    def answer(n):
        return {"correct": False, "error": "none"}

    with pytest.raises(ev.OryxError, match=r"ambiguous.*output\.correct, correct_1"):
        sweep(answer)
    df = sweep(answer, metric=ev.Metric("accuracy", "correct_1")).df
    assert df.error.isna().all()
    assert set(df["output.error"]) == {"none"}
    assert "several columns are named error" in capsys.readouterr().err


@pytest.mark.parametrize(("answer", "made"), [("y", 10), ("", 0)])
def test_confirmation_comes_after_the_bill(parity, calls, monkeypatch, capsys, answer, made):
    def reply():
        assert "estimated cost: up to $0.50" in capsys.readouterr().err
        assert calls == []
        return answer

    monkeypatch.setattr("builtins.input", reply)
    try:
        sweep(parity, confirm=True, cost_per_call=0.05)
    except ev.OryxError as error:
        assert "Not confirmed" in str(error)
    assert len(calls) == made
