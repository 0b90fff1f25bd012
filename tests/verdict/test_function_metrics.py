import pytest
from support.tables import ERROR, gap_of, run, table

import oryxeval as ev

POOLED = ev.Metric("found", lambda d: d["hits"].to_numpy().sum() / d["tries"].to_numpy().sum())


def test_a_mean_as_a_function_agrees_with_the_column():
    frame = table({"a": run(17, 5)}, repeats=2)
    function = ev.Metric("mean", lambda d: d.ok.mean(), range=(0, 1))
    assert ev.rate_ci(frame, function) == pytest.approx(ev.rate_ci(frame, "ok"))


def test_a_ratio_is_pooled_and_finds_a_real_gap():
    frame = table(
        {"a": run(30, 0), "b": run(30, 0)},
        hits={"a": [2, 9] * 15, "b": [1, 2] * 15},
        tries=[2, 10] * 15,
        kind=["short", "long"] * 15,
    )
    result = ev.EvalResult(frame, POOLED, slices="kind")
    assert result.best()[:2] == ("a", pytest.approx(11 / 12))
    assert (gap_of(result)["value"], gap_of(result)["state"]) == (pytest.approx(8 / 12), "better")
    assert [item["value"] for item in result.to_dict()["slices"]] == ["long", "short"]


def test_the_function_sees_only_whole_chosen_rows():
    frame = table(
        {"a": [True, True, True, ERROR, True]},
        hits=[1, 2, None, 0, 0],
        tries=[2, 2, 50, 50, 50],
        said=run(4, 1),
        note=[None, "x", "x", "x", "x"],
    )
    metric = ev.Metric("found", lambda d: d.hits.sum() / d.tries.sum(), where="said")
    assert ev.rate_ci(frame, metric)[::3] == (0.75, 2)


def test_cases_without_a_denominator_add_no_certainty():
    items = [4] * 3 + [0] * 97
    rate = ev.rate_ci(table({"a": run(100, 0)}, hits=items, tries=items), POOLED)
    assert rate[:3] == pytest.approx((1, 0.025 ** (1 / 3), 1))


def test_a_ratio_of_nothing_is_not_measured():
    frame = table({"a": run(3, 0)}, hits=[0] * 3, tries=[0] * 3)
    assert "NOT MEASURED" in str(ev.EvalResult(frame, POOLED))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda d: d["hit"].sum(), "Did you mean 'hits'"),
        (lambda d: d.hit.sum(), "Did you mean 'hits'"),
        (lambda d: d["hits"] / 2, "returned a Series"),
    ],
)
def test_a_faulty_function_is_explained(function, message):
    with pytest.raises(ev.OryxError, match=message):
        ev.EvalResult(table({"a": run(3, 0)}, hits=[1, 2, 3]), ev.Metric("f", function))


def test_an_empty_answer_among_words_still_counts():
    frame = table({"a": run(4, 0)}, said=["yes", "no", "", None], wanted=["yes", "no", "no", "no"])
    metric = ev.Metric("right", lambda d: (d.said == d.wanted).mean())
    assert ev.rate_ci(frame, metric)[::3] == (0.5, 4)


def test_a_clear_gap_takes_under_a_thousand_calls():
    calls = []

    def share(rows):
        calls.append(1)
        return rows["ok"].to_numpy().mean()

    result = ev.EvalResult(table({"a": run(20, 2), "b": run(4, 18)}), ev.Metric("share", share))
    assert result.best().clean
    assert len(calls) < 1000


def test_a_few_heavy_cases_count_as_few():
    tries = [100] * 4 + [1] * 96
    frame = table({"a": run(100, 0)}, hits=[*tries[:-1], 0], tries=tries)
    as_rows = frame.loc[frame.index.repeat(tries)].assign(ok=lambda d: d.hits > 0)
    assert ev.rate_ci(frame, POOLED).low == pytest.approx(ev.rate_ci(as_rows, "ok").low, abs=0.03)


def test_a_pooled_ratio_shows_its_numerator_and_denominator():
    frame = table({"a": run(4, 0)}, hits=[1, 2, 0, 6], tries=[2, 2, 2, 6])
    assert "75%  (9/12)" in str(ev.EvalResult(frame, POOLED))
    inverse = ev.Metric("tries a hit", lambda d: d.tries.sum() / d.hits.sum())
    assert "1.33  (12/9)" in str(ev.EvalResult(frame, inverse))
    # On these rows it equals a pooled ratio, without being one.
    perfect = frame.assign(hits=frame.tries)
    assert "(n=4)" in str(
        ev.EvalResult(perfect, ev.Metric("m", lambda d: (d.hits / d.tries).mean()))
    )


def test_cases_that_apply_to_neither_arm_leave_a_gap_proven():
    hits = {"a": [2] * 15 + [None] * 15, "b": [0] * 15 + [None] * 15}
    frame = table({"a": run(30, 0), "b": run(30, 0)}, hits=hits, tries=[2] * 30)
    assert gap_of(ev.EvalResult(frame, POOLED))["state"] == "better"


def test_text_that_is_not_unicode_reaches_the_function():
    rows = {"arm": ["a", "a"], "case_name": [0, 1], "reply": ["\udc80", "long"]}
    length = ev.Metric("length", lambda d: sum(map(len, d.reply)) / len(d))
    assert ev.EvalResult(rows, length).best().value == 2.5
