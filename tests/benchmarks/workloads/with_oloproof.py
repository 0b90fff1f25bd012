from classifier import Ticket, classify
from oloproof import evaluate, system
from oloproof.evaluators import ExactMatch


@system(name="v1", version="1")
def first(inputs):
    return classify(Ticket(**inputs), "v1")


@system(name="v2", version="1")
def second(inputs):
    return classify(Ticket(**inputs), "v2")


for answer in (first, second):
    scorer = ExactMatch(criterion="exact", field="label")
    print(evaluate(system=answer, dataset="cases.jsonl", evaluators=[scorer]).metrics)
