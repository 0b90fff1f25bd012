import os
import sys

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.scorer import exact

samples = [Sample(f"Question {n}", target="yes") for n in range(int(sys.argv[1]))]
(log,) = inspect_ai.eval(
    inspect_ai.Task(dataset=samples, scorer=exact()),
    model="openai-api/openai/gpt-4o-mini",
    model_base_url=os.environ["OPENAI_BASE_URL"],
    display="none",
)
print("answered", log.results.completed_samples if log.results else 0)
