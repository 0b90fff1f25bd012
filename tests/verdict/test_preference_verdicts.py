"""What a verdict claims of a preference, from made-up tables."""

import numpy as np
import pytest
from scipy.stats import beta
from support.preferences import comparisons, fooled, position_biased, table

import oryxeval as ev


def outcomes(wins, ties, losses):
    return np.repeat([1.0, 0.5, 0.0], [wins, ties, losses]).reshape(1, -1, 1)


def test_it_is_judged_as_flips_between_two_pass_rates_are():
    passes = {"new": [True] * 21 + [False], "baseline": [False] * 9 + [True] * 13}
    rows = {
        "arm": np.repeat(list(passes), 22),
        "case_name": list(range(22)) * 2,
        "ok": [x for own in passes.values() for x in own],
    }
    usual = ev.delta_ci(rows, "ok", "new", "baseline")
    [gap] = comparisons(table(outcomes(9, 12, 1)))
    assert [2 * gap[key] for key in ("value", "low", "high")] == pytest.approx(usual[:3], abs=1e-9)
    assert gap["state"] == usual.state == "better"


def test_without_ties_the_interval_is_clopper_and_pearsons():
    new, baseline = ev.EvalResult(table(outcomes(27, 0, 3)), "liked").to_dict()["primary"]["arms"]
    assert (new["low"], new["high"]) == pytest.approx(beta.ppf([0.025, 0.975], [27, 28], [4, 3]))
    assert (baseline["low"], baseline["high"]) == (0.5, 0.5)


def test_repeats_of_few_cases_prove_nothing():
    [gap] = comparisons(table(np.ones((1, 3, 10))))
    assert (gap["value"], gap["state"]) == (0.5, "inside noise")


def test_advice_asks_for_enough_cases_to_find_a_share_of_wins_of_60_percent():
    advice = ev.EvalResult(table(outcomes(15, 0, 15)), "liked").to_dict()["advice"]
    assert advice["gap"] == pytest.approx(0.1)
    assert 194 <= advice["cases"] <= 240  # the textbook's 194, and some for the pad


@pytest.mark.parametrize(("when_shorter", "suspected"), [(0.0, True), (1.0, False)])
def test_length_is_suspected_unless_the_arm_also_wins_when_shorter(when_shorter, suspected):
    values = np.repeat([1.0, when_shorter], [30, 6]).reshape(1, -1, 1)
    longer = np.repeat(["arm", "baseline"], [30, 6]).reshape(1, -1, 1)
    result = ev.EvalResult(table(values, **{"liked.longer": longer}), "liked")
    assert result.to_dict()["primary"]["preference"]["arm0"]["favours_longer"] is suspected
    assert ("may simply prefer length" in str(result)) is suspected


def test_a_judge_that_favours_the_first_output_names_no_false_winners():
    rng = np.random.default_rng(0)
    both, one = np.mean([position_biased(rng, 50, 1, 1) for _ in range(300)], axis=0)
    assert both <= 0.05
    assert one > 0.8


def test_labels_undo_a_judge_that_favours_one_arm():
    rng = np.random.default_rng(0)
    corrected, judged = np.mean([fooled(rng, 200, 60, 0.3) for _ in range(200)], axis=0)
    assert corrected <= 0.05
    assert judged > 0.8


def test_labels_on_the_pairs_that_differ_do_not_speak_for_equal_outputs():
    values = outcomes(40, 160, 0)
    people = np.array(["loss"] * 20 + [None] * 180, object).reshape(values.shape)
    columns = table(values, np.where(values == 1, "agree", "not asked"), people=people)
    [gap] = comparisons(columns, "people")
    assert (gap["uncorrected"]["value"], gap["value"]) == pytest.approx((0.1, -0.1))
    turned = ev.delta_ci(columns, ev.Metric("liked", "liked", human="people"), "baseline", "arm0")
    assert turned == pytest.approx((0.1, -gap["high"], -gap["low"], "better"))
