import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.tables import ACCURACY, ERROR, MISFIRES, alarms_of, gap_of, run, table

import oryxeval as ev
from oryxeval.render.verdicts import verdict_document
from oryxeval.render.writers import as_markdown, as_text
from oryxeval.verdict.judge import judge
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.numbers import money

CLEAR = {"new": run(90, 10), "old": run(60, 40)}
TEXT = """\
router · 22 cases × 2 arms × 3 reps = 132 rows

ACCURACY (higher is better)
  new   91%  (60/66)   95% CI [71%, 99%]
  old   45%  (30/66)   95% CI [24%, 68%]
  Δ  new − old  = +45pp  [+15pp, +66pp]   outside noise, better

MISFIRES (guardrail · budget 5%)
  new   9%  (6/66)   95% CI [1%, 29%]   over budget
  old   0%  (0/66)   95% CI [0%, 15%]   unproven
  At its present rate, old needs about 72 cases to prove this budget.

VERDICT  new is ahead of old on accuracy (+45pp, outside noise).
         But it breaks the misfires guardrail (9% > 5%). Not a clean win.

Weakest slices for new:
  topic=login     75%  (18/24)
  topic=billing  100%  (42/42)

measured usage: cost $1.32

FAILING  14 of 22 cases
  c0    new  misfires
  c1    new  misfires
  c10   old  accuracy
"""


def test_the_whole_text(capsys):
    frame = table(
        {"new": run(20, 2), "old": run(10, 12)},
        repeats=3,
        misfire={"new": run(2, 20), "old": run(0, 22)},
        topic=["billing"] * 14 + ["login"] * 8,
        cost=[0.01] * 22,
    )
    ev.EvalResult(frame, ACCURACY, MISFIRES, slices="topic", name="router").verdict()
    assert capsys.readouterr().out.splitlines() == TEXT.splitlines()


def test_a_clean_win():
    result = ev.EvalResult(table(CLEAR, misfire=run(0, 100)), ACCURACY, MISFIRES)
    arm, value, interval, clean = result.best()
    assert (arm, value, clean) == ("new", 0.9, True)
    assert interval == pytest.approx((0.8238, 0.9510), abs=1e-4)
    assert "new wins" in str(result)
    assert "!!" not in str(result)


def test_a_lead_inside_noise_is_no_win_and_comes_with_advice():
    result = ev.EvalResult(table({"a": run(15, 7), "b": run(13, 9)}), ACCURACY)
    verdict = result.to_dict()
    assert (verdict["winner"], verdict["leader"], result.best().clean) == (None, "a", False)
    assert "inside noise" in str(result)
    assert "outside noise" not in str(result)
    assert verdict["advice"]["cases"] > 22
    assert verdict["advice"]["resolves"] > verdict["advice"]["gap"] == 0.1


@pytest.mark.parametrize("noise_is_between_repeats", [True, False])
def test_repeats_are_advised_only_where_they_help(noise_is_between_repeats):
    arm, case, _ = np.indices((2, 150, 2)).reshape(3, -1)
    draws = np.random.default_rng(3).random((2, 150, 2 if noise_is_between_repeats else 1))
    rows = {"arm": arm, "case_name": case, "ok": np.broadcast_to(draws < 0.5, (2, 150, 2)).ravel()}
    advice = ev.EvalResult(rows, ACCURACY).to_dict()["advice"]
    assert (advice["repeats"] is not None) == noise_is_between_repeats


@pytest.mark.parametrize("best", [True, 0.9, 250.0])
def test_five_cases_name_no_winner(best):
    frame = table({"a": [best] * 5, "b": [best * 0] * 5}, repeats=10)
    assert ev.EvalResult(frame, ACCURACY).to_dict()["winner"] is None


def test_lower_is_better():
    result = ev.EvalResult(table(CLEAR), replace(ACCURACY, higher_is_better=False))
    assert (result.best().arm, gap_of(result)["state"]) == ("old", "better")
    assert gap_of(result)["value"] == pytest.approx(-0.3)


@pytest.mark.parametrize(
    ("misfires", "state"),
    [
        (run(0, 100), "within"),
        (run(3, 97), "unproven"),
        (run(5, 95), "unproven"),
        (run(6, 94), "over"),
        (run(0, 71, unmeasured=29), "unproven"),
        (run(0, 72, unmeasured=28), "within"),
        ([None] * 100, "not measured"),
    ],
)
def test_only_a_proven_guardrail_leaves_a_win_clean(misfires, state):
    frame = table(CLEAR, misfire={"new": misfires, "old": run(0, 100)})
    result = ev.EvalResult(frame, ACCURACY, [replace(ACCURACY, budget=0.5), MISFIRES])
    assert [rail["arms"][0]["budget"] for rail in result.to_dict()["guardrails"]] == [
        "within",
        state,
    ]
    assert result.best().clean == (state == "within") == ("Not a clean win" not in str(result))


def test_failed_calls_cannot_prove_a_guardrail():
    frame = table({"a": run(92, 0, errors=8)}, misfire=run(0, 100))
    (rail,) = ev.EvalResult(frame, ACCURACY, MISFIRES).to_dict()["guardrails"]
    assert rail["arms"][0]["high"] < 0.05
    assert rail["arms"][0]["budget"] == "unproven"


@pytest.mark.parametrize(("cases", "state"), [(3, "unproven"), (40, "within")])
def test_a_few_quick_cases_do_not_prove_a_latency_budget(cases, state):
    latency = ev.Metric("latency", "ok", higher_is_better=False, budget=5)
    primary = ev.EvalResult(table({"a": [1.5] * cases}), latency).to_dict()["primary"]
    assert (primary["arms"][0]["budget"], primary["approximate"]) == (state, True)


def test_a_small_steady_gain_is_no_win_while_a_collapse_could_hide():
    frame = table({"gambler": [5.0] * 22, "steady": [4.5] * 22}, repeats=10)
    assert gap_of(ev.EvalResult(frame, ACCURACY))["state"] == "inside noise"


def test_small_amounts_are_not_taken_for_fractions():
    frame = table({"small": [0.001, 0.002] * 15, "large": [0.01, 0.02] * 15})
    result = ev.EvalResult(frame, ev.Metric("price", "ok", higher_is_better=False))
    assert result.best()[:2] == ("small", pytest.approx(0.0015))
    assert result.best().clean


def test_the_leader_must_beat_every_arm():
    arms = CLEAR | {"rival": run(88, 12)}
    verdict = ev.EvalResult(table(arms), ACCURACY).to_dict()
    assert verdict["winner"] is None
    states = [(x["against"], x["state"], x["alpha"]) for x in verdict["primary"]["comparisons"]]
    assert states == [("old", "better", 0.05 / 3), ("rival", "inside noise", 0.05 / 3)]
    assert ev.EvalResult(table(CLEAR | {"rival": run(83, 17)}), ACCURACY).best().clean


def test_a_baseline_names_no_winner_and_shares_the_error_rate():
    arms = {"baseline": run(60, 40), "up": run(90, 10), "down": run(30, 70), "near": run(65, 35)}
    verdict = ev.EvalResult(table(arms), ACCURACY).to_dict()
    assert (verdict["outcome"], verdict["winner"]) == ("baseline", None)
    states = [(x["arm"], x["state"]) for x in verdict["primary"]["comparisons"]]
    assert states == [("up", "better"), ("down", "worse"), ("near", "inside noise")]
    assert ev.delta_ci(table(arms), ACCURACY, "near", "baseline").state == "better"


def test_each_arm_can_have_its_own_baseline():
    arms = {"a": run(90, 10), "b": run(30, 70), "a@main": run(60, 40), "b@main": run(31, 69)}
    verdict = judge(table(arms), Spec("x", ACCURACY, pairs=(("a", "a@main"), ("b", "b@main"))))
    found = [(x["against"], x["state"], x["alpha"]) for x in verdict["primary"]["comparisons"]]
    assert found == [("a@main", "better", 0.025), ("b@main", "inside noise", 0.025)]


def test_rows_left_out_are_each_counted():
    frame = table(
        {"a": run(6, 2, errors=3, unmeasured=4) + run(0, 7)},
        holdout=[False] * 15 + ["TRUE"] * 2 + [None] * 5,
        synthetic=["0"] * 17 + ["yes"] * 5,
    )
    text = str(ev.EvalResult(frame, ACCURACY))
    for part in ("(6/8)", "3 errored rows", "4 of 12 eligible", "2 holdout", "synthetic 0% (0/5)"):
        assert part in text


@pytest.mark.parametrize(
    ("frame", "why"),
    [
        (table({"a": [None] * 3, "b": [None] * 3}), "no row has a value"),
        (table({"a": [ERROR] * 3}), "every call failed"),
        (table({"a": run(2, 1)}, synthetic=[1] * 3), "every case is synthetic"),
        (table({"a": run(2, 1)}).head(0), "no case was run"),
    ],
)
def test_nothing_measured_is_a_refusal(frame, why):
    result = ev.EvalResult(frame, ACCURACY)
    assert f"NOT MEASURED: {why}" in str(result)
    assert " 0%" not in str(result)
    assert result.best() == (None, None, None, False)


def test_an_arm_that_loses_its_failures_does_not_win():
    both_fail_alike = {
        "lossy": [True] * 40 + [True] * 20 + [ERROR] * 20 + [False] * 20,
        "whole": [True] * 40 + [False] * 20 + [True] * 20 + [False] * 20,
    }
    result = ev.EvalResult(table(both_fail_alike), ACCURACY)
    assert gap_of(result)["low"] > 0
    assert (gap_of(result)["state"], result.to_dict()["winner"]) == ("unproven", None)
    assert alarms_of(result) == ["errors", "denominator"]


def test_an_arm_that_loses_its_passes_does_not_lose():
    arms = {"whole": run(60, 40), "lossy": run(40, 40, errors=20)}
    assert gap_of(ev.EvalResult(table(arms), ACCURACY))["state"] == "unproven"


def test_equally_many_missing_rows_with_opposite_outcomes_make_no_winner():
    # In truth each arm passes 60 cases. One lost 20 of its failures, the other 20 of its passes.
    arms = {"a": run(60, 20, errors=20), "b": run(40, 40, errors=20)}
    result = ev.EvalResult(table(arms), ACCURACY)
    assert (gap_of(result)["state"], result.to_dict()["winner"]) == ("unproven", None)
    assert "Run again to retry what failed" in str(result)
    with pytest.raises(AssertionError, match="missing rows could account"):
        ev.EvalResult(table(arms), ACCURACY, baseline="a").assert_passes()


@pytest.mark.parametrize("baseline", [None, "steady"])
def test_without_a_range_a_claim_is_about_typical_cases(baseline):
    frame = table({"quick": [1.0, 1.5] * 15, "steady": [3.0] * 30})
    latency = ev.Metric("latency", "ok", higher_is_better=False)
    assert (
        "in typical cases" in ev.EvalResult(frame, latency, baseline=baseline).to_dict()["summary"]
    )
    bounded = ev.EvalResult(frame, replace(latency, range=(0, 4)), baseline=baseline)
    assert (gap_of(bounded)["state"], "typical" in str(bounded)) == ("better", False)
    timeout = ev.EvalResult(frame, replace(latency, range=(0, 60)), baseline=baseline)
    assert gap_of(timeout)["state"] == "inside noise"


def test_a_wide_gap_survives_a_few_errors():
    result = ev.EvalResult(table({"new": run(90, 8, errors=2), "old": run(60, 40)}), ACCURACY)
    assert (gap_of(result)["state"], gap_of(result)["survives_worst_case"]) == ("better", True)


def test_where_and_its_negation():
    frame = table(
        {"a": [True, False, True, True, True]}, said=["true", "TRUE", "false", None, "no"]
    )
    assert ev.rate_ci(frame, replace(ACCURACY, where="said"))[::3] == (0.5, 2)
    assert ev.rate_ci(frame, replace(ACCURACY, where="~said"))[::3] == (1, 2)


def test_a_flag_column_may_leave_its_other_cells_blank():
    frame = table({"a": [True, False, False]}, control=["yes", None, ""])
    assert ev.rate_ci(frame, replace(ACCURACY, where="~control"))[::3] == (0, 2)


def test_winning_on_a_shrunken_subset_is_not_clean():
    quality = replace(ACCURACY, where="said", coverage=ev.Metric("answered", "said"))
    frame = table(
        {"shy": run(50, 50), "bold": run(25, 75)}, said={"shy": run(50, 50), "bold": run(100, 0)}
    )
    result = ev.EvalResult(frame, quality)
    text = str(result)
    assert "denominator moved (n=100 vs n=50)" in text
    assert text.index("ANSWERED (") < text.index("ACCURACY (")
    assert "is worse on answered" in text
    assert (result.best().arm, result.best().clean) == ("shy", False)


def test_an_arm_that_tops_the_table_on_its_own_cases_does_not_lead():
    frame = table(
        {"easy": run(10, 20) + run(200, 0), "hard": run(30, 0) + run(0, 200)},
        said={"easy": run(130, 100), "hard": run(30, 100) + run(100, 0)},
    )
    assert ev.EvalResult(frame, replace(ACCURACY, where="said")).best().arm == "hard"


@pytest.mark.parametrize(
    ("output", "expected", "cause"),
    [(3, "3", "output is a number (3) but expected is text ('3')"), ("Yes ", "yes", "letter case")],
)
def test_a_dead_metric_names_its_likely_cause(output, expected, cause):
    frame = table({"a": run(0, 4), "b": run(0, 4)}, output=[output] * 4, expected=[expected] * 4)
    text = str(ev.EvalResult(frame, ACCURACY))
    assert cause in text
    assert text.index("!! ACCURACY is identically 0% in all arms") < text.index("ACCURACY (")


@pytest.mark.parametrize(
    ("arms", "alarms"),
    [
        ({"a": run(9, 0)}, ["saturated"]),
        ({"a": run(0, 9)}, ["dead"]),
        ({"a": run(9, 0), "b": run(9, 0)}, ["dead"]),
        ({"a": run(5, 4), "b": run(5, 4)}, ["identical"]),
        ({"a": run(9, 0), "b": run(5, 4)}, []),
    ],
)
def test_alarms(arms, alarms):
    assert alarms_of(ev.EvalResult(table(arms, misfire=run(0, 9)), ACCURACY, MISFIRES)) == alarms


def test_every_estimate_has_a_value_and_its_ends():
    frame = table({"a": run(15, 5), "b": run(5, 15)})
    value, low, high, n = rate = ev.rate_ci(frame[frame.arm == "a"], ACCURACY)
    assert (rate.value, rate.low, rate.high, rate.n) == (value, low, high, n)
    first = ev.EvalResult(frame, ACCURACY).metrics[0]
    assert (first.value, first.low, first.high) == pytest.approx((0.75, low, high))
    assert (first.estimate, first.interval.lower, first.interval.upper) == first[:3]


@pytest.mark.parametrize("column", ["error", "score_error"])
@pytest.mark.parametrize(("arms", "alarms"), [("a", []), ("ab", ["dead"])])
def test_an_eval_with_a_row_that_raised_is_not_called_saturated(column, arms, alarms):
    raised = {column: [None] * 9 + ["TimeoutError"]}
    result = ev.EvalResult(table(dict.fromkeys(arms, run(9, 0, unmeasured=1)), **raised), ACCURACY)
    assert alarms_of(result) == alarms
    assert "saturated" not in str(result)


def test_top_marks_on_a_declared_scale_are_saturated():
    stars = ev.Metric("stars", "ok", range=(1, 5))
    assert alarms_of(ev.EvalResult(table({"a": [5] * 9}), stars)) == ["saturated"]


def test_equal_scores_from_different_outputs_raise_no_alarm():
    frame = table({"a": run(2, 1), "b": run(2, 1)}, output={"a": "xyz", "b": "xyw"})
    assert alarms_of(ev.EvalResult(frame, ACCURACY)) == []
    outputs, synthetic = {"a": "xyzz", "b": "xyzw"}, [False, False, False, True]
    frame = table({"a": run(2, 2), "b": run(2, 2)}, output=outputs, synthetic=synthetic)
    assert alarms_of(ev.EvalResult(frame, ACCURACY)) == []


def test_without_a_metric_every_score_is_reported():
    frame = table(CLEAR, polite=run(50, 50), tone=["warm"] * 100)
    verdict = judge(frame, Spec("x", scores=("tone", "ok", "polite")))
    assert [verdict["primary"]["label"], *(x["label"] for x in verdict["others"])] == [
        "ok",
        "polite",
    ]
    assert "there is no metric" in judge(frame, Spec("x"))["summary"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "OK"}, "Did you mean 'ok'"),
        ({"metric": replace(ACCURACY, where="~topik")}, "Did you mean 'topic'"),
        ({"slices": ["topics"]}, "Did you mean 'topic'"),
        ({"baseline": "olf"}, "Did you mean 'old'"),
        ({"metric": "topic"}, "'topic' holds 'login'"),
        ({"guardrail": ACCURACY}, "needs a budget"),
        ({"guardrail": replace(ACCURACY, budget=5)}, "Write 0.05 for 5%"),
        ({"metric": replace(ACCURACY, range=(1, 5))}, "value 0, outside its range"),
        ({"metric": [ACCURACY, 3]}, "or a list of them"),
    ],
)
def test_bad_input_names_the_cure(options, message):
    with pytest.raises(ev.OryxError, match=message):
        ev.EvalResult(table(CLEAR, topic=["login"] * 100), **{"metric": ACCURACY} | options)


def test_a_spec_survives_json():
    metric = ev.Metric("q", "good", "~mute", coverage=ACCURACY, human="mark", range=(0, 1))
    spec = Spec(
        "x", metric, (MISFIRES,), ("t",), "a", ("s",), {"s": (0, 5)}, identical=(("a", "b"),)
    )
    assert Spec.from_json(json.loads(json.dumps(spec.to_json()))) == spec
    assert not Spec.from_json(Spec("x", ev.Metric("f", len)).to_json()).complete


CELLS = st.sampled_from([True, False, None, 0.5, -3.0, 40.0, float("nan"), float("inf")])


@given(
    st.lists(
        st.tuples(
            st.sampled_from("abc"), st.integers(0, 8), CELLS, CELLS, st.sampled_from([None, "x"])
        ),
        min_size=1,
        max_size=60,
    ),
    st.booleans(),
)
def test_any_table_gives_one_verdict_in_every_form(rows, early_stop):
    names = ("arm", "case_name", "ok", "misfire", "error")
    lists = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
    spec = Spec("x", ACCURACY, (MISFIRES,), ("error",), planned_cases=9 if early_stop else None)
    verdict = judge(lists, spec)
    assert json.loads(json.dumps(verdict, allow_nan=False)) == judge(pd.DataFrame(lists), spec)
    for item in (*verdict["primary"]["arms"], *verdict["primary"]["comparisons"]):
        assert item["value"] is None or item["low"] <= item["value"] <= item["high"]
    assert "VERDICT" in as_text(verdict_document(verdict))
    assert "VERDICT" in as_markdown(verdict_document(verdict))


@pytest.mark.parametrize("dtype", ["boolean", "category", "string", "Float64", "bool[pyarrow]"])
def test_any_pandas_type_reads_alike(dtype):
    frame = table({"a": run(3, 2, unmeasured=2)}).astype({"ok": dtype, "arm": "category"})
    assert ev.rate_ci(frame, ACCURACY)[::3] == (0.6, 5)


def test_a_verdict_on_lists_needs_no_pandas(folder):
    script = """import sys, oryxeval as ev
print(ev.EvalResult({"arm": "ab", "case_name": "cc", "ok": [True, None]}, "ok"))
print({"pandas", "jinja2", "rich", "pyarrow"} & set(sys.modules))"""
    assert folder.run(sys.executable, "-c", script).stdout.endswith("set()\n")


def test_a_small_budget_needs_its_direction():
    with pytest.raises(ev.OryxError, match="higher_is_better=False"):
        ev.Metric("misfires", "misfire", budget=0.05)
    assert ev.Metric("recall", "found", budget=0.05, higher_is_better=True).higher_is_better
    assert ev.Metric("recall", "found", budget=0.8).higher_is_better


def test_the_slower_arm_does_not_win_on_time():
    frame = table(
        {"slow": run(30, 0), "fast": run(30, 0)}, duration={"slow": [3] * 30, "fast": [1] * 30}
    )
    assert ev.EvalResult(frame, "duration").best().arm == "fast"


def test_failed_calls_show_their_error_and_their_effect():
    text = str(ev.EvalResult(table({"a": run(27, 0, errors=3)}), "ok"))
    assert "Commonest error (3 rows): TimeoutError" in text
    assert "the interval is [73%, 100%]" in text


def test_small_sums_of_money_are_plain_decimals():
    sums = [0, 0.000084, 0.0036, 0.05, 1234.5]
    assert list(map(money, sums)) == ["$0.00", "$0.000084", "$0.0036", "$0.05", "$1,234.50"]
