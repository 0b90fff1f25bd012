"""Conversations as a chat client sends them: each request has every earlier message."""

import json
import random
from itertools import islice

from oryxstore.records import new_id
from support.store_records import request

TURNS = 30


def conversations(paragraphs, count, a_turn=1, streamed=False):
    """The requests of several conversations held at once, and each one's final transcript."""
    dice, made = random.Random(0), []
    talks = {new_id(): [] for _ in range(count)}
    for _ in range(TURNS):
        for number, (call, messages) in enumerate(dice.sample(list(talks.items()), count)):
            asked, answer = ("\n".join(islice(paragraphs, a_turn)) for _ in range(2))
            messages.append({"role": "user", "content": asked})
            body = json.dumps({"messages": messages, "model": "gpt-4o"}, ensure_ascii=False)
            messages.append({"role": "assistant", "content": answer})
            usage = {"prompt_tokens": len(body) // 4, "completion_tokens": len(answer) // 4}
            head = {"id": f"chatcmpl-{dice.randbytes(16).hex()}", "model": "gpt-4o-2024-08-06"}
            if streamed:
                deltas = ([{"delta": {"content": f"{word} "}}] for word in answer.split(" "))
                reply = "".join(f"data: {json.dumps(head | {'choices': d})}\n\n" for d in deltas)
            else:
                reply = json.dumps(head | {"choices": [{"message": messages[-1]}], "usage": usage})
            figures = {
                "key": dice.randbytes(16),
                "duration": dice.random(),
                "input_tokens": usage["prompt_tokens"],
                "output_tokens": usage["completion_tokens"],
                "cost": len(body) * 6.25e-7 + len(answer) * 2.5e-6,
            }
            made.append(request(number, call=call, body=body, reply=reply, **figures))
    return made, [json.dumps(messages, ensure_ascii=False) for messages in talks.values()]
