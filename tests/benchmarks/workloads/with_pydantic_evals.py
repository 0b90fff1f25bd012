import json

from classifier import Ticket, classify
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

with open("cases.jsonl") as lines:
    rows = [json.loads(line) for line in lines]
cases = [
    Case(name=r["id"], inputs=Ticket(**r["input"]), expected_output=r["expected"]) for r in rows
]
dataset = Dataset(name="tickets", cases=cases, evaluators=[EqualsExpected()])

for variant in ("v1", "v2"):

    async def answer(inputs, variant=variant):
        return classify(inputs, variant)

    report = dataset.evaluate_sync(answer, max_concurrency=4, progress=False)
    print(variant, report.averages().assertions)
