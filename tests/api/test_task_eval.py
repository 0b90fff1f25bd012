"""The class form, inside this process."""

import asyncio
import enum
import re

import pandas as pd
import pytest
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

import oryxeval as ev
from oryxeval.evaluators import ExactMatch

NUMBERS = [{"name": f"c{n}", "input": n, "expected": n * 2} for n in range(4)]
RIGHT = ExactMatch(criterion="right")


@pytest.fixture
def calls():
    return []


@pytest.fixture
def Scale(calls):
    class Scale(ev.TaskEval):
        dataset = NUMBERS
        evaluators = (RIGHT,)
        metric = ev.Metric("accuracy", "right")
        factor = ev.IntParameter(default=2)

        def case(self, n):
            calls.append(n)
            return self.scaled(n)

        def scaled(self, n):
            return n * self.factor

    return Scale


def rates(result, column="right"):
    return result.df.groupby("arm")[column].mean().to_dict()


def test_parameters_are_settings_or_axes(Scale, calls):
    assert rates(ev.sweep(Scale)) == {"default": 1}
    result = ev.sweep(Scale, factor=[2, 3], baseline=2)
    assert (result.name, rates(result), len(calls)) == ("Scale", {"2": 1, "3": 0.25}, 8)
    assert Scale(factor=5).case(2) == 10


@pytest.mark.parametrize("escapes", [False, True])
def test_scorers_dataset_and_metric_are_no_part_of_the_code_version(calls, escapes):
    def helper(task, n):
        return n * task.factor

    def define(cases, check, label, factor=2):
        class Base(ev.TaskEval):
            dataset, evaluators, metric = cases, (check,), ev.Metric(label, check.criterion)

            def case(self, n):
                calls.append(n)
                return n * self.factor

        class Escaping(Base):
            def case(self, n):
                calls.append(n)
                return helper(self, n)

        Base.factor = factor
        return Escaping if escapes else Base

    ev.sweep(define(NUMBERS[:3], RIGHT, "accuracy"))
    result = ev.sweep(define(NUMBERS, ExactMatch(criterion="same"), "sameness"))
    assert (len(calls), rates(result, "same")) == (4, {"default": 1})
    assert rates(ev.sweep(define(NUMBERS, RIGHT, "accuracy", factor=3))) == {"default": 0.25}


def test_an_overridden_helper_is_another_version(Scale):
    class Shifted(Scale):
        def scaled(self, n):
            return super().scaled(n) + 1

    assert [rates(ev.sweep(task))["default"] for task in (Scale, Shifted)] == [1, 0]


def test_the_two_versions_each_redo_their_own_stage(Scale, calls):
    outside, scored = {"code": {2: "a", 3: "a"}, "scorer": "a"}, []

    def right(ctx):
        scored.append(1)
        return ctx.output == ctx.expected_output

    class Pinned(Scale):
        evaluators = (right,)

        def code_version(self):
            return outside["code"][self.factor]

        def scorer_version(self):
            return outside["scorer"]

    def totals():
        ev.sweep(Pinned, factor=[2, 3])
        return len(calls), len(scored)

    assert totals() == totals() == (8, 8)
    outside["code"][3] = "b"
    assert totals() == (12, 12)
    outside["scorer"] = "b"
    assert totals() == (12, 20)


def test_preflight_can_be_replaced_or_dropped(Scale, calls):
    class Unplugged(Scale):
        async def preflight(self):
            raise ConnectionError(f"no line for {self.factor}")

    with pytest.raises(ev.PreflightError, match="no line for 7"):
        ev.sweep(Unplugged, factor=7)
    assert calls == []

    class Dividing(Scale):
        max_failure_rate = 0.3

        def scaled(self, n):
            return 4 // n

    with pytest.raises(ev.PreflightError, match="ZeroDivisionError"):
        ev.sweep(Dividing, cases=NUMBERS[:1])
    Dividing.preflight = None
    assert ev.sweep(Dividing).df.error.count() == 1


def test_previews_have_the_length_asked_for(Scale):
    class Wordy(Scale):
        preview_chars = 6

        def case(self, n):
            return "a" * 50

    row = ev.sweep(Wordy).df.iloc[0]
    assert (len(row.output), len(row.output_preview)) == (50, 6)


class Tone(enum.Enum):
    DRY = "dry"


@pytest.mark.parametrize(
    ("parameter", "good", "bad"),
    [
        (ev.IntParameter(), 3, 2.5),
        (ev.IntParameter(), 3, True),
        (ev.FloatParameter(), 0.5, "0.5"),
        (ev.BoolParameter(), True, "false"),
        (ev.ChoiceParameter(["a", "b"]), "b", "c"),
        (ev.ChoiceParameter(Tone), Tone.DRY, "warm"),
    ],
)
def test_parameters_refuse_other_types(parameter, good, bad):
    task = type("Task", (ev.TaskEval,), {"knob": parameter})
    assert task(knob=good).knob == good
    with pytest.raises(ev.OryxError, match="knob takes"):
        task(knob=bad)


def test_mistakes_in_a_class_name_the_cure(Scale):
    def derived(base=Scale, **members):
        return type("Task", (base,), members)

    for attempt, message in [
        (lambda: ev.sweep(Scale, facter=[1]), "Did you mean 'factor'"),
        (lambda: ev.sweep(Scale()), "Sweep the class"),
        (lambda: ev.sweep(derived(model=ev.Parameter())), "needs a value for model"),
        (lambda: ev.sweep(derived(dataset=None)), "needs cases"),
        (lambda: ev.sweep(derived(ev.TaskEval, dataset=NUMBERS)), r"def case\(self"),
        (lambda: derived(repeats=ev.IntParameter()), "cannot be a parameter"),
    ]:
        with pytest.raises(ev.OryxError, match=message):
            attempt()


def test_another_runner_scores_the_stored_outputs_once(Scale, calls):
    batches = []

    def define(limit):
        class Ranked(Scale):
            metric = ev.Metric("small", "small")

            def _evaluate(self):
                batches.append(self.factor)
                return [(case.name, case.output < limit) for case in self.outputs]

            def _to_frame(self, report):
                return pd.DataFrame(report, columns=["case_name", "small"])

        return Ranked

    first = ev.sweep(define(5), factor=[1, 2], repeats=2)
    assert rates(first, "small") == {"1": 1, "2": 0.75}
    assert ev.sweep(define(5), factor=[1, 2], repeats=2).run_id == first.run_id
    assert (len(calls), batches) == (16, [1, 2])
    second = asyncio.run(ev.asweep(define(3), factor=[1, 2], repeats=2))
    assert (rates(second, "small"), len(calls)) == ({"1": 0.75, "2": 0.5}, 16)


def test_the_frame_can_gain_columns_but_not_quietly_change(Scale):
    def define(edit, column):
        class Framed(Scale):
            metric = ev.Metric("m", column)

            def _to_frame(self, report):
                return edit(super()._to_frame(report))

        return Framed

    result = ev.sweep(define(lambda df: df.assign(big=df.right & (df.output > 2)), "big"))
    assert (list(result.df.big), result.df.right.all()) == ([False, False, True, True], True)
    with pytest.raises(ev.OryxError, match="ambiguous"):
        ev.sweep(define(lambda df: df.assign(right=False), "right"))
    with pytest.raises(ev.OryxError, match="dropped rows"):
        ev.sweep(define(lambda df: df[df.output > 2], "right"))
    with pytest.raises(ev.OryxError, match="ZeroDivisionError") as raised:
        ev.sweep(define(lambda df: 1 / 0, "right"))
    assert re.findall(r'File ".*", line \d+, in (.*)', str(raised.value)) == [
        "_to_frame",
        "<lambda>",
    ]


def test_a_runner_with_no_case_method_makes_the_calls_itself(calls):
    def define(expected):
        class Foreign(ev.TaskEval):
            dataset = Dataset(
                name="numbers",
                cases=[Case(name=f"c{n}", inputs=n, expected_output=expected) for n in range(5)],
                evaluators=[],
            )
            metric = ev.Metric("accuracy", "EqualsExpected")

            def _evaluate(self):
                calls.append("run")
                own = Dataset(name="own", cases=self.dataset.cases, evaluators=[EqualsExpected()])
                return own.evaluate_sync(lambda n: 4 // n, progress=False)

        return Foreign

    df = ev.sweep(define(1), repeats=2).df
    assert (len(calls), len(df), df.EqualsExpected.sum()) == (2, 10, 4)
    assert df.error.dropna().str.contains("ZeroDivisionError").tolist() == [True, True]
    assert ev.sweep(define(4)).df.EqualsExpected.sum() == 1
