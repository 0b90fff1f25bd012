"""A store made by any release stays readable, and its calls stay paid for.

If one of these fails, change the code and not the fixture: users have stores like it.
"""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.store_records import (
    contents,
    fingerprint_of,
    oryx,
    query,
    record,
    request,
    scored_rows,
    segment_files,
    store_in,
    stored,
)

from oryxstore.files import content_name
from oryxstore.keys import digest

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format1"


@pytest.fixture
def store(folder):
    """The fixture's store, without the code that made it."""
    shutil.copytree(FIXTURE / "objects", folder.root / ".oryx" / "objects")
    return store_in(folder.root)


@pytest.mark.parametrize(
    ("parts", "key"),
    [
        ((), "2930807a7bc58e90417dd172378841e1"),
        ((None, True, False), "c8a762ef998c3359cc33e115f4704ebd"),
        ((0, -1, 2**70), "0ebab13797adc3a9e7b5a04822e9fcd7"),
        ((1.5, -0.0, float("inf")), "ad612cef8773ec1dab0eb068ce17cea9"),
        (("é\ud800", b"\0"), "457d107018c1e0caf078b8b9958d6641"),
        (([1, (2,)], {"b": 1, "a": 2}, {3, 1, 2}), "4999bef29285706985792bfda32ff427"),
    ],
)
def test_the_encoding_of_keys_is_pinned(parts, key):
    assert digest(*parts).hex() == key


def test_a_format_1_store_opens_whole(store):
    assert "7 files and 2 runs: all intact" in oryx(store, "verify").stdout
    assert [len(rows) for _, arms in contents(store).values() for rows in arms] == [8, 8, 4, 4]
    assert_views_are_as_written(store, FIXTURE, count=7)


def assert_views_are_as_written(store, fixture, count):
    views = {}
    for view, row in map(json.loads, (fixture / "expected.jsonl").read_text().splitlines()):
        views.setdefault(view, []).append(row)
    assert len(views) == count
    for view, expected in views.items():
        found = query(store, f"SELECT {', '.join(map(json.dumps, expected[0]))} FROM {view}")
        assert sorted(map(json.dumps, found)) == sorted(map(json.dumps, expected))


def test_a_format_2_store_opens_whole(tmp_path):
    fixture = FIXTURE.with_name("format2")
    shutil.copytree(fixture / "objects", tmp_path / ".oryx" / "objects")
    store = store_in(tmp_path)
    assert "all intact" in oryx(store, "verify").stdout
    assert_views_are_as_written(store, fixture, count=8)
    assert [one.data for one in store.media([digest("image/png", b"\x89PNG")]).values()] == [
        b"\x89PNG"
    ]


def test_old_and_new_segments_are_read_shared_and_merged_together(store, tmp_path):
    remote = tmp_path / "remote"
    shutil.copytree(FIXTURE / "objects", remote / "objects")
    old, teammate = contents(store), store_in(tmp_path / "teammate")
    oryx(teammate, "pull", remote)
    assert contents(teammate) == old
    assert (remote / "objects" / "FORMAT").read_text() == "1\n"

    (sent,) = stored(teammate, request())
    rows = [row._replace(output=row.output._replace(requests=(sent.id,))) for row in scored_rows(2)]
    run = record(teammate, rows, author="A. Person")
    oryx(teammate, "push", remote)
    assert (remote / "objects" / "FORMAT").read_text() == "2\n"
    for command in (["pull", remote], ["gc"], ["verify"]):
        oryx(store, *command)
        assert contents(store) == old | {run.id: (run, [rows])}
        assert store.requests([sent.id]) == [sent]
    assert [len(store.labels()), len(teammate.labels())] == [1, 1]


@pytest.mark.parametrize(("name", "taken"), [("from_the_future", True), ("services", False)])
def test_a_column_that_is_new_is_kept_and_one_of_another_type_is_refused(store, name, taken):
    newer = store_in(store.project.root / "newer")
    record(newer, scored_rows(2))
    (file,) = segment_files(newer, "outputs")
    rows = pq.read_table(file).drop_columns("services").append_column(name, pa.array([0.5, 1.5]))
    pq.write_table(rows, file)
    file.rename(store.objects.folder / "outputs" / content_name(file))
    oryx(store, "gc")
    oryx(store, "verify", code=0 if taken else 1)
    assert query(store, "SELECT count(*) AS n FROM outputs WHERE output = 'yes'") == [
        {"n": 2 * taken}
    ]
    if taken:
        (merged,) = segment_files(store, "outputs")
        assert pq.read_table(merged)[name].drop_null().to_pylist() == [0.5, 1.5]


def test_runs_are_shown_when_their_code_is_gone(store, tmp_path):
    newer, older = store.runs()
    shown = oryx(store, "show").stdout
    assert "(6/8)" in shown and "length" in shown.lower()  # the metric that was a function
    assert "plain" in oryx(store, "diff", older.id[:8], newer.id[:8]).stdout
    oryx(store, "view", "--no-open", "--output", tmp_path / "page.html")
    assert "hello" in (tmp_path / "page.html").read_text().lower()


def test_scope_output_and_score_keys_are_pinned(store, folder):
    def paid():
        arms = store.latest().arms
        scopes = [arm.scope for arm in arms]
        outputs = [made for made in store.outputs(scopes) if not made.error]  # errors are retried
        return [(arm.scope, arm.cell) for arm in arms], outputs, store.scores(scopes)

    before, old = paid(), store.latest()
    shutil.copytree(FIXTURE / "project", folder.root, dirs_exist_ok=True)
    bill = folder.oryx("sweep", "eval.py", "--yes").stderr
    assert "cached 14 · new 2" in bill
    assert store.latest().id != old.id
    assert paid() == before


@pytest.mark.parametrize("command", [["query", "FROM runs"], ["gc"], ["verify"], ["push", "out"]])
def test_a_newer_format_is_refused_and_left_untouched(store, folder, command):
    (store.objects.folder / "FORMAT").write_text("3\n")
    before = fingerprint_of(folder.root)
    assert (
        "has format 3, and this oryx reads up to format 2" in oryx(store, *command, code=2).stderr
    )
    assert fingerprint_of(folder.root) == before
