"""`oryx query`."""

import csv
import io
import json

import duckdb
import pytest
from store_records import (
    case,
    fingerprint_of,
    oryx,
    output,
    query,
    record,
    score,
    scored_rows,
    segment_files,
    store_in,
)

from oryxstore.keys import digest
from oryxstore.records import Label, Row

VIEWS = ["results", "runs", "arms", "cases", "outputs", "scores", "labels"]


@pytest.fixture
def store(tmp_path):
    store = store_in(tmp_path)
    record(store, scored_rows(8), created=1_705_000_000_000)
    return store


def test_accuracy_by_eval_and_commit(store):
    failed = Row(case(9), 0, output(9, value=None, error="TimeoutError"))
    record(store, [*scored_rows(2), failed], commit="d" * 40)
    sql = """-- accuracy = the mean
        SELECT eval, commit[:1] AS commit, avg(scores['correct']) AS accuracy,
        count(*) AS n, count(error) AS errors FROM results GROUP BY ALL ORDER BY ALL;"""
    assert query(store, sql) == [
        {"eval": "router", "commit": "c", "accuracy": 0.75, "n": 8, "errors": 0},
        {"eval": "router", "commit": "d", "accuracy": 1.0, "n": 3, "errors": 1},
    ]


def test_a_result_reads_as_a_person_would_write_it(store):
    (row,) = query(store, "FROM results WHERE case_name = 'case-3'")
    expected = {
        "run": store.latest().id,
        "created": "2024-01-11 19:06:40",
        "arm": "prod",
        "params": {"style": "prod"},
        "cell": digest("cell").hex(),
        "inputs": {"text": "question 3"},
        "output": "yes",
        "expected": "yes",
        "error": None,
        "scores": {"correct": 0.0},
    }
    assert {name: row[name] for name in expected} == expected


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(output) AS n FROM results",
        "SELECT count(*) AS n FROM results WHERE try(output) = expected",
        "SELECT count(*) AS n FROM results r WHERE r::VARCHAR LIKE '%question%yes%'",
        "SELECT count(*) AS n FROM results JOIN cases USING (case_name)",
        "SELECT count(*) AS n FROM results JOIN outputs USING (output_id, output)",
        "SELECT count(*) AS n FROM results JOIN scores ON list_contains(score_ids, score_id)",
        "SELECT count AS n FROM (SUMMARIZE results) WHERE column_name = 'output' AND min = 'yes'",
    ],
)
def test_joined_columns_are_there_however_a_query_reaches_them(store, sql):
    assert query(store, sql) == [{"n": 8}]


def test_every_kind_of_score_and_output_is_readable(tmp_path):
    store = store_in(tmp_path)
    made = output(value=json.dumps({"reply": "é 😀 \ud800", "p": float("nan")}))
    results = '{"ok": true, "a.b": 0.5, "tone": "7", "nan": NaN}'
    scores = score(made, results, reasons='{"tone": "why"}'), score(made, "{}")
    record(store, [Row(case(0), 0, made, (*scores, score(made, None, error="bad")))])

    assert query(
        store, "SELECT output_json, output_json ->> 'reply' AS r, scores FROM results"
    ) == [
        {
            "output_json": {"reply": "é 😀 \\ud800", "p": None},
            "r": "é 😀 \\ud800",
            "scores": {"ok": 1.0, "a.b": 0.5},
        }
    ]
    found = query(store, "SELECT name, value, number, reason, error FROM scores")
    assert [tuple(row.values()) for row in found] == [
        ("ok", "true", 1.0, None, None),
        ("a.b", "0.5", 0.5, None, None),
        ("tone", "7", None, "why", None),
        ("nan", "NaN", None, None, None),
        (None, None, None, None, None),
        (None, None, None, None, "bad"),
    ]


def test_the_newest_label_stands(store):
    with store.journal() as journal:
        for created, value in ((2, "false"), (1, "true")):
            journal.append(Label(case(3).key, digest('"yes"'), "good", value, created))
    assert query(store, "SELECT case_name, name, value FROM labels") == [
        {"case_name": "case-3", "name": "good", "value": "false"}
    ]


def test_the_views_are_listed_and_have_the_same_columns_when_empty(store, tmp_path):
    listed = oryx(store, "query", "--format", "json").stdout
    assert list(dict.fromkeys(row["view"] for row in json.loads(listed))) == VIEWS
    empty = store_in(tmp_path / "empty")
    assert oryx(empty, "query", "--format", "json").stdout == listed
    assert (
        "results: one row per run, arm, case and repeat\n    eval," in oryx(empty, "query").stdout
    )
    assert query(empty, " UNION ALL BY NAME ".join(f"FROM {view}" for view in VIEWS[:2])) == []


def test_text_stays_text_in_every_format(store):
    sql = "SELECT '=1+1' AS a, '<b>|' || chr(27) AS a, NULL AS c, -2 AS d, repeat('x', 99) AS e"

    def printed(form):
        return oryx(store, "query", "-", "--format", form, input=sql)

    assert list(csv.reader(io.StringIO(printed("csv").stdout))) == [
        ["a", "a_1", "c", "d", "e"],
        ["'=1+1", "<b>|\x1b", "", "-2", "x" * 99],
    ]
    assert json.loads(printed("json").stdout) == [
        {"a": "=1+1", "a_1": "<b>|\x1b", "c": None, "d": -2, "e": "x" * 99}
    ]
    assert r"\|\\x1b |  | -2 |" in printed("markdown").stdout
    assert "<b>" not in printed("markdown").stdout
    table = printed("table")
    assert table.stdout.split()[5:] == ["=1+1", r"<b>|\x1b", "-2", "x" * 79 + "…"]
    assert "shortened" in table.stderr


def test_a_result_goes_to_a_parquet_file_whole_or_not_at_all(store, tmp_path):
    file = tmp_path / "out.parquet"
    oryx(store, "query", "SELECT case_name, output FROM results ORDER BY 1", "-o", file)
    oryx(store, "query", "SELECT nope FROM results", "-o", file, code=2)
    assert duckdb.read_parquet(str(file)).fetchall() == [(f"case-{n}", "yes") for n in range(8)]
    assert sorted(path.name for path in tmp_path.iterdir()) == [".oryx", "out.parquet"]
    for target, message in [
        (segment_files(store)[0], "inside the store"),
        ("out.csv", "ending in .parquet"),
        ("absent/out.parquet", "Cannot write"),
    ]:
        assert message in oryx(store, "query", "SELECT 1", "-o", target, code=2).stderr


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("COPY (SELECT 1) TO '{segment}'", "Give one SELECT"),
        ("SELECT 1; COPY (SELECT 1) TO '{segment}'", "Give one SELECT"),
        ("EXPLAIN ANALYZE COPY (SELECT 1) TO '{segment}'", "Give one SELECT"),
        ("FROM query('COPY (SELECT 1) TO ''{segment}''')", "single SELECT"),
        ("FROM enable_profiling(save_location = '{segment}')", "locked"),
        ("LOAD spatial", "Give one SELECT"),
        ("SET enable_external_access = true", "Give one SELECT"),
        ("FROM read_text('notes.txt')", "only the store's views"),
        ("", "Give one SELECT"),
        ("SELEC 1", "syntax error"),
        ("SELECT outptu FROM results", '"output"'),
    ],
)
def test_a_query_can_only_read_the_store(store, tmp_path, sql, message):
    (tmp_path / "notes.txt").write_text("private")
    before = fingerprint_of(store.objects.folder)
    refused = oryx(store, "query", sql.format(segment=segment_files(store)[0]), code=2)
    assert message in refused.stderr
    assert fingerprint_of(store.objects.folder) == before


def test_no_extension_can_be_fetched(store):
    settings = """SELECT DISTINCT value FROM duckdb_settings() WHERE name IN
        ('autoinstall_known_extensions', 'autoload_known_extensions', 'enable_external_access')"""
    assert query(store, settings) == [{"value": "false"}]
