"""`evaluate`, `system`, and `policy=` in each way to run an eval."""

import functools

import pytest

import oryxeval as ev
from oryxeval.evaluators import ExactMatch, evaluator

ROWS = [{"id": f"n{n}", "input": {"n": n}, "expected": {"size": "small"}} for n in range(30)]
SIZE = ExactMatch(criterion="size_ok", field="size")


def rules(**rule):
    return {"version": 1, "rules": [{"id": "rule", "metric": "size_ok", **rule}]}


@pytest.fixture
def calls():
    return []


@pytest.fixture
def failing(calls):
    def failing(count):
        def sizer(given):
            calls.append(given)
            if given["n"] < count:
                raise KeyError("down")
            return {"size": "small"}

        return sizer

    return failing


@pytest.mark.parametrize(
    ("raised", "estimate", "lower", "gate"),
    [(0, 1.0, 0.8842966917779722, 0), (3, 1.0, 0.7347115495257919, 3), (30, None, 0.0, 5)],
)
def test_failed_calls_widen_the_interval(failing, calls, raised, estimate, lower, gate):
    result = ev.evaluate(failing(raised), ROWS, [SIZE], policy=rules(min=0.8))
    [metric] = result.metrics
    assert (metric.metric, metric.estimate) == ("size_ok", estimate)
    assert (metric.n_observed, metric.n_missing) == (30 - raised, raised)
    assert (metric.interval.lower, metric.interval.upper) == (pytest.approx(lower, abs=1e-12), 1)
    assert result.gate.exit_code == gate
    assert sorted(calls, key=lambda given: given["n"]) == [row["input"] for row in ROWS]


def test_rows_are_named_by_id_even_beside_a_name():
    rows = [{"id": n, "name": "Kim", "input": "hi"} for n in (7, 8)]
    assert list(ev.evaluate(str.upper, rows).df.case_name) == ["7", "8"]
    assert list(ev.evaluate(str.upper, iter([{"input": "hi"}])).df.output) == ["HI"]


def test_sweep_and_evaluate_share_their_calls(failing, calls):
    sizer = ev.system(failing(0), name="sizer", version="1")
    assert sizer({"n": 1}) == {"size": "small"}
    calls.clear()
    assert ev.evaluate(sizer, ROWS, [SIZE]).name == "sizer"
    assert ev.sweep(sizer, cases=ROWS, evaluators=[SIZE]).name == "sizer"
    assert len(calls) == 30
    ev.evaluate(ev.system(sizer, version="2"), ROWS, [SIZE])
    assert len(calls) == 60


class Sizer:
    def __init__(self, size):
        self.size = size

    def answer(self, given):
        return {"size": self.size}

    __call__ = answer

    @staticmethod
    @ev.system(version="1")
    def fixed(given):
        return {"size": "small"}


@pytest.mark.parametrize("pick", [lambda model: model.answer, lambda model: model])
def test_objects_need_a_version_and_never_share_results(pick):
    for target in (pick(Sizer("small")), functools.partial(pick(Sizer("small")))):
        with pytest.raises(ev.OryxError, match=r'system\(model(.answer)?, version="v2"\)'):
            ev.evaluate(target, ROWS, [SIZE])
    systems = [ev.system(pick(Sizer(size)), version="same") for size in ("small", "large")]
    assert [ev.evaluate(each, ROWS[:2], [SIZE]).metrics[0].estimate for each in systems] == [1, 0]


def test_a_version_for_all_objects_is_refused():
    with pytest.raises(ev.OryxError, match=r"system\(model.answer, version="):

        class Model:
            @ev.system(version="1")
            def answer(self, given): ...

    with pytest.raises(ev.OryxError, match=r"system\(Sizer\(...\), version="):
        ev.system(version="1")(Sizer)
    assert ev.evaluate(Sizer.fixed, ROWS[:1], [SIZE]).metrics[0].estimate == 1


def test_the_current_case_records_usage_and_artifacts():
    def lookup(given):
        case = ev.current_case()
        case.record_usage(input_tokens=7, cost=0.25)
        case.save_artifact("sources", [case.id])
        return hasattr(case, "expected") or hasattr(case, "expected_output")

    @evaluator(reads=("id", "artifacts.sources", "usage"))
    def cites(case):
        return case.artifacts["sources"] == [case.id] and case.usage["cost"] == 0.25

    df = ev.evaluate(lookup, ROWS[:2], [cites]).df
    assert list(df["artifacts.sources"]) == [["n0"], ["n1"]]
    assert (df.cites.all(), df.output.any(), df.input_tokens.sum()) == (True, False, 14)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeat": 2}, "input alone.*Did you mean 'repeats'"),
        ({"policy": "absent.yaml"}, "Cannot read the policy .*absent.yaml"),
        ({"policy": rules(minimum=0.8)}, "Did you mean 'min'"),
        ({"policy": rules(min=0.8, metric="size_okay")}, "Did you mean 'size_ok'"),
        ({"policy": rules(min=0.8, arm="prod")}, "names the arm 'prod'"),
    ],
)
def test_mistakes_are_refused_before_any_call(failing, calls, options, message):
    with pytest.raises(ev.OryxError, match=message):
        ev.evaluate(failing(0), ROWS, [SIZE], **options)
    assert calls == []


def test_a_sweep_finds_a_typo_in_its_policy_with_the_probe(failing, calls):
    with pytest.raises(ev.OryxError, match="Did you mean 'size_ok'"):
        ev.sweep(failing(0), cases=ROWS, evaluators=[SIZE], policy=rules(min=0.8, metric="sizeok"))
    assert len(calls) == 1


def test_a_class_is_gated_against_its_baseline_arm():
    class Sizes(ev.TaskEval):
        dataset, evaluators, baseline = ROWS, (SIZE,), "small"
        policy = rules(kind="non_inferiority", margin=0.05)
        size = ev.Parameter(default=["small", "large"])

        def case(self, given):
            return {"size": self.size}

    result = ev.sweep(Sizes)
    [decision] = result.gate.decisions
    assert (decision.arm, decision.against, decision.state) == ("large", "small", "FAIL")
    with pytest.raises(AssertionError, match="VERDICT"):
        result.assert_passes()


def test_a_cached_evaluation_loads_nothing_heavy(folder):
    folder.write(
        "quick.py",
        """
        import sys
        from oryxeval import evaluate
        from oryxeval.evaluators import ExactMatch, evaluator

        @evaluator
        def short(case):
            return len(case.output) < 5

        rows = [{"id": "a", "input": "x", "expected": "X"}]
        policy = {"rules": [{"id": "floor", "metric": "same", "min": 0.01}]}
        result = evaluate(str.upper, rows, [ExactMatch(criterion="same"), short], policy)
        assert [metric.estimate for metric in result.metrics] == [1, 1] and result.gate.passed
        print(*{"pydantic_evals", "pandas", "pyarrow", "jsonschema"} & set(sys.modules))
        """,
    )
    assert "pydantic_evals" not in folder.python("quick.py").stdout
    assert folder.python("quick.py").stdout.strip() == ""
