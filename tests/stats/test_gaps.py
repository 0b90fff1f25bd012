"""The test of a gap: its error rate by exact sums, its power, and its interval."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.tables import ACCURACY, gap_of, run, table
from support.ties import worst_tie

import oryxeval as ev
from oryxeval.stats import planning
from oryxeval.stats.gaps import gap_interval, outcomes, outside_noise
from oryxeval.stats.intervals import Confidence, mean_interval, padded_p_values


@pytest.mark.parametrize(
    ("cases", "repeats", "alpha"),
    [(22, 1, 0.05), (22, 2, 0.05), (13, 3, 0.05), (6, 5, 0.05), (14, 3, 0.01), (22, 10, 0.05 / 7)],
)
def test_no_tie_is_called_too_often(cases, repeats, alpha):
    rate, tie = worst_tie(cases, repeats, alpha, room=30_000, supports=3, starts=2)
    assert alpha / 2 < rate <= alpha, tie


def test_a_lopsided_tie_in_scores_keeps_a_small_error_rate():
    gaps, counts = np.array([-1, 0.15]), outcomes(50, 2)
    chances = stats.binom.pmf(counts[:, 0], 50, 0.15 / 1.15)
    assert chances @ (padded_p_values(gaps, counts) < 0.002) > 0.002
    assert chances @ outside_noise(gaps, counts, None, 0.002) <= 0.002


def gaps_at_80_and_60(shared, cases, trials):
    """Three repeats. Either the same cases are hard for both arms, or each arm has its own."""
    random, rates = np.random.default_rng(0), np.array([0.8, 0.6])[:, None, None]
    if shared:
        luck = (2**0.5 * stats.norm.ppf(rates)) - random.normal(size=(trials, cases))
        chance = stats.norm.cdf(luck)
    else:
        chance = random.beta(rates * 7 / 3, (1 - rates) * 7 / 3, (2, trials, cases))
    return np.subtract(*random.binomial(3, chance)) / 3


def power(gaps):
    values = np.arange(-3, 4) / 3
    counts = (gaps[:, :, None] == values).sum(axis=1).astype(float)
    return (outside_noise(values, counts, 3, 0.05) & (gaps.sum(axis=1) > 0)).mean()


@pytest.mark.parametrize(("shared", "least"), [(True, 0.68), (False, 0.40)])
def test_power_at_22_cases(shared, least):
    assert power(gaps_at_80_and_60(shared, 22, 8000)) >= least


@pytest.mark.parametrize("shared", [True, False])
def test_the_planned_size_has_its_power_with_repeats(shared):
    spread = planning.Spread(gaps_at_80_and_60(shared, 1, 20_000).var(), 0.0)
    cases = planning.cases_for_gap(0.2, spread, repeats=3)
    assert cases < planning.cases_for_gap(0.2, spread._replace(binary=False), repeats=3)
    assert 0.77 < power(gaps_at_80_and_60(shared, cases, 4000)) < 0.88


@given(st.lists(st.sampled_from([-3, -1, 0, 0, 1, 1, 2, 3]), min_size=12, max_size=12))
def test_the_interval_is_the_padded_one_but_for_an_end_moved_to_zero(thirds):
    gaps = np.array(thirds) / 3
    padded = mean_interval(gaps, (-1, 1), Confidence())
    assert (padded_p_values(gaps, np.ones((1, 12)))[0] < 0.05) == bool(padded.side)
    gap = gap_interval(gaps, 1, Confidence(), 3)
    assert all(end == before or abs(end) < 1e-9 for end, before in zip(gap, padded, strict=True))
    assert gap_interval(-gaps, 1, Confidence(), 3).side == -gap.side


def test_a_gap_found_by_the_second_statistic_prints_an_interval_that_agrees():
    frame = table({"a": run(15, 7), "b": run(10, 12)})
    result = ev.EvalResult(frame, ACCURACY)
    assert (gap_of(result)["state"], gap_of(result)["low"] > 0) == ("better", True)
    assert "+23pp  [>0pp, +43pp]   outside noise" in str(result)
    assert "[−43pp, <0pp], worse" in str(ev.EvalResult(frame, ACCURACY, baseline="a"))
