"""The built-in checks are scored in batches, which must show nowhere in the results."""

from pydantic_evals import Case
from pydantic_evals.evaluators import EqualsExpected

import oryxeval as ev
from oryxeval.evaluators import ExactMatch


async def label(inputs):
    return {"label": inputs % 3}


def cases(count):
    return [Case(name=f"c{n}", inputs=n, expected_output={"label": n % 2}) for n in range(count)]


def test_each_case_of_a_batch_gets_its_own_scores():
    checks = [EqualsExpected(), ExactMatch(criterion="exact", field="label")]
    table = ev.sweep(label, cases=cases(60), evaluators=checks).df
    right = [n % 3 == n % 2 for n in range(60)]
    assert list(table["EqualsExpected"]) == list(table["exact"]) == right


def test_a_check_that_raises_on_one_case_fails_that_case_alone():
    given = cases(30)
    given[17].expected_output = {"another field": 1}
    table = ev.sweep(
        label, cases=given, evaluators=[ExactMatch(criterion="exact", field="label")]
    ).df
    assert list(table["case_name"][table["exact"].isna()]) == ["c17"]
    assert table["exact"].sum() == sum(n % 3 == n % 2 for n in range(30) if n != 17)
