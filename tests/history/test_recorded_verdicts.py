"""What a run's verdict takes from beyond its table: model versions, and outputs as given."""

from support.history_project import Quiz
from support.provider import Answer, Provider

import oryxeval as ev

ASKING = """
    import os
    from pathlib import Path

    import httpx

    def answer(number):
        prompt = (Path(__file__).parents[1] / "prompts/system.md").read_text()
        body = {"model": "small", "messages": [{"role": "user", "content": prompt + number}]}
        reply = CLIENT.post(os.environ["URL"] + "/v1/chat/completions", json=body).json()
        return reply["choices"][0]["message"]["content"]

    CLIENT = httpx.Client(verify=False, trust_env=False)
"""


def test_two_versions_behind_one_alias_are_an_alarm(tmp_path):
    quiz = Quiz(tmp_path)
    quiz.write("app/model.py", ASKING)
    quiz.write("evals/cases.csv", "number,expected\n1,right\n2,right\n3,wrong\n")
    with Provider(lambda _: Answer("right", version="small-0101")) as provider:
        quiz.env["URL"] = provider.url
        quiz.measured_commit()
        provider.steer = lambda _: Answer("right", version="small-0202")
        quiz.skill(10)
        (verdict,) = quiz.data("sweep", "--against", "HEAD")
    (alarm,) = (alarm["text"] for alarm in verdict["alarms"] if alarm["kind"] == "versions")
    assert "small-0101 and small-0202" in alarm
    assert "oryx sweep --reset" in alarm
    assert quiz.data("diff")["arms"][0]["alarms"] == [alarm]


def test_a_function_metric_sees_the_credential_that_the_store_hides(monkeypatch, scratch_store):
    key = "sk-" + "a1B2c3D4" * 4
    monkeypatch.setenv("OPENAI_API_KEY", key)

    def reply(number):
        return {"text": "sk-" + "a1B2c3D4" * 4 if number < 3 else "no"}

    def leaks(frame):
        return frame["text"].str.startswith("sk-").mean()

    cases = [{"inputs": number} for number in range(10)]
    result = ev.sweep(reply, cases=cases, metric=ev.Metric("leaks", leaks), slices="text")
    assert result.best().value == 0.3
    assert key not in str(result) + str(result.to_dict()) + result.df.to_csv()
