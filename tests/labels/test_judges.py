import json

import pytest
from support.tables import alarms_of, gap_of, run, table

import oryxeval as ev

QUALITY = ev.Metric("quality", "ok", human="human")


def checks(result):
    return [arm["judge"] for arm in result.to_dict()["primary"]["arms"]]


def test_alignment_figures():
    rows = {"judge": run(40, 10) + run(5, 45) + [None], "human": ["true"] * 50 + ["false"] * 51}
    assert ev.judge_alignment(rows, "judge", "human") == pytest.approx(
        (0.8, 0.9, 0.7, 0.85, 100, True)
    )


def test_a_judge_that_passes_everything_corrects_nothing():
    result = ev.EvalResult(table({"a": run(100, 20)}, human=run(90, 10, unmeasured=20)), QUALITY)
    (check,) = checks(result)
    assert (check["agreement"], check["kappa"], check["corrected"]) == (0.9, 0, None)
    assert alarms_of(result) == ["judge"]
    assert not result.best().clean


def test_labels_on_outputs_undo_a_judge_that_favours_one_arm():
    truth = run(6, 4) * 10 + [None] * 300
    frame = table(
        {"flattered": run(9, 1) * 40, "plain": run(6, 4) * 40},
        human={"flattered": truth, "plain": [*truth[:99], None, *truth[100:]]},
    )
    assert ev.EvalResult(frame, "ok").best().clean
    result = ev.EvalResult(frame, QUALITY)
    assert gap_of(result)["uncorrected"]["value"] == pytest.approx(0.3)
    assert (gap_of(result)["value"], gap_of(result)["state"]) == (0, "inside noise")
    assert checks(result)[0]["corrected"]["value"] == pytest.approx(0.6)


def test_a_corrected_gap_of_nothing_is_written_as_zero():
    judged = {"a": run(8, 2) * 40, "b": (run(5, 4) + run(1, 0)) * 40}
    human = {"a": run(6, 4) * 10 + [None] * 300, "b": judged["b"][:100] + [None] * 300}
    assert "= +0pp  [" in str(ev.EvalResult(table(judged, human=human), QUALITY))


def test_a_good_judge_narrows_what_the_labels_alone_would_say():
    labels = run(7, 3) * 6
    frame = table({"a": run(7, 3) * 60}, human=labels + [None] * 540)
    value, low, high = checks(ev.EvalResult(frame, QUALITY))[0]["corrected"].values()
    alone = ev.rate_ci({"human": labels}, "human")
    assert value == pytest.approx(0.7)
    assert alone.low < low < high < alone.high


def test_case_file_labels_describe_the_baselines_first_repeat():
    frame = table({"new": run(5, 5) * 4, "old": run(8, 2) * 4}, repeats=2, human=run(7, 3) * 4)
    result = ev.EvalResult(frame, QUALITY, baseline="old")
    new, old = checks(result)
    assert (old["labels"], old["assumed"], new["assumed"]) == (40, False, True)
    assert new["corrected"]["value"] == pytest.approx((0.5 + 2 / 3 - 1) / (2 / 3))
    assert (gap_of(result)["value"], gap_of(result)["uncorrected"]) == (pytest.approx(-0.3), None)
    for part in ("first repeat of old", "assuming the same judge error", "Only 40 human labels"):
        assert part in str(result)


def test_nothing_rests_on_case_file_labels():
    frame = table({"a": run(4, 6) * 20, "b": run(6, 4) * 20}, human=run(8, 2) * 20)
    result = ev.EvalResult(frame, QUALITY)
    assert checks(result)[0]["corrected"]["value"] == pytest.approx(0.8)
    assert result.best()[:2] == ("b", 0.6)
    assert [metric.estimate for metric in result.metrics] == [0.4, 0.6]


def test_labels_that_have_not_come_yet_are_noted():
    text = str(ev.EvalResult(table({"a": run(5, 5)}, humans=run(5, 5)), QUALITY))
    assert "The judge is unchecked" in text
    assert "Did you mean 'humans'" in text


def llmbar(public_data, judge):
    pairs = json.loads((public_data / "llmbar/natural" / judge / "result.json").read_bytes())
    return [
        (
            str(pair["label"]),
            *(pair["results"][0][order]["winner"] for order in ("swap = False", "swap = True")),
        )
        for pair in pairs
    ]


@pytest.mark.parametrize(
    ("judge", "right", "kappa"),
    [("GPT-4", 95, 0.898), ("ChatGPT", 80, 0.603), ("LLaMA2", 79, 0.573)],
)
def test_llmbar_kappas(public_data, judge, right, kappa):
    pairs = llmbar(public_data, judge)
    rows = {"human": [x[0] == "1" for x in pairs], "judge": [x[1] == "1" for x in pairs]}
    found = ev.judge_alignment(rows, "judge", "human")
    assert (found.agreement, round(found.kappa, 3)) == (right / 100, kappa)


def test_a_sweep_over_order_measures_position_bias_on_llmbar(public_data):
    def recorded_judge(inputs, order):
        return {"picks_one": inputs[order] == "1"}

    def sweep(judge):
        pairs = enumerate(llmbar(public_data, judge))
        cases = [{"name": f"p{n}", "inputs": {"ab": ab, "ba": ba}} for n, (_, ab, ba) in pairs]
        metric = ev.Metric("output 1 preferred", "picks_one")
        return ev.sweep(recorded_judge, cases=cases, order=["ab", "ba"], metric=metric)

    biased = gap_of(sweep("ChatGPT"))
    assert (biased["arm"], biased["state"]) == ("ab", "better")
    assert gap_of(sweep("GPT-4"))["state"] == "inside noise"
