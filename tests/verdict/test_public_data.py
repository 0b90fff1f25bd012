"""The main job on real cases, checked against the counts that their publishers' files give."""

import csv
import json

GSM8K = """
    import json, sys
    import oryxeval as ev

    with open({path!r}) as lines:
        PROBLEMS = [json.loads(line) for line in lines]

    def final(solution):
        return solution.rpartition("A:")[2].strip().replace(",", "")

    def replay(question, system):
        with open("calls.log", "a") as log:
            log.write("call\\n")
        return RECORDED[question][system]["solution"]

    def correct(ctx):
        return final(ctx.output) == final(ctx.expected_output)

    RECORDED = {{problem["question"]: problem for problem in PROBLEMS}}
    cases = [{{"input": p["question"], "expected": p["ground_truth"]}} for p in PROBLEMS[:1318]]
    ev.sweep(replay, cases=cases, evaluators=[correct], metric=ev.Metric("accuracy", "correct"),
             system=["6b_finetuning", "175b_finetuning", "6b_verification", "175b_verification"])
"""
CORRECT = {
    "6b_finetuning": 286,
    "175b_finetuning": 458,
    "6b_verification": 515,
    "175b_verification": 742,
}


def test_four_recorded_systems_on_gsm8k(folder, public_data):
    folder.write(
        "gsm.py", GSM8K.format(path=str(public_data / "gsm8k/example_model_solutions.jsonl"))
    )

    def sweep():
        log = folder.write("calls.log", "")
        (verdict,) = json.loads(folder.oryx("sweep", "gsm.py", "--format", "json").stdout)
        return len(log.read_text().split()), verdict

    assert sweep()[0] == 4 * 1318
    assert sweep()[0] == 0
    folder.edit("gsm.py", ".strip()", ".strip().lower()")
    assert sweep()[0] == 0
    folder.edit("gsm.py", "[:1318]", "")
    calls, verdict = sweep()
    assert calls == 4
    assert {arm["arm"]: arm["passes"] for arm in verdict["primary"]["arms"]} == CORRECT
    assert verdict["winner"] == "175b_verification"

    rows = folder.query(
        "select arm, sum(scores['correct'])::int as correct from results "
        "where run = (select run from runs order by created desc limit 1) group by arm"
    )
    assert {row["arm"]: row["correct"] for row in rows} == CORRECT


def test_every_row_of_banking77(folder, public_data):
    path = public_data / "banking77/test.csv"
    folder.write(
        "bank.py",
        f"""
        import oryxeval as ev

        def guess(text, word):
            return "card_arrival" if word in text else "exchange_rate"

        def correct(ctx):
            return ctx.output == ctx.expected_output

        cases = ev.load_cases({str(path)!r}, inputs="text", rename={{"category": "expected"}})
        ev.sweep(guess, cases=cases, word=["card", "arrive"], evaluators=[correct])
        """,
    )
    (verdict,) = json.loads(folder.oryx("sweep", "bank.py", "--format", "json").stdout)
    with open(path, newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for arm in verdict["primary"]["arms"]:
        guesses = ("card_arrival" if arm["arm"] in row["text"] else "exchange_rate" for row in rows)
        right = sum(guess == row["category"] for guess, row in zip(guesses, rows, strict=True))
        assert (arm["passes"], arm["n"]) == (right, 3080)
