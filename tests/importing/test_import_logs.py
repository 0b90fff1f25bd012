"""Inspect logs, promptfoo output and pydantic-evals reports keep what they said."""

import gzip
import json
import zipfile
from pathlib import Path

import pytest
from pydantic import BaseModel
from pydantic_evals import Case, Dataset, increment_eval_metric
from pydantic_evals.evaluators import EqualsExpected, Evaluator

import oryxeval as ev
from oryxstore import sync
from oryxstore.project import Project
from oryxstore.remote import Folder
from oryxstore.store import Store
from oryxstore.tables import TABLES

FILES = Path(__file__).parent / "files"


@pytest.fixture(autouse=True)
def outside_git(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def loaded(name):
    return json.loads((FILES / name).read_text())


def saved(document, name="results.json"):
    Path(name).write_text(json.dumps(document))
    return name


def only_run():
    (run,) = Store(Project.find()).runs()
    return run


def test_an_inspect_archive_keeps_epochs_scores_usage_and_date():
    (result,) = ev.import_results(FILES / "inspect.eval")
    table = ev.load_run(result.run_id).df
    assert list(zip(table.case_name, table.rep, table.includes, table.f1, strict=True)) == [
        *[("echo", 0, True, 0.67), ("echo", 1, True, 0.67)],
        *[("either", 0, True, 0.0), ("either", 1, True, 0.0)],
        *[("peru", 0, False, 0.0), ("peru", 1, False, 0.0)],
    ]
    assert (table.input_tokens.sum(), table.output_tokens.sum()) == (18, 24)
    assert list(table.iloc[-1][["inputs", "expected", "region"]]) == [
        *("Capital of Peru?", "Lima", "south")
    ]
    (run,) = ev.query("SELECT eval, arms, imported, created::DATE::TEXT AS day FROM runs").values
    assert list(run) == ["capitals", ["mockllm/model"], "Inspect (inspect.eval)", "2027-01-02"]


def test_the_same_log_in_any_wrapping_is_one_run():
    log = loaded("inspect.json")
    Path("copy.json.gz").write_bytes(gzip.compress(json.dumps(log).encode()))
    with zipfile.ZipFile("copy.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        for number, sample in enumerate(reversed(log.pop("samples"))):
            archive.writestr(f"samples/{number}.json", json.dumps(sample))
        archive.writestr("header.json", json.dumps(log))
    for source in (FILES / "inspect.json", "copy.json.gz", "copy.eval"):
        ev.import_results(source)
    run = only_run()
    assert run.arms[0].name == "mockllm/model style=long"
    assert run.created == 1798900786000
    assert ev.query("SELECT count(*) FROM outputs").iat[0, 0] == 6


def test_teammates_who_import_one_file_share_one_copy(tmp_path, monkeypatch):
    for teammate in ("first", "second"):
        monkeypatch.setenv("ORYX_DIR", str(tmp_path / teammate))
        ev.import_results(FILES / "promptfoo.json")
        store = Store(Project.find())
        sync.push(store, Folder(tmp_path / "remote"))
    sync.pull(store, Folder(tmp_path / "remote"))
    assert [len(ev.query(f"FROM {view}")) for view in ("runs", "outputs", "results")] == [1, 8, 8]


def test_inspects_failures_grades_and_cached_tokens():
    log = loaded("inspect.json") | {"status": "cancelled"}
    log["samples"].sort(key=lambda sample: (sample["id"], sample["epoch"]))
    for sample, letter in zip(log["samples"], "ABCDAB", strict=True):
        sample["scores"] |= {"letter": {"value": letter}, "judge": {"value": {"tone": "P"}}}
    failed, cached, unscored = log["samples"][:3]
    failed["error"] = {"message": "timed out"}
    cached["model_usage"]["other"] = {"input_tokens_cache_read": 100, "total_cost": 0.5}
    unscored["scores"]["f1"]["value"] = float("nan")
    (result,) = ev.import_results(saved(log))
    table = result.df
    assert table.error[0] == "timed out"
    assert list(table.letter[1:]) == list("BCDAB")
    assert set(table.judge_tone[1:]) == {0.5}
    assert (table.input_tokens[1], table.cache_read_tokens[1], table.cost[1]) == (103, 100, 0.5)
    assert list(table.f1.isna()) == [True, False, True, False, False, False]
    assert "Inspect did not finish this run" in str(result)


def test_promptfoo_repeats_are_one_case_and_failed_assertions_are_no_errors():
    output = loaded("promptfoo.json")
    broken = next(row for row in output["results"]["results"] if row["success"])
    broken |= {"success": False, "error": "429", "failureReason": 2, "gradingResult": None}
    (result,) = ev.import_results(saved(output))
    table = result.df
    assert (result.name, table.case_name.nunique(), set(table.rep)) == ("capitals", 2, {0, 1})
    assert list(table.error.dropna()) == ["429"]
    assert table.groupby("arm")["pass"].agg(["sum", "count"]).to_dict("index") == {
        "long": {"sum": 0, "count": 4},
        "short": {"sum": 3, "count": 3},
    }
    peru = table[(table.case_name == "peru") & (table.arm == "long")].iloc[0]
    assert (peru.country, peru.score, peru.length) == ("Peru", 0.35, 0.7)
    assert peru.pass_reason == 'Expected output to contain "Lima"'
    assert "cost" not in table


def test_scores_arms_and_inputs_can_be_chosen_and_renamed():
    rows = loaded("promptfoo.json")["results"]["results"]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    ev.import_results(
        "rows.jsonl",
        eval="geography",
        scores=["size", "correct"],
        rename={"length": "size", "short": "terse"},
        lower_is_better="size",
        inputs="country",
        date="2026-03-14",
    )
    run = only_run()
    assert ([arm.name for arm in run.arms], run.created) == (["terse", "long"], 1773446400000)
    assert (run.verdict["primary"]["label"], run.verdict["leader"]) == ("size", "terse")
    (case,) = ev.query("SELECT inputs, metadata FROM cases WHERE case_name = 'peru'").values
    assert list(map(json.loads, case)) == [{"country": "Peru"}, {"hint": "Lima", "region": "south"}]


class Question(BaseModel):
    number: int


class Picky(Evaluator):
    def evaluate(self, ctx):
        return 1 / ctx.inputs.number


def test_a_pydantic_evals_report_keeps_repeats_failures_and_metrics():
    def double(question):
        increment_eval_metric("input_tokens", 7)
        return {"twice": [0, 2, 5][question.number]}

    cases = [
        Case(name=f"q{n}", inputs=Question(number=n), expected_output={"twice": 2 * n})
        for n in range(4)
    ]
    dataset = Dataset(name="sums", cases=cases, evaluators=[EqualsExpected(), Picky()])
    report = dataset.evaluate_sync(double, repeat=2, progress=False)
    ev.import_results(report)
    (result,) = ev.import_results(report)
    assert (only_run().eval, only_run().imported) == ("double", "pydantic-evals")
    table = result.df[result.df.rep == 1].set_index("case_name")
    assert table.EqualsExpected.dropna().to_dict() == {"q0": True, "q1": True, "q2": False}
    assert table.Picky.dropna().to_dict() == {"q1": 1.0, "q2": 0.5}
    assert "ZeroDivisionError" in table.score_error["q0"]
    assert "IndexError" in table.error["q3"]
    assert result.df.input_tokens.sum() == 6 * 7


def test_credentials_in_the_files_never_reach_the_store():
    keys = [f"k{number}Zq8vTm3LwP0xRb7Yc2" for number in range(7)]
    shaped = "sk-" + "Ab1" * 10
    log = loaded("inspect.json")
    log["eval"]["model_args"] = {"api_key": keys[0]}
    log["eval"]["task_args_passed"] = {"access_token": keys[1]}
    log["eval"]["model_generate_config"] = {"extra_headers": {"Authorization": f"Bearer {keys[2]}"}}
    log["samples"][0]["error"] = {"message": f"{keys[0]} was refused, and so was {keys[6]}"}
    log["samples"][1]["output"]["completion"] = f"{keys[1]} {keys[2]} {shaped}"
    log["samples"][1]["scores"]["f1"]["explanation"] = f"It gave away {keys[0]}"
    output = loaded("promptfoo.json")
    output["config"]["providers"] = [{"id": "http", "config": {"apiKey": keys[3]}}]
    for row in output["results"]["results"]:
        row["provider"]["id"] = f"http://127.0.0.1/{row['promptIdx']}?key={keys[4]}"
        row["testCase"]["vars"]["apiKey"] = keys[5]
        row["response"]["output"] = f"{keys[3]} {keys[5]}"
    ev.import_results(saved(log))
    ev.import_results(saved(output))
    ev.import_results(
        [{"input": "a", "correct": 1, "db": "postgres://me:hunter2hunter2@db/x"}], eval="t"
    )

    def everything(now):
        return str([now.fetch(f"FROM {now.scan(table)}") for table in TABLES.values()])

    stored = Store(Project.find()).read(everything)
    assert "was refused" in stored
    assert [key for key in (*keys, shaped, "hunter2") if key in stored] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scores": "corect"}, "Did you mean 'correct'"),
        ({"rename": {"nope": "x"}}, "--rename names the score or arm 'nope'"),
        ({"rename": {"length": "correct"}}, "two scores or arms the name 'correct'"),
        ({"rename": {"length": "country"}}, "--rename country=country_score"),
        ({"arm": "prod"}, "several arms"),
        ({"inputs": "city"}, "--input names the field 'city'"),
        ({"lower_is_better": "size"}, "--lower-is-better names the score"),
        ({"date": "3/4/26"}, "Give --date as"),
        ({"commit": "main"}, "not in a git repository"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message, scratch_store):
    with pytest.raises(ev.OryxError, match=message):
        ev.import_results(FILES / "promptfoo.json", **options)
    assert not scratch_store.exists()


def test_damaged_files_are_refused_with_the_place_or_the_cure():
    archive, log = (FILES / "inspect.eval").read_bytes(), loaded("inspect.json")
    del log["samples"][2]["epoch"]
    files = {
        "cut.eval": (archive[:5000], "is damaged"),
        "flipped.eval": (archive[:900] + bytes(20) + archive[920:], "is damaged"),
        "cut.json": (json.dumps(log)[:900].encode(), "line 1, column"),
        "odd.json": (json.dumps(log).encode(), "sample 3.* at epoch, field required"),
        "bare.json": (json.dumps(log | {"samples": None}).encode(), "--no-log-samples"),
        "wide.csv": (b"country,[echo] a,Status,Score,Named Scores,Comment\n", "Write JSON"),
    }
    for name, (content, message) in files.items():
        Path(name).write_bytes(content)
        with pytest.raises(ev.OryxError, match=message):
            ev.import_results(name)
