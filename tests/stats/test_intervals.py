import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.tables import ACCURACY, run, table

import oryxeval as ev
from oryxeval.stats import planning


def test_thirty_of_thirty():
    assert ev.rate_ci(table({"a": run(30, 0)}), ACCURACY)[:] == (1, 0.8842966917779722, 1, 30)


@given(st.integers(0, 60), st.integers(1, 60))
def test_one_repeat_gives_clopper_pearson(passes, fails):
    rate = ev.rate_ci({"ok": run(passes, fails)}, "ok")
    exact = stats.binomtest(passes, passes + fails).proportion_ci()
    assert (rate.low, rate.high) == pytest.approx(exact, abs=1e-9)


def test_repeats_are_not_more_cases():
    rate = ev.rate_ci(table({"a": run(22, 0)}, repeats=3), ACCURACY)
    assert (rate.n, rate.low) == (66, pytest.approx(0.025 ** (1 / 22)))


def test_unequal_cases_are_pooled_by_rows():
    rows = {"case_name": list("aaaabbcdde"), "ok": [1, 1, 1, 0, 0, 1, 1, 0, 0, 1]}
    weights, values = np.array([4, 2, 1, 2, 1]), np.array([0.75, 0.5, 1, 0, 1, 0])
    weights = np.append(weights, (weights**2).sum() / weights.sum())
    mean = np.average(values, weights=weights)
    variance = ((weights * (values - mean)) ** 2).sum() / weights.sum() ** 2 * 6 / 7
    size = mean * (1 - mean) / variance - 1
    low = stats.beta.ppf(0.025, mean * size, (1 - mean) * size)
    assert ev.rate_ci(rows, "ok")[:2] == pytest.approx((0.6, low))


@pytest.mark.parametrize(("flips", "low", "high"), [(3, -0.077, 0.323), (6, 0.010, 0.482)])
def test_flips_among_22_cases(flips, low, high):
    frame = table({"a": run(10 + flips, 12 - flips), "b": run(10, 12)})
    gap = ev.delta_ci(frame, ACCURACY, "a", "b")
    assert gap[:3] == pytest.approx((flips / 22, low, high), abs=0.0005)
    mirrored = ev.delta_ci(frame, ACCURACY, "b", "a")
    assert mirrored[:3] == pytest.approx((-gap.value, -gap.high, -gap.low))


@pytest.mark.parametrize("cases", [10, 17, 22])
def test_every_gap_that_exact_mcnemar_finds_is_found(cases):
    for ours in range(cases + 1):
        for theirs in range(min(ours, cases - ours + 1)):
            same = [True] * (cases - ours - theirs)
            rows = {
                "arm": ["a"] * cases + ["b"] * cases,
                "case_name": [*range(cases)] * 2,
                "ok": run(ours, theirs) + same + [False] * ours + [True] * theirs + same,
            }
            if stats.binomtest(ours, ours + theirs).pvalue < 0.05:
                assert ev.delta_ci(rows, "ok", "a", "b").state == "better"


def test_a_declared_range_rescales_the_interval():
    scores = [1, 2, 5, 4, 4, 3, 5, 5]
    stars = ev.rate_ci({"x": scores}, ev.Metric("stars", "x", range=(1, 5)))
    shares = ev.rate_ci({"x": [(x - 1) / 4 for x in scores]}, ev.Metric("x", "x", range=(0, 1)))
    assert stars[:3] == pytest.approx([1 + 4 * x for x in shares[:3]])


def test_a_budget_of_five_percent_takes_72_cases():
    assert planning.cases_for_budget(0.05) == 72
    assert planning.cases_for_budget(0.05, rate=0.02) > 72
    assert planning.cases_for_budget(0.05, rate=0.05) is None


def test_the_planned_size_has_the_promised_power():
    cases = planning.cases_for_gap(0.2, planning.Spread(between=0.8 * 0.2 + 0.6 * 0.4))
    random = np.random.default_rng(0)
    rows = {"arm": np.repeat(["a", "b"], cases), "case_name": np.tile(np.arange(cases), 2)}
    found = [
        ev.delta_ci(rows | {"ok": draw < np.repeat([0.8, 0.6], cases)}, "ok", "a", "b").low > 0
        for draw in random.random((500, 2 * cases))
    ]
    assert 0.75 < np.mean(found) < 0.88


def test_the_smallest_gap_inverts_the_size():
    spread = planning.Spread.assumed()
    cases = planning.cases_for_gap(0.15, spread, repeats=3)
    assert (
        planning.smallest_gap(spread, cases, 3)
        <= 0.15
        < planning.smallest_gap(spread, cases - 2, 3)
    )
    assert planning.smallest_gap(spread, 5) is None


def test_a_pilot_without_flips_does_not_promise_too_much():
    assert planning.cases_for_gap(0.1, planning.Spread(0)) == planning.cases_for_gap(
        0.1, planning.Spread(0.1 * 0.9)
    )


@pytest.mark.parametrize(
    ("first", "second", "points"),
    [
        ("6b_verification", "175b_finetuning", (4.32, 1.51, 7.14)),
        ("175b_verification", "6b_verification", (17.21, 14.45, 19.97)),
    ],
)
def test_gsm8k_differences(public_data, first, second, points):
    lines = (public_data / "gsm8k/example_model_solutions.jsonl").read_bytes().splitlines()
    marks = {
        arm: [json.loads(line)[arm]["is_correct"] for line in lines] for arm in (first, second)
    }
    gap = ev.delta_ci(table(marks), ACCURACY, first, second)
    assert round(gap.value * 100, 2) == points[0]
    # The published interval is the normal one, which the pad widens a little.
    assert 0 < points[1] - gap.low * 100 < 0.15
    assert 0 < gap.high * 100 - points[2] < 0.15
