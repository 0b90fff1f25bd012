"""Report evaluators are given what pydantic-evals' own runner would give them."""

from dataclasses import dataclass

import pytest
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import ConfusionMatrixEvaluator, Contains, ReportEvaluator

import oryxeval as ev


@dataclass
class Keep(ReportEvaluator):
    reports: list

    def evaluate(self, ctx):
        self.reports.append(ctx.report)
        return []


def shout(text):
    if text == "broken":
        raise ValueError("no")
    return text.upper()


def fussy(ctx):
    if ctx.inputs == "fig":
        raise ValueError("not figs")
    return {"fussy": len(ctx.output), "Contains": "maybe"}


def outline(report):
    def of_case(case):
        results = (case.assertions, case.scores, case.labels)
        values = [{key: (r.name, r.value) for key, r in kind.items()} for kind in results]
        failures = [failure.name for failure in case.evaluator_failures]
        return case.name, case.source_case_name, case.output, values, failures

    groups = report.case_groups()
    return (
        list(map(of_case, report.cases)),
        [(failure.name, failure.source_case_name) for failure in report.failures],
        groups and [(g.name, len(g.runs), len(g.failures), g.summary.assertions) for g in groups],
    )


@pytest.mark.parametrize("repeats", [1, 2])
def test_the_report_is_the_one_that_pydantic_evals_makes(repeats):
    reports = []
    dataset = Dataset(
        name="fruit",
        cases=[Case(name=text, inputs=text) for text in ("plum", "fig", "broken")],
        evaluators=[Contains("U"), Contains("F"), fussy],
        report_evaluators=[Keep(reports)],
    )
    dataset.evaluate_sync(shout, progress=False, repeat=repeats)
    ev.sweep(shout, dataset=dataset, repeats=repeats, retries=0, max_failure_rate=1)

    theirs, ours = map(outline, reports)
    assert ours == theirs
    assert list(ours[0][0][3][0]) == ["Contains", "Contains_2"]
    assert (ours[2] is None) == (repeats == 1)


def test_synthetic_cases_stay_out_of_a_confusion_matrix():
    cases = [
        Case(name="real", inputs="a", expected_output="A"),
        Case(name="made up", inputs="b", expected_output="A", metadata={"synthetic": True}),
    ]
    dataset = Dataset(name="letters", cases=cases, report_evaluators=[ConfusionMatrixEvaluator()])
    [matrix] = ev.sweep(shout, dataset=dataset).to_dict()["analyses"]
    assert matrix["rows"] == [["A", 1]]
