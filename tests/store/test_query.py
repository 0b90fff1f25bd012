"""`oryx query`."""

import csv
import io
import json
import os
import subprocess
import sys
from datetime import UTC, datetime

import duckdb
import pytest
from support.store_records import (
    case,
    fingerprint_of,
    oryx,
    output,
    query,
    record,
    request,
    score,
    scored_rows,
    segment_files,
    store_in,
    stored,
)

from oryxstore.keys import digest
from oryxstore.query import as_arrow, as_data
from oryxstore.records import Label, Row

VIEWS = ["results", "runs", "arms", "cases", "outputs", "scores", "requests", "labels"]
WITHIN = "WITH x AS (COPY (SELECT 1) TO '{}' (USE_TMP_FILE false)) FROM x"


@pytest.fixture
def store(tmp_path):
    store = store_in(tmp_path)
    record(store, scored_rows(8), created=1_705_000_000_000)
    return store


def test_accuracy_by_eval_and_head(store):
    failed = Row(case(9), 0, output(9, value=None, error="TimeoutError"))
    record(store, [*scored_rows(2), failed], commit="d" * 40)
    sql = """-- accuracy = the mean
        SELECT eval, head[:1] AS head, avg(scores['correct']) AS accuracy,
        count(*) AS n, count(error) AS errors FROM results GROUP BY ALL ORDER BY ALL;"""
    assert query(store, sql) == [
        {"eval": "router", "head": "c", "accuracy": 0.75, "n": 8, "errors": 0},
        {"eval": "router", "head": "d", "accuracy": 1.0, "n": 3, "errors": 1},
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


def test_each_authors_newest_label_stands(store):
    with store.journal() as journal:
        for created, value, author in ((2, "false", None), (1, "true", None), (1, "true", "b")):
            journal.append(Label(case(3).key, digest('"yes"'), "good", value, created, author))
    assert query(store, "SELECT case_name, name, value, author FROM labels ORDER BY value") == [
        {"case_name": "case-3", "name": "good", "value": "false", "author": None},
        {"case_name": "case-3", "name": "good", "value": "true", "author": "b"},
    ]


def test_a_label_with_no_author_stands_until_anyone_gives_another(store):
    stored(
        store,
        Label(case(3).key, digest('"yes"'), "good", "false", 1),
        Label(case(3).key, digest('"yes"'), "good", "true", 2, "b"),
    )
    assert query(store, "SELECT value, author FROM labels") == [{"value": "true", "author": "b"}]


def test_commits_are_asked_for_once_and_only_by_a_query_that_needs_them(store):
    run, asked = store.latest().id, []
    record(store, scored_rows(1))

    def commits(_):
        asked.append(run)
        return {(run, "prod"): ["a", "b"], (run, None): ["b"]}

    assert as_data(store, "SELECT count(head) FROM results", commits).rows == [[9]]
    assert not asked
    sql = "SELECT commit, commits, count(output) FROM results GROUP BY ALL ORDER BY ALL"
    assert as_data(store, sql, commits).rows == [["a", ["a", "b"], 8], [None, [], 1]]
    assert len(asked) == 1
    sql = "SELECT run, head FROM runs WHERE commit = 'b'"
    assert as_data(store, sql, commits).rows == [[run, "c" * 40]]
    assert as_data(store, "SELECT count(commit) FROM arms", lambda _: {}).rows == [[0]]


def test_spend_by_week_and_eval_is_one_query(store):
    week = 7 * 86_400_000
    spent = [("a", 0, 1.0), ("a", 1, 2.0), ("a", week, 4.0), ("b", 0, None)]
    stored(store, *(request(eval=name, created=at, cost=cost) for name, at, cost in spent))
    sql = """SELECT eval, date_trunc('week', created)::DATE AS week, sum(cost) AS cost
        FROM requests GROUP BY ALL ORDER BY ALL"""
    assert [tuple(row.values()) for row in query(store, sql)] == [
        ("a", "1969-12-29", 3.0),
        ("a", "1970-01-05", 4.0),
        ("b", "1969-12-29", None),
    ]


def test_times_are_right_in_any_time_zone(store):
    record(store, scored_rows(1))
    sql = "SELECT count(*) FROM runs WHERE abs(epoch(now() - created)) < 600"
    command = [sys.executable, "-c", "from oryxeval.commands.main import main; main()"]
    env = os.environ | {"TZ": "Asia/Tokyo", "ORYX_DIR": str(store.project.store_dir)}
    printed = subprocess.check_output([*command, "query", sql, "--format=csv"], env=env, text=True)
    assert printed.split()[1] == "1"
    found = as_arrow(store, 'SELECT min(created) AS "a""", 1 AS b, 2 AS b FROM runs', dict)
    assert found.to_pylist() == [{'a"': datetime(2024, 1, 11, 19, 6, 40, 0, UTC), "b": 1, "b_1": 2}]


def test_a_mistyped_score_is_reported(store, tmp_path):
    sql = "SELECT avg(r.scores['corect']) AS rate FROM results r"
    assert "The nearest names are 'correct'" in oryx(store, "query", sql, code=2).stderr
    assert query(store_in(tmp_path / "empty"), sql) == [{"rate": None}]
    assert query(store, "SELECT count(*) AS n FROM results -- scores['corect']") == [{"n": 8}]


def test_stored_text_that_is_not_json_is_given_as_a_string(tmp_path):
    store, broken = store_in(tmp_path), '{"order":[redacted]}'
    made = output(value=broken, attributes=broken, artifacts=broken, trace=broken)
    inputs = case(0)._replace(inputs=broken, expected=broken, metadata=broken)
    record(store, [Row(inputs, 0, made, (score(made, reasons=broken),))])
    stored(store, score(made, broken))
    assert all(query(store, f"FROM {view}") for view in VIEWS[:6])
    assert query(store, "SELECT output, output_json ->> 'order' AS o, inputs FROM results") == [
        {"output": broken, "o": None, "inputs": broken}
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
        (WITHIN.format("{segment}"), "cannot change anything"),
        (WITHIN.format("oryx://{name}"), "cannot change anything"),
        (WITHIN.format("notes.txt"), "cannot change anything"),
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
    store.runs()
    before, file = fingerprint_of(tmp_path), segment_files(store)[0]
    sql = sql.format(segment=file, name=f"{file.parent.name}/{file.name}")
    refused = oryx(store, "query", sql, code=2)
    assert message in refused.stderr
    assert fingerprint_of(tmp_path) == before


def test_no_extension_can_be_fetched(store):
    settings = """SELECT DISTINCT value FROM duckdb_settings() WHERE name IN
        ('autoinstall_known_extensions', 'autoload_known_extensions', 'enable_external_access')"""
    assert query(store, settings) == [{"value": "false"}]
