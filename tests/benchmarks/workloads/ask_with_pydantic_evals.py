import sys

import openai
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Equals

client = openai.AsyncOpenAI()


async def awaited(question):
    messages = [{"role": "user", "content": question}]
    reply = await client.chat.completions.create(model="gpt-4o-mini", messages=messages)
    return reply.choices[0].message.content


cases = [Case(name=str(n), inputs=f"Question {n}") for n in range(int(sys.argv[1]))]
dataset = Dataset(name="questions", cases=cases, evaluators=[Equals("yes")])
print("answered", len(dataset.evaluate_sync(awaited, progress=False).cases))
