"""Repeats as trials: pass@k, pass^k, majority and median."""

import json
import statistics
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.tables import gap_of

import oryxeval as ev
from oryxeval.verdict.disagreement import notable_cases
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.rows import Rows


def tries(**arms):
    """Each arm is a list of cases, and each case a list of its repeats. None is a failed call."""
    rows = [
        (arm, case, value, "Timeout" if value is None else None)
        for arm, cases in arms.items()
        for case, values in enumerate(cases)
        for value in values
    ]
    return dict(zip(("arm", "case_name", "ok", "error"), zip(*rows, strict=True), strict=True))


def metric(repeats, **options):
    return ev.Metric("solved", "ok", repeats=repeats, **options)


@given(st.lists(st.lists(st.booleans(), min_size=3, max_size=6), min_size=1), st.integers(1, 3))
def test_the_estimators_match_trying_every_choice_of_repeats(cases, k):
    for way, holds in ((ev.pass_at, any), (ev.pass_all, all)):
        brute = np.mean([np.mean(list(map(holds, combinations(case, k)))) for case in cases])
        assert ev.rate_ci(tries(a=cases), metric(way(k))).value == pytest.approx(brute)


@pytest.mark.parametrize(("way", "truth"), [(ev.pass_at(3), 1 - 0.7**3), (ev.pass_all(3), 0.3**3)])
def test_the_estimators_are_unbiased(way, truth):
    mean = sum(
        0.3 ** sum(case) * 0.7 ** (5 - sum(case)) * ev.rate_ci(tries(a=[case]), metric(way)).value
        for case in product([0, 1], repeat=5)
    )
    assert mean == pytest.approx(truth)


def test_majority_and_median():
    votes = tries(a=[[1, 1, 0], [1, 0, 0], [1, 0], [1]])
    assert ev.rate_ci(votes, metric("majority")).value == 0.5
    stars = tries(a=[[1, 4, 5], [2, 3]])
    assert ev.rate_ci(stars, metric("median", range=(1, 5))).value == 3.25


def test_arms_are_not_taken_for_repeats_of_each_other():
    assert ev.rate_ci(tries(a=[[1, 1]], b=[[0, 0]]), metric(ev.pass_at(2))).value == 0.5


def test_the_first_metric_decides_and_the_others_are_shown():
    rows = tries(erratic=[[1, 0, 0]] * 22, steady=[[1, 1, 1]] * 11 + [[0, 0, 0]] * 11)
    ever, always = metric(ev.pass_at(3)), ev.Metric("reliable", "ok", repeats=ev.pass_all(3))
    assert ev.EvalResult(rows, [always, ever]).to_dict()["winner"] == "steady"
    result = ev.EvalResult(rows, [ever, always, "ok"])
    assert result.to_dict()["winner"] == "erratic"
    assert [other["label"] for other in result.to_dict()["others"]] == ["reliable", "ok"]
    assert [each.estimate for each in result.metrics[:4]] == [1, 0.5, 0, 0.5]
    assert "SOLVED (pass@3 of each case's repeats · higher is better)" in str(result)
    assert "(11/22)" in str(result)


def test_a_case_short_of_repeats_is_unmeasured_but_its_known_tries_count_against_doubt():
    old = [[0, 0]] * 12
    shown = ev.EvalResult(tries(new=[[1, 1]] * 6 + [[1, None]] * 6, old=old), metric(ev.pass_at(2)))
    assert (gap_of(shown)["cases"], gap_of(shown)["state"]) == (6, "better")
    assert "fewer than 2 measured repeats" in str(shown)
    doubt = tries(new=[[1, 1]] * 6 + [[0, None]] * 6, old=old[:6] + [[1, 1]] * 6)
    assert gap_of(ev.EvalResult(doubt, metric(ev.pass_at(2))))["state"] == "unproven"
    assert "no case has the 3 measured" in str(ev.EvalResult(doubt, metric(ev.pass_at(3))))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ev.pass_at(0), "whole number from 1"),
        (lambda: ev.pass_all(2.5), "whole number from 1"),
        (lambda: metric(3), "takes ev.pass_at"),
        (lambda: metric("mode"), "no way to combine"),
        (lambda: metric("median", human="mark"), "single rows"),
        (lambda: ev.Metric("f", len, repeats="median"), "not a function"),
        (lambda: ev.rate_ci(tries(a=[[0.5, 1]]), metric(ev.pass_at(2))), "holds 0.5"),
        (lambda: Spec("x", metric(ev.pass_at(5))).check_repeats(3), "repeats=5 or more"),
        (lambda: Spec.of("x", ["ok", metric(None, budget=0.5)]), "Move it to guardrail="),
        (lambda: Spec.of("x", [metric(None), metric("median")]), "Two metrics"),
    ],
)
def test_mistakes_name_their_cure(mistake, message):
    with pytest.raises(ev.OryxError, match=message):
        mistake()


def test_they_are_stored_and_leave_other_specs_as_they_were():
    spec = Spec.of("x", [metric(ev.pass_at(2)), ev.Metric("usual", "ok", repeats="majority")])
    stored = Spec.from_json(json.loads(json.dumps(spec.to_json())))
    assert (stored, stored.complete) == (spec, True)
    plain = Spec.of("x", "ok").to_json()
    assert "others" not in plain
    assert "repeats" not in plain["metric"]


@pytest.mark.parametrize("way", ["majority", "median"])
@pytest.mark.parametrize("fewer", [1, 2, 3])
def test_more_repeats_of_the_same_coin_are_no_gain(way, fewer):
    """Each side has every outcome of a coin that passes two times in three, in due proportion."""
    many, few = (list(product([1, 1, 0], repeat=n)) for n in (4, fewer))
    table = tries(a=many, b=few * (len(many) // len(few)))
    gap = ev.delta_ci(table, metric(way), "a", "b")
    assert (gap.value, gap.state) == (pytest.approx(0), "inside noise")
    assert "takes the smaller number on both" in str(ev.EvalResult(table, metric(way)))


@given(st.lists(st.integers(1, 5), min_size=2, max_size=7), st.integers(1, 7))
def test_a_gap_in_medians_tries_every_choice_of_the_smaller_number(stars, fewer):
    fewer = min(fewer, len(stars))
    brute = np.mean(list(map(statistics.median, combinations(stars, fewer))))
    table = tries(a=[stars], b=[[1] * fewer])
    gap = ev.delta_ci(table, metric("median", range=(1, 5)), "a", "b")
    assert gap.value == pytest.approx(brute - 1)


def test_uneven_repeats_with_missing_rows_name_no_winner():
    many, few = (list(product([1, 0], repeat=n)) for n in (3, 2))
    table = tries(a=[*many * 20, [1, 1, None]], b=[*few * 40, [1, 1]])
    assert ev.delta_ci(table, metric("majority"), "a", "b").state == "inside noise"


@pytest.mark.parametrize(
    ("way", "failing"), [(ev.pass_at(3), 1), ("majority", 2), (ev.pass_all(3), 3), (None, 3)]
)
def test_a_case_fails_by_its_combined_value(way, failing):
    table = tries(a=[[1, 1, 1], [1, 0, 1], [0, 1, 0], [0, 0, 0]])
    assert ev.EvalResult(table, metric(way)).to_dict()["failures"]["cases"] == failing


def test_an_arm_that_did_not_run_a_case_does_not_disagree_on_it():
    table = tries(dropped=[[0]], a=[[1], [1], [1], [1]], b=[[1], [1], [0], [None]])
    found = notable_cases(Rows(table, Spec("", metric(None))))
    assert found.disagree.tolist() == [True, False, True, True]
