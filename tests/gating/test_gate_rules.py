import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from support.tables import ACCURACY, MISFIRES, run, table

import oryxeval as ev
from oryxeval.render.gates import gate_section
from oryxeval.render.junit import as_junit
from oryxeval.render.writers import as_markdown, as_text
from oryxeval.verdict.gate import decide
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.policy import Policy

PASS, FAIL, UNSURE = "PASS", "FAIL", "INSUFFICIENT_EVIDENCE"


def gate(arms, *rules, metric=None, **settings):
    rules = [{"id": f"r{number}", "metric": "ok"} | rule for number, rule in enumerate(rules)]
    policy = Policy.parse({"version": 1, "rules": rules, **settings}, "release.yaml")
    return decide(table(arms), Spec("router", metric), policy)


def states(found):
    return [decision.state for decision in found.decisions]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (run(30, 0), (1.0, 0.8842966917779722, 1, 30, 0)),
        (run(27, 0, errors=3), (1.0, 0.7347115495257919, 1, 27, 3)),
        (run(0, 0, errors=30), (None, 0, 1, 0, 30)),
    ],
)
def test_metrics_cover_missing_rows(values, expected):
    (found,) = ev.EvalResult(table({"a": values}), "ok").metrics
    assert (found.estimate, found.interval.lower, found.interval.upper) == expected[:3]
    assert (found.metric, found.n_observed, found.n_missing) == ("ok", *expected[3:])


@pytest.mark.parametrize(
    ("values", "rule", "state", "code"),
    [
        (run(30, 0), {"min": 0.8}, PASS, 0),
        (run(27, 3), {"min": 0.8}, UNSURE, 3),
        (run(27, 0, errors=3), {"min": 0.8}, UNSURE, 3),
        (run(15, 15), {"min": 0.8}, FAIL, 1),
        (run(15, 5, errors=10), {"min": 0.9}, UNSURE, 3),
        (run(0, 30), {"max": 0.2}, PASS, 0),
        (run(15, 15), {"min": 0.2, "max": 0.3}, FAIL, 1),
        (run(30, 0), {"min": 0.8, "requires_manual_review": True}, "MANUAL_REVIEW", 4),
        (run(3, 0), {"kind": "observed_count", "max_failures": 0}, PASS, 0),
        (run(99, 1), {"kind": "observed_count", "max_failures": 0}, FAIL, 1),
        (run(99, 0, errors=1), {"kind": "observed_count", "max_failures": 0}, UNSURE, 3),
        (run(0, 0, errors=2), {"kind": "observed_count", "max_failures": 5}, UNSURE, 5),
        (run(0, 0, errors=2), {"min": 0}, UNSURE, 5),
    ],
)
def test_rules_on_one_arm(values, rule, state, code):
    found = gate({"a": values}, rule)
    assert (states(found), found.exit_code) == ([state], code)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (run(180, 20), [PASS, PASS, FAIL]),
        (run(140, 60), [PASS, UNSURE, PASS]),
        (run(131, 69), [UNSURE, FAIL, UNSURE]),
        (run(100, 100), [FAIL, FAIL, FAIL]),
        (run(125, 0, errors=75), [UNSURE, UNSURE, UNSURE]),
    ],
)
@pytest.mark.parametrize("higher", [True, False])
def test_comparison_rules(new, expected, higher):
    arms = {"baseline": run(140, 60), "new": new}
    if not higher:
        arms = {arm: [not x if isinstance(x, bool) else x for x in xs] for arm, xs in arms.items()}
    rules = (
        {"kind": "non_inferiority", "margin": 0.05},
        {"kind": "superiority"},
        {"kind": "equivalence", "margin": 0.05},
    )
    assert states(gate(arms, *rules, metric=replace(ACCURACY, higher_is_better=higher))) == expected


def test_rules_apply_to_every_arm_but_the_baseline():
    arms = {"baseline": run(0, 30), "a": run(30, 0), "b": run(10, 20)}
    found = gate(arms, {"metric": "accuracy", "min": 0.8}, metric=ACCURACY)
    assert [(x.arm, x.state) for x in found.decisions] == [("a", PASS), ("b", FAIL)]
    assert gate(arms, {"min": 0.8, "arm": "a"}).passed


def test_a_judge_without_signal_passes_no_rule():
    frame = table({"a": run(100, 0)}, human=run(50, 50))
    policy = Policy.parse({"rules": [{"id": "floor", "metric": "ok", "min": 0.9}]}, "release.yaml")
    assert decide(frame, Spec("x"), policy).passed
    assert states(decide(frame, Spec("x", replace(ACCURACY, human="human")), policy)) == [UNSURE]


def test_exit_precedence_and_blocking():
    arms = {"a": run(27, 3)}
    unsure, review, fail = {"min": 0.8}, {"min": 0.1, "requires_manual_review": True}, {"max": 0.5}
    assert gate(arms, unsure, review, fail).exit_code == 1
    assert gate(arms, unsure, review).exit_code == 4
    assert gate(arms, unsure, confidence_level=0.6).exit_code == 0
    warned = gate(arms, unsure, block_on=[FAIL], warn_on=[UNSURE])
    assert (warned.exit_code, warned.decisions[0].effect) == (0, "warns")
    assert gate({"a": [None] * 3}, unsure, block_on=[]).exit_code == 5


@pytest.mark.parametrize(
    ("rule", "settings", "message"),
    [
        ({"minn": 0.8}, {}, "Did you mean 'min'"),
        ({"min": 0.8, "metric": "okk"}, {}, "Did you mean 'ok'"),
        ({}, {}, "add min or max"),
        ({"min": "80%"}, {}, "min must be a number"),
        ({"max": 5}, {}, "Write 0.05 for 5%"),
        ({"margin": 0.1}, {}, "margin needs a kind"),
        ({"kind": "superiorty"}, {}, "Did you mean 'superiority'"),
        ({"kind": "superiority"}, {}, "baseline="),
        ({"kind": "observed_count", "max_failures": -1}, {}, "whole number"),
        ({"min": 0.8}, {"blockon": []}, "Did you mean 'block_on'"),
        ({"min": 0.8}, {"block_on": ["FAILED"]}, "Did you mean 'FAIL'"),
        ({"min": 0.8}, {"confidence_level": 95}, "such as 0.95"),
        ({"min": 0.8}, {"version": 2}, "version"),
        ({"min": 0.8}, {"rules": []}, "at least one rule"),
    ],
)
def test_a_faulty_policy_names_its_file_and_the_cure(rule, settings, message):
    with pytest.raises(ev.OryxError, match=f"release.yaml.*{message}"):
        gate({"a": run(3, 1)}, rule, **settings)


def test_every_form_of_a_gate():
    rules = {"min": 0.5}, {"id": "a|<b>\x1b", "max": 0.5}, {"min": 0.8}
    found = gate({"a": run(27, 3)}, *rules, warn_on=[UNSURE])
    assert as_text([gate_section(found)]).splitlines()[0] == "GATE  router failed (exit 1)"
    assert "ok is 90% [73%, 98%] and must be at least 50%." in as_text([gate_section(found)])
    assert "| a\\|&lt;b>\\\\x1b | a | FAIL |" in as_markdown([gate_section(found)])
    assert json.loads(json.dumps(found.to_dict()))["decisions"][1]["state"] == FAIL
    suite = ElementTree.fromstring(as_junit([gate_section(found)])).find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert suite[1].get("name") == "a|<b>\\x1b"


def test_assert_passes_follows_the_gate():
    result = ev.EvalResult(table({"a": run(27, 3)}), ACCURACY)
    with pytest.raises(ev.OryxError, match="nothing to check"):
        result.assert_passes()
    result.gate = gate({"a": run(27, 3)}, {"min": 0.5})
    result.assert_passes()
    result.gate = gate({"a": run(27, 3)}, {"min": 0.8})
    with pytest.raises(AssertionError, match=r"(?s)not enough evidence.*VERDICT"):
        result.assert_passes()


@pytest.mark.parametrize(
    ("new", "misfires", "message"),
    [
        (run(40, 60), 0, "worse, outside noise"),
        (run(70, 30), 3, "unproven"),
        ([None] * 100, 0, "NOT"),
    ],
)
def test_assert_passes_without_a_policy(new, misfires, message):
    def result(new, misfires):
        frame = table({"baseline": run(70, 30), "new": new}, misfire=run(misfires, 100 - misfires))
        return ev.EvalResult(frame, ACCURACY, MISFIRES)

    result(run(69, 31), 0).assert_passes()
    with pytest.raises(AssertionError, match=f"^[^\n]*{message}"):
        result(new, misfires).assert_passes()


def test_a_number_is_not_compared_without_a_direction():
    arms = {"baseline": run(40, 0), "new": run(40, 0)}
    frame = table(arms, millis={"baseline": [100] * 40, "new": [900] * 40})
    rule = {"id": "quick", "metric": "millis", "kind": "non_inferiority", "margin": 50}
    with pytest.raises(ev.OryxError, match="which way millis is better"):
        decide(frame, Spec("router"), Policy.parse({"rules": [rule]}, "release.yaml"))
    policy = Policy.parse({"rules": [rule | {"higher_is_better": False}]}, "release.yaml")
    assert states(decide(frame, Spec("router"), policy)) == [FAIL]
