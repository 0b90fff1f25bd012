from classifier import Ticket, classify
from pydantic_evals.evaluators import EqualsExpected

import oryxeval as ev


async def answer(inputs: Ticket, variant):
    return classify(inputs, variant)


ev.sweep(
    answer,
    cases=ev.load_cases("cases.jsonl", inputs=Ticket),
    variant=["v1", "v2"],
    evaluators=[EqualsExpected()],
    metric=ev.Metric("accuracy", "EqualsExpected"),
)
