from dataclasses import replace

import pandas as pd
import pytest
from support.tables import ACCURACY, MISFIRES, run, table

import oryxeval as ev
from oryxeval.verdict.judge import judge
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.stopping import EarlyStop

GAP = {"new": run(9, 1) * 30, "old": run(5, 5) * 30}


def stop(frame, spec):
    """The verdict at the point where the rule ends the run."""
    spec = replace(spec, planned_cases=300)
    rule = EarlyStop(spec, frame.arm.unique(), 300)
    place = frame.case_name.str[1:].astype(int) // 10
    batches = []
    for _, batch in frame.groupby(place):
        batches.append(batch[~batch.arm.isin(rule.dropped)])
        if rule.settled(batches[-1]):
            break
    return judge(pd.concat(batches), spec)


def test_a_clear_gap_stops_with_its_winner():
    verdict = stop(table(GAP, repeats=2), Spec("x", ACCURACY))
    assert (verdict["winner"], verdict["cases"]) == ("new", 30)
    assert verdict["stopping"] == {"planned_cases": 300, "stopped": True, "calls_saved": 270 * 4}
    fixed = ev.delta_ci(table({arm: x[:30] for arm, x in GAP.items()}), ACCURACY, "new", "old")
    assert 0 < verdict["primary"]["comparisons"][0]["low"] < fixed.low


@pytest.mark.parametrize("baseline", [None, "old"])
def test_one_unsettled_arm_keeps_the_run_going(baseline):
    twin = GAP["old" if baseline else "new"][::-1]
    verdict = stop(table(GAP | {"twin": twin}), Spec("x", ACCURACY, baseline=baseline))
    assert (verdict["cases"], verdict["stopping"]["stopped"]) == (300, False)


@pytest.mark.parametrize(("misfires", "state"), [(run(0, 10), "within"), (run(3, 7), "over")])
def test_the_run_waits_for_its_guardrail(misfires, state):
    verdict = stop(table(GAP, misfire=misfires * 30), Spec("x", ACCURACY, (MISFIRES,)))
    assert verdict["guardrails"][0]["arms"][0]["budget"] == state
    assert (140 if state == "within" else 20) < verdict["cases"] < 200


@pytest.mark.parametrize("baseline", [None, "new"])
def test_an_arm_that_is_surely_behind_is_dropped_and_reported_with_its_cases(baseline):
    verdict = stop(table(GAP | {"twin": GAP["new"][::-1]}), Spec("x", ACCURACY, baseline=baseline))
    assert verdict["stopping"]["dropped"] == {"old": 30}
    assert verdict["stopping"]["calls_saved"] == 270
    assert [arm["cases"] for arm in verdict["primary"]["arms"]] == [300, 30, 300]
    states = [item["state"] for item in verdict["primary"]["comparisons"]]
    assert states == ["worse" if baseline else "better", "inside noise"]
    assert verdict["alarms"] == []
    assert "Dropped once surely behind: old after 30 cases." in verdict["notes"]


def test_a_dropped_arm_never_leads():
    fading = run(10, 0) * 10 + run(0, 10) * 20
    verdict = stop(table({"a": fading, "b": fading, "old": GAP["old"]}), Spec("x", ACCURACY))
    assert (verdict["leader"], verdict["winner"]) == ("a", None)


def test_a_metric_of_trials_stops_early():
    always = replace(ACCURACY, repeats=ev.pass_all(2))
    verdict = stop(table(GAP, repeats=2), Spec("x", always))
    assert (verdict["winner"], verdict["cases"]) == ("new", 30)


def test_what_cannot_stop_early_is_refused():
    with pytest.raises(ev.OryxError, match="two arms"):
        EarlyStop(Spec("x", ACCURACY), ["a"], 100)
    with pytest.raises(ev.OryxError, match="is a function"):
        EarlyStop(Spec("x", ev.Metric("f", len)), ["a", "b"], 100)
