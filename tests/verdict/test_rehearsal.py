"""A question that cannot be answered is refused after one call for each arm."""

import pytest

import oryxeval as ev

CASES = [{"name": f"c{n}", "input": n} for n in range(6)]
RIGHT = ev.Metric("right", "right")


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORYX_DIR", str(tmp_path / ".oryx"))

    def answer(n, model):
        late = {"late": 1} if n else {}
        return {"right": n > 0, "label": "ab"[n % 2], "millis": 100 + n, **late}

    return lambda **options: ev.sweep(answer, cases=CASES, model=["baseline", "new"], **options)


def rule(**keys):
    return {"metric": RIGHT, "policy": {"rules": [{"id": "r", **keys}]}}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": ev.Metric("m", lambda d: d["rihgt"].mean())}, "Did you mean 'right'"),
        ({"metric": ev.Metric("m", "label")}, "'label' holds 'a'"),
        ({"metric": ev.Metric("m", "right", where="label")}, "'label' holds 'a'"),
        ({"metric": ev.Metric("m", "right", budget=80)}, "Write 0.05 for 5%"),
        (rule(metric="right", min=80), "rule 'r'.*Write 0.05 for 5%"),
        (rule(metric="millis", kind="superiority"), "which way millis is better"),
    ],
)
def test_a_mistake_costs_one_call_an_arm(sweep, capsys, options, message):
    with pytest.raises(ev.OryxError, match=message):
        sweep(**options)
    sweep(metric=RIGHT)
    assert "cached 2 · new 10" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("function", "value"),
    [(lambda d: d["late"].mean(), 1), (lambda d: d["label"].value_counts()["b"] / len(d), 0.5)],
)
def test_a_function_may_need_what_the_first_case_lacks(sweep, function, value):
    assert sweep(metric=ev.Metric("m", function)).best().value == value
