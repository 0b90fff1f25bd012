"""A real sweep stops paying for arms that are surely behind."""

import oryxeval as ev

SKILL = {"good": range(8), "also good": range(2, 10), "poor": range(2), "worse": range(1)}


def test_dropped_arms_cost_nothing_more_and_a_second_run_is_free(folder, tmp_path_factory):
    log = tmp_path_factory.mktemp("calls") / "log"

    def answer(n, model):
        with log.open("a") as file:
            file.write(".")
        return {"correct": n % 10 in SKILL[model]}

    cases = [{"name": f"c{n}", "input": n} for n in range(200)]
    runs = []
    for _ in range(2):
        runs.append(
            ev.sweep(answer, cases=cases, model=list(SKILL), metric="correct", early_stop=True)
        )
        assert len(log.read_text()) < 560
    verdict, ran = runs[0].to_dict(), runs[0].df.groupby("arm").size().to_dict()
    dropped = verdict["stopping"]["dropped"]
    assert (ran, set(dropped)) == ({"good": 200, "also good": 200, **dropped}, {"poor", "worse"})
    assert verdict["stopping"]["calls_saved"] == 800 - sum(ran.values())
    assert f"poor after {ran['poor']} cases" in str(runs[0])
    assert (verdict["winner"], verdict["alarms"]) == (None, [])
    assert runs[1].run_id == runs[0].run_id
