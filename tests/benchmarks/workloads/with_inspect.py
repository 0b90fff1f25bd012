import json

from classifier import Ticket, classify
from inspect_ai import Task, eval_set, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import exact
from inspect_ai.solver import solver

with open("cases.jsonl") as lines:
    rows = [json.loads(line) for line in lines]


@solver
def answer(variant):
    async def solve(state, generate):
        label = classify(Ticket(question=state.input_text), variant)["label"]
        state.output = ModelOutput.from_content("classifier", label)
        return state

    return solve


@task
def tickets(variant):
    samples = [Sample(r["input"]["question"], target=r["expected"]["label"]) for r in rows]
    return Task(dataset=samples, solver=answer(variant), scorer=exact())


done, _ = eval_set([tickets("v1"), tickets("v2")], ".logs", model="mockllm/model", display="none")
assert done
