from classifier import Ticket, classify

import oryxeval as ev
from oryxeval.evaluators import ExactMatch


async def answer(inputs: Ticket, variant):
    return classify(inputs, variant)


ev.sweep(
    answer,
    cases=ev.load_cases("cases.jsonl", inputs=Ticket),
    variant=["v1", "v2"],
    evaluators=[ExactMatch(criterion="exact", field="label")],
    metric=ev.Metric("accuracy", "exact"),
)
